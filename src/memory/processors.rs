//! Runs large work off the runtime's worker threads, and limits how many processors it keeps busy.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;
use tokio_util::sync::PollSemaphore;

/// The large work of all tenants together leaves one processor free, if there is more than one.
static FOR_ALL_TENANTS: LazyLock<Arc<Semaphore>> =
    LazyLock::new(|| Arc::new(Semaphore::new(usize::max(processor_count() - 1, 1))));

/// Makes a semaphore with one permit for each processor that one tenant's large work may keep busy.
pub(super) fn for_one_tenant() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(processor_count().div_ceil(2)))
}

fn processor_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Makes large work wait for a processor: first behind its tenant's other large work, and then behind all tenants'.
pub(super) struct ProcessorQueue {
    of_tenant: PollSemaphore,
    of_all: PollSemaphore,
    tenant_permit: Option<OwnedSemaphorePermit>,
}

impl ProcessorQueue {
    pub fn new(of_tenant: Arc<Semaphore>) -> Self {
        let of_all = PollSemaphore::new(FOR_ALL_TENANTS.clone());
        Self { of_tenant: PollSemaphore::new(of_tenant), of_all, tenant_permit: None }
    }

    /// Runs one step of the work once it has both permits, and gives them back afterwards.
    pub fn step<T>(&mut self, context: &mut Context, step: impl FnOnce(&mut Context) -> Poll<T>) -> Poll<T> {
        if self.tenant_permit.is_none() {
            self.tenant_permit = ready!(self.of_tenant.poll_acquire(context));
        }
        let _permits = (ready!(self.of_all.poll_acquire(context)), self.tenant_permit.take());
        block_in_place(|| step(context))
    }
}

/// Runs large work off the worker threads without waiting for a permit, because other requests are waiting for it.
pub async fn run_off_workers<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| block_in_place(|| work.as_mut().poll(context))).await
}
