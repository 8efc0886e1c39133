//! Cancels holds whose time is up, also on ledgers that nobody uses. The rules refuse a late commit without this.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use sea_orm::{ColumnTrait, EntityTrait, ExprTrait, QueryFilter, QueryOrder, QuerySelect};
use uuid::Uuid;

use crate::error::{Code, Result};
use crate::journal::{Batch, Command, Journals, Order};
use crate::posting::Action;
use crate::store::in_time;
use crate::store::tables::expiry::{Column, Entity};
use crate::store::tables::{LedgerNumber, journal};
use crate::values::Time;

const INTERVAL: Duration = Duration::from_millis(250);
/// Holds in one round. Each may have a thousand legs.
const ROUND_MAX: u64 = 200;
/// Holds in one entry.
const BATCH_MAX: usize = 10;
/// A hold that could not be cancelled is tried again after this, so that its ledger holds up no other.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Never returns.
pub async fn run(journals: &Arc<Journals>) {
    loop {
        match round(journals).await {
            Ok(count) if count as u64 == ROUND_MAX => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, "cannot expire holds just now"),
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn round(journals: &Arc<Journals>) -> Result<usize> {
    let due = Entity::find().filter(Column::DueAt.lte(Time::now())).order_by_asc(Column::DueAt).limit(ROUND_MAX);
    let mut due = in_time(due.all(&journals.db.reader)).await?;
    due.sort_by_key(|row| row.ledger);
    let batches = due.chunk_by(|a, b| a.ledger == b.ledger).flat_map(|rows| rows.chunks(BATCH_MAX));
    let batches =
        Vec::from_iter(batches.map(|rows| cancel(journals, rows[0].ledger, rows.iter().map(|row| row.id).collect())));
    let results: Vec<_> = stream::iter(batches).buffer_unordered(ROUND_MAX as usize).collect().await;
    results.into_iter().collect::<Result<()>>().map(|()| due.len())
}

/// Two replicas may both try. The rules let only one cancel through.
async fn cancel(journals: &Arc<Journals>, ledger: LedgerNumber, holds: Vec<Uuid>) -> Result<()> {
    let (db, these) =
        (&journals.db, |ids: &[Uuid]| Column::Ledger.eq(ledger).and(Column::Id.is_in(ids.iter().copied())));
    let later =
        Entity::update_many().col_expr(Column::DueAt, Time::now().checked_add(RETRY_PAUSE).unwrap_or_default().into());
    in_time(later.filter(these(&holds)).exec(&db.writer)).await?;
    let Some(journal) = in_time(journal::Entity::find_by_id(ledger).one(&db.reader)).await? else { return Ok(()) };
    let command = Command::batch(
        holds.iter().map(|&id| Order { action: Ok(Action::Cancel(id)), key: None }).collect(),
        Batch { is_atomic: false, key: None },
    );
    let receipts = journals.post(journal.ledger_id, command).await?;
    let is_over = |receipt: &Result<_>| {
        receipt.as_ref().err().is_none_or(|error| matches!(error.code, Code::WrongStatus | Code::NotFound))
    };
    let over =
        Vec::from_iter(holds.into_iter().zip(&receipts).filter(|(_, receipt)| is_over(receipt)).map(|(id, _)| id));
    in_time(Entity::delete_many().filter(these(&over)).exec(&db.writer)).await.map(drop)
}
