//! Gives a change to the rules a place in the journal.
//!
//! The change's database transaction locks the journal's row, appends an empty entry and records the tail up to it. A
//! sequencer that meets this barrier must record it before it decides again, and so waits for that lock. Then it
//! forgets those rules. So each posting is decided wholly before the change, which sees it, or wholly after.

use std::sync::Arc;
use std::time::Duration;

use super::Journals;
use super::append::TURN_POLL_INTERVAL;
use super::live::{Appended, Marks, Offer};
use super::working_set::WorkingSet;
use crate::error::{Error, Result};
use crate::ids::{AccountId, LedgerId};
use crate::posting::{Entry, Extra, Kind, Posting, Stamp};
use crate::store::recording::EntryRun;
use crate::store::records::RecordsTransaction;
use crate::store::tables::journal::State;
use crate::store::with_timeout;
use crate::values::Time;

/// How long the sequencers wait for a barrier that has lost the race to append.
const TURN: Duration = Duration::from_millis(20);

impl Journals {
    /// From here to its end, `transaction` sees all of the ledger's postings, and no more are decided.
    /// With `only_account`, the sequencers keep what they know of everything else.
    pub async fn barrier(
        &self,
        transaction: &dyn RecordsTransaction,
        ledger_id: LedgerId,
        only_account: Option<AccountId>,
    ) -> Result<Stamp> {
        let mut ledger = WorkingSet::new(transaction.lock_journal(ledger_id).await?)?;
        let stamp = match ledger.epoch.journal.state {
            // It needs no entry, since nobody can open an epoch without the lock.
            State::Idle => Stamp { time: Time::now(), ..ledger.head.stamp },
            State::Open => with_timeout(self.append_barrier(&mut ledger, only_account)).await?,
            _ => return Err(recovering()),
        };
        let tail = EntryRun::of(&ledger.epoch.journal, ledger.tail().entries().to_vec());
        transaction.record(tail).await?;
        Ok(stamp)
    }

    async fn append_barrier(&self, ledger: &mut WorkingSet, only_account: Option<AccountId>) -> Result<Stamp> {
        loop {
            let stamp = ledger.head.stamp.next(Time::now(), fastrand::u128(..));
            let extra = only_account.map(|_| Box::new(Extra { only_account, ..Extra::default() }));
            let barrier = Posting { extra, ..Posting::blank(Kind::Barrier, stamp) };
            let entry = Arc::new(Entry::after(ledger.head, vec![barrier.into()]));
            let offer = Some(Offer { entry: Some(&entry), turn: TURN });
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
