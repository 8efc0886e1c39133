//! Owing money: the limit, the companion balance, and holds and reverts that draw or repay.

use harness::client::split;
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, assert_includes, at_once, operations, tally};
use crate::lookup::{add_balance, balance, balance_path, between, figures, id, lend, lines, words};

on_shapes!([Embedded, Async]: debt_is_drawn_and_repaid_within_its_limit);
on_shapes!([Embedded]: a_hold_draws_at_once_and_repays_when_settled);

/// A bank whose wallet may owe 40.
async fn lender(shape: Shape) -> Bank {
    let bank = Bank::open(shape).await;
    lend(&bank, "wallet", Some("40")).await.await.expect(200);
    bank
}

/// Asserts what the wallet has, holds and owes, and that its companion mirrors the debt.
async fn assert_wallet(bank: &Bank, expected: &str) {
    assert_eq!(figures(bank, "wallet").await, expected);
    assert_eq!(balance(bank, "wallet#overdraft").await["available"].as_str(), expected.rsplit(' ').next());
}

async fn debt_is_drawn_and_repaid_within_its_limit(shape: Shape) {
    let mut bank = lender(shape).await;
    let companion = balance_path(&bank, "wallet#overdraft").await;
    let internal = json!({"direction": "debit", "settings": {"balanceScope": "internal"}});
    assert_includes(&bank.get(&companion).await.expect(200), &internal);
    for (request, code) in [
        (bank.send(between("wallet#overdraft", "shop", 1)), "0168"),
        (bank.send(between("wallet", "wallet#overdraft", 1)), "0168"),
        (bank.delete(&companion), "0169"),
        (bank.patch(&companion, json!({"allowReceiving": false})), "0175"),
        (bank.pay("wallet", "shop", "140.000001"), "0167"),
    ] {
        bank.refuses(request, 422, code).await;
    }

    let drawn = bank.send(split("112", &[("wallet", "105"), ("wallet", "7")], &[("shop", "112")])).await.expect(201);
    let expected =
        ["shop CREDIT 112", "wallet DEBIT 100", "wallet DEBIT 0", "wallet OVERDRAFT 5", "wallet OVERDRAFT 7"];
    assert_eq!(operations(&drawn), expected);
    assert_eq!(words(&balance(&bank, "wallet").await["position"], "available overdraftLimitAvailable"), "-12 28");
    bank.server.restart().await;
    assert_wallet(&bank, "0 0 12").await;

    let repaid = bank.pay("shop", "wallet", 15).await.expect(201);
    assert_eq!(operations(&repaid), ["shop DEBIT 15", "wallet CREDIT 3", "wallet OVERDRAFT 12"]);
    for (transaction, after) in [(&repaid, "0 0 12"), (&drawn, "100 0 0")] {
        bank.act(&id(transaction), "revert").await.created();
        assert_wallet(&bank, after).await;
    }

    let replies = at_once((0..24).map(|key| bank.pay("wallet", "shop", 7).key(key))).await;
    assert_eq!(tally(&replies), ["20 x 201", "4 x 422 0167"]);
    lend(&bank, "wallet", Some("39.9")).await.await.refused(422, "0173");

    // One companion serves all the balances of an account.
    add_balance(&bank, "wallet#card", json!({"settings": {"allowOverdraft": true}})).await.await.created();
    add_balance(&bank, "fees#card", json!({"settings": {"allowOverdraft": true}})).await.await.created();
    for (alias, debt) in [("wallet", "1040"), ("fees", "1000")] {
        bank.send(between(&format!("{alias}#card"), "shop", 1000)).await.created();
        assert_eq!(balance(&bank, &format!("{alias}#overdraft")).await["available"], debt);
    }
    bank.audit(27).await;
}

async fn a_hold_draws_at_once_and_repays_when_settled(shape: Shape) {
    let bank = lender(shape).await;
    bank.refuses(bank.hold("wallet", "shop", 141), 422, "0167").await;
    for (action, after) in [("cancel", "100 0 0"), ("commit", "0 0 25")] {
        let hold = bank.hold("wallet", "shop", 125).key(action).await.created();
        assert_wallet(&bank, "0 125 25").await;
        let settled = bank.act(&hold, action).await.expect(201);
        assert_wallet(&bank, after).await;
        if action == "commit" {
            assert_eq!(lines(&settled["operations"], "direction amount/value"), ["credit 125", "debit 125"]);
        }
    }
    for (action, after) in [("cancel", "0 0 25"), ("commit", "0 0 15")] {
        let hold = bank.hold("shop", "wallet", 10).key(format!("towards {action}")).await.created();
        assert_wallet(&bank, "0 0 25").await;
        bank.act(&hold, action).await.created();
        assert_wallet(&bank, after).await;
    }

    let hold = bank.hold("wallet", "shop", 20).await.created();
    bank.post(&format!("/transactions/{hold}/commit"), json!({"amount": "8"})).await.created();
    assert_wallet(&bank, "0 0 23").await;
    bank.audit(6).await;
}
