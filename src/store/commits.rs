//! Tells the forwarder which streams of events a commit has added to, so that it need not wait for its next poll.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::Notify;
use uuid::Uuid;

use crate::ids::StreamId;

/// No more streams are noted between two calls of `notified`. The forwarder's poll finds the others.
const STREAMS_MAX: usize = 4000;

#[derive(Clone, Default)]
pub struct CommitNotifier(Arc<Inner>);

#[derive(Default)]
struct Inner {
    streams: Mutex<BTreeSet<StreamId>>,
    notify: Notify,
    is_muted: AtomicBool,
}

impl CommitNotifier {
    /// This stands for all streams.
    pub const EVERYTHING: StreamId = StreamId(Uuid::max());

    pub fn notify(&self, stream: StreamId) {
        if !self.0.is_muted.load(Relaxed) {
            let mut streams = self.0.streams.lock().unwrap_or_else(PoisonError::into_inner);
            if streams.len() < STREAMS_MAX && streams.insert(stream) {
                self.0.notify.notify_one();
            }
        }
    }

    /// While no event has anywhere to go, commits wake nobody.
    pub fn mute(&self, is_muted: bool) {
        self.0.is_muted.store(is_muted, Relaxed);
    }

    /// Waits for a commit, and returns the streams of all since the last call. There must be only one listener.
    pub async fn notified(&self) -> BTreeSet<StreamId> {
        self.0.notify.notified().await;
        std::mem::take(&mut self.0.streams.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
