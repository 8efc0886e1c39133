//! Keeps the changes that wait for one ledger's lock from taking all connections of the pool.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ids::StreamId;

/// The number of connections that one ledger's changes leave to the others.
const SPARED: u32 = 3;

pub struct ChangeSlots {
    per_stream: usize,
    by_stream: Cache<StreamId, Arc<Semaphore>>,
}

impl ChangeSlots {
    pub(super) fn new(connections: u32) -> Self {
        let by_stream = Cache::builder().time_to_idle(Duration::from_secs(60)).build();
        Self { per_stream: connections.saturating_sub(SPARED).max(1) as usize, by_stream }
    }

    /// The slot is taken until the result is dropped.
    pub async fn wait(&self, stream: StreamId) -> Option<OwnedSemaphorePermit> {
        self.by_stream.get_with(stream, || Arc::new(Semaphore::new(self.per_stream))).acquire_owned().await.ok()
    }
}
