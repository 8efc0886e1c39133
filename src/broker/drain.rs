//! Waits until a queue contains no message from before a given moment, whether delivered or not.
//!
//! RabbitMQ's count leaves out the messages that a consumer has not yet acknowledged, so the same reply must also show
//! no consumer. And a quorum queue reports zeros when its leader is slow or away, so zeros alone prove nothing. The
//! proof is therefore a marker message: it is published, counted as the only message with no consumer, and received.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use lapin::types::ShortString;
use tokio::time::{Instant, sleep, timeout};

use super::connection::{BrokerConnection, QueueCounts};
use super::{Broker, OutgoingMessage};
use crate::error::{Error, Result};
use crate::protocol::Rule;

/// After this long the waiting clients get a 503, while the consumers go on emptying the queue.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const MARKER_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct DrainState {
    /// For each queue, this is when the last successful proof that it was empty began.
    proofs: BTreeMap<String, Instant>,
    /// This is kept from one try to the next, because a connection that a resource alarm blocks cannot be closed.
    producer: Option<BrokerConnection>,
}

impl Broker {
    pub(super) async fn drain(&self, queue: &str, since: Instant, new_marker: fn() -> OutgoingMessage) -> Result<()> {
        let cause = match timeout(DRAIN_TIMEOUT, self.ensure_proof(queue, since, new_marker)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error,
            Err(_) => anyhow::anyhow!("it is not empty yet"),
        };
        Err(Error::unavailable("The ledger", format!("it is waiting for the queue `{queue}` to drain: {cause}")))
    }

    async fn ensure_proof(
        &self,
        queue: &str,
        since: Instant,
        new_marker: fn() -> OutgoingMessage,
    ) -> anyhow::Result<()> {
        let mut state = self.drain_state.lock().await;
        if state.proofs.get(queue).is_some_and(|&began| began >= since) {
            return Ok(());
        }
        let producer = match state.producer.take().filter(BrokerConnection::is_connected) {
            Some(connection) => connection,
            None => BrokerConnection::open(&self.settings.producer, "drain").await?,
        };
        let producer = state.producer.insert(producer);
        producer.check()?;
        let consumer = BrokerConnection::open(&self.settings.consumer, "drain").await?;
        let began = await_empty(&RabbitQueue { broker: self, name: queue, producer, consumer }, new_marker).await?;
        state.proofs.insert(queue.into(), began);
        state.producer = None;
        Ok(())
    }
}

/// The steps that a proof is made of.
pub trait DrainedQueue: Sync {
    /// Returns `None` if there is no such queue.
    fn count(&self) -> impl Future<Output = anyhow::Result<Option<QueueCounts>>> + Send;

    /// Returns once the broker has confirmed the message.
    fn publish(&self, message: OutgoingMessage) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Receives the first message, and removes it if it has this body. Returns whether it had.
    fn take_if_first(&self, body: Vec<u8>) -> impl Future<Output = anyhow::Result<bool>> + Send;
}

/// Tries until a proof succeeds, and returns the moment at which that proof began.
pub async fn await_empty(queue: &impl DrainedQueue, new_marker: fn() -> OutgoingMessage) -> anyhow::Result<Instant> {
    loop {
        let began = Instant::now();
        let is_empty = match queue.count().await? {
            // A queue that does not exist is empty.
            None => true,
            Some(QueueCounts { ready: 1.., .. }) => false,
            Some(QueueCounts { consumers: 1.., .. }) => !Rule::Unacked.is_kept(),
            Some(_) => !Rule::Marker.is_kept() || is_alone(queue, new_marker()).await?,
        };
        if is_empty {
            return Ok(began);
        }
        // The pause is random, so that replicas do not keep spoiling each other's proofs.
        sleep(Duration::from_millis(fastrand::u64(20..100))).await;
    }
}

/// Sends the marker through the queue, and returns whether it was alone there.
async fn is_alone(queue: &impl DrainedQueue, marker: OutgoingMessage) -> anyhow::Result<bool> {
    let body = marker.body.clone();
    queue.publish(marker).await?;
    Ok(queue.count().await? == Some(QueueCounts { ready: 1, consumers: 0 }) && queue.take_if_first(body).await?)
}

struct RabbitQueue<'a> {
    broker: &'a Broker,
    name: &'a str,
    producer: &'a BrokerConnection,
    consumer: BrokerConnection,
}

impl DrainedQueue for RabbitQueue<'_> {
    async fn count(&self) -> anyhow::Result<Option<QueueCounts>> {
        self.producer.count(self.name).await
    }

    async fn publish(&self, message: OutgoingMessage) -> anyhow::Result<()> {
        let topology = &self.broker.settings.topology;
        let (exchange, key) = if self.name == self.broker.queue() {
            (topology.exchange.clone(), topology.key.clone())
        } else {
            // The default exchange routes a message to the queue that its key names.
            (ShortString::default(), self.name.into())
        };
        self.producer.publish(&exchange, &key, vec![message]).await
    }

    async fn take_if_first(&self, body: Vec<u8>) -> anyhow::Result<bool> {
        let mut subscription = self.consumer.subscribe(self.name, 1).await?;
        let received = timeout(MARKER_TIMEOUT, subscription.deliveries.try_next()).await.unwrap_or(Ok(None))?;
        let own_marker = received.filter(|delivery| delivery.data == body);
        if let Some(delivery) = &own_marker {
            delivery.ack(Default::default()).await?;
        }
        subscription.close().await?;
        Ok(own_marker.is_some())
    }
}
