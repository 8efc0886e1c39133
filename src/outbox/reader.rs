//! Reads a page of a stream: its changes and its postings, merged in the order in which they happened.

use std::sync::Arc;

use foldhash::HashMap;
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, DatabaseConnection, EntityTrait, QueryFilter, QueryOrder, QuerySelect};

use super::Event;
use super::event::{MESSAGE, OVERDRAFT_TYPES, type_of};
use super::stream::{Offset, StreamBounds, StreamLedger};
use crate::error::{Error, Result};
use crate::ids::PostingId;
use crate::memory::usage::Usage;
use crate::posting::{Kind, Posting};
use crate::store::tables::{LedgerNumber, change, message, posting};
use crate::store::{self, Database, Reads, postings, with_timeout};

/// The most postings with messages that one page has. Each may have a megabyte of them.
const MESSAGES_MAX: usize = 32;

pub struct Page {
    pub events: Vec<PageEvent>,
    /// The types of the events that were not wanted. A posting that was not read at all has only its own event here.
    pub unwanted: Vec<String>,
    /// Where the next page starts. It may be past events that were not wanted.
    pub end: Offset,
    /// Accounts for the page's memory while it waits to be delivered.
    pub(super) _usage: Option<Usage>,
}

pub struct PageEvent {
    pub event: Event,
    pub offset_after: Offset,
}

struct PostingEvents {
    id: PostingId,
    kind: Kind,
    /// All of the posting's events, or none if none of them is wanted.
    events: Vec<Event>,
}

impl Page {
    pub fn bytes(&self) -> usize {
        self.events.iter().map(|item| item.event.bytes()).sum()
    }

    fn push_change(&mut self, change: &change::Model) -> Result<()> {
        self.end.change = change.number;
        let event = serde_json::from_str(&change.event).map_err(Error::internal)?;
        self.events.push(PageEvent { event, offset_after: self.end });
        Ok(())
    }

    /// Adds a posting's events, except for those that an earlier page had.
    fn push_posting(&mut self, PostingEvents { id, kind, events }: PostingEvents) {
        let before = self.end;
        let after = Offset { posting: id, part: 0, ..before };
        if events.is_empty() && before.part == 0 {
            self.unwanted.extend(type_of(kind).map(String::from));
        }
        let last_part = events.len() as i32;
        for (part, event) in (1..).zip(events) {
            if part > before.part {
                let offset_after = if part == last_part { after } else { Offset { part, ..before } };
                self.events.push(PageEvent { event, offset_after });
            }
        }
        self.end = after;
    }
}

/// Reads the wanted events of up to `limit` changes and `limit` postings, between `from` and the end of the stream.
/// The postings are read through `probes`. To learn the size of a change takes reading it, so those never are.
pub async fn read(
    db: &Database,
    probes: &Reads,
    bounds: &StreamBounds,
    from: Offset,
    limit: u64,
    wants: &(impl Fn(&str) -> bool + Sync),
) -> Result<Page> {
    let end = bounds.end();
    let changes =
        if from.change < end.change { read_changes(&db.reader, bounds, from, limit).await? } else { Vec::new() };
    let postings = match bounds.ledger() {
        Some(ledger) if from.posting < end.posting => {
            read_postings(probes, ledger, [from.posting, end.posting], limit, wants).await?
        }
        _ => Vec::new(),
    };
    let mut page = Page { events: Vec::new(), unwanted: Vec::new(), end: from, _usage: None };
    let mut changes = changes.into_iter().peekable();
    let mut postings = postings.into_iter().peekable();
    loop {
        // If one list runs out before the stream ends, the next event may not have been read, so the page ends.
        let is_change_next = match (changes.peek(), postings.peek()) {
            (Some(change), Some(posting)) => change.after_posting < posting.id,
            (Some(change), None) if page.end.posting >= end.posting.min(change.after_posting) => true,
            (None, Some(_)) if page.end.change >= end.change => false,
            _ => break,
        };
        if is_change_next && let Some(change) = changes.next() {
            page.push_change(&change)?;
        } else if let Some(posting) = postings.next() {
            page.push_posting(posting);
        }
    }
    if page.end == from && from.is_before(end) {
        return Err(Error::unavailable("The stream of events", "it has lost rows since its head was read"));
    }
    let unwanted = page.events.extract_if(.., |item| !wants(&item.event.r#type));
    page.unwanted.extend(unwanted.map(|item| item.event.r#type));
    Ok(page)
}

async fn read_changes(
    db: &DatabaseConnection,
    bounds: &StreamBounds,
    from: Offset,
    limit: u64,
) -> Result<Vec<change::Model>> {
    let numbers = change::Column::Number.between(from.change + 1, bounds.end().change.min(from.change + limit as i64));
    let select = change::Entity::find().filter(change::Column::Stream.eq(bounds.id)).filter(numbers);
    let select = select.order_by_asc(change::Column::Number);
    let kilobytes = select.clone().select_only().expr(Expr::cust("length(event) / 1024"));
    let sizes = with_timeout(kilobytes.into_tuple::<i32>().all(db)).await?;
    with_timeout(select.limit(store::fitting(sizes.into_iter().map(i64::from))).all(db)).await
}

/// Reads postings with their events. The operations of a posting are read only if one of its events is wanted.
async fn read_postings(
    db: &Reads,
    ledger: StreamLedger,
    [after, last]: [PostingId; 2],
    limit: u64,
    wants: &(impl Fn(&str) -> bool + Sync),
) -> Result<Vec<PostingEvents>> {
    let mut rows = postings::page(db, ledger.number, [after, last], limit).await?;
    let sources = if wants(MESSAGE) { sources_with_messages(db, ledger.number, &rows).await? } else { Vec::new() };
    let sends_messages = |row: &posting::Model| message_source(row).is_some_and(|id| sources.contains(&id));
    let one_too_many = rows.iter().enumerate().filter(|(_, row)| sends_messages(row)).nth(MESSAGES_MAX);
    if let Some((index, _)) = one_too_many {
        rows.truncate(index);
    }
    let mut all =
        Vec::from_iter(rows.iter().map(|row| PostingEvents { id: row.id, kind: row.kind, events: Vec::new() }));

    let wants_debts = OVERDRAFT_TYPES.into_iter().any(wants);
    rows.retain(|row| {
        let Some(kind) = type_of(row.kind) else { return false };
        wants(kind) || sends_messages(row) || (wants_debts && postings::changes_debt(row))
    });
    let message_ids = Vec::from_iter(rows.iter().filter(|row| sends_messages(row)).filter_map(message_source));
    let message_rows = store::by_ids(db, of_ledger(ledger.number), message::Column::Id, &message_ids).await?;
    let mut events = build_events(db, ledger, rows, &message_rows).await?;
    for posting in &mut all {
        posting.events = events.remove(&posting.id).unwrap_or_default();
    }
    Ok(all)
}

/// Reads the rows' operations, and the holds that they settle. Returns the events of each row.
async fn build_events(
    db: &Reads,
    ledger: StreamLedger,
    mut rows: Vec<posting::Model>,
    message_rows: &[message::Model],
) -> Result<HashMap<PostingId, Vec<Event>>> {
    let wanted_count = rows.len();
    let holds = Vec::from_iter(rows.iter().filter(|row| row.kind.settles()).filter_map(|row| row.subject));
    rows.extend(postings::rows_by_id(db, ledger.number, &holds).await?);
    let found = postings::complete(db, rows).await?;
    let by_id: HashMap<_, &Arc<Posting>> = found.iter().map(|posting| (posting.id, posting)).collect();

    let mut events = HashMap::default();
    for posting in &found[..wanted_count] {
        let opening =
            by_id.get(&posting.transaction_id()).ok_or_else(|| Error::internal("a settlement has no hold"))?;
        let may_send = !matches!(posting.kind, Kind::Hold | Kind::Cancel);
        let messages = match message_rows.iter().find(|row| row.id == opening.id) {
            Some(row) if may_send => serde_json::from_str(&row.body).map_err(Error::internal)?,
            _ => Vec::new(),
        };
        events.insert(posting.id, Event::of_posting(ledger.ids, opening, posting, messages)?);
    }
    Ok(events)
}

/// The transaction whose messages are sent with this posting. A hold's messages wait for its commit.
fn message_source(row: &posting::Model) -> Option<PostingId> {
    match row.kind {
        Kind::Hold | Kind::Cancel => None,
        Kind::Commit => row.subject,
        _ => Some(row.id),
    }
}

/// Returns the transactions that have messages, among the rows and the earlier holds that they commit.
async fn sources_with_messages(db: &Reads, ledger: LedgerNumber, rows: &[posting::Model]) -> Result<Vec<PostingId>> {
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
