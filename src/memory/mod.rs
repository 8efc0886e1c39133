//! The process's one memory budget.
//!
//! It is divided into five [`Pool`]s, so that what waits in one cannot crowd out another. A pool is shared among tenants,
//! and whatever keeps memory holds a [`Reservation`] on its tenant's share. A request gathers its needs in a [`usage`].
//! Sizes are estimates, made before the memory is taken where that is possible.

mod pool;
pub mod processors;
pub mod usage;

pub use pool::{Pool, Reservation};

/// Bodies, answers and whatever lies between them, and the tails of journals.
pub static REQUESTS: Pool = Pool::new();
/// Connections and requests that have shown no token.
pub static UNAUTHENTICATED: Pool = Pool::new();
/// Tenants' connections that are kept open for their next request.
pub static CONNECTIONS: Pool = Pool::new();
/// The balances and rules that sequencers have read.
pub static CACHES: Pool = Pool::new();
/// Events on their way out.
pub static DELIVERIES: Pool = Pool::new();

/// Freed memory goes back to the system after this long. Within the default second, large requests free hundreds of MB.
const PURGE_DELAY_MS: std::ffi::c_long = 10;

/// Until this is called there is no limit, which suits the commands.
pub fn set_budget(bytes: usize) {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    for (pool, ninths) in [(&REQUESTS, 5), (&UNAUTHENTICATED, 1), (&CONNECTIONS, 1), (&CACHES, 1), (&DELIVERIES, 1)] {
        pool.set_size(bytes / 9 * ninths);
    }
}

/// A reservation on the one share that all strangers have together.
pub fn unauthenticated_reservation() -> Reservation {
    static SHARE: std::sync::LazyLock<Reservation> = std::sync::LazyLock::new(|| UNAUTHENTICATED.reservation(""));
    SHARE.sibling()
}
