//! The other end of a connection: whose it is, what its buffers take, and whether it has stayed too long.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::memory::{self, CONNECTIONS, Reservation};

/// Of a connection's buffers, each way. A request's line and headers must fit.
pub const BUFFER_BYTES_MAX: usize = 96 << 10;
/// What a connection takes until a message of about this size makes its buffers grow. They never shrink.
pub const SMALL_BYTES: usize = 16 << 10;
const GROWN_BYTES: usize = 2 * BUFFER_BYTES_MAX;
/// How long a new connection has to show a token before it counts as a stranger's.
const AUTHENTICATION_GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Peer {
    has_sent_request: AtomicBool,
    /// On the share of the first tenant that has used the connection.
    reservation: Mutex<Option<Reservation>>,
    /// Answers that have something to send.
    ready_answers: AtomicUsize,
    pieces_taken: AtomicUsize,
}

impl Peer {
    pub fn note_request(&self) {
        self.has_sent_request.store(true, Relaxed);
    }

    pub fn note_tenant(&self, tenant_id: &str) {
        self.reservation().get_or_insert_with(|| CONNECTIONS.reservation(tenant_id));
    }

    pub fn note_readiness(&self, has_become_ready: bool) {
        if has_become_ready {
            self.ready_answers.fetch_add(1, Relaxed)
        } else {
            self.ready_answers.fetch_sub(1, Relaxed)
        };
    }

    pub fn note_piece_taken(&self) {
        self.pieces_taken.fetch_add(1, Relaxed);
    }

    /// After a request, whether its tenant's share has room to keep the connection open.
    pub fn try_keep_open(&self, has_grown: bool) -> bool {
        let bytes = if has_grown { GROWN_BYTES } else { SMALL_BYTES };
        self.reservation()
            .as_mut()
            .is_none_or(|reservation| bytes <= reservation.bytes() || reservation.resize(bytes).is_ok())
    }

    /// Ends when the connection should be cut off.
    pub async fn wait_for_cut_off(&self, timeout: Duration) {
        tokio::select! {
            () = self.overstays_unauthenticated(timeout) => {}
            () = self.stalls(timeout) => {}
        }
    }

    /// Ends if a stranger asks nothing in time, or if the strangers' share has no room for it.
    async fn overstays_unauthenticated(&self, timeout: Duration) {
        let (deadline, mut reservation) = (Instant::now() + timeout, memory::unauthenticated_reservation());
        loop {
            sleep(AUTHENTICATION_GRACE).await;
            if self.reservation().is_some() {
                drop(reservation);
                return std::future::pending().await;
            }
            reservation.force_resize(GROWN_BYTES);
            if reservation.is_overdrawn() || !self.has_sent_request.load(Relaxed) && Instant::now() >= deadline {
                return;
            }
        }
    }

    /// Ends if answers wait and nothing of them is taken. HTTP/2 lets a client do that while its socket is well.
    async fn stalls(&self, timeout: Duration) {
        let mut waiting_at = None;
        loop {
            sleep(timeout).await;
            let now = (self.ready_answers.load(Relaxed) > 0).then(|| self.pieces_taken.load(Relaxed));
            if now.is_some() && now == waiting_at {
                return;
            }
            waiting_at = now;
        }
    }

    fn reservation(&self) -> MutexGuard<'_, Option<Reservation>> {
        self.reservation.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
