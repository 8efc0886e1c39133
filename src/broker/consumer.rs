//! Feeds a queue's messages to a [`Handler`] in bulks, and takes care of retries, acknowledgements and reconnects.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::connection::{BrokerConnection, Subscription};
use super::{Broker, QueuesInUse};
use crate::error::Result;

/// During a drain, a consumer that gets nothing for this long closes its channel.
const IDLE_TIMEOUT: Duration = Duration::from_millis(100);
/// Messages that the handler could not take go back to the queue after this long, so that a newer server gets them.
const REQUEUE_DELAY: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRIES: ExponentialBuilder = crate::retry::backoff(50, 1000);

pub trait Handler: Send + Sync {
    /// Returns one disposition for each delivery. After an error, it is called again with the same deliveries.
    fn handle(&self, deliveries: &[Delivery]) -> impl Future<Output = Result<Vec<Disposition>>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Disposition {
    /// The message has been dealt with.
    Ack,
    /// The message stays unacknowledged, and goes back to the queue after [`REQUEUE_DELAY`].
    Requeue,
}

impl Broker {
    /// Consumes the configured queue for ever, and any other queue for as long as an epoch uses it.
    pub(super) async fn consume(&self, handler: &impl Handler) {
        let mut queues_in_use = self.queues_in_use.subscribe();
        let mut running = BTreeSet::new();
        let mut consumers = FuturesUnordered::new();
        loop {
            let mut queues = Vec::from_iter(queues_in_use.borrow_and_update().keys().cloned());
            queues.push(self.queue().to_owned());
            for queue in queues {
                if running.insert(queue.clone()) {
                    consumers.push(self.consume_while_in_use(queue, handler));
                }
            }
            tokio::select! {
                Some(queue) = consumers.next() => { running.remove(&queue); }
                _ = queues_in_use.changed() => {}
            }
        }
    }

    /// Returns the queue's name once no epoch uses it any more.
    async fn consume_while_in_use(&self, queue: String, handler: &impl Handler) -> String {
        let mut queues_in_use = self.queues_in_use.subscribe();
        let until_unused = async {
            let is_unused = |in_use: &QueuesInUse| queue != self.queue() && !in_use.contains_key(&queue);
            let _ = queues_in_use.wait_for(is_unused).await;
        };
        tokio::select! {
            () = self.consume_with_reconnects(&queue, handler) => {}
            () = until_unused => {}
        }
        queue
    }

    /// Never returns. An error that repeats is logged only once.
    async fn consume_with_reconnects(&self, queue: &str, handler: &impl Handler) {
        let mut pauses = RETRIES.build();
        let mut last_error = String::new();
        loop {
            let Err(error) = self.connect_and_consume(queue, handler).await;
            if error.to_string() != last_error {
                tracing::warn!(queue, %error, "RabbitMQ: cannot consume; trying again");
                last_error = error.to_string();
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }

    async fn connect_and_consume(
        &self,
        queue: &str,
        handler: &impl Handler,
    ) -> anyhow::Result<std::convert::Infallible> {
        // A resource alarm blocks the publishing connection, so acknowledgements need a connection of their own.
        let connection =
            timeout(CONNECT_TIMEOUT, BrokerConnection::open(&self.settings.consumer, "consumer")).await??;
        loop {
            self.pause_during_drain(queue).await?;
            let mut subscription = connection.subscribe(queue, self.settings.prefetch).await?;
            let mut requeue_at = None;
            while let Some(deliveries) = self.next_bulk(queue, &mut subscription, requeue_at).await? {
                let dispositions = handle_until_done(handler, &deliveries).await;
                if dispositions.contains(&Disposition::Requeue) {
                    requeue_at.get_or_insert(Instant::now() + REQUEUE_DELAY);
                }
                if requeue_at.is_some() {
                    ack_one_by_one(&deliveries, &dispositions).await?;
                } else if let Some(last) = deliveries.last() {
                    // This covers every earlier message on the channel, so none of them may be waiting to be requeued.
                    last.ack(BasicAckOptions { multiple: true }).await?;
                }
            }
            subscription.close().await?;
        }
    }

    /// Waits while the queue is being drained and has no messages, because a drain ends only when it has no consumer.
    async fn pause_during_drain(&self, queue: &str) -> anyhow::Result<()> {
        if self.is_draining(queue) {
            let counter = timeout(CONNECT_TIMEOUT, BrokerConnection::open(&self.settings.producer, "drain")).await??;
            while self.is_draining(queue) && counter.count(queue).await?.is_none_or(|count| count.ready == 0) {
                sleep(IDLE_TIMEOUT).await;
            }
        }
        Ok(())
    }

    /// Collects the next bulk of messages. Returns `None` if the channel should be closed, for a requeue or a drain.
    async fn next_bulk(
        &self,
        queue: &str,
        subscription: &mut Subscription,
        requeue_at: Option<Instant>,
    ) -> anyhow::Result<Option<Vec<Delivery>>> {
        let mut deliveries = Vec::new();
        let mut flush_at = None;
        while deliveries.len() < self.settings.bulk_size {
            if deliveries.is_empty() && requeue_at.is_some_and(|requeue_at| Instant::now() > requeue_at) {
                return Ok(None);
            }
            let deadline = flush_at.unwrap_or_else(|| Instant::now() + IDLE_TIMEOUT);
            match timeout_at(deadline, subscription.deliveries.try_next()).await {
                Ok(delivery) => {
                    deliveries.push(delivery?.context("the broker cancelled the consumer")?);
                    flush_at.get_or_insert(Instant::now() + self.settings.bulk_wait);
                }
                Err(_) if flush_at.is_some() => break,
                Err(_) if self.is_draining(queue) => return Ok(None),
                Err(_) => {}
            }
        }
        Ok(Some(deliveries))
    }
}

async fn ack_one_by_one(deliveries: &[Delivery], dispositions: &[Disposition]) -> lapin::Result<()> {
    for (delivery, disposition) in deliveries.iter().zip(dispositions) {
        if *disposition == Disposition::Ack {
            delivery.ack(BasicAckOptions { multiple: false }).await?;
        }
    }
    Ok(())
}

/// Retries here and never rejects a message, because a rejection would count against the queue's delivery limit.
async fn handle_until_done(handler: &impl Handler, deliveries: &[Delivery]) -> Vec<Disposition> {
    let mut pauses = RETRIES.build();
    loop {
        match handler.handle(deliveries).await {
            Ok(dispositions) => return dispositions,
            Err(error) => tracing::warn!(%error, "cannot handle messages from the queue; trying again"),
        }
        sleep(pauses.next().unwrap_or_default()).await;
    }
}
