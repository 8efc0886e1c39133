//! RabbitMQ. A failure here is never a client's concern: the caller writes to the database instead.

mod breaker;
mod brokers;
mod connection;
mod consumer;
mod drain;
mod health;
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
pub use brokers::{Brokers, Plan};
pub use connection::{BrokerConnection, OutgoingMessage, PERSISTENT};
pub use consumer::{Disposition, Handler};
pub use settings::BrokerSettings;
pub use topology::Topology;

use self::breaker::{Breaker, Permit};

/// After a call has timed out, others fail at once for this long, so that postings do not each wait their turn.
const COOL_DOWN: Duration = Duration::from_secs(1);

/// The queues that open or closing epochs have used, each with whether it is being drained.
pub type QueuesInUse = BTreeMap<String, bool>;

pub struct Broker {
    settings: BrokerSettings,
    breaker: Option<Breaker>,
    connection: tokio::sync::Mutex<Option<Arc<BrokerConnection>>>,
    last_failure: Mutex<Option<Failure>>,
    publish_failed: Notify,
    queues_in_use: watch::Sender<QueuesInUse>,
    drain_state: tokio::sync::Mutex<drain::DrainState>,
}

struct Failure {
    /// Shown to anyone who asks for `/readyz`.
    reason: String,
    retry_at: Instant,
}

/// Leave to publish once.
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

    /// `None` if postings are to be written directly just now.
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
        self.report(permit, false);
        None
    }

    /// Never returns.
    async fn run(&self, handler: impl Handler) {
        // The first check declares the queue that the consumer needs.
        let is_healthy = self.check_health().await;
        tokio::join!(self.watch_health(is_healthy), self.consume(&handler), self.update_metrics());
    }

    fn report(&self, permit: Option<Permit>, is_success: bool) {
        match permit {
            Some(permit) => permit.report(is_success),
            None if is_success => {}
            None => self.publish_failed.notify_one(),
        }
    }

    fn set_queues_in_use(&self, queues_in_use: QueuesInUse) {
        self.queues_in_use
            .send_if_modified(|current| std::mem::replace(current, queues_in_use.clone()) != queues_in_use);
    }

    fn is_draining(&self, queue: &str) -> bool {
        self.queues_in_use.borrow().get(queue) == Some(&true)
    }

    /// The publishing connection, to a queue that is known to sync before it confirms.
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
        connection.check().map(|()| connection)
    }

    /// Runs one call to the broker within its time, and notes a failure.
    async fn call_with_timeout<T>(
        &self,
        what: &str,
        limit: Duration,
        call: impl Future<Output = anyhow::Result<T>>,
    ) -> Option<T> {
        let (error, pause) = match timeout(limit, call).await {
            Ok(Ok(done)) => return Some(done),
            Ok(Err(error)) => (error, Duration::ZERO),
            Err(_) => (anyhow::anyhow!("no answer in {limit:?}"), COOL_DOWN),
        };
        tracing::warn!("RabbitMQ: cannot {what}: {error}; postings are written directly");
        // The broker's own words name users and vhosts.
        let cause = if error.is::<lapin::Error>() { "the log says why".into() } else { error.to_string() };
        let reason = format!("cannot {what}: {cause}");
        *self.last_failure() = Some(Failure { reason, retry_at: Instant::now() + pause });
        // A blocked connection cannot be closed, and is the one that hears when the block ends.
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
    /// Whether the broker has confirmed every message.
    pub async fn publish(self, messages: Vec<OutgoingMessage>) -> bool {
        let Self { broker, connection, permit } = self;
        let Topology { exchange, key, .. } = &broker.settings.topology;
        let publish = connection.publish(exchange, key, messages);
        let is_confirmed =
            broker.call_with_timeout("publish", broker.settings.publish_timeout, publish).await.is_some();
        if is_confirmed {
            *broker.last_failure() = None;
        }
        broker.report(permit, is_confirmed);
        is_confirmed
    }
}
