//! The process's one memory budget.
//!
//! It is divided into five [`Pool`]s, so that one kind of use cannot crowd out another. Tenants share each pool, and
//! whatever keeps memory has a [`Reservation`] in its tenant's share. A request adds up its needs in a [`usage`].
//! Sizes are estimates, made before the memory is taken where that is possible.

mod pool;
pub mod processors;
pub mod usage;

use std::sync::LazyLock;

pub use pool::{Pool, Reservation};

/// Request bodies, the work on them and their answers, and the tails of journals.
pub static REQUESTS: Pool = Pool::new();
/// Connections and requests that have shown no token.
pub static UNAUTHENTICATED: Pool = Pool::new();
/// Tenants' connections that are kept open for their next request.
pub static CONNECTIONS: Pool = Pool::new();
/// The balances and rules that sequencers have read.
pub static CACHES: Pool = Pool::new();
/// Events on their way out.
pub static DELIVERIES: Pool = Pool::new();

/// Freed memory goes back to the system after this long. Large requests can free hundreds of MB within the allocator's
/// default of one second.
const PURGE_DELAY_MS: std::ffi::c_long = 10;

/// Divides the budget among the pools. Commands other than the server never call this, and so have no limit.
pub fn set_budget(bytes: usize) {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    for (pool, ninths) in [(&REQUESTS, 5), (&UNAUTHENTICATED, 1), (&CONNECTIONS, 1), (&CACHES, 1), (&DELIVERIES, 1)] {
        pool.set_size(bytes / 9 * ninths);
    }
}

/// Returns an empty reservation in the one share that all unauthenticated clients have together.
pub fn unauthenticated_reservation() -> Reservation {
    static SHARE: LazyLock<Reservation> = LazyLock::new(|| UNAUTHENTICATED.reservation(""));
    SHARE.sibling()
}
