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
/// Holds that a ledger has cancelled before the next ledger has its turn. If they are large, a turn has fewer.
const ROUND_MAX: u64 = LIST_MAX as u64;
/// Holds in one request to the ledger's sequencer.
const BATCH_MAX: usize = 128;
/// Enough that the sequencer decides one full entry while another is written, and so few that clients' postings do not
/// wait behind a whole turn.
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

/// Never returns. Each ledger has a task of its own, so that one with many holds, or in trouble, holds up no other.
pub async fn run(journals: &Arc<Journals>) {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<_, AbortHandle>::new());
    let slots = Arc::new(Semaphore::new(LEDGERS_AT_ONCE));
    loop {
        tokio::time::sleep(INTERVAL).await;
        while tasks.try_join_next().is_some() {}
        running.retain(|_, task| !task.is_finished());
        let due = Entity::find().select_only().column(Column::Ledger).distinct().filter(Column::DueAt.lte(Time::now()));
        let due: Vec<LedgerNumber> = with_timeout(due.into_tuple().all(&journals.db.reader)).await.unwrap_or_default();
        for ledger in due {
            let (journals, slots) = (journals.clone(), slots.clone());
            let expire = async move {
                let complain = |error: &_| tracing::warn!(%error, "cannot expire holds just now");
                while run_round(&journals, ledger, &slots).await.inspect_err(complain) == Ok(true) {}
            };
            running.entry(ledger).or_insert_with(|| tasks.spawn(expire));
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

/// The holds of one turn. A cancel reads its hold whole, so they are bounded by their size as well as their number.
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
