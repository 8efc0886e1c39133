//! The last entry of each ledger that this server has answered for. If the database lacks it, postings were lost.

use moka::sync::Cache;

use crate::error::Result;
use crate::ids::{EpochId, LedgerId};
use crate::posting::{Entry, Hash};
use crate::store::records::Records;
use crate::store::tables::journal::{self, State};
use crate::values::Time;

const LEDGERS_MAX: u64 = 100_000;

/// A ledger has one entry for each epoch, until a check has shown that a later epoch continues it.
pub struct Acknowledged(Cache<LedgerId, Vec<LastEntry>>);

#[derive(Clone, Copy, PartialEq)]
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
        let journal::Model { epoch, loss_accepted_at, .. } = *journal;
        self.update(journal, |entries| {
            add(entries, LastEntry { number: entry.number, hash: entry.hash, epoch, loss_accepted_at });
        });
    }

    /// Whether the journal has been through a recovery of which this server has yet to check the result.
    pub fn is_unchecked(&self, journal: &journal::Model) -> bool {
        self.last_of(journal).any(|last| last.epoch != journal.epoch)
    }

    /// The number of an entry that the database does not have. Those of an open epoch may still be on their way, and
    /// are passed over. Ask about a closed epoch only when it has nothing left to record.
    pub async fn missing_entry(&self, records: &dyn Records, journal: &journal::Model) -> Result<Option<i64>> {
        for last in self.last_of(journal).filter(|last| journal.state != State::Open || last.epoch != journal.epoch) {
            if !records.has_entry(journal.number, last.number, last.hash).await? {
                return Ok(Some(last.number));
            }
            self.update(journal, |entries| {
                entries.retain(|other| *other != last);
                add(entries, LastEntry { epoch: journal.epoch, ..last });
            });
        }
        Ok(None)
    }

    fn last_of(&self, journal: &journal::Model) -> impl Iterator<Item = LastEntry> {
        self.0.get(&journal.ledger_id).into_iter().flatten().filter(|last| last.counts_for(journal))
    }

    fn update(&self, journal: &journal::Model, change: impl FnOnce(&mut Vec<LastEntry>)) {
        self.0.entry(journal.ledger_id).and_upsert_with(|current| {
            let mut entries = current.map(|current| current.into_value()).unwrap_or_default();
            entries.retain(|last| last.counts_for(journal));
            change(&mut entries);
            entries
        });
    }
}

impl LastEntry {
    /// What was acknowledged before an operator accepted a loss counts no more.
    fn counts_for(&self, journal: &journal::Model) -> bool {
        self.loss_accepted_at >= journal.loss_accepted_at
    }
}

/// Within an epoch, an entry vouches for all before it.
fn add(entries: &mut Vec<LastEntry>, new: LastEntry) {
    match entries.iter_mut().find(|last| last.epoch == new.epoch) {
        Some(last) if last.number > new.number => {}
        Some(last) => *last = new,
        None => entries.push(new),
    }
}

#[cfg(test)]
#[test]
fn an_answer_in_a_new_epoch_leaves_the_old_one_to_be_checked() {
    use sea_orm::{Set, TryIntoModel};

    use crate::posting::{Head, Kind, Posting, Stamp};

    let [old, new] = [(); 2].map(|()| {
        let row = journal::ActiveModel { number: Set(1), ..journal::Model::empty(String::new(), LedgerId::default()) };
        row.try_into_model().unwrap()
    });
    let entry = Entry::after(Head::default(), vec![Posting::blank(Kind::Barrier, Stamp::default()).into()]);
    let acknowledged = Acknowledged::default();
    acknowledged.note(&old, &entry);
    assert!(!acknowledged.is_unchecked(&old));
    acknowledged.note(&new, &entry);
    assert!(acknowledged.is_unchecked(&new));
    assert!(!acknowledged.is_unchecked(&journal::Model { loss_accepted_at: Some(Time::now()), ..new }));
}
