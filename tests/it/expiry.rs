//! Holds that cancel themselves.

use chrono::{SecondsFormat, TimeDelta, Utc};
use harness::client::{Book, Request, split, transfer, until};
use harness::server::{Installation, Shape};
use serde_json::json;

use crate::bank::{Bank, operations, stored, with};
use crate::lookup::{all, id, lines};

on_shapes!([Embedded, Async]: a_hold_expires_on_an_idle_ledger_and_while_the_server_is_down);
on_shapes!([Embedded, Redis]: holds_that_expire_together_are_each_cancelled_once);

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

async fn holds_that_expire_together_are_each_cancelled_once(shape: Shape) {
    const SMALL: usize = 1000;
    const LARGE: usize = 10;
    let bank = Bank::open(shape).await;
    let (_, _replica) = bank.elsewhere(shape).await;
    bank.fund("wallet", 10_000).await.created();
    let expiring = json!({"pending": true, "expiresAt": "2200-01-01T00:00:00Z"});
    let small = with(&transfer("wallet", "shop", 1), expiring.clone());
    // These weigh so much that the holds take more than one turn.
    let mut large = with(&split("500", &[("wallet", "500")], &[("shop", "1"); 500]), expiring);
    large["metadata"] = (0..100).map(|key| (key.to_string(), "m".repeat(2000))).collect();
    let mut holds = Vec::new();
    for items in [vec![small; SMALL], vec![large; LARGE]] {
        let posted = bank.post("/transactions/batch", json!({"atomic": true, "transactions": items})).await;
        holds.extend(lines(&posted.expect(201)["results"], "transaction/id"));
    }
    bank.act(&holds[0], "commit").await.created();
    bank.act(&holds[1], "cancel").await.created();
    bank.hold("wallet", "shop", 7).await.created();

    // No test can know how long the holds take to post, so their time is brought forward afterwards.
    let installation = bank.installation();
    installation.sql("UPDATE expiries SET due_at = (SELECT recorded_at FROM journals)").await;
    until("no hold is due", async || installation.sql("SELECT count(*) FROM expiries").await == "0").await;

    let cancels = installation.sql("SELECT count(*), count(DISTINCT subject) FROM postings WHERE kind = 3").await;
    assert_eq!(cancels, format!("{0}|{0}", SMALL + LARGE - 1));
    assert_eq!(bank.balance("wallet").await, ["10092", "7"]);
    assert_eq!(bank.balance("shop").await, ["1", "0"]);
}
