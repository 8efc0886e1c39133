//! Reversals.

use harness::client::split;
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, assert_includes, at_once, operations, stored, tally, text, with};

on_shapes!(all: a_revert_mirrors_every_leg_once, racing_reverts_refund_once, only_money_that_moved_can_come_back);

async fn a_revert_mirrors_every_leg_once(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let details = json!({"description": "Order 9", "metadata": {"order": 9}});
    let body = split("50", &[("wallet", "50")], &[("shop", "95%"), ("fees", "remaining")]);
    let payment = bank.send(with(&body, details.clone())).await.created();

    let reversal = bank.act(&payment, "revert").await.expect(201);
    assert_includes(&reversal, &with(&details, json!({"parentTransactionId": payment, "amount": "50"})));
    assert_eq!(operations(&reversal), ["fees DEBIT 2.5", "shop DEBIT 47.5", "wallet CREDIT 50"]);
    assert_eq!(bank.funds().await, ["100", "0", "0"]);
    assert_eq!(stored(&bank, &payment).await["status"]["code"], "APPROVED");

    bank.refuses(bank.act(&payment, "revert"), 400, "0087").await;
    bank.server.restart().await;
    bank.refuses(bank.act(&payment, "revert"), 400, "0087").await;
    bank.refuses(bank.act(text(&reversal["id"]), "revert"), 400, "0088").await;
    bank.audit(3).await;
}

async fn racing_reverts_refund_once(shape: Shape) {
    let bank = Bank::open(shape).await;
    let first = bank.pay("wallet", "shop", 10).key("first").await.created();
    let twin = bank.pay("wallet", "shop", 10).key("twin").await.created();
    let replies = at_once((0..12).map(|key| bank.act(&first, "revert").key(key))).await;
    assert_eq!(tally(&replies), ["1 x 201", "11 x 400 0087"]);
    assert_eq!(bank.funds().await, ["90", "10", "0"]);

    assert_eq!(bank.act(&twin, "revert").await.expect(201)["parentTransactionId"], twin);
    assert_eq!(bank.funds().await, ["100", "0", "0"]);
    bank.audit(5).await;
}

async fn only_money_that_moved_can_come_back(shape: Shape) {
    let bank = Bank::open(shape).await;
    let cancelled = bank.hold("wallet", "shop", 5).await.created();
    bank.act(&cancelled, "cancel").await.created();
    let hold = bank.hold("wallet", "shop", 20).await.created();
    for id in [&cancelled, &hold] {
        bank.refuses(bank.act(id, "revert"), 422, "0099").await;
    }

    bank.act(&hold, "commit").await.created();
    bank.pay("shop", "fees", 1).await.created();
    bank.refuses(bank.act(&hold, "revert"), 422, "0018").await;
    bank.fund("shop", 1).await.created();
    assert_eq!(operations(&bank.act(&hold, "revert").await.expect(201)), ["shop DEBIT 20", "wallet CREDIT 20"]);
    assert_eq!(bank.funds().await, ["100", "0", "1"]);
    bank.audit(6).await;
}
