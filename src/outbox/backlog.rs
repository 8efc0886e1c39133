//! Bounds a forwarder's memory, however many deliveries are behind and however slow their destinations are.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::time::Duration;

use super::delivery::Model as Delivery;
use super::reader::Page;
use crate::error::{Code, Error, Result};
use crate::ids::{StreamId, WebhookId};
use crate::memory::usage::{self, Usage};
use crate::memory::{DELIVERIES, Reservation};

/// The most workers that one tenant has for one destination, whether they are running or waiting for a slot.
const WORKERS_MAX: usize = 128;
/// The most lagging deliveries of one destination that the forwarder tracks. The others wait in the database.
const TRACKED_MAX: usize = 1024;
/// The memory that a worker takes while it waits for a slot.
const WORKER_BYTES: usize = 1 << 10;
/// An event is in memory twice: as it was read, and as it is being sent.
const EVENT_COPIES: usize = 2;
/// How long to wait after a tenant's share of memory had no room for even one event.
const NO_ROOM_PAUSE: Duration = Duration::from_millis(250);

/// Where one tenant's events go: to one of its webhooks, or to RabbitMQ.
#[derive(PartialEq, Eq, Hash)]
pub struct Destination {
    tenant_id: String,
    /// `None` stands for RabbitMQ.
    webhook_id: Option<WebhookId>,
}

impl Destination {
    pub fn of(delivery: &Delivery) -> Self {
        Self { tenant_id: delivery.tenant_id.clone(), webhook_id: delivery.webhook_id }
    }
}

/// Decides which deliveries get a worker.
#[derive(Default)]
pub struct WorkerLimits(HashMap<Destination, Queue>);

#[derive(Default)]
struct Queue {
    workers: usize,
    /// The streams of the deliveries that got no worker, in the order in which they asked for one.
    postponed: VecDeque<StreamId>,
}

impl WorkerLimits {
    /// Returns the memory for a worker if the delivery may have one now. Otherwise the delivery is postponed.
    pub fn try_admit(&mut self, delivery: &Delivery) -> Option<Reservation> {
        let queue = self.0.entry(Destination::of(delivery)).or_default();
        let mut reservation = DELIVERIES.reservation(&delivery.tenant_id);
        if queue.workers < WORKERS_MAX && reservation.resize(WORKER_BYTES).is_ok() {
            queue.workers += 1;
            return Some(reservation);
        }
        if queue.postponed.len() < TRACKED_MAX {
            queue.postponed.push_back(delivery.stream);
        }
        None
    }

    /// Notes that a worker has ended. Returns the stream that is next in line, if any was postponed.
    pub fn release(&mut self, destination: &Destination) -> Option<StreamId> {
        let queue = self.0.get_mut(destination)?;
        queue.workers -= 1;
        queue.postponed.pop_front()
    }

    /// Empties the waiting lines. Call it before a full poll, in which every lagging delivery asks again.
    pub fn forget_postponed(&mut self) {
        self.0.retain(|_, queue| queue.workers > 0);
        for queue in self.0.values_mut() {
            queue.postponed.clear();
        }
    }
}

/// Keeps only the first [`TRACKED_MAX`] items of each destination.
pub fn keep_first<T>(items: &mut Vec<T>, delivery: impl Fn(&T) -> &Delivery) {
    let mut counts = HashMap::<Destination, usize>::new();
    items.retain(|item| {
        let count = counts.entry(Destination::of(delivery(item))).or_default();
        *count += 1;
        *count <= TRACKED_MAX
    });
}

/// Reads a page of at most `limit`, shrinking it until it fits the tenant's share, and reserves its memory.
/// Returns `None` if not even one event fits.
///
/// It does not wait for room. Its caller and every other worker may each have a page already, so that could deadlock.
pub async fn read_fitting<F: Future<Output = Result<Page>>>(
    tenant_id: &str,
    mut limit: u64,
    read: impl Fn(u64) -> F,
) -> Result<Option<Page>> {
    loop {
        let usage = Usage::new(DELIVERIES.reservation(tenant_id));
        let reading = read(limit);
        let attempt = async {
            let page = reading.await?;
            usage::reserve_total(EVENT_COPIES * page.bytes())?;
            Ok::<_, Error>(page)
        };
        match usage.run(pin!(attempt)).await {
            Err(error) if error.code == Code::OverQuota && limit == 1 => break,
            Err(error) if error.code == Code::OverQuota => limit = limit.div_ceil(4),
            Err(error) => return Err(error),
            Ok(page) => {
                usage.keep_only(EVENT_COPIES * page.bytes());
                return Ok(Some(Page { _usage: Some(usage), ..page }));
            }
        }
    }
    tokio::time::sleep(NO_ROOM_PAUSE).await;
    Ok(None)
}
