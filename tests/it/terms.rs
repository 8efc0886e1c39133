//! What a caller can ask of a posting beyond its legs: conditions, a dry run, and an asset's scale.

use harness::client::{split, transfer};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, at_once, operations, tally, with};
use crate::lookup::{all, in_asset, lend, lines, with_legs};

on_shapes!([Embedded, Async]: a_dry_run_foretells_and_changes_nothing);
on_shapes!([Embedded]: a_leg_posts_only_on_its_conditions, a_scale_refuses_finer_amounts_and_rounds_shares);

async fn a_leg_posts_only_on_its_conditions(shape: Shape) {
    let bank = Bank::open(shape).await;
    let pay = |value, payer: Value, payee: Value| {
        let body = transfer("wallet", "shop", value);
        bank.send(with_legs(&body, json!({"conditions": payer}), json!({"conditions": payee})))
    };
    for (payer, payee) in [
        (json!({"version": 2}), json!({})),
        (json!({"version": 1}), json!({"version": 1})),
        (json!({"floor": "90.01"}), json!({})),
        (json!({"ceiling": "89.99"}), json!({})),
        (json!({}), json!({"ceiling": "9.99"})),
    ] {
        bank.refuses(pay(10, payer, payee), 422, "P011").await;
    }
    pay(10, json!({"version": 1, "floor": "90", "ceiling": "90"}), json!({"version": 0})).await.created();

    let race = async |name: &str, payer: Value| {
        tally(&at_once((0..10).map(|n| pay(20, payer.clone(), json!({})).key(format!("{name}{n}")))).await)
    };
    assert_eq!(race("version", json!({"version": 2})).await, ["1 x 201", "9 x 422 P011"]);
    lend(&bank, "wallet", None).await.await.expect(200);
    assert_eq!(race("floor", json!({"floor": "-30"})).await, ["5 x 201", "5 x 422 P011"]);
    bank.audit(8).await;
}

async fn a_dry_run_foretells_and_changes_nothing(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (paid, held) = (bank.pay("wallet", "shop", 8).await.created(), bank.hold("wallet", "shop", 9).await.created());
    let sale = split("10", &[("wallet", "10")], &[("shop", "97%"), ("fees", "remaining")]);
    let foreseen = "accountAlias type amount/value balanceAfter/available balanceAfter/onHold balanceAfter/version";
    for (path, body) in [
        ("json".into(), sale.clone()),
        ("json".into(), with(&sale, json!({"pending": true}))),
        (format!("{held}/commit"), json!({"amount": "4"})),
        (format!("{paid}/revert"), json!({})),
    ] {
        let send = |body: &Value| bank.post(&format!("/transactions/{path}"), body);
        let (before, key) = (bank.snapshot().await, fastrand::u64(..));
        let dry = send(&with(&body, json!({"dryRun": true}))).key(key).await.expect(200);
        assert_eq!(bank.snapshot().await, before);
        let real = send(&body).key(key).await;
        assert!(!real.replayed(), "{real}");
        assert_eq!(lines(&dry["operations"], foreseen), lines(&real.expect(201)["operations"], foreseen));
    }
    bank.refuses(bank.send(with(&transfer("wallet", "shop", 99), json!({"dryRun": true}))), 422, "0018").await;
    bank.audit(6).await;
    assert_eq!(all(&bank, "/events?type=transaction.*").await.len(), 7);
}

async fn a_scale_refuses_finer_amounts_and_rounds_shares(shape: Shape) {
    let bank = Bank::open(shape).await;
    let euro = |scale| bank.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR", "scale": scale}));
    euro(31).await.refused(400, "0047");
    let asset = format!("/assets/{}", euro(2).await.created());
    bank.patch(&asset, json!({"scale": 3})).await.refused(400, "0053");
    for alias in ["a", "b", "c"] {
        bank.post("/accounts", json!({"assetCode": "EUR", "type": "deposit", "alias": alias})).await.created();
    }
    let send = |value, to: &[_]| bank.send(in_asset(&split(value, &[("@external/EUR", "100%")], to), "EUR"));
    for (value, shares, expected) in [
        ("0.100", ["33%", "33%", "34%"], &["a CREDIT 0.03", "b CREDIT 0.03", "c CREDIT 0.04"][..]),
        ("0.99", ["15%", "70%", "15%"], &["a CREDIT 0.15", "b CREDIT 0.69", "c CREDIT 0.15"]),
        ("9.99", ["1", "85%", "remaining"], &["a CREDIT 1", "b CREDIT 8.49", "c CREDIT 0.5"]),
        ("0.01", ["30%", "40%", "30%"], &["b CREDIT 0.01"]),
    ] {
        let legs: Vec<_> = ["a", "b", "c"].into_iter().zip(shares).collect();
        assert_eq!(operations(&send(value, &legs).await.expect(201))[1..], *expected);
    }
    let paid = send("1", &[("a", "1")]).await.created();
    for (request, status, code) in [
        (send("1.001", &[("a", "100%")]), 422, "P013"),
        (send("1", &[("a", "0.995"), ("b", "remaining")]), 422, "P013"),
        (bank.post(&format!("/transactions/{paid}/revert"), json!({"amount": "0.005"})), 422, "P013"),
        // Rounding would hide that these shares miss the total.
        (send("0.01", &[("a", "50%"), ("b", "49%")]), 400, "0073"),
    ] {
        request.await.refused(status, code);
    }
    bank.audit(6).await;
}
