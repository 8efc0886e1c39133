//! Talking to a server: plain requests, a ready-made ledger, logging in, and waiting.

mod book;
mod credentials;
mod exchange;
mod feed;
mod http;

use std::time::{Duration, Instant};

pub use book::{Book, EXTERNAL, batch_of_nested_objects, split, tagged_transfer, transfer};
pub use credentials::{Credentials, KEYS_PATH, TOKEN_PATH};
pub use exchange::Exchange;
pub use feed::{Feed, first_deliveries};
pub use http::{Address, Client, Reply, Request};

/// Only a failing test waits this long, so it is generous.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value. `what` completes the sentence "timed out waiting until".
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> Option<T>) -> T {
    within(PATIENCE, what, probe).await
}

/// Polls until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}

pub async fn within<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < limit, "timed out after {limit:?} waiting until {what}");
        // Quick at first, then slower, so that a long wait does not starve what it waits for.
        tokio::time::sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(250))).await;
    }
}
