//! The caller's own messages go out if and only if their transaction pays.

use chrono::{TimeDelta, Utc};
use harness::server::{Installation, Shape};
use harness::tap::{Tap, header, message_id};
use lapin::Connection;
use lapin::message::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use serde_json::{Value, json};

use super::unheard;
use super::{Hook, announcing, calling, each, feed_from_now};
use crate::bank::{Bank, assert_includes, text, with};

on_shapes!([Embedded, Async]: messages_reach_their_topics_unwrapped, held_messages_wait_for_the_commit);

async fn messages_reach_their_topics_unwrapped(shape: Shape) {
    let installation = calling(shape).await.with_broker();
    let (tap, bank) = (Tap::on(&installation).await, Bank::at(&installation).await);
    let (hook, mut feed) = (Hook::register(&bank, &["message"]).await, feed_from_now(&bank).await);
    let messages = [
        json!({"topic": "lottery.won", "payload": {"winner": "Zoë", "tickets": [7, null]}, "metadata": {"draw": "42"}}),
        json!({"topic": "Mail_1-a", "payload": "You have \"won\"."}),
    ];
    bank.send(announcing(1, json!(messages))).header("X-Request-Id", "the-draw").await.created();

    let events = feed.next(3).await;
    assert_eq!(each(&events, "/type"), ["transaction.created", "message", "message"]);
    events[1..].iter().zip(&messages).for_each(|(event, message)| assert_includes(event, message));
    assert_eq!(hook.events(2).await, events[1..]);

    let is_last = |it: &Delivery| message_id(it) == text(&events[2]["id"]);
    let published = tap.take_until(|all| all.iter().any(is_last)).await;
    let published: Vec<_> = published.iter().filter(|it| header(it, "X-Request-Id") == "the-draw").collect();
    assert_eq!(published.iter().map(|it| message_id(it)).collect::<Vec<_>>(), each(&events, "/id"));
    for (delivery, message) in published[1..].iter().zip(&messages) {
        assert_eq!(delivery.exchange.as_str(), installation.setting("RABBITMQ_MESSAGES_EXCHANGE"));
        assert_eq!(delivery.routing_key.as_str(), message["topic"]);
        assert_eq!(header(delivery, "_watermill_message_uuid"), message_id(delivery));
    }
    assert_eq!(serde_json::from_slice::<Value>(&published[1].data).ok().as_ref(), Some(&messages[0]["payload"]));
    assert_eq!(header(published[1], "draw"), "42");
    assert_eq!(published[2].data, b"You have \"won\".");
}

async fn held_messages_wait_for_the_commit(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    let mut feed = feed_from_now(&bank).await;
    let hold = |topic, terms| {
        let pending = with(&announcing(5, json!([{"topic": topic, "payload": 1}])), json!({"pending": true}));
        bank.send(with(&pending, terms))
    };
    let committed = hold("committed", json!({})).await.created();
    let cancelled = hold("cancelled", json!({})).await.created();
    hold("expired", json!({"expiresAt": (Utc::now() + TimeDelta::seconds(2)).to_rfc3339()})).await.created();
    bank.server.restart().await;
    let (held, ended) = ("transaction.held", "transaction.cancelled");
    assert_eq!(each(&feed.next(4).await, "/type"), [held, held, held, ended]);

    bank.act(&cancelled, "cancel").await.created();
    bank.post(&format!("/transactions/{committed}/commit"), json!({"amount": "2"})).await.created();
    bank.act(&committed, "revert").await.created();
    let events = feed.next(4).await;
    assert_eq!(each(&events, "/type"), [ended, "transaction.committed", "message", "transaction.reverted"]);
    assert_eq!(events[2]["topic"], "committed");
}

/// A quorum queue that is starting refuses a channel's first messages. This queue does so because they are large.
#[tokio::test]
async fn no_message_overtakes_one_that_its_queue_has_refused() -> lapin::Result<()> {
    let installation = Installation::embedded().with_broker();
    let (_tap, bank) = (Tap::on(&installation).await, Bank::at(&installation).await);
    let connection = Connection::connect(installation.setting("RABBITMQ_URL"), Default::default()).await?;
    let channel = connection.create_channel().await?;
    let mut limits = FieldTable::default();
    limits.insert("x-max-length-bytes".into(), AMQPValue::LongInt(100));
    limits.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
    let queue = channel.queue_declare("".into(), exclusive, limits).await?.name().clone();
    let exchange = installation.setting("RABBITMQ_MESSAGES_EXCHANGE");
    channel.queue_bind(queue.clone(), exchange.into(), "#".into(), Default::default(), Default::default()).await?;

    let messages = ["x".repeat(200), "later".into()].map(|payload| json!({"topic": "t", "payload": payload}));
    bank.send(announcing(1, json!(messages))).await.created();
    let failing = unheard::delivery(&bank, "failing").await;
    assert!(text(&failing["lastError"]).contains("did not accept"), "{failing}");
    assert!(channel.basic_get(queue, Default::default()).await?.is_none(), "the later message is in the queue");
    Ok(())
}

#[tokio::test]
async fn messages_are_bounded_and_the_largest_can_be_delivered() {
    let installation = calling(Shape::Embedded).await.with_broker();
    let (tap, bank) = (Tap::on(&installation).await, Bank::at(&installation).await);
    let message = |changes| with(&json!({"topic": "t", "payload": 1}), changes);
    for messages in [
        vec![message(json!({})); 17],
        vec![message(json!({"topic": ""}))],
        vec![message(json!({"topic": "t".repeat(201)}))],
        vec![message(json!({"topic": "every.#"}))],
        vec![message(json!({"payload": "x".repeat(64 * 1024 + 1)}))],
        vec![message(json!({"metadata": {"draw": 42}}))],
        vec![message(json!({"metadata": {"k".repeat(256): "longer than AMQP allows"}}))],
        vec![message(json!({"metadata": {"X-Tenant-ID": "other"}}))],
        vec![message(json!({"metadata": {"_watermill_message_uuid": "1"}}))],
        vec![message(json!({"metadata": {"CC": "a header that RabbitMQ acts on"}}))],
        vec![json!({"payload": 1})],
    ] {
        let reply = bank.send(announcing(1, json!(messages))).await;
        assert!(reply.status == 400 && reply.is_error(), "{reply}");
    }
    assert_eq!(bank.available("shop").await, "0");

    let mut messages = vec![message(json!({"metadata": {"k".repeat(100): "v".repeat(2000)}})); 15];
    messages.push(message(json!({"topic": "t".repeat(200), "payload": "x".repeat(64 * 1024 - 2)})));
    bank.send(announcing(1, json!(messages))).await.created();
    let published = tap.take_until(|all| all.iter().any(|it| it.routing_key.as_str().len() == 200)).await;
    assert_eq!(published.iter().filter(|it| it.routing_key.as_str() == "t").count(), 15);
}
