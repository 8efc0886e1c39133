//! A reader's place in a stream, with enough to tell whether the stream is still the one that it read.

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};

use super::stream::{Offset, StreamBounds};
use crate::error::Result;
use crate::ids::PostingId;
use crate::store::tables::{change, posting};
use crate::store::with_timeout;
use crate::values::Time;

/// An offset, with evidence of what was there when it was read.
///
/// An offset alone would not do. After a restore with loss, new changes get the numbers of lost ones, and another
/// posting may come next.
pub struct Bookmark {
    pub offset: Offset,
    /// When the change at the offset was made.
    pub change_time: Option<Time>,
    /// The posting of which some events have been read.
    pub begun_posting: Option<PostingId>,
}

impl Bookmark {
    pub async fn at(db: &impl ConnectionTrait, bounds: &StreamBounds, offset: Offset) -> Result<Self> {
        let change_time = change_time(db, bounds, offset).await?;
        let begun_posting = begun_posting(db, bounds, offset).await?;
        Ok(Self { offset, change_time, begun_posting })
    }

    /// Whether the bookmark lies after events that the database no longer has.
    pub async fn is_lost(&self, db: &impl ConnectionTrait, bounds: &StreamBounds) -> Result<bool> {
        if bounds.end().is_before(self.offset) || !has_posting(db, bounds, self.offset.posting).await? {
            return Ok(true);
        }
        let now = Self::at(db, bounds, self.offset).await?;
        Ok(differ(self.change_time, now.change_time) || differ(self.begun_posting, now.begun_posting))
    }
}

/// Whether both values are known and differ. A removed change, or a cursor that lacks the value, proves nothing.
fn differ<T: PartialEq>(then: Option<T>, now: Option<T>) -> bool {
    then.zip(now).is_some_and(|(then, now)| then != now)
}

async fn change_time(db: &impl ConnectionTrait, bounds: &StreamBounds, offset: Offset) -> Result<Option<Time>> {
    let select = change::Entity::find_by_id((bounds.id, offset.change)).select_only().column(change::Column::CreatedAt);
    with_timeout(select.into_tuple().one(db)).await
}

async fn has_posting(db: &impl ConnectionTrait, bounds: &StreamBounds, id: PostingId) -> Result<bool> {
    if id == bounds.start().posting || id == bounds.end().posting {
        return Ok(true);
    }
    let Some(ledger) = bounds.ledger() else { return Ok(false) };
    let select = posting::Entity::find_by_id((ledger.number, id)).select_only().column(posting::Column::Id);
    Ok(with_timeout(select.into_tuple::<PostingId>().one(db)).await?.is_some())
}

async fn begun_posting(db: &impl ConnectionTrait, bounds: &StreamBounds, offset: Offset) -> Result<Option<PostingId>> {
    let Some(ledger) = bounds.ledger().filter(|_| offset.part > 0) else { return Ok(None) };
    let later = posting::Entity::find()
        .select_only()
        .column(posting::Column::Id)
        .filter(posting::Column::Ledger.eq(ledger.number))
        .filter(posting::Column::Id.gt(offset.posting))
        .order_by_asc(posting::Column::Id);
    let next = with_timeout(later.into_tuple().one(db)).await?;
    Ok(Some(next.unwrap_or_default()))
}
