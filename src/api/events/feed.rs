//! A stream of events, read a page at a time.

use poem_openapi::Object;
use serde::Serialize;

use super::cursor;
use crate::error::{Code, Result};
use crate::http::{Reply, pagination};
use crate::ids::StreamId;
use crate::outbox::stream::StreamBounds;
use crate::outbox::{Event, Patterns, reader};
use crate::tenancy::Tenant;

const LIMIT_DEFAULT: u64 = 100;
const LIMIT_MAX: u64 = 1000;
/// A feed whose filter finds little reads this many pages, and then answers with what it has.
const PAGES_MAX: usize = 16;
/// Reading also stops once the events that were found have this many bytes.
const BYTES_ENOUGH: usize = 1 << 20;

#[derive(Object, Serialize)]
pub struct EventPage {
    items: Vec<Event>,
    /// Always there. At the end, it leads to whatever happens next.
    next_cursor: String,
    /// Whether to ask again at once. With a filter, that can be so after an empty page.
    has_more: bool,
}

pub async fn page(
    tenant: &Tenant,
    stream: StreamId,
    cursor: Option<String>,
    limit: Option<u64>,
    types: Option<String>,
) -> Result<Reply<EventPage>> {
    let limit = pagination::limit(limit.map(|limit| limit.to_string()).as_deref(), LIMIT_DEFAULT, LIMIT_MAX)?;
    let types = types.iter().flat_map(|types| types.split(',')).map(str::trim);
    let types = Patterns(types.map(String::from).collect()).checked("type", Code::InvalidParameter)?;
    let is_filtered = !types.0.is_empty();
    let read_at_once = if is_filtered { limit.max(LIMIT_DEFAULT) } else { limit };

    let _slot = tenant.slow_query_slot().await;
    let db = &tenant.shared_reads();
    let bounds = StreamBounds::of(db, stream).await?;
    let sent = match cursor.filter(|cursor| !cursor.is_empty()) {
        Some(text) => Some(cursor::read(db, &bounds, &text).await?),
        None => None,
    };
    let mut end = sent.unwrap_or(bounds.start());
    let mut items = Vec::new();
    for _ in 0..PAGES_MAX {
        let room = limit as usize - items.len();
        let has_enough = if is_filtered { room == 0 } else { !items.is_empty() };
        let is_large = items.iter().map(Event::bytes).sum::<usize>() >= BYTES_ENOUGH;
        if has_enough || is_large || !end.is_before(bounds.end()) {
            break;
        }
        let read = reader::read(tenant.db(), db, &bounds, end, read_at_once, &|kind| types.admit(kind)).await?;
        end = if read.events.len() > room { read.events[room - 1].offset_after } else { read.end };
        items.extend(read.events.into_iter().take(room).map(|item| item.event));
    }
    // Old events may have been deleted while the pages were read.
    if let Some(offset) = sent {
        cursor::check_kept(&StreamBounds::of(db, stream).await?, offset)?;
    }
    let next_cursor = cursor::write(db, &bounds, end).await?;
    let bytes = items.iter().map(Event::bytes).sum::<usize>() + next_cursor.len();
    Ok(Reply::serialized_in(bytes, &EventPage { items, next_cursor, has_more: end.is_before(bounds.end()) }))
}
