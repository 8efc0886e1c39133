//! Removes events that are older than the retention and that every destination has had.

use std::time::Duration;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Set};

use super::stream::{Offset, StreamBounds};
use super::{delivery, disabling};
use crate::error::Result;
use crate::store::tables::{change, message, stream};
use crate::store::{Database, with_timeout};
use crate::values::Time;

const INTERVAL_MIN: Duration = Duration::from_millis(500);
const INTERVAL_MAX: Duration = Duration::from_secs(60);
/// The most rows that one statement deletes.
const DELETE_ROWS_MAX: u64 = 5000;

const OLDEST_CHANGE: &str = "(SELECT created_at FROM outbox WHERE stream = streams.id ORDER BY number LIMIT 1)";
const OLDEST_POSTING: &str =
    "(SELECT recorded_at FROM postings WHERE ledger = journals.number AND id > kept_after_posting ORDER BY id LIMIT 1)";
/// The commit (kind 2) or the cancel (kind 3) of the hold that a row of `messages` belongs to.
const SETTLED_BY: &str =
    "(SELECT id FROM postings WHERE ledger = messages.ledger AND subject = messages.id AND kind IN (2, 3))";

/// Removes old events at intervals, and never returns.
pub async fn run(db: &Database, retention: Duration, has_broker: bool) {
    loop {
        tokio::time::sleep((retention / 4).clamp(INTERVAL_MIN, INTERVAL_MAX)).await;
        let cutoff = Time::from_micros(Time::now().micros() - retention.as_micros() as i64).unwrap_or_default();
        if let Err(error) = sweep(db, cutoff, has_broker).await {
            tracing::warn!(%error, "cannot remove old events just now");
        }
    }
}

async fn sweep(db: &Database, cutoff: Time, has_broker: bool) -> Result<()> {
    let has_old = Expr::cust(OLDEST_CHANGE).lt(cutoff).or(Expr::cust(OLDEST_POSTING).lt(cutoff));
    for bounds in StreamBounds::all(&db.reader, has_old).await? {
        let deliveries = delivery::all(has_broker).filter(delivery::Column::Stream.eq(bounds.id));
        let deliveries = deliveries.filter(disabling::not_disabled_before(cutoff));
        let deliveries = with_timeout(deliveries.all(&db.reader)).await?;
        let mut start = bounds.offset_at(&db.reader, cutoff).await?;
        for delivery in deliveries {
            start = start.earliest(delivery.offset());
        }
        let start = start.latest(bounds.start());
        remove_before(db, &bounds, start).await?;
    }
    Ok(())
}

/// The stream's start moves first, so that a reader can tell that it has missed something.
async fn remove_before(db: &Database, bounds: &StreamBounds, start: Offset) -> Result<()> {
    use stream::Column::{Id, KeptAfterChange, KeptAfterPosting};
    let moved = stream::ActiveModel {
        kept_after_change: Set(start.change),
        kept_after_posting: Set(start.posting),
        ..Default::default()
    };
    let forward = Id.eq(bounds.id).and(KeptAfterChange.lte(start.change)).and(KeptAfterPosting.lte(start.posting));
    with_timeout(stream::Entity::update_many().set(moved).filter(forward).exec(&db.writer)).await?;

    let old = change::Column::Stream.eq(bounds.id).and(change::Column::Number.lte(start.change));
    remove_in_steps::<change::Entity>(db, old, change::Column::Number).await?;
    if let Some(ledger) = bounds.ledger() {
        // The messages of a hold are kept until the posting that settles it is removed too.
        let is_finished = message::Column::IsHeld.eq(false).or(Expr::cust(SETTLED_BY).lte(start.posting));
        let old =
            message::Column::Ledger.eq(ledger.number).and(message::Column::Id.lte(start.posting)).and(is_finished);
        remove_in_steps::<message::Entity>(db, old, message::Column::Id).await?;
    }
    Ok(())
}

/// One statement for all rows could take too long, and would be cancelled each time. `key` orders the old rows.
async fn remove_in_steps<E: EntityTrait>(db: &Database, old: Expr, key: E::Column) -> Result<()> {
    let step =
        E::find().select_only().column(key).filter(old.clone()).order_by_asc(key).limit(DELETE_ROWS_MAX).into_query();
    let delete = E::delete_many().filter(old).filter(key.in_subquery(step));
    while with_timeout(delete.clone().exec(&db.writer)).await?.rows_affected == DELETE_ROWS_MAX {}
    Ok(())
}
