//! Keeps the changes that wait for one ledger's lock from taking all connections of the pool.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ids::StreamId;

/// Connections that one ledger's changes leave to the others.
const SPARED: u32 = 3;

#[derive(Clone)]
pub struct ChangeSlots {
    each: usize,
    by_stream: Cache<StreamId, Arc<Semaphore>>,
}

impl ChangeSlots {
    pub(super) fn new(connections: u32) -> Self {
        let by_stream = Cache::builder().time_to_idle(Duration::from_secs(60)).build();
        Self { each: connections.saturating_sub(SPARED).max(1) as usize, by_stream }
    }

    /// The turn lasts until the result is dropped.
    pub async fn wait(&self, stream: StreamId) -> Option<OwnedSemaphorePermit> {
        self.by_stream.get_with(stream, || Arc::new(Semaphore::new(self.each))).acquire_owned().await.ok()
    }
}
