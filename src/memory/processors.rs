//! Keeps large work from the threads that serve everybody, and from one of the processors.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::block_in_place;
use tokio_util::sync::PollSemaphore;

static FOR_ALL_TENANTS: LazyLock<Arc<Semaphore>> = LazyLock::new(|| Arc::new(Semaphore::new(Ord::max(count() - 1, 1))));

/// One permit for each processor that one tenant's large work may keep busy.
pub(super) fn for_one_tenant() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(count().div_ceil(2)))
}

fn count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A place in line: first among the tenant's large work, and then among all tenants'.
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

    /// Takes one step of the work when it is its turn.
    pub fn step<T>(&mut self, context: &mut Context, step: impl FnOnce(&mut Context) -> Poll<T>) -> Poll<T> {
        if self.tenant_permit.is_none() {
            self.tenant_permit = ready!(self.of_tenant.poll_acquire(context));
        }
        let _permits = (ready!(self.of_all.poll_acquire(context)), self.tenant_permit.take());
        block_in_place(|| step(context))
    }
}

/// For large work that has been accepted, and that other requests wait for. It takes no place in line.
pub async fn run_off_workers<T>(work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    poll_fn(|context| block_in_place(|| work.as_mut().poll(context))).await
}
