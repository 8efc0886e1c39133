//! The memory of one piece of work, such as a request.
//!
//! Code at any depth calls [`reserve`] before it takes much memory. That is charged to the [`Usage`] that it runs in.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use super::processors::ProcessorQueue;
use super::{REQUESTS, Reservation, unauthenticated_reservation};
use crate::error::Result;

/// A request reserves this much when it is admitted. An ordinary posting needs no more, so it rarely touches the pool.
const ADMISSION_BYTES: usize = 16 << 10;
/// An unauthenticated request is never refused this much, so that logins and probes work in any flood.
const UNAUTHENTICATED_BYTES: usize = 128 << 10;
/// Work that needs this much memory also needs a processor for milliseconds on end.
const LARGE_BYTES: usize = 2 << 20;

tokio::task_local! {
    static CURRENT: Usage;
}

/// The memory that one piece of work has reserved. It is given back when the last clone is dropped.
#[derive(Clone)]
pub struct Usage(Arc<Mutex<State>>);

/// A callback that is given the tenant's id when a request is admitted.
type OnAdmission = Box<dyn Fn(&str) + Send>;

struct State {
    reservation: Reservation,
    /// This is the sum of what the work has asked for, which may differ from the size of the reservation.
    needed: usize,
    /// This is `Some` only while the request is unauthenticated.
    on_admission: Option<OnAdmission>,
}

impl Usage {
    pub fn new(reservation: Reservation) -> Self {
        Self(Arc::new(Mutex::new(State { reservation, needed: 0, on_admission: None })))
    }

    /// Makes the usage of a request, which counts as unauthenticated until [`admit`] is called.
    pub fn unauthenticated(on_admission: OnAdmission) -> Self {
        Self(Arc::new(Mutex::new(State {
            reservation: unauthenticated_reservation(),
            needed: 0,
            on_admission: Some(on_admission),
        })))
    }

    /// Returns the usage that the current work runs in, if it has one.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Runs work whose reservations are charged here.
    pub async fn run<T>(&self, work: Pin<&mut impl Future<Output = T>>) -> T {
        self.throttle(pin!(CURRENT.scope(self.clone(), work))).await
    }

    /// Runs the work. Once the usage is large, each step waits for a processor and runs off the worker threads.
    async fn throttle<T>(&self, mut work: Pin<&mut impl Future<Output = T>>) -> T {
        let mut queue = None;
        poll_fn(|context: &mut Context| -> Poll<T> {
            if queue.is_none() {
                let state = self.state();
                if state.needed >= LARGE_BYTES {
                    queue = Some(ProcessorQueue::new(state.reservation.processors()));
                }
            }
            match &mut queue {
                Some(queue) => queue.step(context, |context| work.as_mut().poll(context)),
                None => work.as_mut().poll(context),
            }
        })
        .await
    }

    /// Returns the sum of what the work has asked for.
    pub fn needed(&self) -> usize {
        self.state().needed
    }

    /// Resizes the reservation to the bytes that finished work has left behind, such as its answer.
    pub fn keep_only(&self, bytes: usize) {
        let reservation = &mut self.state().reservation;
        // A small difference is not worth touching the pool for.
        if bytes.max(reservation.bytes()) > ADMISSION_BYTES {
            reservation.force_resize(bytes);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Grows the reservation to `bytes` in all, unless it is that large already.
    fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.reservation.bytes() {
            let is_unauthenticated = self.on_admission.is_some();
            if is_unauthenticated && bytes <= UNAUTHENTICATED_BYTES {
                self.reservation.force_resize(bytes);
            } else {
                self.reservation.resize_for_work(bytes)?;
            }
        }
        self.needed = self.needed.max(bytes);
        Ok(())
    }
}

/// Moves the current request into a tenant's share, or fails with a 429 if that has no room for it.
pub fn admit(tenant_id: &str) -> Result<()> {
    with_current(|state| {
        // The request may be admitted already, because the console makes several API calls for one page.
        let Some(on_admission) = &state.on_admission else { return Ok(()) };
        on_admission(tenant_id);
        let mut reservation = REQUESTS.reservation(tenant_id);
        reservation.resize_for_work(state.needed.max(ADMISSION_BYTES))?;
        state.reservation = reservation;
        state.on_admission = None;
        Ok(())
    })
}

/// Reserves more bytes until the current work ends. Call it before changing anything, because it fails with a 429.
pub async fn reserve(bytes: usize) -> Result<()> {
    let has_become_large = with_current(|state| {
        let before = state.needed;
        state.grow_to(before.saturating_add(bytes))?;
        Ok(before < LARGE_BYTES && state.needed >= LARGE_BYTES)
    })?;
    if has_become_large {
        // Yielding lets `throttle` move the rest of the work off the worker threads.
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// Like [`reserve`], but `bytes` is the new total. This suits an answer, which replaces what was reserved before it.
pub fn reserve_total(bytes: usize) -> Result<()> {
    with_current(|state| state.grow_to(bytes))
}

/// Whether the current work needs a processor for milliseconds on end.
pub fn is_large() -> bool {
    CURRENT.try_with(|usage| usage.needed() >= LARGE_BYTES).unwrap_or(false)
}

/// Spawns tasks that are throttled as the current request is. The request must have reserved their memory already.
pub struct Spawner(Option<Usage>);

impl Spawner {
    pub fn current() -> Self {
        Self(Usage::current())
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<T> {
        match self.0.clone() {
            Some(usage) => tokio::spawn(async move { usage.throttle(pin!(work)).await }),
            None => tokio::spawn(work),
        }
    }
}

/// Changes the current usage. Work that runs in none, such as a command's, is not counted and always succeeds.
fn with_current<T: Default>(change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    CURRENT.try_with(|usage| change(&mut usage.state())).unwrap_or_else(|_| Ok(T::default()))
}
