//! Events that RabbitMQ has not had, has no queue for, or could not take.

use harness::client::{Book, Feed, eventually, split, until};
use harness::server::{Installation, Shape};
use harness::tap::{Tap, message_id};
use serde_json::{Map, Value, json};

use super::exchanges::body;
use super::{announcing, each, feed_from_now, pay};
use crate::bank::{Bank, assert_includes, text};
use crate::lookup::lines;

/// Waits until the ledger's delivery to RabbitMQ, its only one, is in a state.
pub async fn delivery(book: &Book, state: &str) -> Value {
    let path = format!("/v1/deliveries?ledger_id={}", book.ledger);
    let read = async || book.under("").get(&path).await.expect(200)["items"][0].take();
    eventually(&format!("the delivery is {state}"), async || Some(read().await).filter(|it| it["state"] == state)).await
}

#[tokio::test]
async fn an_event_that_no_queue_takes_is_shown_and_can_be_replayed() {
    let installation = Installation::embedded().with_broker();
    // The forwarder finds a backlog, of which it sends only the first of each type.
    let mut bank = Bank::at(&installation.with("FORWARDER_ENABLED", false)).await;
    for _ in 0..10 {
        pay(&bank).await;
    }
    bank.send(announcing(2, json!([{"topic": "a", "payload": 1}, {"topic": "b", "payload": 2}]))).await.created();
    bank.server.restart_as(&installation).await;
    let (dropped, events) = (delivery(&bank, "idle").await, Feed::of(&bank).read().await);
    assert_eq!(dropped["deliveredAt"], Value::Null);
    let mut counts = lines(&dropped["unrouted"], "type count");
    counts.sort();
    let expected = ["account.created 4", "asset.created 1", "balance.created 4", "message 2", "transaction.created 12"];
    assert_eq!(counts, expected);
    // The organization and the ledger are announced in the tenant's stream.
    let series = format!("\npartida_events_unrouted_total {}\n", events.len() + 2);
    until("they are counted", async || bank.server.client().get("/metrics").await.text.contains(&series)).await;
    assert_eq!(bank.server.log().matches("midaz.transaction.APPROVED").count(), 1, "{}", bank.server.log());

    let tap = Tap::on(&installation).await;
    let replay = format!("/v1/deliveries/{}/replay", text(&dropped["id"]));
    bank.under("").post(&replay, json!({"since": dropped["unrouted"][0]["since"]})).await.expect(200);
    let published = tap.take_until(|all| all.len() >= events.len()).await;
    assert_eq!(Vec::from_iter(published.iter().map(message_id)), each(&events, "/id"));
    assert_eq!(delivery(&bank, "idle").await["unrouted"], json!([]));
}

#[tokio::test]
async fn a_forwarder_without_a_broker_keeps_what_rabbitmq_has_not_had() {
    let with_broker = Installation::new(Shape::Postgres).await.with_broker().with("EVENT_RETENTION_SECONDS", 1);
    let without = with_broker.without("RABBITMQ_URL");
    let mut bank = Bank::at(&with_broker.with("FORWARDER_ENABLED", false)).await;
    let feed = feed_from_now(&bank).await;
    pay(&bank).await;
    // As if RabbitMQ had had the tenant's own, later events. Their removal shows that the ledger's were old enough.
    let tenant_feed = Feed::of(&bank.under("/v1"));
    Book::open(&bank.server).await;
    let had =
        "UPDATE deliveries SET change = changes FROM streams WHERE streams.id = stream AND organization_id IS NULL";
    without.sql(had).await;
    bank.server.restart_as(&without).await;
    until("old events are removed", async || tenant_feed.request().await.body["items"] == json!([])).await;
    assert_eq!(feed.clone().read().await.len(), 1);
    delivery(&bank, "pending").await;

    without.run(&["forget-broker"]).await.success();
    until("the event is removed", async || feed.request().await.status == 410).await;
}

/// PostgreSQL gives `1e400` back with all its zeros, and each operation of a leg shows the leg's metadata.
#[tokio::test]
async fn an_event_too_large_for_rabbitmq_is_truncated_and_says_so() {
    const LEGS: usize = 430;
    let installation = Installation::new(Shape::Postgres).await.with_broker();
    let (tap, bank) = (Tap::on(&installation).await, Bank::at(&installation).await);
    let mut transaction = split("43", &[("wallet", "43")], &[("shop", "0.1"); LEGS]);
    let metadata = Map::from_iter((0..100).map(|key| (key.to_string(), json!("HUGE"))));
    for leg in transaction["send"]["distribute"]["to"].as_array_mut().expect("legs") {
        leg["metadata"] = metadata.clone().into();
    }
    // The test's own JSON cannot hold such numbers, so the answer is not read.
    let reply = bank.send(transaction.to_string().replace(r#""HUGE""#, "1e400")).await;
    assert_eq!(reply.status, 201, "{:.300}", reply.text);
    let last = pay(&bank).await;

    let published =
        tap.take_until(|all| all.last().is_some_and(|it| String::from_utf8_lossy(&it.data).contains(&last))).await;
    let large = &published[published.len() - 2];
    assert!(large.data.len() <= 16 << 20, "RabbitMQ 4 refuses {} bytes", large.data.len());
    assert_includes(&body(large), &json!({"type": "transaction.created", "action": "APPROVED", "truncated": true}));
    assert!(reply.text.starts_with(&format!(r#"{{"id":{}"#, body(large)["payload"]["id"])));
}
