//! Queued entries that came before the one they follow, or while their journal was locked, wait in the database.
//!
//! One consumer parks an early entry and then looks for entries to release. Another records the entry before it and
//! then looks too. Whichever looks last finds both steps done, so no entry stays parked.

use super::message::MessageHeaders;
use super::quarantine;
use crate::error::{Error, Result};
use crate::journal::Journals;
use crate::posting::{Entry, Undecodable};
use crate::store::recording::{EntryRun, Outcome};
use crate::store::records::Records;
use crate::store::tables::{journal, parked};

/// The number of entries in one statement.
const PAGE: usize = 64;

pub(super) async fn park(records: &dyn Records, run: &EntryRun) -> Result<()> {
    let EntryRun { ledger, epoch, .. } = *run;
    for entries in run.entries.chunks(PAGE) {
        let rows = entries.iter().map(|entry| parked::Model {
            ledger,
            epoch,
            number: entry.number,
            body: entry.encoded().into(),
        });
        records.park(rows.collect()).await?;
    }
    Ok(())
}

/// Records the parked entries that continue the journal. Returns the number of one that must still wait, if any.
pub async fn release(journals: &Journals, journal: &journal::Model) -> Result<Option<i64>> {
    let records = &*journals.records;
    // One entry first: behind a gap that stays open, nothing more is read.
    for size in std::iter::once(1).chain(std::iter::repeat(PAGE)) {
        let mut rows = records.parked(journal, size).await?;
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
                quarantine::put(records, &journal.tenant_id, Some(headers), reason.clone(), row.body).await?;
            }
        }
        records.unpark(journal, run[0].number..=last_entry).await?;
    }
    Ok(None)
}
