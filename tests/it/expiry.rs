//! Holds that cancel themselves.

use chrono::{SecondsFormat, TimeDelta, Utc};
use harness::client::{Book, Request, transfer, until};
use harness::server::{Installation, Shape};
use serde_json::json;

use crate::bank::{Bank, operations, stored, with};
use crate::lookup::{all, id, lines};

on_shapes!([Embedded, Async]: a_hold_expires_on_an_idle_ledger_and_while_the_server_is_down);

/// A time that many seconds from now. Two of them compare as their text does.
pub fn in_seconds(seconds: i64) -> String {
    (Utc::now() + TimeDelta::seconds(seconds)).to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn hold(book: &Book, value: u32, expires_at: &str) -> Request {
    book.send(with(&transfer("wallet", "shop", value), json!({"pending": true, "expiresAt": expires_at})))
}

async fn a_hold_expires_on_an_idle_ledger_and_while_the_server_is_down(shape: Shape) {
    let installation = Installation::new(shape).await.with("LEDGER_IDLE_SECONDS", 1);
    let mut bank = Bank::at(&installation).await;
    // Asking the database leaves the ledger idle, as a request would not.
    let cancels = async |count: &str| installation.sql("SELECT count(*) FROM postings WHERE kind = 3").await == count;

    let direct = with(&transfer("wallet", "shop", 1), json!({"expiresAt": "2200-01-01T00:00:00Z"}));
    for request in [bank.send(direct), hold(&bank, 1, "2020-01-01T00:00:00Z")] {
        bank.refuses(request, 400, "0047").await;
    }
    let lasting = hold(&bank, 1, "2200-01-01T00:00:00Z").await.expect(201);
    assert_eq!(lasting["expiresAt"], "2200-01-01T00:00:00Z");

    let (_, replica) = bank.elsewhere(shape).await;
    let soon = in_seconds(3);
    bank.act(&hold(&bank, 2, &soon).await.created(), "commit").await.created();
    let forgotten = hold(&bank, 4, &soon).await.created();
    until("the idle ledger has cancelled its hold", async || cancels("1").await).await;
    assert!(in_seconds(0) >= soon, "it was cancelled early");
    drop(replica);

    let soon = in_seconds(2);
    let stranded = hold(&bank, 8, &soon).await.created();
    bank.server.kill();
    until("the time has come", async || in_seconds(0) > soon).await;
    bank.server.restart().await;
    until("the restarted server has cancelled the hold", async || cancels("2").await).await;

    for (hold, value) in [(&forgotten, 4), (&stranded, 8)] {
        let record = stored(&bank, hold).await;
        assert_eq!(record["status"]["code"], "CANCELED");
        assert_eq!(operations(&record), [format!("wallet ON_HOLD {value}"), format!("wallet RELEASE {value}")]);
        bank.refuses(bank.act(hold, "commit"), 422, "P010").await;
    }
    assert_eq!(bank.balance("wallet").await, ["97", "1"]);
    let events = all(&bank, "/events?type=transaction.cancelled").await;
    assert_eq!(lines(&events.into(), "payload/id"), [forgotten, stranded]);
    bank.act(&id(&lasting), "commit").await.created();
    bank.audit(5).await;
}
