//! RabbitMQ. A failure here is never a client's concern: the caller writes to the database instead.

mod breaker;
mod brokers;
mod consumer;
mod drain;
mod health;
mod link;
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
pub use consumer::{Handler, Verdict};
pub use link::{Link, Outgoing, PERSISTENT};
pub use settings::BrokerSettings;
pub use topology::Topology;

use self::breaker::{Breaker, Permit};

/// After a call has timed out, others fail at once for this long, so that postings do not each wait their turn.
const COOL_DOWN: Duration = Duration::from_secs(1);

/// The queues that open or closing epochs have used, each with whether it is being drained.
pub type Usage = BTreeMap<String, bool>;

pub struct Broker {
    settings: BrokerSettings,
    breaker: Option<Breaker>,
    link: tokio::sync::Mutex<Option<Arc<Link>>>,
    trouble: Mutex<Option<Trouble>>,
    publish_failed: Notify,
    usage: watch::Sender<Usage>,
    drained: tokio::sync::Mutex<drain::Drained>,
}

struct Trouble {
    /// Shown to anyone who asks for `/readyz`.
    reason: String,
    calm_at: Instant,
}

/// Leave to publish once.
pub struct Publisher<'a> {
    broker: &'a Broker,
    link: Arc<Link>,
    permit: Option<Permit<'a>>,
}

impl Broker {
    fn new(settings: BrokerSettings) -> Arc<Self> {
        Arc::new(Self {
            breaker: settings.breaker.map(Breaker::new),
            publish_failed: Notify::new(),
            link: Default::default(),
            trouble: Mutex::new(Some(Trouble { reason: "not connected yet".into(), calm_at: Instant::now() })),
            usage: watch::Sender::default(),
            drained: Default::default(),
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
            None if self.trouble().is_some() => return None,
            None => None,
        };
        let is_calm = self.trouble().as_ref().is_none_or(|trouble| Instant::now() >= trouble.calm_at);
        if is_calm && let Some(link) = self.attempt("connect", self.settings.publish_timeout, self.link()).await {
            return Some(Publisher { broker: self, link, permit });
        }
        self.report(permit, false);
        None
    }

    /// Never returns.
    async fn run(&self, handler: impl Handler) {
        // The first check declares the queue that the consumer needs.
        let is_well = self.check_health().await;
        tokio::join!(self.watch_health(is_well), self.consume(&handler), self.measure());
    }

    fn report(&self, permit: Option<Permit>, is_success: bool) {
        match permit {
            Some(permit) => permit.report(is_success),
            None if is_success => {}
            None => self.publish_failed.notify_one(),
        }
    }

    fn set_usage(&self, usage: Usage) {
        self.usage.send_if_modified(|current| std::mem::replace(current, usage.clone()) != usage);
    }

    fn is_draining(&self, queue: &str) -> bool {
        self.usage.borrow().get(queue) == Some(&true)
    }

    /// The publishing connection, to a queue that is known to sync before it confirms.
    async fn link(&self) -> anyhow::Result<Arc<Link>> {
        let mut current = self.link.lock().await;
        let link = match current.as_ref().filter(|link| link.is_connected()) {
            Some(link) => link.clone(),
            None => {
                let link = Link::open(&self.settings.producer, "publisher").await?;
                self.settings.topology.ensure(&link).await?;
                current.insert(Arc::new(link)).clone()
            }
        };
        link.check().map(|()| link)
    }

    /// Runs one call to the broker within its time, and notes a failure.
    async fn attempt<T>(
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
        *self.trouble() = Some(Trouble { reason, calm_at: Instant::now() + pause });
        // A blocked connection cannot be closed, and is the one that hears when the block ends.
        if let Ok(mut link) = self.link.try_lock() {
            link.take_if(|link| !link.is_blocked());
        }
        None
    }

    fn trouble(&self) -> std::sync::MutexGuard<'_, Option<Trouble>> {
        self.trouble.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Publisher<'_> {
    /// Whether the broker has confirmed every message.
    pub async fn publish(self, messages: Vec<Outgoing>) -> bool {
        let Self { broker, link, permit } = self;
        let Topology { exchange, key, .. } = &broker.settings.topology;
        let publish = link.publish(exchange, key, messages);
        let is_confirmed = broker.attempt("publish", broker.settings.publish_timeout, publish).await.is_some();
        if is_confirmed {
            *broker.trouble() = None;
        }
        broker.report(permit, is_confirmed);
        is_confirmed
    }
}
