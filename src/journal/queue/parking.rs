//! Queued entries that came before the one they follow, or while their journal was locked, wait in the database.
//!
//! One consumer parks an early entry and then looks for entries to release. Another records the entry before it and
//! then looks too. Whichever looks last finds both steps done, so no entry stays parked.

use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, ExprTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
};

use super::message::MessageHeaders;
use super::quarantine;
use crate::error::{Error, Result};
use crate::journal::Journals;
use crate::posting::{Entry, Undecodable};
use crate::store::recording::{EntryRun, Outcome};
use crate::store::sql::any_of;
use crate::store::tables::parked::{self, Column};
use crate::store::tables::{LedgerNumber, journal};
use crate::store::{Database, with_timeout};

/// The number of entries in one statement.
const PAGE: usize = 64;

pub(super) async fn park(db: &Database, run: &EntryRun) -> Result<()> {
    for entries in run.entries.chunks(PAGE) {
        let rows = entries.iter().map(|entry| {
            parked::Model { ledger: run.ledger, epoch: run.epoch, number: entry.number, body: entry.encoded().into() }
                .into_active_model()
        });
        with_timeout(parked::Entity::insert_many(rows).on_conflict_do_nothing().exec_without_returning(&db.writer))
            .await?;
    }
    Ok(())
}

pub(super) async fn having_any<'a>(db: &Database, journals: &'a [journal::Model]) -> Result<Vec<&'a journal::Model>> {
    let ledgers =
        any_of(db.reader.get_database_backend(), Column::Ledger, journals.iter().map(|journal| journal.number));
    let select = parked::Entity::find().select_only().column(Column::Ledger).distinct().filter(ledgers);
    let waiting: Vec<LedgerNumber> = with_timeout(select.into_tuple().all(&db.reader)).await?;
    Ok(journals.iter().filter(|journal| waiting.contains(&journal.number)).collect())
}

/// Records the parked entries that continue the journal. Returns the number of one that must still wait, if any.
pub async fn release(journals: &Journals, journal: &journal::Model) -> Result<Option<i64>> {
    let db = &journals.db;
    let of_epoch = || Column::Ledger.eq(journal.number).and(Column::Epoch.eq(journal.epoch));
    // One entry first: behind a gap that stays open, nothing more is read.
    for size in std::iter::once(1).chain(std::iter::repeat(PAGE)) {
        let next = parked::Entity::find().filter(of_epoch()).order_by_asc(Column::Number).limit(size as u64);
        let mut rows = with_timeout(next.all(&db.reader)).await?;
        let entries = rows.iter().map(|row| Entry::decode(&row.body)).collect::<Result<Vec<_>, Undecodable>>()?;
        let Some(run) = entries.chunk_by(|a, b| b.follows(a.head())).next() else { break };
        let last_entry = run[run.len() - 1].number;
        let reason = match journals.recorder.record(EntryRun::of(journal, run.to_vec())).await {
            Ok(Outcome::Recorded | Outcome::Closed) => None,
            Ok(Outcome::Early) => return Ok(Some(last_entry)),
            Ok(locked @ Outcome::Locked) => return Err(Error::unavailable("The ledger", locked)),
            Ok(forked @ Outcome::Forked) => Some(forked.to_string()),
            Err(error) if error.is_transient() => return Err(error),
            Err(error) => Some(error.to_string()),
        };
        if let Some(reason) = reason {
            for row in rows.drain(..run.len()) {
                let headers =
                    MessageHeaders { ledger_id: journal.ledger_id, epoch: journal.epoch, last_entry: row.number };
                quarantine::put(db, &journal.tenant_id, Some(headers), reason.clone(), row.body).await?;
            }
        }
        let done =
            parked::Entity::delete_many().filter(of_epoch()).filter(Column::Number.between(run[0].number, last_entry));
        with_timeout(done.exec(&db.writer)).await?;
    }
    Ok(None)
}

pub async fn clear(db: &impl ConnectionTrait, ledger: LedgerNumber) -> Result<()> {
    parked::Entity::delete_many().filter(Column::Ledger.eq(ledger)).exec(db).await?;
    Ok(())
}
