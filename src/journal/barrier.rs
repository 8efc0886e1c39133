//! Gives a change to the rules a place in the journal.
//!
//! The change's database transaction locks the journal's row, appends an empty entry and records the tail up to it. A
//! sequencer that meets this barrier must record it before it decides again, and so waits for that lock. Then it
//! forgets its rules. So each posting is decided wholly before the change, which sees it, or wholly after.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::{ColumnTrait, DatabaseTransaction, EntityTrait, QueryFilter, QuerySelect};

use super::Journals;
use super::live::{Appended, Marks, Offer};
use super::working_set::WorkingSet;
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::posting::{Entry, Kind, Posting, Stamp};
use crate::store::recording::{self, EntryRun};
use crate::store::tables::journal::{self, State};
use crate::store::with_timeout;
use crate::values::Time;

const TURN: Duration = Duration::from_millis(20);

impl Journals {
    /// From here to its end, `transaction` sees all of the ledger's postings, and no more are decided.
    pub async fn barrier(&self, transaction: &DatabaseTransaction, ledger_id: LedgerId) -> Result<Stamp> {
        let select = journal::Entity::find().filter(journal::Column::LedgerId.eq(ledger_id)).lock_exclusive();
        let journal =
            with_timeout(select.one(transaction)).await?.ok_or_else(|| Error::internal("a ledger has no journal"))?;
        let state = journal.state;
        let mut ledger = WorkingSet::new(journal)?;
        let stamp = match state {
            // Nobody can open an epoch without the lock.
            State::Idle => Stamp { time: Time::now(), ..ledger.head.stamp },
            State::Open => with_timeout(self.append_barrier(&mut ledger)).await?,
            _ => return Err(recovering()),
        };
        recording::write_within(transaction, EntryRun::of(&ledger.epoch.journal, ledger.unrecorded().0.to_vec()))
            .await?;
        Ok(stamp)
    }

    async fn append_barrier(&self, ledger: &mut WorkingSet) -> Result<Stamp> {
        loop {
            let stamp = ledger.head.stamp.next(Time::now(), fastrand::u128(..));
            let entry = Arc::new(Entry::after(ledger.head, vec![Posting::blank(Kind::Barrier, stamp).into()]));
            let offer = Some(Offer { entry: &entry, turn: TURN });
            // No marks: the head that this transaction sees may be its own, and may yet be rolled back.
            match self.live.append(&ledger.epoch.journal, ledger.head.number, offer, Marks::default()).await? {
                Appended::Current { .. } => return ledger.push(entry).map(|()| stamp),
                Appended::Behind { missed, .. } if missed.is_empty() => {
                    tokio::time::sleep(Duration::from_millis(1)).await
                }
                Appended::Behind { missed, .. } => missed.into_iter().try_for_each(|entry| ledger.push(entry))?,
                Appended::Lost => return Err(recovering()),
            }
        }
    }

    /// Writes directly whatever the live state has beyond the journal's recorded head.
    pub async fn record_tail(&self, journal: &journal::Model) -> Result<()> {
        let marks = Marks { durable: journal.head, recorded: journal.head };
        if let Appended::Behind { missed, .. } = self.live.append(journal, journal.head, None, marks).await? {
            let entries = missed.len();
            let outcome = self.recorder.record(EntryRun::of(journal, missed)).await?;
            tracing::info!(ledger = %journal.ledger_id, entries, "wrote a tail directly: {outcome}");
        }
        Ok(())
    }

    /// Afterwards the database has every posting that was acknowledged before the call.
    pub async fn record_all(self: &Arc<Self>, ledger_id: LedgerId) -> Result<journal::Model> {
        let unrecorded = self.unrecorded(ledger_id).await?;
        let journal = journal::Model::of(&self.db.reader, ledger_id).await?;
        match unrecorded.after(journal.head) {
            [] => return Ok(journal),
            entries => self.recorder.record(EntryRun::of(&journal, entries.to_vec())).await?.require()?,
        }
        journal::Model::of(&self.db.reader, ledger_id).await
    }
}

fn recovering() -> Error {
    Error::unavailable("The ledger", "it is halted, or being recovered")
}
