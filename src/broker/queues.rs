//! All that the write path asks of the tenants' brokers. The simulator has a broker of its own behind this.

use std::collections::BTreeMap;

use async_trait::async_trait;
use tokio::time::Instant;

use super::{Brokers, OutgoingMessage, QueuesInUse};
use crate::error::{Error, Result};

pub type PackMessages<'a> = &'a (dyn Fn() -> Vec<OutgoingMessage> + Sync);

#[async_trait]
pub trait Queues: Send + Sync {
    /// Whether postings go through the queues. Otherwise those are only drained.
    fn is_async(&self) -> bool;

    /// The name of the tenant's queue, unless postings should be written directly to the database for now.
    async fn usable_queue(&self, tenant_id: &str) -> Option<String>;

    /// Returns whether the broker has confirmed every message. They are packed only if they can be sent.
    async fn publish(&self, tenant_id: &str, pack: PackMessages<'_>) -> bool;

    /// Returns once the queue has been empty at some moment after `since`. Many ledgers can thus share one proof.
    ///
    /// `new_marker` must make a unique message that the queue's consumers discard.
    async fn drain(
        &self,
        tenant_id: &str,
        queue: &str,
        since: Instant,
        new_marker: fn() -> OutgoingMessage,
    ) -> Result<()>;

    /// Says which queues may contain messages, by tenant.
    fn set_in_use(&self, by_tenant: BTreeMap<String, QueuesInUse>);

    /// RabbitMQ's own connections, for their consumers and their health.
    fn brokers(&self) -> Option<&Brokers>;
}

#[async_trait]
impl Queues for Brokers {
    fn is_async(&self) -> bool {
        self.is_async
    }

    async fn usable_queue(&self, tenant_id: &str) -> Option<String> {
        let broker = self.for_posting(tenant_id)?;
        broker.publisher().await.map(|_| broker.queue().to_owned())
    }

    async fn publish(&self, tenant_id: &str, pack: PackMessages<'_>) -> bool {
        let Some(broker) = self.for_posting(tenant_id) else { return false };
        let Some(publisher) = broker.publisher().await else { return false };
        publisher.publish(pack()).await
    }

    async fn drain(
        &self,
        tenant_id: &str,
        queue: &str,
        since: Instant,
        new_marker: fn() -> OutgoingMessage,
    ) -> Result<()> {
        let broker = self.for_drain(tenant_id);
        let broker = broker.ok_or_else(|| Error::unavailable("The ledger", "its tenant's broker cannot be opened"))?;
        broker.drain(queue, since, new_marker).await
    }

    fn set_in_use(&self, by_tenant: BTreeMap<String, QueuesInUse>) {
        self.set_queues_in_use(by_tenant);
    }

    fn brokers(&self) -> Option<&Brokers> {
        Some(self)
    }
}
