//! Lets concurrent creates in one ledger share a database transaction.
//!
//! Each ledger has a [`Batcher`] of its own, so a ledger that is locked or flooded keeps no other waiting. A batch runs
//! in the batcher's task, so a client that goes away interrupts nobody else's create.

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moka::sync::Cache;
use tokio::time::timeout;

use super::create::{self, OnRefusal, Outcomes};
use super::crud::Resource;
use crate::erased::Erased;
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::memory::usage::{self, Usage};
use crate::store::{BatchQuery, Batcher, STATEMENT_TIMEOUT};
use crate::tenancy::InLedger;

/// While one of a ledger's transactions waits for the database, the other is being prepared.
const TRANSACTIONS_AT_ONCE: usize = 2;
/// The memory that an item takes as rows, as events and in the answer, beyond what its body has reserved.
const ITEM_BYTES: usize = 8 << 10;
/// A request that needs more memory has a transaction to itself. That keeps the shared ones short, and leaves large
/// work in the request's own task, where it is throttled.
const SHARING_BYTES_MAX: usize = 64 << 10;
/// A transaction whose database has gone silent must not keep the later creates of its ledger waiting.
const TRANSACTION_TIMEOUT: Duration = STATEMENT_TIMEOUT.saturating_mul(3);
const BATCHERS_MAX: u64 = 500;
const BATCHERS_KEPT_FOR: Duration = Duration::from_secs(10);

/// The kind of entity, the tenant and the ledger. Tenants that have their own databases can have the same ledger id.
type Key = (TypeId, String, LedgerId);

/// A batcher that is evicted still serves the requests that it has.
static BATCHERS: LazyLock<Erased<Cache<Key, Arc<dyn Any + Send + Sync>>>> =
    LazyLock::new(|| Cache::builder().max_capacity(BATCHERS_MAX).time_to_idle(BATCHERS_KEPT_FOR).build().into());

/// An entity of which many can be created at once. Its [`Resource::build`] must not depend on the other rows of its
/// batch, which are not inserted yet, and it needs a [`Resource::unique_key`] if it has a unique index.
pub trait Gathered: Resource<Scope = InLedger, New: Clone + Sync> {}

/// Does what [`create::batch`] does, together with other requests if that cannot change the outcome.
pub async fn create<R: Gathered>(
    ledger: InLedger,
    items: Vec<Result<R::New>>,
    on_refusal: OnRefusal,
) -> Result<Outcomes<R>> {
    usage::reserve(ITEM_BYTES * items.len()).await?;
    let usage = Usage::current();
    let is_large = usage.as_ref().is_some_and(|usage| usage.needed() > SHARING_BYTES_MAX);
    // An atomic batch may have to roll its transaction back.
    if is_large || on_refusal == OnRefusal::RefuseAll {
        let _slot = if is_large { ledger.tenant.slow_query_slot().await } else { None };
        return create::batch(&ledger, items, on_refusal).await;
    }
    batcher_of::<R>(&ledger).ask(Request { ledger, items, _usage: usage }).await
}

fn batcher_of<R: Gathered>(ledger: &InLedger) -> Arc<Batcher<Creator<R>>> {
    let batcher = BATCHERS.get_with((TypeId::of::<R>(), ledger.tenant.id.clone(), ledger.id), || {
        Arc::new(Batcher::start((0..TRANSACTIONS_AT_ONCE).map(|_| Creator::<R>(PhantomData))))
    });
    batcher.downcast().expect("the key has the type")
}

struct Request<R: Gathered> {
    ledger: InLedger,
    items: Vec<Result<R::New>>,
    /// The request's memory stays counted even if its client has gone.
    _usage: Option<Usage>,
}

struct Creator<R>(PhantomData<fn() -> R>);

impl<R: Gathered> BatchQuery for Creator<R> {
    type Input = Request<R>;
    type Output = Outcomes<R>;

    async fn run(&mut self, requests: &[Request<R>]) -> Result<Vec<Outcomes<R>>> {
        let items = requests.iter().map(|request| request.items.as_slice()).collect::<Vec<_>>().concat();
        let created = Box::pin(create::batch::<R>(&requests[0].ledger, items, OnRefusal::KeepOthers));
        let silent = |_| Error::unavailable("The database", format!("no commit in {TRANSACTION_TIMEOUT:?}"));
        let mut outcomes = timeout(TRANSACTION_TIMEOUT, created).await.map_err(silent)??.into_iter();
        Ok(requests.iter().map(|request| outcomes.by_ref().take(request.items.len()).collect()).collect())
    }
}
