//! The cursors of the feed, each of which is a stream's id and a [`Bookmark`].

use serde::Deserialize;

use crate::error::{Code, Error, Result};
use crate::http::page::{invalid_cursor, read_cursor, write_cursor};
use crate::ids::{PostingId, StreamId};
use crate::outbox::Bookmark;
use crate::outbox::stream::{Offset, StreamBounds};
use crate::store::Reads;
use crate::values::Time;

/// A cursor is written as a JSON array. That of a delivery has only the first two fields.
#[derive(Deserialize)]
struct Cursor {
    stream: StreamId,
    offset: Offset,
    #[serde(default)]
    change_time: Option<Time>,
    #[serde(default)]
    begun_posting: Option<PostingId>,
}

pub async fn write(db: &Reads, bounds: &StreamBounds, offset: Offset) -> Result<String> {
    let Bookmark { change_time, begun_posting, .. } = Bookmark::at(db, bounds, offset).await?;
    Ok(write_cursor(&(bounds.id, offset, change_time, begun_posting)))
}

pub async fn read(db: &Reads, bounds: &StreamBounds, text: &str) -> Result<Offset> {
    let Cursor { stream, offset, change_time, begun_posting } = read_cursor(text)?;
    if stream != bounds.id {
        return Err(invalid_cursor());
    }
    check_kept(bounds, offset)?;
    let bookmark = Bookmark { offset, change_time, begun_posting };
    if bookmark.is_lost(db, bounds).await? {
        return Err(refusal("follows events that were lost when the database went back"));
    }
    Ok(offset)
}

/// Refuses an offset whose events have been deleted because of their age.
pub fn check_kept(bounds: &StreamBounds, offset: Offset) -> Result<()> {
    if offset.is_before(bounds.start()) {
        return Err(refusal("is older than the events that are kept, so some have been missed"));
    }
    Ok(())
}

fn refusal(problem: &str) -> Error {
    Code::CursorExpired.field("cursor", problem)
}
