//! Checks a ledger's events against what its clients saw.
//!
//! The feed is read all through the storm, so that an event which is passed over, or shown and then dropped, stays
//! wrong. It must hold exactly the model's facts, in the order of the balances' versions. Every other destination
//! must then deliver the feed's events, each for the first time in the feed's order.

use std::collections::{BTreeMap, HashMap};

use harness::client::{Client, Feed, first_deliveries, until};
use harness::receiver::{Call, Receiver};
use harness::tap::{Tap, message_id};
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::model::Fact;
use super::retry::insist;

/// A call for every posting would take as long as the postings do.
const WEBHOOK_TYPES: [&str; 4] = ["message", "transaction.committed", "transaction.cancelled", "transaction.reverted"];

/// A tenant's destinations.
pub struct Subscriber {
    receiver: Receiver,
    tap: Option<Tap>,
}

impl Subscriber {
    pub async fn start(owner: &Client, tap: Option<Tap>) -> Self {
        let receiver = Receiver::start().await;
        owner.post("/v1/webhooks", json!({"url": receiver.url(), "eventTypes": WEBHOOK_TYPES})).await.created();
        Self { receiver, tap }
    }

    /// `streams` are all of the tenant's ledgers.
    pub async fn check(&self, streams: &[Stream]) {
        let called = async || self.receiver.calls().iter().map(Call::event_id).collect();
        assert_delivered("the webhook", streams, |kind| WEBHOOK_TYPES.contains(&kind), called).await;
        let Some(tap) = &self.tap else { return };
        let mut published = Vec::new();
        let read = async || {
            // The tenant's own stream is not followed.
            let is_of_ledger =
                |key: &str| !key.starts_with("partida.organization.") && !key.starts_with("partida.ledger.");
            published
                .extend(tap.take().await.iter().filter(|it| is_of_ledger(it.routing_key.as_str())).map(message_id));
            published.clone()
        };
        assert_delivered("RabbitMQ", streams, |_| true, read).await;
    }
}

/// What a ledger's feed has shown.
pub struct Stream {
    feed: Feed,
    /// Ids and types.
    pub events: Vec<(String, String)>,
    facts: Vec<Fact>,
    /// By the balance's id.
    versions: HashMap<String, u64>,
}

impl Stream {
    pub fn of(ledger: &Ledger) -> Self {
        Self { feed: Feed::of(&ledger.books[0]), events: Vec::new(), facts: Vec::new(), versions: HashMap::new() }
    }

    /// Reads to the end, from either replica.
    pub async fn catch_up(&mut self, ledger: &Ledger) {
        loop {
            let ask = |attempt: usize| self.feed.via(&ledger.books[(self.events.len() + attempt) % 2]).request();
            let page = insist(ask).await.reply.expect(200);
            let (events, has_more) = self.feed.turn(page);
            events.iter().for_each(|event| self.take(event));
            if !has_more {
                return;
            }
        }
    }

    /// Every posting must be recorded by now.
    pub async fn check(&mut self, ledger: &Ledger) {
        let expected = ledger.model().facts.clone();
        until("the feed has every event", async || {
            self.catch_up(ledger).await;
            self.facts.len() >= expected.len()
        })
        .await;
        let mut surplus = BTreeMap::new();
        for (facts, sign) in [(&self.facts, 1), (&expected, -1)] {
            facts.iter().for_each(|fact| *surplus.entry(fact).or_insert(0) += sign);
        }
        surplus.retain(|_, count| *count != 0);
        assert!(surplus.is_empty(), "the feed has too many or too few of these events: {surplus:?}");
    }

    fn take(&mut self, event: &Value) {
        let (kind, payload) = (text(&event["type"]), &event["payload"]);
        let subject = match kind.split('.').collect::<Vec<_>>()[..] {
            ["transaction", _] => Some(&payload["id"]),
            ["balance", "overdraft", _] => Some(&payload["transactionId"]),
            ["period", _] => Some(&payload["description"]),
            ["message"] => Some(payload),
            _ => None,
        };
        self.facts.extend(subject.map(|subject| (kind.clone(), text(subject))));
        for operation in payload["operations"].as_array().into_iter().flatten() {
            let version = self.versions.entry(text(&operation["balanceId"])).or_default();
            *version += 1;
            assert_eq!(operation["balanceAfter"]["version"], *version, "an event is out of order: {event}");
        }
        self.events.push((text(&event["id"]), kind));
    }
}

async fn assert_delivered(
    destination: &str,
    streams: &[Stream],
    is_wanted: impl Fn(&str) -> bool,
    mut read: impl AsyncFnMut() -> Vec<String>,
) {
    let wanted = |stream: &Stream, of_postings| -> Vec<String> {
        let events = stream.events.iter().filter(|(_, kind)| is_wanted(kind) && is_of_posting(kind) == of_postings);
        events.map(|(id, _)| id.clone()).collect()
    };
    // Postings and changes to entities each keep an order of their own.
    let expected: Vec<_> = streams.iter().flat_map(|stream| [wanted(stream, true), wanted(stream, false)]).collect();
    let line_of: HashMap<_, _> = (0..).zip(&expected).flat_map(|(n, ids)| ids.iter().map(move |id| (id, n))).collect();
    let mut delivered = Vec::new();
    until(&format!("{destination} has every event"), async || {
        delivered = first_deliveries(read().await);
        delivered.len() >= line_of.len()
    })
    .await;
    let mut due: Vec<_> = expected.iter().map(|ids| ids.iter()).collect();
    for id in &delivered {
        let line: usize = *line_of.get(id).unwrap_or_else(|| panic!("{destination} got {id}, which no feed has"));
        assert_eq!(Some(id), due[line].next(), "{destination} got an event ahead of its turn");
    }
}

fn is_of_posting(kind: &str) -> bool {
    ["transaction.", "balance.overdraft.", "message"].iter().any(|start| kind.starts_with(start))
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).to_owned()
}
