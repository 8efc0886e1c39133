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

/// What a request holds from its admission on. An ordinary posting needs no more, and so touches its pool only twice.
const ADMISSION_BYTES: usize = 16 << 10;
/// A stranger's request is never refused this much, so that logins and probes work in any flood.
const UNAUTHENTICATED_BYTES: usize = 128 << 10;
/// Work that needs this much memory also needs a processor for milliseconds on end.
const LARGE_BYTES: usize = 2 << 20;

tokio::task_local! {
    static CURRENT: Usage;
}

#[derive(Clone)]
pub struct Usage(Arc<Mutex<State>>);

/// Is given the tenant's id.
type OnAdmission = Box<dyn Fn(&str) + Send>;

struct State {
    reservation: Reservation,
    /// The sum of what has been reserved.
    needed: usize,
    /// Called when a stranger turns out to be a tenant. `None` for a tenant's work.
    on_admission: Option<OnAdmission>,
}

impl Usage {
    pub fn new(reservation: Reservation) -> Self {
        Self(Arc::new(Mutex::new(State { reservation, needed: 0, on_admission: None })))
    }

    /// For a request, which is a stranger's until [`admit`] is called.
    pub fn unauthenticated(on_admission: OnAdmission) -> Self {
        Self(Arc::new(Mutex::new(State {
            reservation: unauthenticated_reservation(),
            needed: 0,
            on_admission: Some(on_admission),
        })))
    }

    /// Runs work whose reservations are charged here.
    pub async fn run<T>(&self, work: Pin<&mut impl Future<Output = T>>) -> T {
        self.throttle(pin!(CURRENT.scope(self.clone(), work))).await
    }

    /// Once the usage is large, its work leaves the threads that serve everybody, and takes turns with other large work.
    async fn throttle<T>(&self, mut work: Pin<&mut impl Future<Output = T>>) -> T {
        let mut queue = None;
        poll_fn(|context: &mut Context| -> Poll<T> {
            if queue.is_none() {
                let state = self.state();
                queue = (state.needed >= LARGE_BYTES).then(|| ProcessorQueue::new(state.reservation.processors()));
            }
            match &mut queue {
                Some(queue) => queue.step(context, |context| work.as_mut().poll(context)),
                None => work.as_mut().poll(context),
            }
        })
        .await
    }

    /// The sum of what has been reserved.
    pub fn needed(&self) -> usize {
        self.state().needed
    }

    /// The work is over, and has left this many bytes behind.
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
    fn need(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.reservation.bytes() {
            match self.on_admission {
                Some(_) if bytes <= UNAUTHENTICATED_BYTES => self.reservation.force_resize(bytes),
                _ => self.reservation.resize_for_work(bytes)?,
            }
        }
        self.needed = self.needed.max(bytes);
        Ok(())
    }
}

/// Makes the current request a tenant's, if that tenant's share has room for it.
pub fn admit(tenant_id: &str) -> Result<()> {
    with_current(|state| {
        // The console makes several calls for one request.
        let Some(on_admission) = &state.on_admission else { return Ok(()) };
        on_admission(tenant_id);
        let mut reservation = REQUESTS.reservation(tenant_id);
        reservation.resize_for_work(state.needed.max(ADMISSION_BYTES))?;
        (state.reservation, state.on_admission) = (reservation, None);
        Ok(())
    })
}

/// Takes more bytes until the current work ends, or fails with a 429. So it must not follow a change.
pub async fn reserve(bytes: usize) -> Result<()> {
    let has_become_large = with_current(|state| {
        let before = state.needed;
        state.need(before.saturating_add(bytes))?;
        Ok(before < LARGE_BYTES && state.needed >= LARGE_BYTES)
    })?;
    if has_become_large {
        // The work comes back on another thread.
        tokio::task::yield_now().await;
    }
    Ok(())
}

/// The same for bytes that take the place of all that was reserved, such as those of an answer.
pub fn reserve_total(bytes: usize) -> Result<()> {
    with_current(|state| state.need(bytes))
}

/// Whether the current work needs a processor for milliseconds on end.
pub fn is_large() -> bool {
    CURRENT.try_with(|usage| usage.needed() >= LARGE_BYTES).unwrap_or(false)
}

/// Lets the current request spawn work later, which it has reserved for already.
pub struct Spawner(Option<Usage>);

impl Spawner {
    pub fn current() -> Self {
        Self(CURRENT.try_with(Usage::clone).ok())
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

/// Work that runs in no usage, such as a command's, is not counted.
fn with_current<T: Default>(change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
    CURRENT.try_with(|usage| change(&mut usage.state())).unwrap_or_else(|_| Ok(T::default()))
}
