//! A [`Broker`] for each tenant: opened on first use, and closed when idle.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Broker, BrokerSettings, Handler, QueuesInUse};

/// Where a tenant's queue is.
pub type Plan = Box<dyn Fn(&str) -> anyhow::Result<BrokerSettings> + Send + Sync>;
type Start = (String, Arc<Broker>, CancellationToken);

pub struct Brokers {
    /// With a single tenant, its broker is always open.
    pinned: Option<(String, Arc<Broker>)>,
    plan: Plan,
    is_async: bool,
    slots: Arc<Semaphore>,
    idle_timeout: Duration,
    open: Mutex<HashMap<String, OpenBroker>>,
    start: mpsc::UnboundedSender<Start>,
    to_start: tokio::sync::Mutex<mpsc::UnboundedReceiver<Start>>,
}

struct OpenBroker {
    /// `None` if the tenant's settings are unusable. They are read again after a moment.
    broker: Option<Arc<Broker>>,
    /// Without one, the broker is open only to be drained.
    slot: Option<OwnedSemaphorePermit>,
    used_at: Instant,
    _stop: DropGuard,
}

impl Brokers {
    pub fn new(
        pinned: Option<(String, BrokerSettings)>,
        plan: Plan,
        is_async: bool,
        slots: Arc<Semaphore>,
        idle_timeout: Duration,
    ) -> Self {
        let (start, to_start) = mpsc::unbounded_channel();
        let pinned = pinned.map(|(tenant_id, settings)| (tenant_id, Broker::new(settings)));
        if let Some((tenant_id, broker)) = pinned.clone() {
            start.send((tenant_id, broker, CancellationToken::new())).ok();
        }
        Self { pinned, plan, is_async, slots, idle_timeout, open: Mutex::default(), start, to_start: to_start.into() }
    }

    pub fn pinned(&self) -> Option<&Broker> {
        self.pinned.as_ref().map(|(_, broker)| &**broker)
    }

    pub fn is_async(&self) -> bool {
        self.is_async
    }

    /// `None` in sync mode, or if too many other tenants have theirs open.
    pub fn for_posting(&self, tenant_id: &str) -> Option<Arc<Broker>> {
        self.is_async.then(|| self.get(tenant_id, true))?
    }

    /// A recovery does not wait for a slot.
    pub fn for_drain(&self, tenant_id: &str) -> Option<Arc<Broker>> {
        self.get(tenant_id, false)
    }

    /// Opens the brokers whose queues may hold something, and closes those that are idle.
    pub fn set_queues_in_use(&self, mut queues_in_use: BTreeMap<String, QueuesInUse>) {
        self.open().retain(|id, open| {
            let is_consuming = open.slot.is_some() && queues_in_use.contains_key(id);
            open.broker.is_some() && (open.used_at.elapsed() < self.idle_timeout || is_consuming)
        });
        for (id, queues) in &queues_in_use {
            let is_draining = queues.values().any(|&is_draining| is_draining);
            if is_draining || !self.open().contains_key(id) {
                self.get(id, !is_draining);
            }
        }
        let open = self.open();
        let brokers = open.iter().filter_map(|(id, open)| Some((id, open.broker.as_ref()?)));
        for (id, broker) in brokers.chain(self.pinned.iter().map(|(id, broker)| (id, broker))) {
            broker.set_queues_in_use(queues_in_use.remove(id).unwrap_or_default());
        }
    }

    /// How many tenants have a broker open, and how many of those cannot publish to it.
    pub fn census(&self) -> (usize, usize) {
        let open = self.open();
        let is_failing =
            |open: &&OpenBroker| open.broker.as_ref().is_none_or(|broker| broker.unavailable_reason().is_some());
        (open.len(), open.values().filter(is_failing).count())
    }

    /// Runs each open broker's health check and consumers. Never returns.
    pub async fn run<H: Handler + 'static>(&self, handler: impl Fn(&str) -> H) {
        let (mut to_start, mut running) = (self.to_start.lock().await, JoinSet::new());
        while let Some((tenant_id, broker, stop)) = to_start.recv().await {
            let handler = handler(&tenant_id);
            let span = tracing::error_span!("broker", tenant = tenant_id);
            let run = stop.run_until_cancelled_owned(async move { broker.run(handler).await });
            running.spawn(tracing::Instrument::instrument(run, span));
            while running.try_join_next().is_some() {}
        }
    }

    fn get(&self, tenant_id: &str, needs_slot: bool) -> Option<Arc<Broker>> {
        if let Some((_, broker)) = self.pinned.as_ref().filter(|(id, _)| id == tenant_id) {
            return Some(broker.clone());
        }
        let mut all = self.open();
        let lacks_slot = needs_slot && all.get(tenant_id).is_none_or(|open| open.slot.is_none());
        let slot = if lacks_slot { Some(self.slots.clone().try_acquire_owned().ok()?) } else { None };
        let open = all.entry(tenant_id.into()).or_insert_with(|| self.connect(tenant_id));
        open.slot = open.slot.take().or(slot);
        open.used_at = Instant::now();
        open.broker.clone()
    }

    fn connect(&self, tenant_id: &str) -> OpenBroker {
        let settings =
            (self.plan)(tenant_id).inspect_err(|error| tracing::warn!(tenant = tenant_id, "RabbitMQ: {error:#}"));
        let (broker, stop) = (settings.ok().map(Broker::new), CancellationToken::new());
        if let Some(broker) = broker.clone() {
            self.start.send((tenant_id.into(), broker, stop.clone())).ok();
        }
        OpenBroker { broker, slot: None, used_at: Instant::now(), _stop: stop.drop_guard() }
    }

    fn open(&self) -> MutexGuard<'_, HashMap<String, OpenBroker>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
