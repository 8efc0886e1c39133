//! The recorded main ledger keeps its rules, and what was begun in it can be finished.

use harness::client::{Client, Request, transfer};
use harness::server::Server;
use reqwest::Method;
use serde_json::json;

use super::fixture::{self, Kept};
use crate::bank::{operations, stored, with};
use crate::lookup::{account_path, figures, in_asset, words};

/// What [`settle_and_refund`] announces.
pub const EVENTS: [&str; 8] = [
    "transaction.committed",
    "message",
    "transaction.committed",
    "transaction.reverted",
    "transaction.reverted",
    "transaction.reverted",
    "transaction.reverted",
    "account.updated",
];

/// Nothing here moves any money.
pub async fn assert_rules_hold(ledger: &Client, kept: &Kept) {
    let send = |body| ledger.post("/transactions/json", body);
    let payment = transfer("wallet", "shop", 1);
    for (request, status, code) in [
        (send(payment.clone()).key("open"), 409, "0084"),
        (send(payment.clone()).key("batch-item"), 409, "0084"),
        (send(transfer("wallet", "frozen", 1)), 400, "0024"),
        (send(transfer("borrower", "shop", 21)), 422, "0167"),
        (send(in_asset(&transfer("@external/BRL", "carteira", "0.001"), "BRL")), 422, "P013"),
        (send(with(&payment, json!({"transactionDate": "2024-03-15"}))), 422, "P014"),
        (act(ledger, kept.id("reverted"), "revert"), 400, "0087"),
        (act(ledger, kept.id("captured"), "commit"), 422, "0099"),
        (act(ledger, kept.id("sale"), "revert").body(r#"{"amount": "20.01"}"#), 422, "P012"),
    ] {
        request.await.refused(status, code);
    }
}

pub async fn assert_imports_are_known(server: &Server, kept: &Kept) {
    let url = server.url() + kept.text("ledger");
    for (name, options, expected) in [
        ("references.csv", &[][..], "0 posted, 2 already posted, 0 refused."),
        ("named.csv", &["--name", "payouts-2026-01"], "0 posted, 3 already posted, 0 refused."),
    ] {
        let file = fixture::path(name).display().to_string();
        let arguments = [&["import", "postings", &file, "--url", &url], options].concat();
        assert_eq!(server.installation().run(&arguments).await.success(), expected, "{name}");
    }
}

pub async fn settle_and_refund(ledger: &Client, kept: &Kept) {
    let commit = act(ledger, kept.id("open"), "commit").await.expect(201);
    assert_eq!(operations(&commit), ["shop CREDIT 20", "wallet DEBIT 20"]);
    act(ledger, kept.id("expiring"), "commit").body(r#"{"amount": "2"}"#).await.expect(201);

    let refund = act(ledger, kept.id("labelled"), "revert").body(r#"{"amount": "2.5"}"#).await.created();
    assert_eq!(words(&stored(ledger, &refund).await, "amount description"), "2.5 Rent");
    // However the earlier release shared a part, each payee now gives back exactly what it has left.
    for (key, expected) in [
        ("sale", ["fees DEBIT 1", "shop DEBIT 19", "wallet CREDIT 20"]),
        ("large-sale", ["fees DEBIT 2.13344", "shop DEBIT 64.53656", "wallet CREDIT 66.67"]),
        ("captured", ["fees DEBIT 0.4", "shop DEBIT 3.6", "wallet CREDIT 4"]),
    ] {
        assert_eq!(operations(&act(ledger, kept.id(key), "revert").await.expect(201)), expected, "{key}");
    }
    for (balance, expected) in [("wallet", "245.5 0 0"), ("shop", "80.75 0 0"), ("fees", "0.75 0 0")] {
        assert_eq!(figures(ledger, balance).await, expected, "{balance}");
    }
    ledger.patch(&account_path(ledger, "wallet").await, json!({"blocked": true})).await.expect(200);
}

fn act(ledger: &Client, transaction: &str, action: &str) -> Request {
    ledger.request(Method::POST, &format!("/transactions/{transaction}/{action}"))
}
