//! A [`Broker`] for each tenant: opened on first use, and closed when idle.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::Instrument;

use super::{Broker, BrokerSettings, Handler, QueuesInUse};

/// Looks up a tenant's broker settings by the tenant's id.
pub type BrokerLocator = Box<dyn Fn(&str) -> anyhow::Result<BrokerSettings> + Send + Sync>;

pub struct Brokers {
    /// With a single tenant, its broker is always open.
    pinned: Option<TenantBroker>,
    locate: BrokerLocator,
    pub(super) is_async: bool,
    /// Limits how many tenants have a broker open for posting.
    slots: Arc<Semaphore>,
    idle_timeout: Duration,
    /// The key is the tenant's id.
    open: Mutex<HashMap<String, OpenBroker>>,
    start_sender: mpsc::UnboundedSender<StartRequest>,
    start_receiver: tokio::sync::Mutex<mpsc::UnboundedReceiver<StartRequest>>,
}

#[derive(Clone)]
struct TenantBroker {
    tenant_id: String,
    broker: Arc<Broker>,
}

/// Asks [`Brokers::run`] to run a broker's background work until `stop` is cancelled.
struct StartRequest {
    tenant_id: String,
    broker: Arc<Broker>,
    stop: CancellationToken,
}

struct OpenBroker {
    /// This is `None` if the tenant's settings are unusable. They are read again after a moment.
    broker: Option<Arc<Broker>>,
    /// A broker without a slot is open only to be drained.
    slot: Option<OwnedSemaphorePermit>,
    used_at: Instant,
    _stop: DropGuard,
}

/// What a broker is opened for. Only a drain needs no slot.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Posting,
    Drain,
}

pub struct BrokerCounts {
    /// How many tenants have a broker open.
    pub open: usize,
    /// How many of those cannot publish to it.
    pub failing: usize,
}

impl Brokers {
    pub fn new(
        pinned: Option<(String, BrokerSettings)>,
        locate: BrokerLocator,
        is_async: bool,
        slots: Arc<Semaphore>,
        idle_timeout: Duration,
    ) -> Self {
        let (start_sender, start_receiver) = mpsc::unbounded_channel();
        let pinned = pinned.map(|(tenant_id, settings)| TenantBroker { tenant_id, broker: Broker::new(settings) });
        if let Some(TenantBroker { tenant_id, broker }) = pinned.clone() {
            start_sender.send(StartRequest { tenant_id, broker, stop: CancellationToken::new() }).ok();
        }
        let start_receiver = start_receiver.into();
        Self { pinned, locate, is_async, slots, idle_timeout, open: Mutex::default(), start_sender, start_receiver }
    }

    pub fn pinned(&self) -> Option<&Broker> {
        self.pinned.as_ref().map(|pinned| &*pinned.broker)
    }

    /// Returns `None` in sync mode, or if too many other tenants have their brokers open.
    pub fn for_posting(&self, tenant_id: &str) -> Option<Arc<Broker>> {
        if !self.is_async {
            return None;
        }
        self.get_or_open(tenant_id, Purpose::Posting)
    }

    /// Opens the broker even if no slot is free, because a recovery must not wait for one.
    pub fn for_drain(&self, tenant_id: &str) -> Option<Arc<Broker>> {
        self.get_or_open(tenant_id, Purpose::Drain)
    }

    /// Opens the brokers whose queues may contain messages, and closes those that are idle.
    pub(super) fn set_queues_in_use(&self, mut by_tenant: BTreeMap<String, QueuesInUse>) {
        self.lock_open().retain(|tenant_id, open| {
            let is_consuming = open.slot.is_some() && by_tenant.contains_key(tenant_id);
            open.broker.is_some() && (open.used_at.elapsed() < self.idle_timeout || is_consuming)
        });
        for (tenant_id, queues) in &by_tenant {
            if queues.values().any(|&is_draining| is_draining) {
                self.get_or_open(tenant_id, Purpose::Drain);
            } else if !self.lock_open().contains_key(tenant_id) {
                self.get_or_open(tenant_id, Purpose::Posting);
            }
        }
        let open_brokers = self.lock_open();
        for (tenant_id, open) in open_brokers.iter() {
            if let Some(broker) = &open.broker {
                broker.set_queues_in_use(by_tenant.remove(tenant_id).unwrap_or_default());
            }
        }
        if let Some(TenantBroker { tenant_id, broker }) = &self.pinned {
            broker.set_queues_in_use(by_tenant.remove(tenant_id).unwrap_or_default());
        }
    }

    pub fn counts(&self) -> BrokerCounts {
        let open_brokers = self.lock_open();
        let failing = open_brokers.values().filter(|open| open.is_failing()).count();
        BrokerCounts { open: open_brokers.len(), failing }
    }

    /// Runs each open broker's health check and consumers. It never returns.
    pub async fn run<H: Handler + 'static>(&self, new_handler: impl Fn(&str) -> H) {
        let mut requests = self.start_receiver.lock().await;
        let mut running = JoinSet::new();
        while let Some(StartRequest { tenant_id, broker, stop }) = requests.recv().await {
            let handler = new_handler(&tenant_id);
            let span = tracing::error_span!("broker", tenant = tenant_id);
            let run = stop.run_until_cancelled_owned(async move { broker.run(handler).await });
            running.spawn(run.instrument(span));
            // Forget the tasks of the brokers that have been closed.
            while running.try_join_next().is_some() {}
        }
    }

    fn get_or_open(&self, tenant_id: &str, purpose: Purpose) -> Option<Arc<Broker>> {
        if let Some(pinned) = &self.pinned
            && pinned.tenant_id == tenant_id
        {
            return Some(pinned.broker.clone());
        }
        let mut open_brokers = self.lock_open();
        let mut new_slot = None;
        if purpose == Purpose::Posting && open_brokers.get(tenant_id).is_none_or(|open| open.slot.is_none()) {
            new_slot = Some(self.slots.clone().try_acquire_owned().ok()?);
        }
        let open = open_brokers.entry(tenant_id.into()).or_insert_with(|| self.start_broker(tenant_id));
        if new_slot.is_some() {
            open.slot = new_slot;
        }
        open.used_at = Instant::now();
        open.broker.clone()
    }

    fn start_broker(&self, tenant_id: &str) -> OpenBroker {
        let stop = CancellationToken::new();
        let broker = match (self.locate)(tenant_id) {
            Ok(settings) => Some(Broker::new(settings)),
            Err(error) => {
                tracing::warn!(tenant = tenant_id, "RabbitMQ: {error:#}");
                None
            }
        };
        if let Some(broker) = broker.clone() {
            self.start_sender.send(StartRequest { tenant_id: tenant_id.into(), broker, stop: stop.clone() }).ok();
        }
        OpenBroker { broker, slot: None, used_at: Instant::now(), _stop: stop.drop_guard() }
    }

    fn lock_open(&self) -> MutexGuard<'_, HashMap<String, OpenBroker>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl OpenBroker {
    fn is_failing(&self) -> bool {
        self.broker.as_ref().is_none_or(|broker| broker.unavailable_reason().is_some())
    }
}
