//! Reads a page of a stream: its changes and its postings, merged in the order in which they happened.

use std::sync::Arc;

use foldhash::HashMap;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, DatabaseConnection, EntityTrait, QueryFilter, QueryOrder, QuerySelect};

use super::Event;
use super::event::{MESSAGE, OVERDRAFT_TYPES, type_of};
use super::stream::{Head, Offset};
use crate::error::{Error, Result};
use crate::ids::{LedgerIds, PostingId};
use crate::memory::usage::Usage;
use crate::posting::{Kind, Posting};
use crate::store::tables::{LedgerNumber, change, message, posting};
use crate::store::{self, postings, with_timeout};

/// Postings with messages in one page. Each may have a megabyte of them.
const MESSAGES_MAX: usize = 32;

pub struct Page {
    /// Each with the position just after it.
    pub events: Vec<(Event, Offset)>,
    /// The types of the events that were not wanted. A posting that was not read at all has only its own event here.
    pub unwanted: Vec<String>,
    /// It may be past events that were not wanted.
    pub end: Offset,
    /// Of a page that waits to be delivered.
    pub(super) _usage: Option<Usage>,
}

impl Page {
    pub fn bytes(&self) -> usize {
        self.events.iter().map(|(event, _)| event.bytes()).sum()
    }
}

/// The wanted events of up to `limit` changes and `limit` postings, between `from` and the head.
pub async fn read(
    db: &DatabaseConnection,
    bounds: &Head,
    from: Offset,
    limit: u64,
    wants: &(impl Fn(&str) -> bool + Sync),
) -> Result<Page> {
    let (end, mut page) = (bounds.end(), Page { events: Vec::new(), unwanted: Vec::new(), end: from, _usage: None });
    let changes = if from.change < end.change { changes(db, bounds, from, limit).await? } else { Vec::new() };
    let postings = match bounds.ledger().filter(|_| from.posting < end.posting) {
        Some(ledger) => postings(db, ledger, [from.posting, end.posting], limit, wants).await?,
        None => Vec::new(),
    };
    let (mut changes, mut postings) = (changes.into_iter().peekable(), postings.into_iter().peekable());
    loop {
        // A side that has run out before the head may have had the next event.
        let is_change_next = match (changes.peek(), postings.peek()) {
            (Some(change), Some((id, ..))) => change.after_posting < *id,
            (Some(change), None) if page.end.posting >= end.posting.min(change.after_posting) => true,
            (None, Some(_)) if page.end.change >= end.change => false,
            _ => break,
        };
        if let Some(change) = changes.next_if(|_| is_change_next) {
            page.end.change = change.number;
            page.events.push((serde_json::from_str(&change.event).map_err(Error::internal)?, page.end));
        } else if let Some((id, kind, events)) = postings.next() {
            page.unwanted.extend(type_of(kind).filter(|_| events.is_empty() && page.end.part == 0).map(String::from));
            let (done, last) = (page.end.part, events.len() as i32);
            let after = |part| {
                if part == last { Offset { posting: id, part: 0, ..page.end } } else { Offset { part, ..page.end } }
            };
            let left: Vec<_> =
                (1..).zip(events).filter(|(part, _)| *part > done).map(|(part, event)| (event, after(part))).collect();
            page.end = after(last);
            page.events.extend(left);
        }
    }
    if page.end == from && from.is_before(end) {
        return Err(Error::unavailable("The stream of events", "it has lost rows since its head was read"));
    }
    let unwanted = page.events.extract_if(.., |(event, _)| !wants(&event.r#type));
    page.unwanted.extend(unwanted.map(|(event, _)| event.r#type));
    Ok(page)
}

async fn changes(db: &DatabaseConnection, bounds: &Head, from: Offset, limit: u64) -> Result<Vec<change::Model>> {
    let numbers = change::Column::Number.between(from.change + 1, bounds.end().change.min(from.change + limit as i64));
    let select = change::Entity::find().filter(change::Column::Stream.eq(bounds.id)).filter(numbers);
    let select = select.order_by_asc(change::Column::Number);
    let sizes =
        with_timeout(select.clone().select_only().expr(Expr::cust("length(event) / 1024")).into_tuple::<i32>().all(db))
            .await?;
    with_timeout(select.limit(store::fitting(sizes.into_iter().map(i64::from))).all(db)).await
}

/// Each posting's id and kind, with all of its events if any is wanted. Only then are its operations read.
async fn postings(
    db: &DatabaseConnection,
    (ledger, ids): (LedgerNumber, LedgerIds),
    [after, last]: [PostingId; 2],
    limit: u64,
    wants: &(impl Fn(&str) -> bool + Sync),
) -> Result<Vec<(PostingId, Kind, Vec<Event>)>> {
    let mut rows = postings::page(db, ledger, [after, last], limit).await?;
    let with_messages = if wants(MESSAGE) { with_messages(db, ledger, &rows).await? } else { Vec::new() };
    let sends = |row: &posting::Model| message_source(row).is_some_and(|id| with_messages.contains(&id));
    let one_too_many = rows.iter().enumerate().filter(|(_, row)| sends(row)).nth(MESSAGES_MAX);
    rows.truncate(one_too_many.map_or(rows.len(), |(index, _)| index));

    let (all, wants_debts) =
        (Vec::from_iter(rows.iter().map(|row| (row.id, row.kind))), OVERDRAFT_TYPES.into_iter().any(wants));
    rows.retain(|row| {
        type_of(row.kind).is_some_and(|kind| wants(kind) || sends(row) || wants_debts && postings::changes_debt(row))
    });
    let sent = Vec::from_iter(rows.iter().filter(|row| sends(row)).filter_map(message_source));
    let sent = store::by_ids(db, of_ledger(ledger), message::Column::Id, &sent).await?;
    let (count, holds) =
        (rows.len(), Vec::from_iter(rows.iter().filter(|row| row.kind.settles()).filter_map(|row| row.subject)));
    rows.extend(postings::rows_by(db, ledger, posting::Column::Id, &holds).await?);
    let found = postings::complete(db, rows).await?;
    let by_id: HashMap<_, &Arc<Posting>> = found.iter().map(|posting| (posting.id, posting)).collect();

    let mut events = HashMap::default();
    for posting in &found[..count] {
        let opening =
            by_id.get(&posting.transaction_id()).ok_or_else(|| Error::internal("a settlement has no hold"))?;
        let own = sent.iter().find(|row| row.id == opening.id && !matches!(posting.kind, Kind::Hold | Kind::Cancel));
        let messages = own.map(|row| serde_json::from_str(&row.body)).transpose().map_err(Error::internal)?;
        events.insert(posting.id, Event::of_posting(ids, opening, posting, messages.unwrap_or_default())?);
    }
    Ok(all.into_iter().map(|(id, kind)| (id, kind, events.remove(&id).unwrap_or_default())).collect())
}

/// The transaction whose messages this posting lets go.
fn message_source(row: &posting::Model) -> Option<PostingId> {
    match row.kind {
        Kind::Hold | Kind::Cancel => None,
        Kind::Commit => row.subject,
        _ => Some(row.id),
    }
}

/// Those of the rows' with_messages that have messages.
async fn with_messages(
    db: &DatabaseConnection,
    ledger: LedgerNumber,
    rows: &[posting::Model],
) -> Result<Vec<PostingId>> {
    let Some((first, last)) = rows.first().zip(rows.last()) else { return Ok(Vec::new()) };
    let within = of_ledger(ledger)
        .select_only()
        .column(message::Column::Id)
        .filter(message::Column::Id.between(first.id, last.id));
    let mut with_messages = with_timeout(within.into_tuple().all(db)).await?;
    let holds = Vec::from_iter(rows.iter().filter_map(message_source).filter(|&id| id < first.id));
    with_messages
        .extend(store::by_ids(db, of_ledger(ledger), message::Column::Id, &holds).await?.iter().map(|row| row.id));
    Ok(with_messages)
}

fn of_ledger(ledger: LedgerNumber) -> sea_orm::Select<message::Entity> {
    message::Entity::find().filter(message::Column::Ledger.eq(ledger))
}
