//! Keeps what a forwarder holds in memory bounded, however many deliveries are behind and however slow their targets.

use std::collections::{HashMap, VecDeque};
use std::pin::pin;
use std::time::Duration;

use super::delivery::Model as Delivery;
use super::reader::Page;
use crate::error::{Code, Result};
use crate::ids::{StreamId, WebhookId};
use crate::memory::usage::{self, Usage};
use crate::memory::{DELIVERIES, Reservation};

/// Workers of one tenant to one destination, running or waiting for a slot.
const WORKERS_MAX: usize = 128;
/// Of its deliveries that are behind, those that the forwarder keeps in mind. The others wait in the database.
const TRACKED_MAX: usize = 1024;
/// Of a worker that waits for a slot.
const WORKER_BYTES: usize = 1 << 10;
/// An event is held as it was read, and once more while it is sent.
const EVENT_COPIES: usize = 2;
/// After a tenant's share had no room for a single event.
const NO_ROOM_PAUSE: Duration = Duration::from_millis(250);

/// A tenant, and its webhook or else RabbitMQ.
pub type Destination = (String, Option<WebhookId>);

pub fn destination_of(delivery: &Delivery) -> Destination {
    (delivery.tenant_id.clone(), delivery.webhook_id)
}

/// Decides which deliveries get a worker.
#[derive(Default)]
pub struct WorkerLimits(HashMap<Destination, Queue>);

#[derive(Default)]
struct Queue {
    workers: usize,
    /// The streams of the deliveries that got no worker, in the order of their asking.
    postponed: VecDeque<StreamId>,
}

impl WorkerLimits {
    /// The memory for a worker, if the delivery may have one now.
    pub fn take(&mut self, delivery: &Delivery) -> Option<Reservation> {
        let (queue, mut reservation) =
            (self.0.entry(destination_of(delivery)).or_default(), DELIVERIES.reservation(&delivery.tenant_id));
        if queue.workers < WORKERS_MAX && reservation.resize(WORKER_BYTES).is_ok() {
            queue.workers += 1;
            return Some(reservation);
        }
        if queue.postponed.len() < TRACKED_MAX {
            queue.postponed.push_back(delivery.stream);
        }
        None
    }

    /// A worker has ended. Returns the stream whose turn it is, if any was postponed.
    pub fn release(&mut self, destination: &Destination) -> Option<StreamId> {
        let queue = self.0.get_mut(destination)?;
        queue.workers -= 1;
        queue.postponed.pop_front()
    }

    /// Before all deliveries that are behind ask again.
    pub fn forget_postponed(&mut self) {
        self.0.retain(|_, queue| queue.workers > 0);
        self.0.values_mut().for_each(|queue| queue.postponed.clear());
    }
}

/// Keeps the first items of each destination.
pub fn keep_first<T>(items: &mut Vec<T>, delivery: impl Fn(&T) -> &Delivery) {
    let mut counts = HashMap::<Destination, usize>::new();
    items.retain(|item| {
        let count = counts.entry(destination_of(delivery(item))).or_default();
        *count += 1;
        *count <= TRACKED_MAX
    });
}

/// Reads a page of up to `limit` that fits the tenant's share, and holds its memory. `None` if not even one event fits.
///
/// It does not wait for room, because its caller may hold another page, and so may every other worker.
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
            usage::reserve_in_all(EVENT_COPIES * page.bytes()).map(|()| page)
        };
        match usage.run(pin!(attempt)).await {
            Err(error) if error.code == Code::OverQuota && limit == 1 => break,
            Err(error) if error.code == Code::OverQuota => limit = limit.div_ceil(4),
            Err(error) => return Err(error),
            Ok(page) => {
                usage.settle(EVENT_COPIES * page.bytes());
                return Ok(Some(Page { _usage: Some(usage), ..page }));
            }
        }
    }
    tokio::time::sleep(NO_ROOM_PAUSE).await;
    Ok(None)
}
