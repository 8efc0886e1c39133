//! Waits until a queue holds nothing from before a given moment, delivered or not.
//!
//! Messages that a consumer holds are not counted, so the queue must report no consumer in the same reply. And a quorum
//! queue reports zeros when its leader is slow or away, so zeros prove nothing. The proof is a marker of our own:
//! confirmed, then counted as the only message with no consumer, then received.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::TryStreamExt;
use lapin::types::ShortString;
use tokio::time::{Instant, sleep, timeout};

use super::connection::{BrokerConnection, QueueCounts};
use super::{Broker, OutgoingMessage};
use crate::error::{Error, Result};

/// After this the waiting clients are told 503. The consumers go on.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const MARKER_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct DrainState {
    /// When the last proof that each queue was empty began.
    proofs: BTreeMap<String, Instant>,
    /// Kept from one try to the next: a connection that a resource alarm blocks cannot be closed.
    producer: Option<BrokerConnection>,
}

impl Broker {
    /// One proof serves every ledger that was closed before it began.
    ///
    /// `new_marker` makes a message like no other, which the queue's consumers drop.
    pub async fn drain(&self, queue: &str, since: Instant, new_marker: fn() -> OutgoingMessage) -> Result<()> {
        let drain = async {
            let mut drain_state = self.drain_state.lock().await;
            if drain_state.proofs.get(queue).is_none_or(|&began| began < since) {
                let producer = match drain_state.producer.take().filter(BrokerConnection::is_connected) {
                    Some(connection) => connection,
                    None => BrokerConnection::open(&self.settings.producer, "drain").await?,
                };
                let began = self.await_empty(queue, drain_state.producer.insert(producer), new_marker).await?;
                drain_state.proofs.insert(queue.into(), began);
                drain_state.producer = None;
            }
            anyhow::Ok(())
        };
        let result =
            timeout(DRAIN_TIMEOUT, drain).await.unwrap_or_else(|_| Err(anyhow::anyhow!("it is not empty yet")));
        result.map_err(|cause| {
            Error::unavailable("The ledger", format!("it is waiting for the queue `{queue}` to drain: {cause}"))
        })
    }

    /// Returns when the proof that succeeded began.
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
            match producer.count(queue).await? {
                None => return Ok(began),
                Some(QueueCounts { ready: 0, consumers: 0 })
                    if self.prove_empty(queue, producer, &consumer, new_marker()).await? =>
                {
                    return Ok(began);
                }
                // At random, so that replicas do not keep spoiling each other's proofs.
                Some(_) => sleep(Duration::from_millis(fastrand::u64(20..100))).await,
            }
        }
    }

    async fn prove_empty(
        &self,
        queue: &str,
        producer: &BrokerConnection,
        consumer: &BrokerConnection,
        marker: OutgoingMessage,
    ) -> anyhow::Result<bool> {
        let topology = &self.settings.topology;
        let (exchange, key) = match queue == self.queue() {
            true => (topology.exchange.clone(), topology.key.clone()),
            false => (ShortString::default(), queue.into()),
        };
        let body = marker.body.clone();
        producer.publish(&exchange, &key, vec![marker]).await?;
        if producer.count(queue).await? != Some(QueueCounts { ready: 1, consumers: 0 }) {
            return Ok(false);
        }
        let mut subscription = consumer.subscribe(queue, 1).await?;
        let received = timeout(MARKER_TIMEOUT, subscription.deliveries.try_next()).await.unwrap_or(Ok(None))?;
        let mine = received.filter(|delivery| delivery.data == body);
        if let Some(delivery) = &mine {
            delivery.ack(Default::default()).await?;
        }
        subscription.close().await?;
        Ok(mine.is_some())
    }
}
