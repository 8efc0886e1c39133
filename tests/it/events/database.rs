//! What defeats a cursor that rests on sequences or on PostgreSQL's transaction ids.

use std::process::Command;
use std::time::Duration;

use harness::client::{Book, until};
use harness::receiver::Answer;
use harness::server::{Installation, Shape, finish};
use harness::services::{Kind, Service};
use serde_json::{Value, json};

use super::{Hook, by_origin, calling, each, feed_from_now, pay};
use crate::bank::Bank;

/// Keeps the creation of the portfolio `Late` at its commit, with all its rows written, while `gate` has a row.
const GATE: &str = "
    CREATE TABLE gate AS SELECT 1;
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP;
        RETURN NEW;
    END $$;
    CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON portfolios DEFERRABLE INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.name = 'Late') EXECUTE FUNCTION linger()";
const LINGERING: &str =
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";

#[tokio::test]
async fn a_commit_that_lands_late_is_not_skipped_and_stalls_no_other_ledger() {
    let bank = Bank::at(&calling(Shape::Postgres).await).await;
    let (other, database) = (Book::open(&bank.server).await, bank.installation());
    let (mut feed, hook) = (feed_from_now(&bank).await, Hook::register(&bank, &[]).await);
    let mut later_reader = feed.clone();
    database.sql(GATE).await;
    let create = |book: &Book, name: &str| tokio::spawn(book.post("/portfolios", json!({"name": name})).into_future());
    let late = create(&bank, "Late");
    until("the commit is held", async || database.sql(LINGERING).await == "1").await;

    // These two may overtake it or wait for it.
    let later = [create(&bank, "Later"), tokio::spawn(bank.pay("wallet", "shop", 1).into_future())];
    let elsewhere = create(&other, "Elsewhere").await.expect("an answer").created();
    let is_elsewhere = |event: &Value| event["payload"]["id"] == elsewhere;
    until("the other ledger's event is delivered", async || hook.events(1).await.iter().any(is_elsewhere)).await;
    let _ = tokio::time::timeout(Duration::from_millis(500), hook.events(3)).await;
    let mut events = feed.read().await;
    assert!(events.iter().all(|event| event["payload"]["name"] != "Late"), "it is not committed yet");

    database.sql("DELETE FROM gate").await;
    let mut made = Vec::new();
    for request in later.into_iter().chain([late]) {
        made.push(request.await.expect("an answer").created());
    }
    events.extend(feed.next(3 - events.len()).await);
    assert!(made.iter().all(|id| each(&events, "/payload/id").contains(&id.as_str())), "{events:?}");
    let called = hook.events(4).await.into_iter().filter(|event| !is_elsewhere(event));
    assert_eq!(by_origin(called), by_origin(events.clone()));
    assert_eq!(by_origin(later_reader.read().await), by_origin(events));
}

#[tokio::test]
async fn a_dump_restored_into_a_new_server_carries_on_where_it_was() {
    let (old, new_server) = tokio::join!(calling(Shape::Postgres), Service::start(Kind::Postgres, &[]));
    // The old server's transaction ids are then far ahead of any that the new one will reach.
    old.sql("DO $$ BEGIN FOR n IN 1..10000 LOOP PERFORM txid_current(); COMMIT; END LOOP; END $$").await;
    let mut bank = Bank::at(&old).await;
    let (mut feed, hook) = (feed_from_now(&bank).await, Hook::register(&bank, &[]).await);
    let portfolio = async |book: &Book| book.post("/portfolios", json!({"name": "One more"})).await.created();
    let mut made = vec![pay(&bank).await];
    hook.events(1).await;
    hook.delivery(&bank, "idle").await;
    hook.receiver.answer(Answer::Status(503));
    made.extend([portfolio(&bank).await, pay(&bank).await]);
    bank.server.terminate().await.success();

    let new = old.with("DATABASE_URL", new_server.url());
    restore(&old, &new).await;
    hook.receiver.answer(Answer::Status(204));
    bank.server.restart_as(&new).await;
    made.extend([portfolio(&bank).await, pay(&bank).await]);
    let events = feed.next(5).await;
    assert_eq!(each(&events, "/payload/id"), made);
    assert_eq!(hook.events(5).await, events);
    assert_eq!(hook.receiver.calls().iter().filter(|call| call.json() == events[0]).count(), 1);
    bank.audit(4).await;
}

async fn restore(from: &Installation, to: &Installation) {
    let script = r#"pg_dump --no-owner --file dump.sql "$1" && psql --no-psqlrc -v ON_ERROR_STOP=1 -f dump.sql "$2""#;
    let mut shell = Command::new("sh");
    shell.current_dir(from.folder()).args([
        "-c",
        script,
        "sh",
        from.setting("DATABASE_URL"),
        to.setting("DATABASE_URL"),
    ]);
    finish(shell).await.success();
}
