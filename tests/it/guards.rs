//! Whatever can forbid a posting holds from its acknowledgement on, on every replica.

use harness::client::{Book, transfer};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, at_once, with};
use crate::lookup::{account_path, add_balance, balance_path, between, lend, lines};
use crate::routes::{Route, entries};

on_shapes!([Embedded, Async]: a_change_holds_everywhere_at_once);

/// The change is made `here`. Each check `there` follows a posting that has filled its caches.
async fn a_change_holds_everywhere_at_once(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (there, _replica) = bank.elsewhere(shape).await;
    flags(&bank, &there).await;
    nothing_passes_a_flag_under_load(&bank, &there).await;
    limits_and_deletes(&bank, &there).await;
    periods_and_routes(&bank, &there).await;
    bank.installation().verify().await;
}

async fn flags(here: &Bank, there: &Book) {
    let [payer, payee] = [account_path(here, "wallet").await, account_path(here, "shop").await];
    let status = |code| json!({"status": {"code": code}});
    let switches = [
        (balance_path(here, "wallet").await, json!({"allowSending": false}), json!({"allowSending": true})),
        (balance_path(here, "shop").await, json!({"allowReceiving": false}), json!({"allowReceiving": true})),
        (payer.clone(), json!({"blocked": true}), json!({"blocked": false})),
        (payee.clone(), json!({"blocked": true}), json!({"blocked": false})),
        (payer, status("INACTIVE"), status("ACTIVE")),
        (payee, status("BLOCKED"), status("ACTIVE")),
    ];
    for (round, (path, off, on)) in switches.into_iter().enumerate() {
        let hold = async |name| there.hold("wallet", "shop", 1).key(format!("{name}{round}")).await.created();
        let (kept, dropped) = (hold("kept").await, hold("dropped").await);
        here.patch(&path, off).await.expect(200);
        for request in [there.pay("wallet", "shop", 1), there.hold("wallet", "shop", 1), there.act(&kept, "commit")] {
            request.await.refused(400, "0024");
        }
        there.act(&dropped, "cancel").await.created();
        here.patch(&path, on).await.expect(200);
        there.act(&kept, "commit").await.created();
    }
    assert_eq!(here.funds().await, ["94", "6", "0"]);
}

async fn nothing_passes_a_flag_under_load(here: &Bank, there: &Book) {
    here.account("busy").await;
    let path = balance_path(here, "busy").await;
    let load = at_once((0..40).map(|key| there.fund("busy", 1).key(key)));
    let stop = async {
        here.patch(&path, json!({"allowReceiving": false})).await.expect(200);
        here.available("busy").await
    };
    let (replies, at_the_stop) = tokio::join!(load, stop);
    assert!(replies.iter().all(|reply| reply.status == 201 || reply.code() == "0024"));
    assert_eq!(replies.iter().filter(|reply| reply.status == 201).count().to_string(), at_the_stop);
}

async fn limits_and_deletes(here: &Bank, there: &Book) {
    there.pay("fees", "shop", 5).await.refused(422, "0018");
    lend(here, "fees", Some("20")).await.await.expect(200);
    there.pay("fees", "shop", 5).await.created();
    lend(here, "fees", Some("4.99")).await.await.refused(422, "0173");
    lend(here, "fees", Some("6")).await.await.expect(200);
    there.pay("fees", "shop", "1.01").await.refused(422, "0167");

    add_balance(here, "shop#tips", json!({})).await.await.created();
    let tip = there.send(between("wallet", "shop#tips", 1)).await.created();
    let tips = balance_path(here, "shop#tips").await;
    here.delete(&tips).await.refused(400, "0093");
    there.act(&tip, "revert").await.created();
    here.delete(&tips).await.expect(204);
    there.send(between("wallet", "shop#tips", 2)).await.refused(422, "0019");
}

async fn periods_and_routes(here: &Bank, there: &Book) {
    let dated = |value| there.send(with(&transfer("wallet", "shop", value), json!({"transactionDate": "2023-05-05"})));
    dated(1).await.created();
    here.post("/periods", json!({"closedThrough": "2023-05-31"})).await.created();
    dated(2).await.refused(422, "P014");

    let route = Route::enforced(here, "direct").await;
    there.pay("wallet", "shop", 2).await.refused(422, "0114");
    there.send(route.transfer("wallet", "shop", 1)).await.created();

    let source = format!("/operation-routes/{}", route.source);
    here.patch(&source, json!({"accountingEntries": {"direct": entries("new")["new"]}})).await.expect(200);
    let paid = there.send(route.transfer("wallet", "shop", 2)).await.expect(201);
    assert_eq!(lines(&paid["operations"], "routeCode"), ["direct/credit", "new/debit"]);
    here.patch(&source, json!({"account": {"ruleType": "alias", "validIf": "fees"}})).await.expect(200);
    there.send(route.transfer("wallet", "shop", 3)).await.refused(422, "0118");
    here.delete(&format!("/transaction-routes/{}", route.id)).await.expect(204);
    there.send(route.transfer("wallet", "shop", 3)).await.refused(404, "0105");
    here.patch("/settings", json!({"accounting": {"validateRoutes": false}})).await.expect(200);
    there.pay("wallet", "shop", 2).await.created();
}
