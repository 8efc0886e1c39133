//! The last entry of each ledger that this server has answered for. If the database lacks it, postings were lost.

use moka::sync::Cache;

use crate::error::Result;
use crate::ids::{EpochId, LedgerId};
use crate::posting::{Entry, Hash};
use crate::store::records::Records;
use crate::store::tables::journal;
use crate::values::Time;

const LEDGERS_MAX: u64 = 100_000;

pub struct Acknowledged(Cache<LedgerId, LastEntry>);

#[derive(Clone)]
struct LastEntry {
    number: i64,
    hash: Hash,
    /// The epoch that is known to have the entry.
    epoch: EpochId,
    loss_accepted_at: Option<Time>,
}

impl Default for Acknowledged {
    fn default() -> Self {
        Self(Cache::new(LEDGERS_MAX))
    }
}

impl Acknowledged {
    pub fn note(&self, journal: &journal::Model, entry: &Entry) {
        let journal::Model { ledger_id, epoch, loss_accepted_at, .. } = *journal;
        self.0.insert(ledger_id, LastEntry { number: entry.number, hash: entry.hash, epoch, loss_accepted_at });
    }

    /// Whether the journal has been through a recovery of which this server has yet to check the result.
    pub fn is_unchecked(&self, journal: &journal::Model) -> bool {
        self.last_of(journal).is_some_and(|last| last.epoch != journal.epoch)
    }

    /// The number of the entry, if the database does not have it. Ask only when its epoch has nothing left to record.
    pub async fn missing_entry(&self, records: &dyn Records, journal: &journal::Model) -> Result<Option<i64>> {
        let Some(last) = self.last_of(journal) else { return Ok(None) };
        if !records.has_entry(journal.number, last.number, last.hash).await? {
            return Ok(Some(last.number));
        }
        self.0.entry(journal.ledger_id).and_upsert_with(|current| match current.map(|current| current.into_value()) {
            Some(later) if later.hash != last.hash => later,
            _ => LastEntry { epoch: journal.epoch, ..last },
        });
        Ok(None)
    }

    /// What was acknowledged before an operator accepted a loss counts no more.
    fn last_of(&self, journal: &journal::Model) -> Option<LastEntry> {
        self.0.get(&journal.ledger_id).filter(|last| last.loss_accepted_at >= journal.loss_accepted_at)
    }
}
