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
    /// Returns once the queue has been empty at some moment after `since`. Many ledgers can thus share one proof.
    ///
    /// `new_marker` must make a unique message that the queue's consumers discard.
    pub async fn drain(&self, queue: &str, since: Instant, new_marker: fn() -> OutgoingMessage) -> Result<()> {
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
        let began = self.await_empty(queue, producer, new_marker).await?;
        state.proofs.insert(queue.into(), began);
        state.producer = None;
        Ok(())
    }

    /// Tries until a proof succeeds, and returns the moment at which that proof began.
    async fn await_empty(
        &self,
        queue: &str,
        producer: &BrokerConnection,
        new_marker: fn() -> OutgoingMessage,
    ) -> anyhow::Result<Instant> {
        producer.check()?;
        let consumer = BrokerConnection::open(&self.settings.consumer, "drain").await?;
        loop {
            let began = Instant::now();
            let Some(counts) = producer.count(queue).await? else {
                // A queue that does not exist is empty.
                return Ok(began);
            };
            let looks_empty = counts == QueueCounts { ready: 0, consumers: 0 };
            if looks_empty && self.prove_empty(queue, producer, &consumer, new_marker()).await? {
                return Ok(began);
            }
            // The pause is random, so that replicas do not keep spoiling each other's proofs.
            sleep(Duration::from_millis(fastrand::u64(20..100))).await;
        }
    }

    /// Sends the marker through the queue, and returns whether it was alone there.
    async fn prove_empty(
        &self,
        queue: &str,
        producer: &BrokerConnection,
        consumer: &BrokerConnection,
        marker: OutgoingMessage,
    ) -> anyhow::Result<bool> {
        let topology = &self.settings.topology;
        let (exchange, key) = if queue == self.queue() {
            (topology.exchange.clone(), topology.key.clone())
        } else {
            // The default exchange routes a message to the queue that its key names.
            (ShortString::default(), queue.into())
        };
        let body = marker.body.clone();
        producer.publish(&exchange, &key, vec![marker]).await?;
        if producer.count(queue).await? != Some(QueueCounts { ready: 1, consumers: 0 }) {
            return Ok(false);
        }
        let mut subscription = consumer.subscribe(queue, 1).await?;
        let received = timeout(MARKER_TIMEOUT, subscription.deliveries.try_next()).await.unwrap_or(Ok(None))?;
        let own_marker = received.filter(|delivery| delivery.data == body);
        if let Some(delivery) = &own_marker {
            delivery.ack(Default::default()).await?;
        }
        subscription.close().await?;
        Ok(own_marker.is_some())
    }
}
