//! How much one tenant may ask of one replica.

use std::num::NonZeroU32;
use std::sync::Arc;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::tenant;
use crate::error::{Code, Result};

/// How many slow queries a tenant runs at once; further ones wait. A list, a report or an edit can be slow, and all
/// tenants share the pool that it runs on.
const SLOW_QUERIES_MAX: usize = 2;

/// A tenant's limits on requests. `None` means that there is no limit.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Allowance {
    pub per_second: Option<NonZeroU32>,
    pub in_flight: Option<NonZeroU32>,
}

impl Allowance {
    pub(super) fn overridden_by(self, tenant: &tenant::Model) -> Self {
        let own = |limit: Option<i32>| NonZeroU32::new(limit?.try_into().ok()?);
        Self {
            per_second: own(tenant.requests_per_second).or(self.per_second),
            in_flight: own(tenant.requests_in_flight).or(self.in_flight),
        }
    }
}

/// Counts a tenant's requests against its [`Allowance`].
pub struct Meter {
    pub(super) allowance: Allowance,
    rate: Option<DefaultDirectRateLimiter>,
    in_flight: Option<Arc<Semaphore>>,
    slow_queries: Option<Arc<Semaphore>>,
}

/// A request is in flight until this is dropped.
pub type Permit = Option<OwnedSemaphorePermit>;

impl Meter {
    pub(super) fn new(allowance: Allowance) -> Self {
        Self {
            allowance,
            rate: allowance.per_second.map(|count| RateLimiter::direct(Quota::per_second(count))),
            in_flight: allowance.in_flight.map(|count| Arc::new(Semaphore::new(count.get() as usize))),
            slow_queries: allowance.in_flight.map(|_| Arc::new(Semaphore::new(SLOW_QUERIES_MAX))),
        }
    }

    pub async fn slow_query_slot(&self) -> Permit {
        self.slow_queries.clone()?.acquire_owned().await.ok()
    }

    pub fn admit(&self) -> Result<Permit> {
        let over = |limit: Option<NonZeroU32>, unit| {
            let limit = limit.map_or(0, NonZeroU32::get);
            Code::OverQuota.because(format!("This tenant may have {limit} requests {unit}."))
        };
        let in_flight = self.in_flight.clone().map(Semaphore::try_acquire_owned).transpose();
        let in_flight = in_flight.map_err(|_| over(self.allowance.in_flight, "in flight"))?;
        if let Some(rate) = &self.rate
            && rate.check().is_err()
        {
            return Err(over(self.allowance.per_second, "a second"));
        }
        Ok(in_flight)
    }
}
