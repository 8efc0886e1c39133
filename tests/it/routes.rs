//! Operation and transaction routes, and the postings of a ledger that enforces them.

use harness::client::{Book, Request, transfer};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, UNKNOWN_ID, stored, with};
use crate::lookup::{account_path, all, figures, id, lend, lines, with_legs};

on_shapes!([Embedded]: only_coherent_routes_are_kept, postings_off_the_route_are_refused);
on_shapes!([Embedded, Async]: every_step_carries_its_rubric);

/// A transaction route with one operation route for each side.
pub struct Route {
    pub id: String,
    pub source: String,
    pub destination: String,
}

impl Route {
    /// Turns validation on. Both sides have entries for `actions`, and are bidirectional if they can be reverted.
    pub async fn enforced(book: &Book, actions: &str) -> Self {
        let side = async |kind, actions: &str| {
            let kind = if actions.contains("revert") { "bidirectional" } else { kind };
            let body = json!({"title": kind, "operationType": kind, "accountingEntries": entries(actions)});
            book.post("/operation-routes", body).await.created()
        };
        let (source, destination) = (side("source", actions).await, side("destination", actions).await);
        let route = book.post("/transaction-routes", json!({"title": "Pay", "operationRoutes": [source, destination]}));
        book.patch("/settings", json!({"accounting": {"validateRoutes": true}})).await.expect(200);
        Self { id: route.await.created(), source, destination }
    }

    pub fn transfer(&self, from: &str, to: &str, value: impl ToString) -> Value {
        let body = with(&transfer(from, to, value), json!({"routeId": self.id}));
        with_legs(&body, json!({"routeId": self.source}), json!({"routeId": self.destination}))
    }
}

/// Accounting entries for actions, which are split at spaces. The codes are like `hold/debit`.
pub fn entries(actions: &str) -> Value {
    let rubric = |action, side| json!({"code": format!("{action}/{side}"), "description": "Rubric"});
    actions.split(' ').map(|it| (it, json!({"debit": rubric(it, "debit"), "credit": rubric(it, "credit")}))).collect()
}

async fn only_coherent_routes_are_kept(shape: Shape) {
    let bank = Bank::open(shape).await;
    let source = json!({"title": "Out", "operationType": "source", "accountingEntries": entries("direct")});
    let only = |actions| json!({"accountingEntries": entries(actions)});
    for (fault, status, code) in [
        (json!({"operationType": "both"}), 400, "0103"),
        (json!({"account": {"ruleType": "segment", "validIf": "x"}}), 400, "0111"),
        (json!({"account": {"ruleType": "account_type", "validIf": 4}}), 400, "0112"),
        (with(&only("direct hold commit cancel"), json!({"operationType": "destination"})), 422, "0162"),
        (only("direct commit cancel"), 422, "0163"),
        (only("overdraft"), 422, "0164"),
        (only("direct revert"), 422, "0165"),
        (json!({"accountingEntries": {"direct": {"credit": entries("a")["a"]["credit"]}}}), 422, "0166"),
    ] {
        bank.post("/operation-routes", with(&source, fault)).await.refused(status, code);
    }

    let Route { id: route, source, destination } = Route::enforced(&bank, "direct").await;
    let (route, side) = (format!("/transaction-routes/{route}"), format!("/operation-routes/{source}"));
    for (change, left) in [(entries("block"), "direct block"), (json!({"direct": null}), "block")] {
        let patched = bank.patch(&side, json!({"accountingEntries": change})).await.expect(200);
        assert_eq!(patched["accountingEntries"], entries(left));
        let route = bank.get(&route).await.expect(200);
        assert!(route["operationRoutes"].as_array().is_some_and(|sides| sides.contains(&patched)), "{route}");
    }
    bank.patch(&side, only("overdraft")).await.refused(422, "0164");
    bank.delete(&side).await.refused(422, "0107");

    let other = Route::enforced(&bank, "direct").await;
    for (sides, status, code) in [
        (json!([source]), 400, "0104"),
        (json!([destination, other.destination]), 400, "0153"),
        (json!([source, other.source]), 400, "0154"),
        (json!([source, UNKNOWN_ID]), 404, "0101"),
        (json!([source, "7"]), 400, "0094"),
    ] {
        bank.patch(&route, json!({"operationRoutes": sides})).await.refused(status, code);
    }
    bank.patch(&route, json!({"operationRoutes": [other.source, destination]})).await.expect(200);
    bank.delete(&side).await.expect(204);
}

async fn postings_off_the_route_are_refused(shape: Shape) {
    let bank = Bank::open(shape).await;
    bank.post("/accounts", json!({"assetCode": "USD", "type": "loan", "alias": "loan"})).await.created();
    lend(&bank, "wallet", None).await.await.expect(200);
    let route = Route::enforced(&bank, "direct").await;
    for (side, kind, rule) in
        [(&route.source, "alias", json!("wallet")), (&route.destination, "account_type", json!(["card", "deposit"]))]
    {
        let rule = json!({"account": {"ruleType": kind, "validIf": rule}});
        bank.patch(&format!("/operation-routes/{side}"), rule).await.expect(200);
    }
    let (plain, routed) = (transfer("wallet", "shop", 1), route.transfer("wallet", "shop", 1));
    let swapped = with_legs(&routed, json!({"routeId": route.destination}), json!({"routeId": route.source}));
    for (body, status, code) in [
        (plain.clone(), 422, "0114"),
        (with(&plain, json!({"route": "rent"})), 400, "0115"),
        (with(&routed, json!({"routeId": UNKNOWN_ID})), 404, "0105"),
        (with(&plain, json!({"routeId": route.id})), 422, "0116"),
        (swapped, 422, "0117"),
        (route.transfer("fees", "shop", 1), 422, "0118"),
        (route.transfer("wallet", "loan", 1), 422, "0119"),
        (with(&routed, json!({"pending": true})), 422, "0157"),
        (route.transfer("wallet", "shop", 101), 422, "0176"),
    ] {
        bank.refuses(bank.send(body), status, code).await;
    }
    let paid = bank.send(with(&routed, json!({"routeId": null, "route": route.id}))).await.created();
    bank.refuses(bank.act(&paid, "revert"), 422, "0150").await;
    bank.audit(2).await;
}

async fn every_step_carries_its_rubric(shape: Shape) {
    let bank = Bank::open(shape).await;
    lend(&bank, "wallet", None).await.await.expect(200);
    let route = Route::enforced(&bank, "direct hold commit cancel revert overdraft block").await;
    let pay = |value: u32| route.transfer("wallet", "shop", value);
    let hold = |value| bank.send(with(&pay(value), json!({"pending": true})));
    let posts = async |request: Request, expected: &[&str]| {
        let transaction = request.await.expect(201);
        assert_eq!(lines(&transaction["operations"], "accountAlias type amount/value routeCode"), expected);
        id(&transaction)
    };

    let held = posts(hold(10), &["wallet DEBIT 10 hold/debit", "wallet ON_HOLD 10 hold/credit"]).await;
    posts(bank.act(&held, "cancel"), &["wallet RELEASE 10 cancel/debit", "wallet CREDIT 10 cancel/credit"]).await;
    let held = hold(20).await.created();
    posts(bank.act(&held, "commit"), &["shop CREDIT 20 commit/credit", "wallet ON_HOLD 20 commit/debit"]).await;
    posts(bank.act(&held, "revert"), &["shop DEBIT 20 revert/debit", "wallet CREDIT 20 revert/credit"]).await;
    let drawing = hold(130).await.created();
    assert_eq!(figures(&bank, "wallet").await, "0 130 30");
    bank.act(&drawing, "cancel").await.created();
    assert_eq!(figures(&bank, "wallet").await, "100 0 0");

    let post = |kind: &str| bank.post(&format!("/transactions/{kind}"), pay(1));
    posts(post("block"), &["shop BLOCK 1 block/credit", "wallet BLOCK 1 block/debit"]).await;
    posts(post("unblock"), &["shop UNBLOCK 1 direct/credit", "wallet UNBLOCK 1 direct/debit"]).await;
    let drawn = ["shop CREDIT 99 direct/credit", "wallet DEBIT 98 direct/debit", "wallet OVERDRAFT 1 overdraft/debit"];
    let record = stored(&bank, &posts(bank.send(pay(99)), &drawn).await).await;
    assert_eq!(lines(&record["operations"], "accountAlias type amount/value routeCode"), drawn);

    let operations = format!("{}/operations", account_path(&bank, "shop").await);
    for (query, found) in [
        ("route_code=direct/credit".into(), 2),
        (format!("route_id={}", route.destination), 5),
        (format!("route_id={}", route.source), 0),
    ] {
        assert_eq!(all(&bank, &format!("{operations}?{query}")).await.len(), found, "{query}");
    }
    bank.audit(8).await;
}
