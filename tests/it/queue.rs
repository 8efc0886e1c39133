//! Async mode: postings that reach the database through RabbitMQ.

use anyhow::Result;
use harness::client::{eventually, until};
use harness::server::{Installation, Shape};
use lapin::types::AMQPValue;

use crate::bank::{Bank, at_once, stored, tally};
use crate::broker::{Broker, connected};

const POISON: &[u8] = b"this is not a posting";
/// MessagePack for `[99, "later"]`.
const NEWER_FORMAT: &[u8] = b"\x92\x63\xa5later";

/// A bank whose server has reached the broker, with nothing in the tap yet.
async fn open(installation: &Installation, broker: &Broker) -> Result<Bank> {
    let bank = Bank::at(installation).await;
    connected(&bank.server).await;
    broker.published().await?;
    Ok(bank)
}

async fn pay_20(bank: &Bank) {
    let replies = at_once((0..20).map(|key| bank.pay("wallet", "shop", 1).key(key))).await;
    assert_eq!(tally(&replies), ["20 x 201"]);
}

async fn assert_paid_20(bank: &Bank) {
    assert_eq!(bank.funds().await, ["80", "20", "0"]);
    bank.audit(21).await;
}

/// Asserts that postings are published, in format 3, and recorded.
async fn assert_queued(installation: &Installation, broker: &Broker) -> Result<()> {
    let bank = open(installation, broker).await?;
    pay_20(&bank).await;
    let messages = broker.published().await?;
    assert!(!messages.is_empty() && messages.iter().all(|body| matches!(body[..], [0x91..=0x9f, 3, ..])));
    assert_paid_20(&bank).await;
    until("the queue is consumed", async || broker.state().await.message_count() == 0).await;
    Ok(())
}

/// Sends a poison message and waits for it in the quarantine, so that all before it were delivered too.
async fn poison(installation: &Installation, broker: &Broker) -> Result<String> {
    broker.publish(POISON).await?;
    until("the message is quarantined", async || installation.sql("SELECT count(*) FROM quarantine").await != "0")
        .await;
    let list = installation.run(&["quarantine", "list"]).await.success();
    assert_eq!(list.lines().count(), 1, "only the poison is quarantined:\n{list}");
    Ok(list)
}

#[tokio::test]
async fn postings_go_through_the_queue_on_every_back_end() -> Result<()> {
    for shape in [Shape::Embedded, Shape::Postgres, Shape::Redis] {
        let installation = Installation::new(shape).await.with_queue();
        assert_queued(&installation, &Broker::of(&installation).await?).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_bulk_recorder_can_be_turned_off() -> Result<()> {
    let installation = Installation::new(Shape::Async).await.with("BULK_RECORDER_ENABLED", false);
    assert_queued(&installation, &Broker::of(&installation).await?).await
}

#[tokio::test]
async fn an_existing_quorum_queue_is_used_as_it_is() -> Result<()> {
    let installation = Installation::new(Shape::Async).await;
    let broker = Broker::of(&installation).await?;
    broker.declare("quorum", &[("x-max-in-memory-length", AMQPValue::LongInt(50))]).await?;
    assert_queued(&installation, &broker).await
}

#[tokio::test]
async fn a_classic_queue_is_bypassed_and_readyz_says_why() -> Result<()> {
    assert_bypassed("classic", &[], "quorum").await
}

#[tokio::test]
async fn a_queue_with_a_delivery_limit_is_bypassed() -> Result<()> {
    assert_bypassed("quorum", &[("x-delivery-limit", AMQPValue::LongInt(1))], "x-delivery-limit").await
}

#[tokio::test]
async fn readyz_leaves_the_brokers_words_to_the_log() {
    let installation = Installation::embedded().with_queue();
    let url = installation.setting("RABBITMQ_URL").replace("%2f", "private-vhost");
    let server = installation.with("RABBITMQ_URL", url).start().await;
    let reason = eventually("the broker has refused", async || {
        let report = server.client().get("/readyz").await.expect(200);
        report["checks"]["rabbitmq"]["reason"].as_str().filter(|it| it.starts_with("cannot")).map(String::from)
    });
    assert_eq!(reason.await, "cannot check health: the log says why");
    assert!(server.log().contains("private-vhost"));
}

async fn assert_bypassed(kind: &str, arguments: &[(&str, AMQPValue)], reason: &str) -> Result<()> {
    let installation = Installation::embedded().with_queue();
    let broker = Broker::of(&installation).await?;
    broker.declare(kind, arguments).await?;
    let bank = Bank::at(&installation).await;
    let check = eventually("/readyz gives the reason", async || {
        let check = bank.server.client().get("/readyz").await.expect(200)["checks"]["rabbitmq"].take();
        check["reason"].as_str()?.contains(reason).then_some(check)
    });
    assert_eq!(check.await["status"], "degraded");

    pay_20(&bank).await;
    assert_eq!(bank.count().await, 21, "direct writes are recorded before the answer");
    assert_eq!(broker.published().await?.len(), 0);
    Ok(())
}

/// Without Redis, the queue holds the only copy of what the killed server had not recorded.
#[tokio::test]
async fn sync_mode_empties_a_queue_that_async_mode_left() -> Result<()> {
    for shape in [Shape::Embedded, Shape::Redis] {
        let installation = Installation::new(shape).await.with_queue();
        let broker = Broker::of(&installation).await?;
        broker.declare("quorum", &[("x-single-active-consumer", true.into())]).await?;
        let (obstruction, _consumer) = broker.obstruct().await?;
        let mut bank = open(&installation, &broker).await?;
        pay_20(&bank).await;
        bank.server.kill();
        obstruction.close(200, "".into()).await?;
        until("the backlog is ready", async || broker.state().await.message_count() > 0).await;

        bank.server.restart_as(&installation.with("RABBITMQ_TRANSACTION_ASYNC", false)).await;
        until("the queue is consumed", async || broker.state().await.message_count() == 0).await;
        assert_paid_20(&bank).await;

        broker.published().await?;
        bank.pay("wallet", "fees", 1).await.created();
        assert_eq!((bank.count().await, broker.published().await?.len()), (22, 0), "sync mode writes directly");
    }
    Ok(())
}

#[tokio::test]
async fn redelivery_is_harmless() -> Result<()> {
    let installation = Installation::new(Shape::Async).await;
    let broker = Broker::of(&installation).await?;
    let bank = open(&installation, &broker).await?;
    pay_20(&bank).await;
    let messages = broker.published().await?;
    assert!(!messages.is_empty());
    for message in messages.iter().rev().chain(&messages) {
        broker.publish(message).await?;
    }
    poison(&installation, &broker).await?;
    assert_paid_20(&bank).await;
    assert_eq!(installation.sql("SELECT count(*) FROM operations").await, "42");
    Ok(())
}

#[tokio::test]
async fn a_poison_message_is_quarantined_while_others_pass() -> Result<()> {
    let installation = Installation::new(Shape::Async).await;
    let broker = Broker::of(&installation).await?;
    let mut bank = open(&installation, &broker).await?;
    let line = poison(&installation, &broker).await?;
    let payment = bank.pay("wallet", "shop", 1).await.created();
    assert_eq!(stored(&bank, &payment).await["status"]["code"], "APPROVED");

    let reason = installation.sql("SELECT reason FROM quarantine").await;
    let columns: Vec<_> = line.split('\t').collect();
    let [id, _time, "default", "-", _reason] = columns[..] else { panic!("wrong columns: {line}") };
    let shown = installation.run(&["quarantine", "show", id]).await.success();
    assert!(!reason.is_empty() && line.contains(&reason) && shown.contains(&reason), "{line}\n{shown}");

    bank.server.terminate().await.success();
    assert!(!broker.leftovers().await?.contains(&POISON.to_vec()), "the poison has left the queue");
    Ok(())
}

#[tokio::test]
async fn a_message_of_a_newer_format_stays_in_the_queue() -> Result<()> {
    let installation = Installation::new(Shape::Async).await;
    let broker = Broker::of(&installation).await?;
    let mut bank = open(&installation, &broker).await?;
    broker.publish(NEWER_FORMAT).await?;
    poison(&installation, &broker).await?;
    pay_20(&bank).await;
    assert_paid_20(&bank).await;

    bank.server.terminate().await.success();
    assert!(broker.leftovers().await?.contains(&NEWER_FORMAT.to_vec()));
    Ok(())
}
