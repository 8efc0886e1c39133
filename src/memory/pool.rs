//! A pool of memory that tenants share.
//!
//! A tenant may reserve twice as much as it leaves free, so each gets less as more of them want much. The last eighth
//! of a pool is headroom, which is kept for tenants that use very little.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use tokio::sync::Semaphore;

use super::processors;
use crate::error::{Code, Result};

/// This part of a pool is the headroom, which only small shares can use.
const HEADROOM_DIVISOR: usize = 8;
/// A share is small while it uses no more than this part of a pool.
const SMALL_SHARE_DIVISOR: usize = 128;

pub struct Pool {
    size: AtomicUsize,
    used: AtomicUsize,
    /// The key is the tenant's id. A tenant's id is never used again, so a share is never removed.
    shares: RwLock<BTreeMap<String, &'static Share>>,
}

/// What one tenant uses of a pool.
struct Share {
    pool: &'static Pool,
    used: AtomicUsize,
    /// Limits how many processors the tenant's large work keeps busy.
    processors: Arc<Semaphore>,
}

/// Bytes of one tenant's share. They are given back when it is dropped.
pub struct Reservation {
    share: &'static Share,
    bytes: usize,
}

impl Pool {
    pub(super) const fn new() -> Self {
        let unlimited = AtomicUsize::new(usize::MAX / 4);
        Self { size: unlimited, used: AtomicUsize::new(0), shares: RwLock::new(BTreeMap::new()) }
    }

    pub(super) fn set_size(&self, bytes: usize) {
        self.size.store(bytes, Relaxed);
    }

    /// Returns an empty reservation in a tenant's share.
    pub fn reservation(&'static self, tenant_id: &str) -> Reservation {
        let known = self.shares.read().unwrap_or_else(PoisonError::into_inner).get(tenant_id).copied();
        Reservation { share: known.unwrap_or_else(|| self.add_share(tenant_id)), bytes: 0 }
    }

    fn add_share(&'static self, tenant_id: &str) -> &'static Share {
        let share = Share { pool: self, used: AtomicUsize::new(0), processors: processors::for_one_tenant() };
        let mut shares = self.shares.write().unwrap_or_else(PoisonError::into_inner);
        shares.entry(tenant_id.into()).or_insert_with(|| Box::leak(Box::new(share)))
    }

    /// Whether one share may use `share_used` bytes, when that brings the whole pool to `pool_used`.
    fn allows(&self, share_used: usize, pool_used: usize) -> bool {
        let size = self.size.load(Relaxed);
        let small_share_max = size / SMALL_SHARE_DIVISOR;
        let headroom = size / HEADROOM_DIVISOR;
        if share_used > small_share_max {
            let free = size.saturating_sub(pool_used + headroom);
            return share_used <= 2 * free;
        }
        // Small shares keep the headroom even when forced reservations have overdrawn the pool.
        pool_used <= size || self.used_by_shares_up_to(small_share_max) + share_used <= headroom
    }

    fn used_by_shares_up_to(&self, bytes_max: usize) -> usize {
        let shares = self.shares.read().unwrap_or_else(PoisonError::into_inner);
        shares.values().map(|share| share.used.load(Relaxed)).filter(|bytes| *bytes <= bytes_max).sum()
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Returns an empty reservation in the same share.
    pub fn sibling(&self) -> Self {
        Self { share: self.share, bytes: 0 }
    }

    /// Fails with a 429, and changes nothing, if the share has no room. Shrinking always succeeds.
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            self.force_resize(bytes);
            return Ok(());
        }
        let Share { pool, used: share_used, .. } = self.share;
        let growth = bytes - self.bytes;
        let grow = |pool_used: usize| {
            let grown = pool_used + growth;
            pool.allows(share_used.load(Relaxed) + growth, grown).then_some(grown)
        };
        if pool.used.try_update(Relaxed, Relaxed, grow).is_err() {
            return Err(Code::OverQuota.because("Too much of the server's memory is in use for this client's tenant."));
        }
        share_used.fetch_add(growth, Relaxed);
        self.bytes = bytes;
        Ok(())
    }

    /// Resizes for work that cannot be split. It asks for at most half of the pool, so that any work can run alone.
    pub fn resize_for_work(&mut self, bytes: usize) -> Result<()> {
        self.resize(bytes.min(self.share.pool.size.load(Relaxed) / 2))
    }

    /// Counts memory that is already in use, so it cannot fail. A share that this overdraws is refused more until it
    /// is back within its limit.
    pub fn force_resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            // Atomic addition wraps, so this subtracts too.
            let change = bytes.wrapping_sub(self.bytes);
            self.bytes = bytes;
            self.share.used.fetch_add(change, Relaxed);
            self.share.pool.used.fetch_add(change, Relaxed);
        }
    }

    pub fn is_overdrawn(&self) -> bool {
        let Share { pool, used, .. } = self.share;
        !pool.allows(used.load(Relaxed), pool.used.load(Relaxed))
    }

    pub(super) fn processors(&self) -> Arc<Semaphore> {
        self.share.processors.clone()
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.force_resize(0);
    }
}

#[cfg(test)]
#[test]
fn greedy_tenants_leave_room_for_a_small_one() {
    static POOL: Pool = Pool::new();
    POOL.set_size(1280);
    let take_all = |tenant_id: &str| {
        let mut reservation = POOL.reservation(tenant_id);
        while reservation.resize(reservation.bytes() + 1).is_ok() {}
        reservation
    };
    let reservations = ["a", "b", "c", "d", "e", "f"].map(take_all);
    assert_eq!(reservations.each_ref().map(Reservation::bytes), [746, 249, 83, 28, 10, 10]);
    assert!(POOL.reservation("g").resize_for_work(usize::MAX).is_err());
    let mut forced = POOL.reservation("a");
    forced.force_resize(5000);
    assert!(POOL.reservation("g").resize(10).is_ok());
    drop((reservations, forced));
    assert!(POOL.reservation("g").resize_for_work(usize::MAX).is_ok());
}
