//! Keeps what a forwarder holds in memory bounded, however many deliveries are behind and however slow their targets.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use uuid::Uuid;

use super::delivery::Model as Delivery;
use super::reader::Page;
use crate::error::{Code, Result};
use crate::memory::usage::{self, Usage};
use crate::memory::{DELIVERIES, Lease};

/// Lanes of one tenant to one destination, running or waiting for a slot. Its other deliveries wait in the database.
const LANES_MAX: usize = 256;
/// Of a lane that waits for a slot.
const LANE_BYTES: usize = 1 << 10;
/// An event is held as it was read, and once more while it is sent.
const EVENT_COPIES: usize = 2;
/// After a tenant's share had no room for a single event.
const NO_ROOM_PAUSE: Duration = Duration::from_millis(250);

/// A tenant, and its webhook or else RabbitMQ.
type Destination = (String, Option<Uuid>);

fn destination_of(delivery: &Delivery) -> Destination {
    (delivery.tenant_id.clone(), delivery.webhook_id)
}

pub struct Places(Cache<Destination, Arc<Semaphore>>);

/// A lane keeps it for as long as it exists.
pub type Place = (OwnedSemaphorePermit, Lease);

impl Places {
    pub fn new() -> Self {
        Self(Cache::builder().time_to_idle(Duration::from_secs(600)).build())
    }

    pub fn take(&self, delivery: &Delivery) -> Option<Place> {
        let places = self.0.get_with(destination_of(delivery), || Arc::new(Semaphore::new(LANES_MAX)));
        let (place, mut lease) = (places.try_acquire_owned().ok()?, DELIVERIES.lease(&delivery.tenant_id));
        lease.resize(LANE_BYTES).ok().map(|()| (place, lease))
    }
}

/// Keeps the first items of each destination, as many as could get a place.
pub fn keep_first<T>(items: &mut Vec<T>, delivery: impl Fn(&T) -> &Delivery) {
    let mut counts = HashMap::<Destination, usize>::new();
    items.retain(|item| {
        let count = counts.entry(destination_of(delivery(item))).or_default();
        *count += 1;
        *count <= LANES_MAX
    });
}

/// Reads a page of up to `limit` that fits the tenant's share, and holds its memory. `None` if not even one event fits.
///
/// It does not wait for room, because its caller may hold another page, and so may every other lane.
pub async fn read_fitting<F: Future<Output = Result<Page>>>(
    tenant_id: &str,
    mut limit: u64,
    read: impl Fn(u64) -> F,
) -> Result<Option<Page>> {
    while limit > 0 {
        let usage = Usage::new(DELIVERIES.lease(tenant_id));
        let attempt = async {
            let page = read(limit).await?;
            usage::reserve_in_all(EVENT_COPIES * page.bytes()).map(|()| page)
        };
        match usage.run(pin!(attempt)).await {
            Err(error) if error.code == Code::OverQuota => limit /= 4,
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
