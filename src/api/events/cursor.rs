//! A reader's place in a stream, with enough to tell whether the stream is still the one that it read.

use sea_orm::{ColumnTrait, DatabaseConnection, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::Deserialize;
use uuid::Uuid;

use crate::api::page::{foreign_cursor, read_cursor, write_cursor};
use crate::error::{Code, Error, Result};
use crate::outbox::stream::{Head, Offset};
use crate::store::tables::{change, posting};
use crate::store::with_timeout;
use crate::values::Time;

/// After a restore with loss, new changes get the numbers of lost ones, and another posting may come next.
#[derive(Deserialize)]
struct Cursor {
    stream: Uuid,
    offset: Offset,
    /// When the change at the position was made.
    #[serde(default)]
    change_time: Option<Time>,
    /// The posting of which some events have been read.
    #[serde(default)]
    begun_posting: Option<Uuid>,
}

pub async fn write(db: &DatabaseConnection, head: &Head, offset: Offset) -> Result<String> {
    let (change_time, begun_posting) = (change_time(db, head, offset).await?, begun_posting(db, head, offset).await?);
    Ok(write_cursor(&(head.id, offset, change_time, begun_posting)))
}

pub async fn read(db: &DatabaseConnection, head: &Head, text: &str) -> Result<Offset> {
    let cursor: Cursor = read_cursor(text)?;
    let offset = cursor.offset;
    if cursor.stream != head.id {
        return Err(foreign_cursor());
    }
    check_kept(head, offset)?;
    let is_lost = head.end().is_before(offset)
        || !has_posting(db, head, offset.posting).await?
        || differ(cursor.change_time, change_time(db, head, offset).await?)
        || differ(cursor.begun_posting, begun_posting(db, head, offset).await?);
    if is_lost { Err(refusal("follows events that were lost when the database went back")) } else { Ok(offset) }
}

pub fn check_kept(head: &Head, offset: Offset) -> Result<()> {
    if offset.is_before(head.start()) {
        return Err(refusal("is older than the events that are kept, so some have been missed"));
    }
    Ok(())
}

fn refusal(problem: &str) -> Error {
    Code::CursorExpired.field("cursor", problem)
}

/// A change that has been removed, or a cursor that does not say, proves nothing.
fn differ<T: PartialEq>(then: Option<T>, now: Option<T>) -> bool {
    then.zip(now).is_some_and(|(then, now)| then != now)
}

async fn change_time(db: &DatabaseConnection, head: &Head, offset: Offset) -> Result<Option<Time>> {
    let select = change::Entity::find_by_id((head.id, offset.change)).select_only().column(change::Column::CreatedAt);
    with_timeout(select.into_tuple().one(db)).await
}

async fn has_posting(db: &DatabaseConnection, head: &Head, id: Uuid) -> Result<bool> {
    let is_an_end = id == head.start().posting || id == head.end().posting;
    let Some((ledger, _)) = head.ledger().filter(|_| !is_an_end) else { return Ok(is_an_end) };
    let select = posting::Entity::find_by_id((ledger, id)).select_only().column(posting::Column::Id);
    Ok(with_timeout(select.into_tuple::<Uuid>().one(db)).await?.is_some())
}

async fn begun_posting(db: &DatabaseConnection, head: &Head, offset: Offset) -> Result<Option<Uuid>> {
    let Some((ledger, _)) = head.ledger().filter(|_| offset.part > 0) else { return Ok(None) };
    let later = posting::Entity::find().filter(posting::Column::Ledger.eq(ledger));
    let later = later.filter(posting::Column::Id.gt(offset.posting)).order_by_asc(posting::Column::Id);
    let next = with_timeout(later.select_only().column(posting::Column::Id).into_tuple().one(db)).await?;
    Ok(Some(next.unwrap_or_default()))
}
