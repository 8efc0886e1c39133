//! Recovery finishes by itself when it can, and stops the ledger rather than hide a loss when it cannot.

use harness::client::{Book, Feed, eventually, transfer, until};
use harness::server::Installation;
use harness::services::{Kind, Service};

use crate::rig::{Interceptor, Mode, Rig, TAG, answer, available, open_book, unknown_outcome};

#[tokio::test]
async fn a_dead_replicas_tail_is_recorded_on_an_idle_ledger() {
    let mut rig = Rig::start(Mode::Sync).await;
    rig.recording.stall().await;
    let id = unknown_outcome(rig.a.pay("alice", "bob", 30).key("orphan").await);
    rig.a.server.kill();
    rig.recording.resume().await;

    rig.recorded(3).await;
    let row = async || rig.installation.sql("SELECT available FROM balances WHERE alias = 'bob'").await;
    until("the balance row follows", async || row().await == "30").await;
    let retry = rig.b.pay("alice", "bob", 30).key("orphan").await;
    assert!(retry.replayed(), "{retry}");
    assert_eq!(retry.created(), id);
}

#[tokio::test]
async fn a_frozen_consumer_does_not_hold_up_a_drain() {
    let mut rig = Rig::start(Mode::Async).await;
    rig.a.server.pause();
    rig.recording.pay_through_queue(&rig.b, 30).await;
    rig.flush_redis().await;
    rig.recording.resume().await;

    assert_eq!(available(answer(rig.b.balances("alice")).await), "70");
    rig.a.server.resume();
    rig.assert_paid(30).await;
}

#[tokio::test]
async fn a_database_restored_behind_redis_halts_the_ledger_until_it_is_reopened() {
    let _turn = crate::shared_turn().await;
    let (mut postgres, redis) = tokio::join!(Service::start(Kind::Postgres, &[]), Service::start(Kind::Redis, &[]));
    let installation = Installation::from_settings([("DATABASE_URL", postgres.url()), ("REDIS_URL", redis.url())]);
    let server = installation.start().await;
    let (book, untouched) = (open_book(&server).await, open_book(&server).await);
    book.fund("alice", 100).await.created();
    untouched.fund("alice", 5).await.created();
    postgres.snapshot().await;
    book.pay("alice", "bob", 30).await.created();
    let state = installation.redis_key(&book.ledger, "state").await;
    let mark = async |name| redis.control(&format!("HGET {state} {name}")).await;
    until("Redis knows that all is recorded", async || mark("recorded").await == mark("head").await).await;
    postgres.restore().await;

    assert_halted(&book, "database").await;
    answer(untouched.pay("alice", "bob", 5).key("elsewhere")).await.created();
    reopen(&installation, &book).await;
}

/// The ledger's first posting opens an epoch, so the restored row names another epoch than Redis has.
#[tokio::test]
async fn a_database_that_loses_a_whole_epoch_halts_the_ledger() {
    let _turn = crate::shared_turn().await;
    let (mut postgres, redis) = tokio::join!(Service::start(Kind::Postgres, &[]), Service::start(Kind::Redis, &[]));
    let installation = Installation::from_settings([("DATABASE_URL", postgres.url()), ("REDIS_URL", redis.url())]);
    let mut server = installation.start().await;
    let book = open_book(&server).await;
    postgres.snapshot().await;
    book.fund("alice", 100).await.created();
    server.kill();
    // As if the server had died before it could tell Redis that the posting was recorded.
    redis.control(&format!("HSET {} recorded 0 durable 0", installation.redis_key(&book.ledger, "state").await)).await;
    postgres.restore().await;
    server.restart().await;

    assert_halted(&book, "could be recorded").await;
}

#[tokio::test]
async fn a_database_restored_under_an_idle_ledger_halts_it_and_later_cursors_are_refused() {
    let _turn = crate::shared_turn().await;
    let (mut postgres, redis) = tokio::join!(Service::start(Kind::Postgres, &[]), Service::start(Kind::Redis, &[]));
    let installation = Installation::from_settings([("DATABASE_URL", postgres.url()), ("REDIS_URL", redis.url())]);
    let installation = installation.with("LEDGER_IDLE_SECONDS", 1);
    let mut server = installation.start().await;
    let book = open_book(&server).await;
    let is_idle = async || installation.sql("SELECT state FROM journals").await == "idle";
    book.fund("alice", 100).await.created();
    let mut early = Feed::of(&book);
    early.read().await;
    until("the ledger is idle", is_idle).await;
    postgres.snapshot().await;

    let (mut after_change, mut after_posting) = (early.clone(), early.clone());
    book.pay("alice", "bob", 30).await.created();
    after_posting.read().await;
    book.account("lost").await;
    after_change.read().await;
    until("the ledger is idle again", is_idle).await;
    server.kill();
    postgres.restore().await;
    server.restart().await;

    assert_halted(&book, "database").await;
    reopen(&installation, &book).await;
    book.account("new").await;
    for lost in [after_posting, after_change] {
        lost.request().await.refused(410, "P008");
    }
    assert_eq!(early.read().await.len(), 3, "a payment, an account and its balance");
}

/// Such a copy has the original's system identifier, as a standby does.
#[tokio::test]
async fn a_copy_of_the_databases_files_waits_while_the_original_is_served() {
    let _turn = crate::shared_turn().await;
    let (mut postgres, redis) = tokio::join!(Service::start(Kind::Postgres, &[]), Service::start(Kind::Redis, &[]));
    let original = Installation::from_settings([("DATABASE_URL", postgres.url()), ("REDIS_URL", redis.url())]);
    let server = original.start().await;
    let book = open_book(&server).await;
    book.fund("alice", 100).await.created();
    let cloned = postgres.start_copy().await;
    let copy = original.with("DATABASE_URL", cloned.url());
    let renewals = async |of: &Installation| of.sql("SELECT renewals FROM installation").await.parse::<i64>().ok();
    until("the original has gone on", async || renewals(&original).await > renewals(&copy).await.map(|n| n + 1)).await;

    let mut twin = copy.start_waiting("being served with the same Redis").await;
    copy.run(&["copy", "separate"]).await.success();
    twin.listening().await.expect("the copy starts");
    answer(book.on(&twin).pay("alice", "bob", 70).key("twin")).await.created();
    assert_eq!(book.available("alice").await, "100");
}

#[tokio::test]
async fn a_running_server_halts_a_ledger_whose_queue_and_redis_were_both_emptied() {
    let mut rig = Rig::start(Mode::Async).await;
    let mut interceptor = Interceptor::install(&mut rig).await;
    rig.recording.stall().await;
    rig.tagged_payment(30).await.created();
    interceptor.take(TAG).await.ack(Default::default()).await.expect("the message is gone");
    rig.flush_redis().await;
    interceptor.leave().await;
    rig.recording.resume().await;

    assert_halted(&rig.a, "a server has acknowledged").await;
    assert_halted(&rig.b, "a server has acknowledged").await;
    reopen(&rig.installation, &rig.a).await;
    rig.assert_paid(1).await;
}

#[tokio::test]
async fn the_gap_left_by_a_quarantined_entry_is_filled_from_the_tail() {
    let mut rig = Rig::start(Mode::Async).await;
    quarantine_first_of_two_payments(&mut rig).await;
    rig.recording.resume().await;
    rig.recorded(4).await;
    rig.assert_paid(30).await;
}

#[tokio::test]
async fn a_gap_with_the_tail_gone_halts_the_ledger_until_it_is_reopened() {
    let mut rig = Rig::start(Mode::Async).await;
    quarantine_first_of_two_payments(&mut rig).await;
    rig.while_down(async |rig| rig.flush_redis().await).await;
    rig.recording.resume().await;

    assert_halted(&rig.a, "could be recorded").await;
    assert_halted(&rig.b, "could be recorded").await;
    reopen(&rig.installation, &rig.b).await;
    rig.assert_paid(1).await;
}

/// Leaves recording stalled, with `alice` having paid 10 and then 20.
async fn quarantine_first_of_two_payments(rig: &mut Rig) {
    let mut interceptor = Interceptor::install(rig).await;
    rig.recording.stall().await;
    let mut payment = transfer("alice", "bob", 10);
    payment["description"] = "damaged on the way".into();
    rig.a.send(payment).await.created();
    let message = interceptor.take("damaged on the way").await;
    interceptor.damage(message).await.expect("the broker takes the damaged message");
    interceptor.leave().await;

    let list = async || rig.installation.run(&["quarantine", "list"]).await.success();
    let line = eventually("the message is quarantined", async || Some(list().await).filter(|list| !list.is_empty()));
    let line = line.await;
    assert_eq!(line.lines().count(), 1, "{line}");
    let id = line.split_whitespace().next().expect("a line begins with the id");
    assert_ne!(rig.installation.run(&["quarantine", "show", id]).await.success(), "");
    // This replica takes the first payment to be durable, so its next message does not carry it again.
    rig.a.pay("alice", "bob", 20).await.created();
}

async fn assert_halted(book: &Book, cause: &str) {
    for request in [book.pay("alice", "bob", 1).key("halted"), book.balances("alice")] {
        let error = answer(request).await.refused(503, "P001");
        assert!(error["message"].as_str().is_some_and(|message| message.contains(cause)), "{error}");
    }
}

/// Reopens a ledger whose records say that `alice` has 100, and has her pay 1.
async fn reopen(installation: &Installation, book: &Book) {
    installation.run(&["reopen", &book.ledger]).await.success();
    until("the ledger serves again", async || book.balances("alice").await.status == 200).await;
    assert_eq!(book.available("alice").await, "100");
    book.pay("alice", "bob", 1).key("halted").await.created();
    installation.verify().await;
}
