//! Gives a change to the rules a place in the journal.
//!
//! The change's database transaction locks the journal's row, appends an empty entry and records the tail up to it. A
//! sequencer that meets this barrier must record it before it decides again, and so waits for that lock. Then it
//! forgets its rules. So each posting is decided wholly before the change, which sees it, or wholly after.

use std::sync::Arc;
use std::time::Duration;

use sea_orm::{ColumnTrait, DatabaseTransaction, EntityTrait, QueryFilter, QuerySelect};

use super::Journals;
use super::append::TURN_POLL_INTERVAL;
use super::live::{Appended, Marks, Offer};
use super::working_set::WorkingSet;
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::posting::{Entry, Kind, Posting, Stamp};
use crate::store::recording::{self, EntryRun};
use crate::store::tables::journal::{self, State};
use crate::store::with_timeout;
use crate::values::Time;

/// How long the sequencers wait for a barrier that has lost the race to append.
const TURN: Duration = Duration::from_millis(20);

impl Journals {
    /// From here to its end, `transaction` sees all of the ledger's postings, and no more are decided.
    pub async fn barrier(&self, transaction: &DatabaseTransaction, ledger_id: LedgerId) -> Result<Stamp> {
        let lock = journal::Entity::find().filter(journal::Column::LedgerId.eq(ledger_id)).lock_exclusive();
        let journal = with_timeout(lock.one(transaction)).await?;
        let mut ledger = WorkingSet::new(journal.ok_or_else(|| Error::internal("a ledger has no journal"))?)?;
        let stamp = match ledger.epoch.journal.state {
            // It needs no entry, since nobody can open an epoch without the lock.
            State::Idle => Stamp { time: Time::now(), ..ledger.head.stamp },
            State::Open => with_timeout(self.append_barrier(&mut ledger)).await?,
            _ => return Err(recovering()),
        };
        let tail = EntryRun::of(&ledger.epoch.journal, ledger.tail().entries().to_vec());
        recording::write_within(transaction, tail).await?;
        Ok(stamp)
    }

    async fn append_barrier(&self, ledger: &mut WorkingSet) -> Result<Stamp> {
        loop {
            let stamp = ledger.head.stamp.next(Time::now(), fastrand::u128(..));
            let entry = Arc::new(Entry::after(ledger.head, vec![Posting::blank(Kind::Barrier, stamp).into()]));
            let offer = Some(Offer { entry: &entry, turn: TURN });
            // It sends no marks: the head that this transaction sees may be its own, and may yet be rolled back.
            match self.live.append(&ledger.epoch.journal, ledger.head.number, offer, Marks::default()).await? {
                Appended::Current { .. } => {
                    ledger.push(entry)?;
                    return Ok(stamp);
                }
                Appended::Behind { missed, .. } if missed.is_empty() => tokio::time::sleep(TURN_POLL_INTERVAL).await,
                Appended::Behind { missed, .. } => missed.into_iter().try_for_each(|entry| ledger.push(entry))?,
                Appended::Lost => return Err(recovering()),
            }
        }
    }
}

fn recovering() -> Error {
    Error::unavailable("The ledger", "it is halted, or being recovered")
}
