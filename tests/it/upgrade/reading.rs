//! The recorded main ledger reads as it did.

use harness::client::Client;
use serde_json::{Value, json};

use super::fixture::Kept;
use crate::bank::{assert_includes, operations, stored, text};
use crate::lookup::{account_id, all, balance_path, figures, id, ids, lines, words};

/// Asserts that one item of a list has the recorded metadata, both what it was created with and what was patched in.
pub async fn assert_found_by_metadata(client: &Client, list: &str) {
    let metadata = r#"{"era": "old", "order": 1042, "price": 1.50, "vip": true,
        "added": "later", "count": 7, "rate": 1.50, "done": false}"#;
    let metadata: Value = metadata.parse().expect("JSON");
    for filter in "era=old order=1042 price=1.5 vip=true added=later count=7 rate=1.50 done=false".split(' ') {
        let found = all(client, &format!("{list}?metadata.{filter}")).await;
        assert!(found.len() == 1 && found[0]["metadata"] == metadata, "{list} by {filter}: {found:?}");
    }
}

pub async fn assert_entities(ledger: &Client) {
    let (organization, _) = ledger.prefix().split_once("/ledgers/").expect("a ledger's path");
    let root = ledger.under("");
    assert_found_by_metadata(&root, "/v1/organizations").await;
    assert_found_by_metadata(&root, &format!("{organization}/ledgers")).await;
    let lists = "/assets /asset-rates/from/USD /account-types /portfolios /segments /accounts /operation-routes \
        /transaction-routes";
    for list in lists.split(' ') {
        assert_found_by_metadata(ledger, list).await;
    }

    assert_includes(
        &root.get(organization).await.expect(200),
        &json!({"legalName": "JOÃO Álvares", "doingBusinessAs": "ΟΔΥΣΣΕΥΣ", "address": {"city": "São Paulo"}}),
    );
    assert_eq!(ledger.get("").await.expect(200)["name"], "ΟΔΥΣΣΕΥΣ");
    for query in [
        "/v1/organizations?legal_name=joão á",
        "/v1/organizations?doing_business_as=οδυσ",
        &format!("{organization}/ledgers?name=οδυσσευσ"),
    ] {
        assert_eq!(all(&root, query).await.len(), 1, "{query}");
    }
    let settings = ledger.get("/settings").await.expect(200);
    assert_eq!(words(&settings["accounting"], "validateAccountType validateRoutes"), "true false");

    let portfolio = &ids(ledger, "/portfolios").await[0];
    let shop = account_id(ledger, "shop").await;
    for (list, fields, expected) in [
        ("/assets", "code scale", "USD -,BRL 2"),
        ("/asset-rates/from/USD", "to rate scale", "BRL 543 2"),
        ("/periods?metadata.era=old&metadata.vip=true", "description metadata/order", "First quarter 1042"),
        ("/accounts?alias=WAL&name=joão", "alias name", "wallet JOÃO Álvares"),
        (&format!("/accounts?portfolio_id={portfolio}"), "alias", "wallet"),
        (&format!("/accounts?parent_account_id={shop}"), "alias", "fees"),
        ("/accounts?blocked=true", "alias", "frozen"),
        ("/accounts?alias=gone", "alias", ""),
    ] {
        assert_eq!(lines(&all(ledger, list).await.into(), fields).join(","), expected, "{list}");
    }
}

pub async fn assert_transactions(ledger: &Client, kept: &Kept) {
    assert_eq!(all(ledger, "/transactions").await.len(), 28);
    for (key, expected) in [
        ("labelled", "12.5 APPROVED - Rent"),
        ("patched", "2 APPROVED - Final"),
        ("noted", "999 NOTED - "),
        ("open", "20 PENDING - "),
        ("expiring", "5 PENDING - "),
        ("committed", "7 APPROVED - "),
        ("cancelled", "8 CANCELED - "),
        ("reverted", "9 APPROVED 9 "),
        ("captured", "4 APPROVED - "),
        ("sale", "30 APPROVED 10 "),
        ("large-sale", "100 APPROVED 33.33 "),
    ] {
        let transaction = stored(ledger, kept.id(key)).await;
        assert_eq!(words(&transaction, "amount status/code refundedAmount description"), expected, "{key}");
    }
    assert!(text(&stored(ledger, kept.id("expiring")).await["expiresAt"]).starts_with("2200-01-01T00:00:00"));
    assert_eq!(
        operations(&stored(ledger, kept.id("fine-refund")).await),
        ["fees DEBIT 1.06656", "shop DEBIT 32.26344", "wallet CREDIT 33.33"]
    );
}

pub async fn assert_searches(ledger: &Client, kept: &Kept) {
    let shop = account_id(ledger, "shop").await;
    for (query, keys) in [
        ("metadata.era=old&route=rent", "labelled"),
        ("metadata.order=1042&metadata.vip=true&route=rent", "labelled"),
        ("metadata.added=later", "patched"),
        ("metadata.count=7&metadata.done=false", "patched"),
        ("metadata.order=1043", "patched"),
        ("status=PENDING", "open expiring"),
        ("start_date=2024-03-01&end_date=2024-03-01", "backdated"),
        ("min_amount=7&max_amount=8", "committed cancelled"),
        (&format!("account_id={shop}&min_amount=12&max_amount=20"), "labelled open"),
        (&format!("parent_transaction_id={}", kept.id("reverted")), "revert"),
    ] {
        let expected = Vec::from_iter(keys.split(' ').map(|key| kept.id(key)));
        assert_eq!(ids(ledger, &format!("/transactions?{query}")).await, expected, "{query}");
    }

    for patched_away in ["metadata.order=1041", "metadata.draft=true"] {
        assert!(ids(ledger, &format!("/transactions?{patched_away}")).await.is_empty(), "{patched_away}");
    }

    let wallet_operations = format!("/accounts/{}/operations", account_id(ledger, "wallet").await);
    for (query, key) in [
        ("metadata.era=old", "labelled"),
        ("metadata.price=1.5", "labelled"),
        ("metadata.added=later", "patched"),
        ("metadata.count=7", "patched"),
        ("route_id=01900000-0000-7000-8000-000000000001", "labelled"),
        ("route_code=direct/debit", "routed"),
    ] {
        let debit = id(&stored(ledger, kept.id(key)).await["operations"][1]);
        assert_eq!(ids(ledger, &format!("{wallet_operations}?{query}")).await, [debit], "{query}");
    }
}

pub async fn assert_figures(ledger: &Client) {
    for (balance, expected) in [
        ("wallet", "149.33 25 0"),
        ("wallet#savings", "6 0 0"),
        ("shop", "148.38656 0 0"),
        ("fees", "4.28344 0 0"),
        ("borrower", "0 0 30"),
        ("carteira", "10.25 0 0"),
        ("ana", "1176 0 0"),
        ("bo", "24.5 0 0"),
    ] {
        assert_eq!(figures(ledger, balance).await, expected, "{balance}");
    }
    let history = format!("{}/history?date=2025-01-01T00:00:00Z", balance_path(ledger, "shop").await);
    assert_eq!(ledger.get(&history).await.expect(200)["available"], "3");
    let report = ledger.get("/reports/trial-balance?date=2024-04-01").await.expect(200);
    assert!(lines(&report["totals"], "assetCode debit credit").contains(&"USD 3 3".into()), "{report}");
}
