//! Cancels holds whose time is up, also on ledgers that nobody uses. The rules refuse a late commit without this.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};

use crate::error::{Code, Result};
use crate::ids::{LedgerId, PostingId};
use crate::journal::{BatchOptions, Command, Item, Journals};
use crate::posting::{Action, Status};
use crate::store::sql::{LIST_MAX, any_of};
use crate::store::tables::expiry::{Column, Entity};
use crate::store::tables::{LedgerNumber, journal};
use crate::store::tags::{self, TagScope};
use crate::store::{Database, fitting, with_timeout};
use crate::values::Time;

const INTERVAL: Duration = Duration::from_millis(250);
/// The most holds that a ledger cancels in one round, before it lets another ledger go. If they are large, it is fewer.
const ROUND_MAX: u64 = LIST_MAX as u64;
/// The number of holds in one request to the ledger's sequencer.
const BATCH_MAX: usize = 128;
/// These are enough for the sequencer to decide one full entry while another is written, and so few that clients'
/// postings do not wait behind a whole round.
const BATCHES_AT_ONCE: usize = 12;
const LEDGERS_AT_ONCE: usize = 8;
/// A hold that could not be cancelled is tried again after this.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// A hold whose time is up. It may have been settled before.
#[derive(FromQueryResult)]
struct Due {
    id: PostingId,
    is_open: bool,
    kilobytes: i16,
}

/// Never returns. Each ledger has a task of its own, so that one with many holds, or in trouble, delays no other.
pub async fn run(journals: &Arc<Journals>) {
    let mut tasks = LedgerTasks::default();
    let slots = Arc::new(Semaphore::new(LEDGERS_AT_ONCE));
    loop {
        tokio::time::sleep(INTERVAL).await;
        tasks.forget_ended();
        let due = Entity::find().select_only().column(Column::Ledger).distinct().filter(Column::DueAt.lte(Time::now()));
        let due: Vec<LedgerNumber> = with_timeout(due.into_tuple().all(&journals.db.reader)).await.unwrap_or_default();
        for ledger in due {
            tasks.start_unless_running(ledger, expire_all(journals.clone(), ledger, slots.clone()));
        }
    }
}

/// At most one task for each ledger. Dropping this stops them.
#[derive(Default)]
struct LedgerTasks {
    tasks: JoinSet<()>,
    running: HashMap<LedgerNumber, AbortHandle>,
}

impl LedgerTasks {
    fn start_unless_running(&mut self, ledger: LedgerNumber, work: impl Future<Output = ()> + Send + 'static) {
        self.running.entry(ledger).or_insert_with(|| self.tasks.spawn(work));
    }

    /// A task that has panicked has ended too, so its ledger is tried again.
    fn forget_ended(&mut self) {
        while self.tasks.try_join_next().is_some() {}
        self.running.retain(|_, task| !task.is_finished());
    }
}

async fn expire_all(journals: Arc<Journals>, ledger: LedgerNumber, slots: Arc<Semaphore>) {
    loop {
        match run_round(&journals, ledger, &slots).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return tracing::warn!(%error, "cannot expire holds just now"),
        }
    }
}

/// Returns whether any hold was due. Two replicas may both try: the rules let only one cancel through.
async fn run_round(journals: &Arc<Journals>, ledger: LedgerNumber, slots: &Semaphore) -> Result<bool> {
    let _slot = slots.acquire().await;
    let db = &journals.db;
    let due = oldest_due(db, ledger).await?;
    if due.is_empty() {
        return Ok(false);
    }
    let ids = due.iter().map(|hold| hold.id);
    let these = Column::Ledger.eq(ledger).and(any_of(db.writer.get_database_backend(), Column::Id, ids));
    let open = Vec::from_iter(due.iter().filter(|hold| hold.is_open).map(|hold| hold.id));
    if let Err(error) = cancel_all(journals, ledger, &open).await {
        // They go to the back, so that a hold that always fails does not keep those after it open.
        let retry_at = Time::now().checked_add(RETRY_PAUSE).unwrap_or_default();
        with_timeout(Entity::update_many().col_expr(Column::DueAt, retry_at.into()).filter(these).exec(&db.writer))
            .await?;
        return Err(error);
    }
    with_timeout(Entity::delete_many().filter(these).exec(&db.writer)).await?;
    Ok(true)
}

/// The holds of one round. A cancel reads its hold whole, so they are bounded by their size as well as their number.
async fn oldest_due(db: &Database, ledger: LedgerNumber) -> Result<Vec<Due>> {
    const KILOBYTES: &str = "(SELECT kilobytes FROM postings WHERE ledger = expiries.ledger AND id = expiries.id)";
    let is_open = tags::has(TagScope::of_postings(ledger).status(Status::Pending), (Entity, Column::Id));
    let select = Entity::find()
        .select_only()
        .column(Column::Id)
        .expr_as(is_open, "is_open")
        .expr_as(Expr::cust(KILOBYTES), "kilobytes")
        .filter(Column::Ledger.eq(ledger))
        .filter(Column::DueAt.lte(Time::now()))
        .order_by_asc(Column::DueAt)
        .limit(ROUND_MAX);
    let mut due = with_timeout(select.into_model::<Due>().all(&db.reader)).await?;
    let sizes = due.iter().map(|hold| if hold.is_open { hold.kilobytes.into() } else { 0 });
    due.truncate(fitting(sizes) as usize);
    Ok(due)
}

async fn cancel_all(journals: &Arc<Journals>, ledger: LedgerNumber, holds: &[PostingId]) -> Result<()> {
    let journal = with_timeout(journal::Entity::find_by_id(ledger).one(&journals.db.reader)).await?;
    let Some(journal) = journal else { return Ok(()) };
    let batches = Vec::from_iter(holds.chunks(BATCH_MAX).map(|holds| cancel(journals, journal.ledger_id, holds)));
    stream::iter(batches).buffered(BATCHES_AT_ONCE).try_collect().await
}

/// Succeeds if none of the holds is open afterwards.
async fn cancel(journals: &Arc<Journals>, ledger_id: LedgerId, holds: &[PostingId]) -> Result<()> {
    let items = holds.iter().map(|&id| Item { action: Ok(Action::Cancel(id)), key: None });
    let receipts =
        journals.post(ledger_id, Command::batch(items.collect(), BatchOptions { is_atomic: false, key: None })).await?;
    let mut refusals = receipts.into_iter().filter_map(Result::err);
    refusals.find(|refusal| refusal.code != Code::WrongStatus).map_or(Ok(()), Err)
}

#[cfg(test)]
#[tokio::test]
async fn a_ledger_has_one_task_at_a_time_and_another_after_a_panic() {
    let (started, mut starts) = tokio::sync::mpsc::unbounded_channel();
    let mut tasks = LedgerTasks::default();
    for name in ["first", "second", "third"] {
        let started = started.clone();
        tasks.forget_ended();
        tasks.start_unless_running(1, async move {
            started.send(name).unwrap();
            assert_ne!(name, "first", "this one panics");
            std::future::pending().await
        });
        tokio::task::yield_now().await;
    }
    assert_eq!(Vec::from_iter(std::iter::from_fn(|| starts.try_recv().ok())), ["first", "second"]);
}
