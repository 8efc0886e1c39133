//! The earlier release was killed in async mode, with two postings acknowledged and not recorded.

use anyhow::Result;
use base64::prelude::*;
use harness::client::{Feed, until};
use harness::server::{Installation, Shape};
use harness::services::{Kind, Service};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection};
use serde_json::Value;

use super::fixture::{self, Kept};
use crate::bank::text;
use crate::broker::Broker;
use crate::lookup::{all, count, figures, lines};

const QUEUE_SETTING: &str = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE";

#[tokio::test]
async fn the_queued_messages_of_an_earlier_release_are_recorded_once() -> Result<()> {
    let (installation, broker) = crashed_installation("").await?;
    publish_messages(&installation).await?;
    assert_recorded_once(&installation, &broker).await;
    Ok(())
}

/// The queue is empty at first, so only the tail can supply the postings. Its messages then come as repeats.
#[tokio::test]
async fn the_tail_of_an_earlier_release_is_recorded_once() -> Result<()> {
    // The ledger's id is fixed, so the Redis of the other tests could know it from an earlier run.
    let redis = Service::start(Kind::Redis, &[]).await;
    let (installation, broker) = crashed_installation("").await?;
    let installation = installation.with("REDIS_URL", redis.url());
    restore_redis(&installation).await;

    let server = installation.start().await;
    let ledger = server.client().under(Kept::read("postgres.json").text("backlogLedger"));
    until("the tail is recorded", async || count(&ledger, "/transactions?metadata.era=old").await == 1).await;
    drop(server);

    publish_messages(&installation).await?;
    assert_recorded_once(&installation, &broker).await;
    Ok(())
}

/// Such a name now gets the installation's added, so only recovery reads the earlier queue.
#[tokio::test]
async fn a_queue_of_an_earlier_release_with_a_name_like_the_default_is_taken_over() -> Result<()> {
    let (installation, broker) = crashed_installation("transaction.transaction_balance_operation.").await?;
    publish_messages(&installation).await?;
    let server = installation.start().await;
    let ledger = server.client().under(Kept::read("postgres.json").text("backlogLedger"));
    until("the queue is recorded", async || count(&ledger, "/transactions?metadata.era=old").await == 1).await;
    until("the ledger is served", async || ledger.get("/balances").await.status == 200).await;
    assert_eq!(figures(&ledger, "wallet").await, "38 5 0");
    assert!(broker.leftovers().await?.is_empty());
    Ok(())
}

/// The recorded database, and its queue with nothing in it.
async fn crashed_installation(queue_prefix: &str) -> Result<(Installation, Broker)> {
    let installation = fixture::quiet(Installation::new(Shape::Postgres).await.with_queue());
    let installation = installation.with(QUEUE_SETTING, [queue_prefix, installation.setting(QUEUE_SETTING)].concat());
    let dump = fixture::read("postgres.sql").replace("fixture.queue", installation.setting(QUEUE_SETTING));
    installation.restore(&dump).await;

    let broker = Broker::of(&installation).await?;
    let arguments = [("x-single-active-consumer", true.into()), ("x-delivery-limit", AMQPValue::LongInt(i32::MAX))];
    broker.declare("quorum", &arguments).await?;
    Ok((installation, broker))
}

async fn publish_messages(installation: &Installation) -> Result<()> {
    let connection = Connection::connect(installation.setting("RABBITMQ_URL"), Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    for message in serde_json::from_str::<Vec<Value>>(&fixture::read("messages.json"))? {
        let (queue, properties) = (installation.setting(QUEUE_SETTING).into(), properties(&message["properties"]));
        let body = BASE64_STANDARD.decode(text(&message["base64Body"]))?;
        let confirm = channel.basic_publish("".into(), queue, Default::default(), &body, properties).await?;
        assert!(confirm.await?.is_ack());
    }
    Ok(())
}

fn properties(recorded: &Value) -> BasicProperties {
    let mut headers = FieldTable::default();
    for (name, value) in recorded["headers"].as_object().expect("headers") {
        headers.insert(name.as_str().into(), AMQPValue::LongString(text(value).into()));
    }
    BasicProperties::default()
        .with_content_type(text(&recorded["content_type"]).into())
        .with_delivery_mode(recorded["delivery_mode"].as_u64().expect("a delivery mode") as u8)
        .with_headers(headers)
}

async fn restore_redis(installation: &Installation) {
    let commands = fixture::read("redis.txt");
    for command in commands.lines() {
        installation.redis(&Vec::from_iter(["--quoted-input"].into_iter().chain(command.split(' ')))).await;
    }
    // An upgrade leaves Redis running, so this one must pass for the one in which the state was written.
    let information = installation.redis(&["INFO", "replication"]).await;
    let incarnation = information.lines().find_map(|line| line.strip_prefix("master_replid:")).expect("an id");
    let state = installation.redis(&["KEYS", "partida:*:state"]).await;
    installation.redis(&["HSET", &state, "incarnation", incarnation]).await;
}

async fn assert_recorded_once(installation: &Installation, broker: &Broker) {
    let kept = Kept::read("postgres.json");
    let mut server = installation.start().await;
    let ledger = server.client().under(kept.text("backlogLedger"));
    // This message is quarantined after the others are handled, so it tells when the queue has been read.
    broker.publish(b"not a posting").await.expect("the broker takes a message");
    let quarantined = async || installation.sql("SELECT count(*) FROM quarantine").await;
    until("the queue is read to its end", async || quarantined().await != "0").await;

    until("the ledger is served", async || ledger.get("/balances").await.status == 200).await;
    kept.assert_replayed(&server, "backlogRequests").await;
    assert_eq!(figures(&ledger, "wallet").await, "38 5 0");
    let transactions = all(&ledger, "/transactions").await;
    assert_eq!(
        lines(&transactions.into(), "amount status/code metadata/order"),
        ["50 APPROVED -", "7 APPROVED 1042", "5 PENDING -"]
    );

    ledger.post(&format!("/transactions/{}/commit", kept.text("backlogRequests/1/id")), "{}").await.expect(201);
    assert_eq!(figures(&ledger, "shop").await, "12 0 0");
    let messages = Feed::filtered(&ledger, "type=message").next(1).await;
    assert_eq!(lines(&messages.into(), "topic"), ["order.shipped"]);
    server.terminate().await.success();
    assert_eq!(quarantined().await, "1");
    installation.verify().await;
}
