//! Publishes postings to RabbitMQ, and consumes them from it.
//!
//! A failure to publish never reaches a client, because the caller then writes to the database instead.

mod breaker;
mod brokers;
mod connection;
mod consumer;
mod drain;
mod health;
mod queues;
mod settings;
mod topology;
mod uri;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};

pub use self::uri::amqp_uri;
pub use breaker::{BreakerSettings, BreakerState};
pub use brokers::{BrokerCounts, BrokerLocator, Brokers};
pub use connection::{BrokerConnection, OutgoingMessage, PERSISTENT};
pub use consumer::{Disposition, Handler};
pub use queues::Queues;
pub use settings::BrokerSettings;
pub use topology::Topology;
#[cfg(test)]
pub use {
    connection::QueueCounts,
    drain::{DrainedQueue, await_empty},
    queues::PackMessages,
};

use self::breaker::{Breaker, Outcome, Permit};

/// After a call has timed out, others fail at once for this long, so that each posting does not wait for a timeout too.
const COOL_DOWN: Duration = Duration::from_secs(1);

/// The names of the queues that open or closing epochs use. The value says whether the queue is being drained.
pub type QueuesInUse = BTreeMap<String, bool>;

/// One tenant's queue of postings, with the connections that serve it.
pub struct Broker {
    settings: BrokerSettings,
    breaker: Option<Breaker>,
    connection: tokio::sync::Mutex<Option<Arc<BrokerConnection>>>,
    /// This is `None` once a publish or a health check has succeeded.
    last_failure: Mutex<Option<Failure>>,
    /// Wakes the health check of a broker that has no circuit breaker.
    publish_failed: Notify,
    queues_in_use: watch::Sender<QueuesInUse>,
    drain_state: tokio::sync::Mutex<drain::DrainState>,
}

struct Failure {
    /// Anyone who asks for `/readyz` sees this, so it must reveal nothing private.
    reason: String,
    /// No posting is published before this moment.
    retry_at: Instant,
}

/// An open connection and the circuit breaker's permit, which together allow one call to [`Publisher::publish`].
pub struct Publisher<'a> {
    broker: &'a Broker,
    connection: Arc<BrokerConnection>,
    permit: Option<Permit<'a>>,
}

impl Broker {
    fn new(settings: BrokerSettings) -> Arc<Self> {
        Arc::new(Self {
            breaker: settings.breaker.map(Breaker::new),
            publish_failed: Notify::new(),
            connection: Default::default(),
            last_failure: Mutex::new(Some(Failure { reason: "not connected yet".into(), retry_at: Instant::now() })),
            queues_in_use: watch::Sender::default(),
            drain_state: Default::default(),
            settings,
        })
    }

    pub fn queue(&self) -> &str {
        self.settings.topology.queue.as_str()
    }

    /// Returns `None` if postings should be written directly to the database for now.
    pub async fn publisher(&self) -> Option<Publisher<'_>> {
        if self.is_draining(self.queue()) {
            return None;
        }
        let permit = match &self.breaker {
            Some(breaker) => Some(breaker.admit()?),
            None if self.last_failure().is_some() => return None,
            None => None,
        };
        let may_retry = self.last_failure().as_ref().is_none_or(|last_failure| Instant::now() >= last_failure.retry_at);
        if may_retry
            && let Some(connection) =
                self.call_with_timeout("connect", self.settings.publish_timeout, self.connection()).await
        {
            return Some(Publisher { broker: self, connection, permit });
        }
        self.report(permit, Outcome::Failure);
        None
    }

    /// Runs the health check, the consumers and the metrics. It never returns.
    async fn run(&self, handler: impl Handler) {
        // The first check declares the queue that the consumer needs.
        let is_healthy = self.check_health().await;
        tokio::join!(self.watch_health(is_healthy), self.consume(&handler), self.update_metrics());
    }

    /// Tells the circuit breaker how a call went. Without a breaker, a failure wakes the health check instead.
    fn report(&self, permit: Option<Permit>, outcome: Outcome) {
        if let Some(permit) = permit {
            permit.report(outcome);
        } else if outcome == Outcome::Failure {
            self.publish_failed.notify_one();
        }
    }

    fn set_queues_in_use(&self, queues_in_use: QueuesInUse) {
        self.queues_in_use.send_if_modified(|current| {
            let has_changed = *current != queues_in_use;
            *current = queues_in_use;
            has_changed
        });
    }

    fn is_draining(&self, queue: &str) -> bool {
        self.queues_in_use.borrow().get(queue) == Some(&true)
    }

    /// Returns the publishing connection. Opening it checks that the queue writes a message to disk before confirming.
    async fn connection(&self) -> anyhow::Result<Arc<BrokerConnection>> {
        let mut current = self.connection.lock().await;
        let connection = match current.as_ref().filter(|connection| connection.is_connected()) {
            Some(connection) => connection.clone(),
            None => {
                let connection = BrokerConnection::open(&self.settings.producer, "publisher").await?;
                self.settings.topology.ensure(&connection).await?;
                current.insert(Arc::new(connection)).clone()
            }
        };
        connection.check()?;
        Ok(connection)
    }

    /// Runs one call to the broker. If it fails or times out, this logs and remembers why, and returns `None`.
    async fn call_with_timeout<T>(
        &self,
        action: &str,
        limit: Duration,
        call: impl Future<Output = anyhow::Result<T>>,
    ) -> Option<T> {
        let (error, pause) = match timeout(limit, call).await {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(error)) => (error, Duration::ZERO),
            Err(_) => (anyhow::anyhow!("no answer in {limit:?}"), COOL_DOWN),
        };
        tracing::warn!("RabbitMQ: cannot {action}: {error}; postings are written directly");
        // The reason is public, and RabbitMQ's own messages name users and vhosts.
        let cause = if error.is::<lapin::Error>() { "the log says why".into() } else { error.to_string() };
        let reason = format!("cannot {action}: {cause}");
        *self.last_failure() = Some(Failure { reason, retry_at: Instant::now() + pause });
        // The next call reconnects. But a connection that a resource alarm blocks is kept: it cannot be closed, and it
        // is told when the alarm ends.
        if let Ok(mut connection) = self.connection.try_lock() {
            connection.take_if(|connection| !connection.is_blocked());
        }
        None
    }

    fn last_failure(&self) -> std::sync::MutexGuard<'_, Option<Failure>> {
        self.last_failure.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Publisher<'_> {
    /// Returns whether the broker has confirmed every message.
    pub async fn publish(self, messages: Vec<OutgoingMessage>) -> bool {
        let Self { broker, connection, permit } = self;
        let Topology { exchange, key, .. } = &broker.settings.topology;
        let publish = connection.publish(exchange, key, messages);
        let is_confirmed =
            broker.call_with_timeout("publish", broker.settings.publish_timeout, publish).await.is_some();
        if is_confirmed {
            *broker.last_failure() = None;
        }
        broker.report(permit, if is_confirmed { Outcome::Success } else { Outcome::Failure });
        is_confirmed
    }
}
