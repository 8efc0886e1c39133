//! Runs a [`Handler`] on a queue: gathering, retries, acknowledgements and reconnects are all here.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Context;
use backon::{BackoffBuilder, ExponentialBuilder};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt};
use lapin::message::Delivery;
use lapin::options::BasicAckOptions;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::Broker;
use super::connection::{BrokerConnection, Subscription};
use crate::error::Result;

/// During a drain, a consumer that gets nothing for this long closes its channel.
const IDLE_TIMEOUT: Duration = Duration::from_millis(100);
/// Messages that were left go back to the queue after this, so that a newer server can have them.
const REQUEUE_DELAY: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RETRIES: ExponentialBuilder = crate::retry::backoff(50, 1000);

pub trait Handler: Send + Sync {
    /// One verdict for each delivery. After an error the same deliveries come again.
    fn handle(&self, deliveries: &[Delivery]) -> impl Future<Output = Result<Vec<Disposition>>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Disposition {
    Ack,
    Requeue,
}

impl Broker {
    /// Consumes the configured queue for good, and any other for as long as an epoch names it.
    pub(super) async fn consume(&self, handler: &impl Handler) {
        let mut queues_in_use = self.queues_in_use.subscribe();
        let (mut running, mut consumers) = (BTreeSet::new(), FuturesUnordered::new());
        loop {
            let named: Vec<_> =
                queues_in_use.borrow_and_update().keys().cloned().chain([self.queue().to_owned()]).collect();
            for queue in named {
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

    async fn consume_while_in_use(&self, queue: String, handler: &impl Handler) -> String {
        let mut queues_in_use = self.queues_in_use.subscribe();
        let consume = async {
            let (mut pauses, mut last_error) = (RETRIES.build(), String::new());
            loop {
                let Err(error) = self.connect_and_consume(&queue, handler).await;
                if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                    tracing::warn!(queue, %error, "RabbitMQ: cannot consume; trying again");
                }
                sleep(pauses.next().unwrap_or_default()).await;
            }
        };
        let unnamed = async {
            queues_in_use
                .wait_for(|queues_in_use| queue != self.queue() && !queues_in_use.contains_key(&queue))
                .await
                .map(drop)
        };
        tokio::select! {
            () = consume => {}
            _ = unnamed => {}
        }
        queue
    }

    async fn connect_and_consume(
        &self,
        queue: &str,
        handler: &impl Handler,
    ) -> anyhow::Result<std::convert::Infallible> {
        // Apart from the publisher's: a blocked connection could not acknowledge.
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
                // One acknowledgement covers all before it, which is right only while none has been left.
                let multiple = requeue_at.is_none();
                let done =
                    deliveries.iter().zip(dispositions).filter(|(_, disposition)| *disposition == Disposition::Ack);
                for (delivery, _) in done.skip(if multiple { deliveries.len() - 1 } else { 0 }) {
                    delivery.ack(BasicAckOptions { multiple }).await?;
                }
            }
            subscription.close().await?;
        }
    }

    /// A drain ends only when the queue has no consumer, so during one there is none unless messages wait.
    async fn pause_during_drain(&self, queue: &str) -> anyhow::Result<()> {
        if self.is_draining(queue) {
            let counter = timeout(CONNECT_TIMEOUT, BrokerConnection::open(&self.settings.producer, "drain")).await??;
            while self.is_draining(queue) && counter.count(queue).await?.is_none_or(|count| count.ready == 0) {
                sleep(IDLE_TIMEOUT).await;
            }
        }
        Ok(())
    }

    /// The next bulk, or `None` if the channel should be closed.
    async fn next_bulk(
        &self,
        queue: &str,
        subscription: &mut Subscription,
        end: Option<Instant>,
    ) -> anyhow::Result<Option<Vec<Delivery>>> {
        let (mut deliveries, mut flush_at) = (Vec::new(), None);
        while deliveries.len() < self.settings.bulk_size {
            if deliveries.is_empty() && end.is_some_and(|end| Instant::now() > end) {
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

/// Messages are held, never rejected: a rejection would count against the queue's delivery limit.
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
