//! The words around postings: annotations, blocks, and patches of what was posted.

use harness::client::transfer;
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, assert_includes, operations, stored, with};
use crate::lookup::{account_path, assert_pages, id, lines, with_legs};

on_shapes!([Embedded, Async]: a_patch_changes_words_and_no_money);
on_shapes!([Embedded]: one_body_means_something_else_on_each_route, the_spellings_of_the_official_sdks_are_understood);

async fn one_body_means_something_else_on_each_route(shape: Shape) {
    let bank = Bank::open(shape).await;
    let post = |route: &str, value| bank.post(&format!("/transactions/{route}"), transfer("wallet", "shop", value));
    let before = bank.snapshot().await;
    let noted = post("annotation", 500).key("note").await.expect(201);
    for transaction in [&noted, &stored(&bank, &id(&noted)).await] {
        assert_includes(transaction, &json!({"amount": "500", "status": {"code": "NOTED"}, "source": ["wallet"]}));
        let operations = lines(&transaction["operations"], "type amount/value balanceAffected");
        assert_eq!(operations, ["CREDIT 0 false", "DEBIT 0 false"]);
    }
    assert_eq!(bank.snapshot().await, before);
    for action in ["commit", "cancel", "revert"] {
        bank.refuses(bank.act(&id(&noted), action), 422, "0099").await;
    }
    bank.refuses(post("json", 500).key("note"), 409, "0084").await;
    bank.refuses(post("block", 500), 422, "0018").await;

    for route in ["annotation", "json"] {
        post(route, 10).await.created();
    }
    for (route, kind) in [("block", "BLOCK"), ("unblock", "UNBLOCK")] {
        let posted = post(route, 10).await.expect(201);
        assert_eq!(operations(&posted), [format!("shop {kind} 10"), format!("wallet {kind} 10")]);
        assert_eq!(stored(&bank, &id(&posted)).await["destination"], json!(["shop"]));
    }
    bank.post("/transactions/block", with(&transfer("wallet", "fees", 1), json!({"pending": true}))).await.created();
    assert_eq!(bank.funds().await, ["69", "30", "1"]);

    let turned = with_legs(&transfer("wallet", "shop", 2), json!({"isFrom": false}), json!({"isFrom": true}));
    assert_eq!(operations(&bank.send(turned).await.expect(201)), ["shop CREDIT 2", "wallet DEBIT 2"]);
    bank.audit(8).await;
}

async fn the_spellings_of_the_official_sdks_are_understood(shape: Shape) {
    let bank = Bank::open(shape).await;
    let body = transfer("wallet", "shop", 1).to_string().replace("accountAlias", "account");
    let paid = bank.send(&body).header("Idempotency-Key", "once").await.expect(201);
    assert_eq!(bank.send(&body).key("once").await.expect(201), paid);
    let named_twice = |account| {
        with_legs(&transfer("wallet", "shop", 1), json!({}), json!({"account": account, "description": "Twice"}))
    };
    bank.send(with(&named_twice("shop"), json!({"dryRun": true}))).await.expect(200);
    assert_eq!(bank.send(named_twice("wallet")).await.expect(400)["code"], "0053");
    let operations = format!("{}/operations", account_path(&bank, "shop").await);
    let credit = format!("{operations}/{}", id(&paid["operations"][0]));
    let patched = bank.patch(&credit, json!({"description": "Tea"})).await.expect(200);
    let list = bank.get(&format!("{operations}?offset=0&orderBy=createdAt")).await.expect(200);
    assert_eq!(list["items"], json!([patched]));
}

async fn a_patch_changes_words_and_no_money(shape: Shape) {
    let bank = Bank::open(shape).await;
    let first = json!({"description": "First", "metadata": {"team": "a", "zone": "n"}});
    let body = with_legs(&with(&transfer("wallet", "shop", 1), first.clone()), first.clone(), json!({}));
    let patch = json!({"description": "Second", "metadata": {"zone": null, "floor": 2}});
    let second = json!({"description": "Second", "metadata": {"team": "a", "floor": 2}});

    let (mut transactions, mut debits) = (Vec::new(), Vec::new());
    for (action, wallet) in [("cancel", "100"), ("commit", "99")] {
        let send = bank.send(with(&body, json!({"pending": true}))).key(action);
        let hold = send.clone().await.expect(201);
        let path = format!("/transactions/{}", id(&hold));
        assert_includes(&bank.patch(&path, &patch).await.expect(200), &second);
        bank.patch(&path, json!({"amount": "2"})).await.refused(400, "0053");
        assert_eq!(send.await.expect(201), hold, "a replay is the first answer");
        let settled = bank.act(&id(&hold), action).await.expect(201);
        assert_includes(&settled, &first);
        debits.extend((action == "commit").then(|| id(&settled["operations"][1])));
        assert_eq!(bank.balance("wallet").await, [wallet, "0"]);
        assert_eq!(bank.get(&path).await.expect(200)["metadata"], second["metadata"]);
        transactions.push(id(&hold));
    }

    for key in 0..6 {
        let paid = stored(&bank, &bank.send(&body).key(key).await.created()).await;
        transactions.push(id(&paid));
        debits.push(id(&paid["operations"][1]));
    }
    let of_wallet = format!("{}/operations", account_path(&bank, "wallet").await);
    let patch_debit = |transaction: usize, debit: usize| {
        bank.patch(&format!("/transactions/{}/operations/{}", transactions[transaction], debits[debit]), &patch)
    };
    patch_debit(3, 1).await.refused(404, "0007");
    let patched = patch_debit(2, 1).await.expect(200);
    assert_includes(&patched, &with(&second, json!({"amount": {"value": "1"}})));
    assert_eq!(bank.get(&format!("{of_wallet}/{}", debits[1])).await.expect(200), patched);
    assert_eq!(stored(&bank, &transactions[2]).await["operations"][1], patched);
    bank.patch(&format!("/transactions/{}", transactions[0]), json!({"metadata": {"zone": "n"}})).await.expect(200);

    let filter = "metadata.team=a&metadata.zone=n";
    transactions.remove(1);
    debits.remove(1);
    assert_pages(&bank, &format!("/transactions?{filter}"), &transactions).await;
    assert_pages(&bank, &format!("{of_wallet}?{filter}&type=DEBIT"), &debits).await;
    bank.audit(9).await;
}
