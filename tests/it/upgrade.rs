//! A database that release 0.1 wrote is opened whole. `upgrade/record` says what it holds, and made the files.

use harness::client::transfer;
use harness::server::{Installation, Shape};
use reqwest::Method;
use serde_json::json;

use crate::bank::{operations, stored, with};
use crate::lookup::{account_id, all, balance_path, figures, id, ids, lines, words};

// The ledger's id is fixed, so a Redis that outlives the test would know it from an earlier run.
on_shapes!([Embedded, Postgres]: the_database_of_an_earlier_release_is_opened_whole);

async fn the_database_of_an_earlier_release_is_opened_whole(shape: Shape) {
    let installation = Installation::new(shape).await;
    if shape == Shape::Embedded {
        std::fs::create_dir(installation.folder().join(installation.setting("DATA_DIR"))).expect("a data folder");
        installation.sql(include_str!("upgrade/0.1.sqlite.sql")).await;
    } else {
        installation.sql(include_str!("upgrade/0.1.postgres.sql")).await;
    }
    let server = installation.start().await;
    installation.verify().await;

    let (mut path, client) = (String::from("/v1"), server.client());
    for collection in ["organizations", "ledgers"] {
        path =
            format!("{path}/{collection}/{}", ids(&client, &format!("{path}/{collection}?metadata.era=old")).await[0]);
    }
    let ledger = client.under(&path);
    let transactions = all(&ledger, "/transactions").await;
    let expected = "100 APPROVED,12.5 APPROVED,20 PENDING,7 APPROVED,8 CANCELED,9 APPROVED,9 APPROVED,3 APPROVED";
    assert_eq!(lines(&json!(transactions), "amount status/code").join(","), expected);
    let [_, labelled, open, committed, cancelled, reverted, reversal, backdated] =
        std::array::from_fn(|n| id(&transactions[n]));
    assert_eq!(transactions[5]["refundedAmount"], "9");

    let (wallet, shop) = (account_id(&ledger, "wallet").await, account_id(&ledger, "shop").await);
    let debit = id(&transactions[1]["operations"][1]);
    for (query, expected) in [
        ("/accounts?metadata.era=old".into(), vec![&wallet]),
        ("/accounts?alias=WAL&name=usd".into(), vec![&wallet]),
        ("/transactions?metadata.era=old&route=rent".into(), vec![&labelled]),
        ("/transactions?status=PENDING".into(), vec![&open]),
        ("/transactions?start_date=2024-03-01&end_date=2024-03-01".into(), vec![&backdated]),
        ("/transactions?min_amount=7&max_amount=8".into(), vec![&committed, &cancelled]),
        (format!("/transactions?account_id={shop}&min_amount=10"), vec![&labelled, &open]),
        (format!("/transactions?parent_transaction_id={reverted}"), vec![&reversal]),
        (format!("/accounts/{wallet}/operations?metadata.era=old"), vec![&debit]),
        (format!("/accounts/{wallet}/operations?route_id=01900000-0000-7000-8000-000000000001"), vec![&debit]),
    ] {
        assert_eq!(Vec::from_iter(&ids(&ledger, &query).await), expected, "{query}");
    }
    assert_eq!(all(&ledger, "/assets?metadata.era=old").await.len(), 1);
    let history = format!("{}/history?date=2025-01-01T00:00:00Z", balance_path(&ledger, "shop").await);
    assert_eq!(ledger.get(&history).await.expect(200)["available"], "3");
    let report = ledger.get("/reports/trial-balance?date=2025-01-01").await.expect(200);
    assert_eq!(lines(&report["totals"], "debit credit"), ["3 3"]);

    let send = |body| ledger.post("/transactions/json", body);
    let act = |id: &str, action| ledger.request(Method::POST, &format!("/transactions/{id}/{action}"));
    for (request, first) in [
        (send(with(&transfer("wallet", "shop", 20), json!({"pending": true}))).key("open"), &open),
        (act(&committed, "commit").key("commit"), &committed),
        (act(&cancelled, "cancel").key("cancel"), &cancelled),
        (act(&reverted, "revert").key("revert"), &reversal),
    ] {
        let reply = request.await;
        assert!(reply.replayed() && reply.body["id"] == **first, "{reply}");
    }
    send(transfer("wallet", "shop", 1)).key("open").await.refused(409, "0084");
    send(transfer("wallet", "frozen", 1)).await.refused(400, "0024");
    act(&reverted, "revert").await.refused(400, "0087");
    assert!(all(&ledger, "/events").await.is_empty(), "what happened before the upgrade is no news");

    assert_eq!(figures(&ledger, "wallet").await, "60.5 20 0");
    assert_eq!(operations(&act(&open, "commit").await.expect(201)), ["shop CREDIT 20", "wallet DEBIT 20"]);
    let refund = ledger.post(&format!("/transactions/{labelled}/revert"), json!({"amount": "2.5"})).await.created();
    assert_eq!(words(&stored(&ledger, &refund).await, "amount description"), "2.5 Rent");
    assert_eq!([figures(&ledger, "wallet").await, figures(&ledger, "shop").await], ["63 0 0", "40 0 0"]);
    assert_eq!(lines(&all(&ledger, "/events").await.into(), "type"), ["transaction.committed", "transaction.reverted"]);
    ledger.patch(&format!("/accounts/{wallet}"), json!({"blocked": true})).await.expect(200);
    installation.verify().await;
}
