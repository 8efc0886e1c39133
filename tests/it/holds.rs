//! Pending transactions, and their commit or cancellation.

use harness::client::{EXTERNAL, split};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, UNKNOWN_ID, at_once, operations, stored, tally, text, with};

on_shapes!(all: a_hold_is_settled_once, racing_settlements_have_one_winner, held_money_is_out_of_reach, a_settlement_has_no_id_of_its_own);

async fn a_hold_is_settled_once(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let body = split("40", &[("wallet", "remaining")], &[("shop", "90%"), ("fees", "remaining")]);
    for (action, status, moves, funds) in [
        ("cancel", "CANCELED", &["wallet RELEASE 40"][..], ["100", "0", "0"]),
        ("commit", "APPROVED", &["fees CREDIT 4", "shop CREDIT 36", "wallet DEBIT 40"], ["60", "36", "4"]),
    ] {
        let hold = bank.send(with(&body, json!({"pending": true}))).key(action).await.expect(201);
        let id = text(&hold["id"]);
        assert_eq!(hold["status"]["code"], "PENDING");
        assert_eq!(operations(&hold), ["wallet ON_HOLD 40"]);
        assert_eq!(bank.balance("wallet").await, ["60", "40"]);
        assert_eq!(bank.balance("shop").await, ["0", "0"]);

        if action == "commit" {
            bank.server.restart().await;
        }
        let settled = bank.act(id, action).await.expect(201);
        assert_eq!([&settled["id"], &settled["status"]["code"]], [id, status]);
        assert_eq!(operations(&settled), moves);
        assert_eq!(bank.funds().await, funds);
        assert_eq!(bank.balance("wallet").await[1], "0");

        let record = stored(&bank, id).await;
        assert_eq!(record["status"]["code"], status);
        assert_eq!(operations(&record).len(), 1 + moves.len());
        for again in ["commit", "cancel"] {
            bank.refuses(bank.act(id, again), 422, "0099").await;
        }
    }
    bank.audit(3).await;
}

async fn racing_settlements_have_one_winner(shape: Shape) {
    let bank = Bank::open(shape).await;
    // A second hold leaves enough on hold for a double settlement to go through.
    bank.hold("wallet", "fees", 70).await.created();
    let id = bank.hold("wallet", "shop", 10).await.created();
    let replies = at_once((0..16).map(|n| bank.act(&id, ["commit", "cancel"][n % 2]).key(n))).await;
    assert_eq!(tally(&replies), ["1 x 201", "15 x 422 0099"]);

    let committed = replies.iter().step_by(2).any(|reply| reply.status == 201);
    assert_eq!(bank.funds().await, if committed { ["20", "10", "0"] } else { ["30", "0", "0"] });
    assert_eq!(bank.balance("wallet").await[1], "70");
    bank.audit(3).await;
}

async fn held_money_is_out_of_reach(shape: Shape) {
    let bank = Bank::open(shape).await;
    let payment = bank.pay("wallet", "fees", 1).await.created();
    bank.hold("wallet", "shop", 99).await.created();
    for (request, status, code) in [
        (bank.pay("wallet", "fees", "0.01"), 422, "0018"),
        (bank.hold("wallet", "fees", "0.01"), 422, "0018"),
        (bank.pay("shop", "fees", "0.01"), 422, "0018"),
        (bank.hold(EXTERNAL, "shop", 1), 422, "0098"),
        (bank.act(&payment, "commit"), 422, "0099"),
        (bank.act(&payment, "cancel"), 422, "0099"),
        (bank.act(UNKNOWN_ID, "commit"), 404, "0007"),
    ] {
        bank.refuses(request, status, code).await;
    }
    bank.audit(3).await;
}

/// An operation's id is its posting's but for the last four digits, so a client can work out a settlement's.
async fn a_settlement_has_no_id_of_its_own(shape: Shape) {
    let bank = Bank::open(shape).await;
    for action in ["commit", "cancel", "revert"] {
        let hold = bank.hold("wallet", "shop", 1).key(action).await.created();
        let settled = bank.act(&hold, "commit").await.expect(201);
        let settlement = format!("{}0000", &text(&settled["operations"][0]["id"])[..32]);
        bank.act(&settlement, action).await.refused(404, "0007");
    }
}
