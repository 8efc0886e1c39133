//! Every change is announced if and only if it was made: in the feed, on RabbitMQ and to webhooks.

mod catalogue;
mod database;
mod deliveries;
mod disabling;
mod exchanges;
mod feed;
mod forwarder;
mod messages;
mod tenants;
mod unheard;
mod webhooks;

use harness::client::{Book, Client, Feed, eventually, first_deliveries, transfer};
use harness::manual;
use harness::receiver::{Call, Receiver};
use harness::server::{Installation, Shape};
use serde_json::{Value, json};

use crate::bank::{Bank, text, with};

#[tokio::test]
async fn the_lottery_of_the_manual_prints_what_it_says() {
    manual::follow(&Installation::embedded().start().await, "docs/events.md", &["## Your own messages"]).await;
}

/// An installation that may call the test's receivers, and tries again every second.
async fn calling(shape: Shape) -> Installation {
    Installation::new(shape).await.with_loopback_webhooks().with("WEBHOOK_BACKOFF_MAX_SECONDS", 1)
}

/// A ledger's feed, read past the opening payment.
async fn feed_from_now(bank: &Bank) -> Feed {
    let mut feed = Feed::of(bank);
    let is_opening = |event: &Value| event["type"] == "transaction.created";
    eventually("the opening payment is announced", async || feed.read().await.into_iter().find(is_opening)).await;
    feed
}

/// Has `wallet` pay 1 to `shop`, and returns the transaction's id.
async fn pay(book: &Book) -> String {
    book.pay("wallet", "shop", 1).key(fastrand::u64(..)).await.created()
}

/// The body of a payment from `wallet` to `shop`.
fn announcing(amount: u32, messages: Value) -> Value {
    with(&transfer("wallet", "shop", amount), json!({"messages": messages}))
}

/// One field of each event, by its JSON pointer.
fn each<'a>(events: &'a [Value], pointer: &str) -> Vec<&'a str> {
    events.iter().map(|event| text(event.pointer(pointer).unwrap_or(&Value::Null))).collect()
}

/// Postings and changes to entities each keep their order, but two that are made at once may be seen either way.
fn by_origin(events: impl IntoIterator<Item = Value>) -> (Vec<Value>, Vec<Value>) {
    events.into_iter().partition(|event| event["eventType"] == "transaction")
}

/// A webhook and its target.
struct Hook {
    receiver: Receiver,
    id: String,
    secret: String,
    /// For the paths below `/v1`.
    api: Client,
}

impl Hook {
    /// With no `types` it gets every event.
    async fn register(client: &Client, types: &[&str]) -> Self {
        let (receiver, api) = (Receiver::start().await, client.under("/v1"));
        let mut body = json!({"url": receiver.url()});
        if !types.is_empty() {
            body["eventTypes"] = json!(types);
        }
        let webhook = api.post("/webhooks", body).await.expect(201);
        Self { receiver, id: text(&webhook["id"]).into(), secret: text(&webhook["secret"]).into(), api }
    }

    fn path(&self) -> String {
        format!("/webhooks/{}", self.id)
    }

    /// Waits for at least `count` different events, and returns all there are in the order of their first calls.
    async fn events(&self, count: usize) -> Vec<Value> {
        eventually(&format!("the webhook has got {count} events"), async || {
            let calls = self.receiver.calls();
            let ids = first_deliveries(calls.iter().map(Call::event_id));
            let event = |id: &String| calls.iter().find(|call| call.event_id() == *id).map(|call| self.verified(call));
            (ids.len() >= count).then(|| ids.iter().filter_map(event).collect())
        })
        .await
    }

    /// Waits until its delivery from a ledger is in a state, and returns it.
    async fn delivery(&self, book: &Book, state: &str) -> Value {
        let path = format!("/deliveries?webhook_id={}&ledger_id={}", self.id, book.ledger);
        let read = async || self.api.get(&path).await.expect(200)["items"][0].take();
        eventually(&format!("the delivery is {state}"), async || Some(read().await).filter(|it| it["state"] == state))
            .await
    }

    /// Waits until it is disabled, and returns the reason.
    async fn disabled(&self) -> String {
        let reason = async || self.api.get(&self.path()).await.expect(200)["disabledReason"].as_str().map(String::from);
        eventually("the webhook is disabled", reason).await
    }

    fn verified(&self, call: &Call) -> Value {
        let verifier = standardwebhooks::Webhook::new(&self.secret).expect("a secret in the standard's form");
        verifier.verify(&call.body, &call.headers).expect("the call is signed");
        assert_eq!(call.headers["content-type"], "application/json");
        assert_eq!(call.json()["id"], call.event_id());
        call.json()
    }
}
