//! Async mode when the broker, or the recording behind it, cannot keep up.

use harness::client::{transfer, until};
use harness::server::{Installation, Shape};
use harness::services::{Kind, Service};

use crate::rig::{Mode, Recording, Replica, Rig, answer, available, broker_check, open_book, unknown_outcome};
use crate::rig::{broker_is_up, start_with_broker};

/// An open breaker would stay so for longer than any test, so only the health check can close it.
const BREAKER: [(&str, &str); 3] = [
    ("RABBITMQ_CIRCUIT_BREAKER_CONSECUTIVE_FAILURES", "3"),
    ("RABBITMQ_CIRCUIT_BREAKER_TIMEOUT", "3600"),
    ("RABBITMQ_CIRCUIT_BREAKER_HEALTH_CHECK_INTERVAL", "1"),
];

#[tokio::test]
async fn a_replica_started_without_its_broker_writes_directly_and_returns_to_the_queue() {
    let mut rig = Rig::start_with(Mode::Async, &BREAKER).await;
    rig.a.to_broker.cut();
    rig.a.server.restart().await;
    let check = broker_check(&rig.a.server).await;
    assert!(check["status"] == "down" || check["status"] == "degraded", "{check}");
    assert!(check["reason"].is_string(), "{check}");
    pay_directly(&rig, &rig.a).await;

    rig.a.to_broker.mend();
    broker_is_up(&rig.a.server).await;
    rig.recording.pay_through_queue(&rig.a, 10).await;
    rig.recording.resume().await;
    rig.assert_paid(11).await;
}

#[tokio::test]
async fn the_health_check_closes_the_breaker_after_every_outage() {
    let rig = Rig::start_with(Mode::Async, &BREAKER).await;
    let breaker = async || broker_check(&rig.a.server).await["breaker_state"].clone();
    for _outage in 0..2 {
        rig.a.to_broker.cut();
        for _failure in 0..3 {
            assert_eq!(breaker().await, "closed");
            pay_directly(&rig, &rig.a).await;
        }
        assert_eq!(breaker().await, "open");
        pay_directly(&rig, &rig.a).await;

        rig.a.to_broker.mend();
        until("the breaker closes", async || breaker().await == "closed").await;
        rig.recording.pay_through_queue(&rig.a, 10).await;
        rig.recording.resume().await;
    }
    rig.assert_paid(28).await;
}

#[tokio::test]
async fn a_publish_that_times_out_falls_back_and_its_late_message_does_no_harm() {
    let rig = Rig::start_with(Mode::Async, &[&BREAKER[..], &[("RABBITMQ_OPERATION_TIMEOUT", "1s")]].concat()).await;
    rig.a.to_broker.hold_at("alice");
    pay_directly(&rig, &rig.a).await;
    rig.a.to_broker.mend();
    broker_is_up(&rig.a.server).await;
    rig.recording.pay_through_queue(&rig.a, 10).await;
    rig.recording.resume().await;
    rig.recorded(4).await;
    rig.assert_paid(11).await;
}

#[tokio::test]
async fn when_broker_and_database_both_fail_the_client_gets_503_and_both_are_logged() {
    let rig = Rig::start(Mode::Async).await;
    let logged_before = rig.a.server.log().len();
    rig.recording.stall().await;
    rig.a.to_broker.cut();
    let id = unknown_outcome(rig.a.pay("alice", "bob", 30).key("unlucky").await);
    let log = rig.a.server.log()[logged_before..].to_lowercase();
    assert!(log.contains("rabbitmq") && log.contains(Recording::FAILURE), "{log}");

    rig.recording.resume().await;
    assert_eq!(answer(rig.a.pay("alice", "bob", 30).key("unlucky")).await.created(), id);
    rig.assert_paid(30).await;
}

#[tokio::test]
async fn a_full_tail_gives_429_until_recording_resumes() {
    let rig = Rig::start_with(Mode::Async, &[("JOURNAL_TAIL_MB", "1")]).await;
    let mut bulky = transfer("alice", "bob", 1);
    bulky["metadata"] = (0..25).map(|field| (field.to_string(), "x".repeat(2000))).collect();
    rig.recording.stall().await;

    // Some twenty of these fill the tail. Without a bound, the loop ends when `alice` has nothing left.
    let mut paid = 0;
    let refusal = loop {
        match rig.a.send(&bulky).key(paid).await {
            reply if reply.status == 201 => paid += 1,
            reply => break reply,
        }
    };
    assert!((10..50).contains(&paid), "after {paid} payments: {refusal}");
    assert!(refusal.header("Retry-After").parse::<u32>().is_ok_and(|seconds| seconds > 0), "{refusal:?}");
    refusal.refused(429, "P429");
    rig.b.send(&bulky).key(paid).await.refused(429, "P429");

    rig.recording.resume().await;
    rig.recorded(2 + paid as usize).await;
    rig.assert_paid(paid).await;
    until("the refused payment is taken", async || rig.a.send(&bulky).key(paid).await.status == 201).await;
    rig.assert_paid(paid + 1).await;
}

#[tokio::test]
async fn a_consumer_with_read_permission_only_records_and_drains() {
    let _turn = crate::shared_turn().await;
    let (broker, redis) = tokio::join!(Service::start(Kind::RabbitMq, &[]), Service::start(Kind::Redis, &[]));
    broker.control("add_user reader secret").await;
    broker.control("set_permissions reader ^$ ^$ .*").await;
    let installation = Installation::new(Shape::Postgres).await.with_queue_at(broker.url()).with_all([
        ("REDIS_URL", redis.url()),
        ("RABBITMQ_CONSUMER_USER", "reader"),
        ("RABBITMQ_CONSUMER_PASS", "secret"),
    ]);
    let mut server = start_with_broker(&installation).await;
    let book = open_book(&server).await;
    book.fund("alice", 100).await.created();
    let consumers = async || broker.control("list_channels user consumer_count").await;
    until("the reader consumes", async || consumers().await.contains("reader\t1")).await;

    // With the tail and the server's memory gone, only the consumer can record this payment.
    let recording = Recording::control(&installation).await;
    recording.pay_through_queue(&book, 30).await;
    server.kill();
    redis.control("FLUSHALL").await;
    server.restart().await;
    recording.resume().await;
    assert_eq!(available(answer(book.balances("bob")).await), "30");
    installation.verify().await;
}

/// Has `alice` pay 1, and asserts that the database held the payment by the time of the answer.
async fn pay_directly(rig: &Rig, replica: &Replica) {
    let id = replica.pay("alice", "bob", 1).key(fastrand::u64(..)).await.created();
    assert_eq!(rig.installation.sql(&format!("SELECT count(*) FROM postings WHERE id = '{id}'")).await, "1");
}
