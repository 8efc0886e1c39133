//! A PostgreSQL whose configuration is reloaded, and one whose name leads to a standby for a while.

use std::time::Duration;

use harness::client::{until, within};
use harness::proxy::Proxy;
use harness::server::Installation;
use harness::services::{Kind, Service};

use crate::rig::{answer, available, open_book};

#[tokio::test]
async fn commits_stay_durable_when_the_default_changes() {
    let _turn = crate::shared_turn().await;
    // A commit that does not wait for the disk is then certain to be lost in a crash.
    let mut postgres = Service::start(Kind::Postgres, &["wal_writer_delay=10s", "autovacuum=off"]).await;
    let installation = Installation::from_settings([("DATABASE_URL", postgres.url())]);
    let reload = async |value| {
        installation.sql(&format!("ALTER SYSTEM SET synchronous_commit = {value}")).await;
        installation.sql("SELECT pg_reload_conf()").await;
        until("it is reloaded", async || installation.sql("SHOW synchronous_commit").await == value).await;
    };
    let mut server = installation.start().await;
    let book = open_book(&server).await;
    book.fund("alice", 100).await.created();

    reload("off").await;
    for key in 0..10 {
        book.pay("alice", "bob", 1).key(key).await.created();
    }
    server.kill();
    postgres.restart().await;
    assert_eq!(installation.sql("SELECT count(*) FROM postings").await, "11");

    installation.watch_settings(&["synchronous_commit"]).await;
    server.restart().await;
    book.pay("alice", "bob", 2).await.created();
    assert_eq!(installation.settings_seen().await, "on");
    reload("remote_apply").await;
    // A session follows once it has rested.
    tokio::time::sleep(Duration::from_millis(300)).await;
    book.pay("alice", "bob", 3).await.created();
    assert_eq!(installation.settings_seen().await, "remote_apply");
}

#[tokio::test]
async fn no_session_is_kept_on_a_standby_until_it_is_promoted() {
    let _turn = crate::shared_turn().await;
    let primary = Service::start(Kind::Postgres, &[]).await;
    let name = Proxy::to(primary.url()).await;
    let installation = Installation::from_settings([("DATABASE_URL", name.url())]);
    let server = installation.start().await;
    let book = open_book(&server).await;
    book.fund("alice", 100).await.created();
    let standby = Service::start(Kind::Standby, &[primary.url()]).await;

    name.redirect(standby.url());
    let readiness = async || server.client().get("/readyz").await.status;
    until("the log says why", async || server.log().contains("is a standby")).await;
    assert_eq!(readiness().await, 503);
    let payment = book.pay("alice", "bob", 30).key("once");
    let refused = payment.clone().timeout(Duration::from_millis(500)).attempt().await;
    assert!(!refused.is_ok_and(|reply| reply.status != 503));

    name.reroute(primary.url());
    within(crate::RESUME_MAX, "the server is ready", async || (readiness().await == 200).then_some(())).await;
    answer(payment).await.created();
    assert_eq!(available(answer(book.balances("bob")).await), "30");

    let on_standby = installation.with("DATABASE_URL", standby.url());
    let Err(outcome) = on_standby.try_start().await else { panic!("a server started on the standby") };
    assert!(outcome.stderr.contains("is a standby"), "{outcome}");
    on_standby.verify().await;

    let identity = installation.sql("SELECT name FROM installation").await;
    drop((server, primary));
    on_standby.sql("SELECT pg_promote()").await;
    let promoted = on_standby.start().await;
    assert_eq!(on_standby.sql("SELECT name FROM installation").await, identity, "a failover is not a copy");
    answer(book.on(&promoted).pay("alice", "bob", 1).key("promoted")).await.created();
}
