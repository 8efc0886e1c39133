//! Capturing part of a hold, and refunding part of a payment.

use harness::client::{Book, Request, split};
use harness::server::Shape;
use serde_json::json;

use crate::bank::{Bank, at_once, operations, stored, tally, with};
use crate::lookup::{id, words};

on_shapes!([Embedded, Async]: a_partial_capture_releases_the_rest, refunds_never_pass_what_was_paid);

fn part(book: &Book, transaction: &str, action: &str, amount: &str) -> Request {
    book.post(&format!("/transactions/{transaction}/{action}"), json!({"amount": amount}))
}

async fn a_partial_capture_releases_the_rest(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let body = split("50", &[("wallet", "50")], &[("shop", "45"), ("fees", "5")]);
    let hold = bank.send(with(&body, json!({"pending": true}))).await.created();
    for (amount, status, code) in [("50.01", 422, "P012"), ("0", 422, "0125"), ("-1", 422, "0125"), ("x", 400, "0094")]
    {
        bank.refuses(part(&bank, &hold, "commit", amount), status, code).await;
    }

    let capture = part(&bank, &hold, "commit", "30").key("capture");
    let captured = capture.clone().await.expect(201);
    assert_eq!(operations(&captured), ["fees CREDIT 3", "shop CREDIT 27", "wallet DEBIT 30", "wallet RELEASE 20"]);
    assert_eq!(bank.balance("wallet").await, ["70", "0"]);
    bank.server.restart().await;
    assert_eq!(capture.await.expect(201), captured);
    assert_eq!(words(&stored(&bank, &hold).await, "status/code amount"), "APPROVED 30");
    bank.refuses(part(&bank, &hold, "commit", "20").key("capture"), 409, "0084").await;
    bank.refuses(part(&bank, &hold, "commit", "20"), 422, "0099").await;

    bank.refuses(part(&bank, &hold, "revert", "31"), 422, "P012").await;
    assert_eq!(bank.act(&hold, "revert").await.expect(201)["amount"], "30");
    assert_eq!(bank.funds().await, ["100", "0", "0"]);
    bank.audit(3).await;
}

async fn refunds_never_pass_what_was_paid(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (there, _replica) = bank.elsewhere(shape).await;
    let books = [bank.clone(), there];
    // With funds of their own, the payees could pay back too much.
    for payee in ["shop", "fees"] {
        bank.fund(payee, 500).await.created();
    }
    let paid = bank.send(split("60", &[("wallet", "60")], &[("shop", "40"), ("fees", "20")])).await.created();

    let first = part(&bank, &paid, "revert", "6").key("first").await.expect(201);
    assert_eq!(operations(&first), ["fees DEBIT 2", "shop DEBIT 4", "wallet CREDIT 6"]);
    assert_eq!(words(&first, "parentTransactionId amount"), format!("{paid} 6"));
    assert_eq!(part(&books[1], &paid, "revert", "6").key("first").await.expect(201), first);
    bank.refuses(part(&bank, &id(&first), "revert", "1"), 400, "0088").await;

    // A retry without a key must not refund twice. Thirds of 1 do not end, and must still add up.
    part(&bank, &paid, "revert", "1").await.created();
    bank.refuses(part(&bank, &paid, "revert", "1"), 409, "0084").await;
    let racing = at_once((0..16).map(|key| part(&books[key % 2], &paid, "revert", "10").key(key))).await;
    assert_eq!(tally(&racing), ["5 x 201", "11 x 422 P012"]);
    assert_eq!(words(&stored(&bank, &paid).await, "status/code amount refundedAmount"), "APPROVED 60 57");

    assert_eq!(books[1].act(&paid, "revert").await.expect(201)["amount"], "3");
    assert_eq!(bank.funds().await, ["100", "500", "500"]);
    bank.refuses(bank.act(&paid, "revert"), 400, "0087").await;
    bank.audit(12).await;
}
