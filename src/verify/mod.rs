//! Checks a ledger against itself while it is being served. Nothing is locked: the check is of one recorded head.
//!
//! The copies of balances, live and in rows, are read first, so the journal read after them covers all that they show.

mod replay;
mod sum;
mod terms;

use std::fmt::{self, Display};
use std::sync::Arc;

use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};

use self::replay::Replay;
use crate::entities::{asset, period};
use crate::error::Result;
use crate::ids::LedgerId;
use crate::journal::Journals;
use crate::journal::live::{Appended, Marks};
use crate::posting::{Entry, Kind, Transaction};
use crate::store::entries::{Entries, Stored};
use crate::store::tables::journal::{Model as Journal, State};
use crate::store::tables::{balance, operation, posting};
use crate::store::{Database, postings, turnover};

/// How many rows are read at a time.
const PAGE: u64 = 5000;
/// The most problems that are listed for one ledger. One fault tends to cause many.
const PROBLEMS_MAX: usize = 50;

#[derive(Default)]
pub struct Report {
    pub problems: Vec<String>,
    postings: u64,
    operations: u64,
    balances: usize,
    live_balances: usize,
}

impl Report {
    fn add(&mut self, problem: String) {
        if self.problems.len() < PROBLEMS_MAX {
            self.problems.push(problem);
        }
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { postings, operations, balances, live_balances, problems } = self;
        write!(
            out,
            "{postings} postings, {operations} operations, {balances} balances ({live_balances} live), {} problems",
            problems.len()
        )
    }
}

/// Fails only if a service does. What is wrong with the books, unreadable rows included, is in the report.
pub async fn ledger(journals: &Journals, ledger_id: LedgerId, on_entry: impl Fn()) -> Result<Report> {
    let mut replay = Replay::default();
    match check(journals, ledger_id, &mut replay, on_entry).await {
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => replay.report.add(error.cause.map_or(error.message, String::from)),
        Ok(()) => {}
    }
    Ok(replay.report)
}

async fn check(journals: &Journals, ledger_id: LedgerId, replay: &mut Replay, on_entry: impl Fn()) -> Result<()> {
    let db = &journals.db;
    let initial = Journal::of(&db.reader, ledger_id).await?;
    if initial.state == State::Halted {
        replay.report.add(format!("it is halted: {}", initial.halt_reason.as_deref().unwrap_or_default()));
    }
    let inspection = journals.live.inspect(&initial).await?;
    let live = if inspection.health.is_some() { journals.live.balances(&initial).await? } else { Vec::new() };
    read_balances(db, ledger_id, replay).await?;
    let (journal, tail) = head_and_tail(journals, ledger_id).await?;
    if inspection.marks.recorded > journal.head {
        replay.report.add(format!(
            "Redis knows of entry {} being recorded, but the database ends at {}",
            inspection.marks.recorded, journal.head
        ));
    }
    // Live state of an epoch that has ended since proves nothing.
    let tail = tail.filter(|_| journal.epoch == initial.epoch);
    if tail.is_some() {
        replay.expect_live(live, initial.head);
    }
    replay.periods = period::Entity::find()
        .filter(period::Column::LedgerId.eq(ledger_id))
        .order_by_asc(period::Column::ClosedThrough)
        .all(&db.reader)
        .await?;
    replay.assets = asset::Entity::find()
        .filter(asset::Column::LedgerId.eq(ledger_id))
        .filter(asset::Column::Scale.is_not_null())
        .all(&db.reader)
        .await?;
    replay_recorded(db, &journal, replay, on_entry).await?;
    check_for_strays(db, &journal, replay).await?;
    if let Some(end) = turnover::first_wrong_page(db, &journal).await? {
        replay.report.add(format!("the page of turnover that ends at {end} differs from its postings"));
    }
    for entry in tail.unwrap_or_default() {
        replay.entry(&entry);
    }
    replay.finish();
    Ok(())
}

async fn read_balances(db: &Database, ledger_id: LedgerId, replay: &mut Replay) -> Result<()> {
    let mut cursor =
        balance::Entity::find().filter(balance::Column::LedgerId.eq(ledger_id)).cursor_by(balance::Column::Id);
    loop {
        let rows = cursor.first(PAGE).all(&db.reader).await?;
        let Some(last) = rows.last() else { return Ok(()) };
        cursor.after(last.id);
        for row in &rows {
            replay.expect_row(row);
        }
    }
}

/// The tail is `None` if the live state is lost or is in another process's memory.
async fn head_and_tail(journals: &Journals, ledger_id: LedgerId) -> Result<(Journal, Option<Vec<Arc<Entry>>>)> {
    loop {
        let journal = Journal::of(&journals.db.reader, ledger_id).await?;
        match journals.live.append(&journal, journal.head, None, Marks::default()).await? {
            Appended::Current { .. } => return Ok((journal, Some(Vec::new()))),
            Appended::Behind { missed, .. } => return Ok((journal, Some(missed))),
            Appended::Lost if journals.live.inspect(&journal).await?.health.is_none() => return Ok((journal, None)),
            Appended::Lost if Journal::of(&journals.db.reader, ledger_id).await?.head == journal.head => {
                return Ok((journal, None));
            }
            // The tail was trimmed past this head in the meantime.
            Appended::Lost => {}
        }
    }
}

/// Builds each entry again from the rows of its postings, and compares its hash with the stored one.
async fn replay_recorded(db: &Database, journal: &Journal, replay: &mut Replay, on_entry: impl Fn()) -> Result<()> {
    let mut entries = Entries::of(journal);
    while let Some(page) = entries.next(&db.reader).await? {
        let reversals = page.iter().flat_map(|entry| &entry.postings).filter(|posting| posting.kind == Kind::Revert);
        let reversals: Vec<_> = reversals.map(|posting| (posting.id, posting.subject.unwrap_or_default())).collect();
        for Stored { number, hash, postings } in page {
            replay.recorded_entry(number, postings, hash.as_deref());
            on_entry();
        }
        let subjects = Vec::from_iter(reversals.iter().map(|&(_, subject)| subject));
        let about = postings::about(&db.reader, journal.number, &subjects).await?;
        for (id, subject) in reversals {
            let until_then = about.iter().filter(|posting| posting.id <= id);
            if let Err(fault) = terms::check_refunds(Transaction::assemble(subject, until_then)) {
                replay.report.add(format!("posting {id}: {fault}"));
            }
        }
    }
    if replay.head != journal.recorded_head()? {
        replay.report.add(format!("the journal's head is entry {}, which is not where its postings end", journal.head));
    }
    Ok(())
}

/// Looks for rows that the replay did not meet, which would still show in balances and lists.
async fn check_for_strays(db: &Database, journal: &Journal, replay: &mut Replay) -> Result<()> {
    let balances = balance::Entity::find()
        .select_only()
        .column(balance::Column::Number)
        .filter(balance::Column::LedgerId.eq(journal.ledger_id));
    let operations =
        || operation::Entity::find().filter(operation::Column::Balance.in_subquery(balances.clone().into_query()));
    let id = operation::Column::Id;
    let end = journal.last_id.last_operation();
    let stray = operations().filter(id.lte(end)).count(&db.reader).await?.saturating_sub(replay.report.operations);
    if stray > 0 {
        replay.report.add(format!("{stray} operations belong to no posting"));
    }
    let last_operation = operations().filter(id.gt(end)).order_by_desc(id).one(&db.reader).await?.map(|row| row.id.0);
    let postings =
        posting::Entity::find().filter(posting::Column::Ledger.eq(journal.number)).order_by_desc(posting::Column::Id);
    let last = postings.one(&db.reader).await?.map(|row| row.id.0).max(last_operation);
    let end = Journal::of(&db.reader, journal.ledger_id).await?.last_id.last_operation();
    if let Some(id) = last.filter(|&id| id > end.0) {
        replay.report.add(format!("the posting or operation {id} lies beyond the journal's head"));
    }
    Ok(())
}
