//! Cancels holds whose time is up, also on ledgers that nobody uses. The rules refuse a late commit without this.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, QueryFilter, QueryOrder, QuerySelect};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, JoinSet};
use uuid::Uuid;

use crate::error::{Code, Result};
use crate::journal::{Batch, Command, Journals, Order};
use crate::posting::Action;
use crate::store::in_time;
use crate::store::tables::expiry::{Column, Entity};
use crate::store::tables::{LedgerNumber, journal};
use crate::store::tags::{self, Shelf};
use crate::values::Time;

const INTERVAL: Duration = Duration::from_millis(250);
/// Holds that a ledger has cancelled before the next ledger has its turn.
const TURN_MAX: u64 = 200;
/// Holds in one entry. Each may have a thousand legs.
const BATCH_MAX: usize = 10;
const LEDGERS_AT_ONCE: usize = 8;
/// A hold that could not be cancelled is tried again after this.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Never returns. Each ledger has a task of its own, so that one with many holds, or in trouble, holds up no other.
pub async fn run(journals: &Arc<Journals>) {
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<_, AbortHandle>::new());
    let turns = Arc::new(Semaphore::new(LEDGERS_AT_ONCE));
    loop {
        tokio::time::sleep(INTERVAL).await;
        while tasks.try_join_next().is_some() {}
        running.retain(|_, task| !task.is_finished());
        let due = Entity::find().select_only().column(Column::Ledger).distinct().filter(Column::DueAt.lte(Time::now()));
        let due: Vec<LedgerNumber> = in_time(due.into_tuple().all(&journals.db.reader)).await.unwrap_or_default();
        for ledger in due {
            let (journals, turns) = (journals.clone(), turns.clone());
            let expire = async move {
                let complain = |error: &_| tracing::warn!(%error, "cannot expire holds just now");
                while take_turn(&journals, ledger, &turns).await.inspect_err(complain) == Ok(TURN_MAX) {}
            };
            running.entry(ledger).or_insert_with(|| tasks.spawn(expire));
        }
    }
}

/// Returns how many were due. Two replicas may both try: the rules let only one cancel through.
async fn take_turn(journals: &Arc<Journals>, ledger: LedgerNumber, turns: &Semaphore) -> Result<u64> {
    let _turn = turns.acquire().await;
    let db = &journals.db;
    let these = |ids: &[Uuid]| Column::Ledger.eq(ledger).and(Column::Id.is_in(ids.iter().copied()));
    let is_open = tags::has(Shelf::of_postings(ledger).tag("status", "PENDING"), (Entity, Column::Id));
    let due = Entity::find().select_only().column(Column::Id).expr(is_open).filter(Column::Ledger.eq(ledger));
    let due = due.filter(Column::DueAt.lte(Time::now())).order_by_asc(Column::DueAt).limit(TURN_MAX);
    let due: Vec<(Uuid, bool)> = in_time(due.into_tuple().all(&db.reader)).await?;
    let all = Vec::from_iter(due.iter().map(|&(id, _)| id));
    let open = Vec::from_iter(due.iter().filter_map(|&(id, is_open)| is_open.then_some(id)));

    let retry_at = Time::now().checked_add(RETRY_PAUSE).unwrap_or_default();
    let postpone = Entity::update_many().col_expr(Column::DueAt, retry_at.into()).filter(these(&open));
    in_time(postpone.exec(&db.writer)).await?;
    if let Some(journal) = in_time(journal::Entity::find_by_id(ledger).one(&db.reader)).await? {
        try_join_all(open.chunks(BATCH_MAX).map(|holds| cancel(journals, journal.ledger_id, holds))).await?;
    }
    in_time(Entity::delete_many().filter(these(&all)).exec(&db.writer)).await.map(|_| all.len() as u64)
}

/// Succeeds if none of the holds is open afterwards.
async fn cancel(journals: &Arc<Journals>, ledger_id: Uuid, holds: &[Uuid]) -> Result<()> {
    let orders = holds.iter().map(|&id| Order { action: Ok(Action::Cancel(id)), key: None });
    let receipts =
        journals.post(ledger_id, Command::batch(orders.collect(), Batch { is_atomic: false, key: None })).await?;
    let mut refusals = receipts.into_iter().filter_map(Result::err);
    refusals.find(|refusal| refusal.code != Code::WrongStatus).map_or(Ok(()), Err)
}
