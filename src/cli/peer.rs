//! The client of one connection: its tenant, the memory that its buffers take, and when it should be cut off.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::memory::{self, CONNECTIONS, Reservation};

/// Limits a connection's buffer in each direction. A request's line and headers must fit in it.
pub const BUFFER_BYTES_MAX: usize = 96 << 10;
/// A connection takes this much memory until a message of about this size makes its buffers grow.
pub const SMALL_BYTES: usize = 16 << 10;
/// A connection takes this much memory once its buffers have grown. They never shrink.
pub const GROWN_BYTES: usize = 2 * BUFFER_BYTES_MAX;
/// A new connection has this long to show a token before it is charged to the unauthenticated pool.
const AUTHENTICATION_GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Peer {
    has_sent_request: AtomicBool,
    /// The connection is charged to the share of the first tenant that has used the connection.
    reservation: Mutex<Option<Reservation>>,
    /// Counts the answers that have something to send, and are waiting for the client to read it.
    ready_answers: AtomicUsize,
    /// Goes up whenever hyper takes a piece of an answer, which shows that the client is reading.
    pieces_taken: AtomicUsize,
}

impl Peer {
    pub fn note_request(&self) {
        self.has_sent_request.store(true, Relaxed);
    }

    pub fn note_tenant(&self, tenant_id: &str) {
        self.reservation().get_or_insert_with(|| CONNECTIONS.reservation(tenant_id));
    }

    pub fn note_answer_ready(&self) {
        self.ready_answers.fetch_add(1, Relaxed);
    }

    pub fn note_answer_not_ready(&self) {
        self.ready_answers.fetch_sub(1, Relaxed);
    }

    pub fn note_piece_taken(&self) {
        self.pieces_taken.fetch_add(1, Relaxed);
    }

    /// Reserves `bytes` to keep the connection open after a request. Returns false if its tenant's share has no room.
    pub fn try_keep_open(&self, bytes: usize) -> bool {
        match self.reservation().as_mut() {
            Some(reservation) => bytes <= reservation.bytes() || reservation.resize(bytes).is_ok(),
            // `overstays_unauthenticated` deals with a connection that has no tenant.
            None => true,
        }
    }

    /// Ends when the connection should be cut off.
    pub async fn wait_for_cut_off(&self, timeout: Duration) {
        tokio::select! {
            () = self.overstays_unauthenticated(timeout) => {}
            () = self.stalls(timeout) => {}
        }
    }

    /// Ends if an unauthenticated client sends no request in time, or if the unauthenticated pool has no room for it.
    async fn overstays_unauthenticated(&self, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        let mut reservation = memory::unauthenticated_reservation();
        loop {
            sleep(AUTHENTICATION_GRACE).await;
            let has_tenant = self.reservation().is_some();
            if has_tenant {
                drop(reservation);
                return std::future::pending().await;
            }
            reservation.force_resize(GROWN_BYTES);
            let has_timed_out = !self.has_sent_request.load(Relaxed) && Instant::now() >= deadline;
            if reservation.is_overdrawn() || has_timed_out {
                return;
            }
        }
    }

    /// Ends if answers are waiting and the client reads none of them for a whole `timeout`. The socket's write timeout
    /// misses this in HTTP/2, where flow control lets a client stop an answer without blocking the socket.
    async fn stalls(&self, timeout: Duration) {
        let mut taken_at_last_check = None;
        loop {
            sleep(timeout).await;
            if self.ready_answers.load(Relaxed) == 0 {
                taken_at_last_check = None;
                continue;
            }
            let taken = self.pieces_taken.load(Relaxed);
            if taken_at_last_check == Some(taken) {
                return;
            }
            taken_at_last_check = Some(taken);
        }
    }

    fn reservation(&self) -> MutexGuard<'_, Option<Reservation>> {
        self.reservation.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
