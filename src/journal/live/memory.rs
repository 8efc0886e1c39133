//! Live state in this process. A restart loses it, and is recovered from like the loss of Redis.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;

use super::{Appended, Changed, Health, Inspection, Journal, Live, Marks, Offer, changes};
use crate::error::Result;
use crate::ids::{EpochId, LedgerId};
use crate::posting::{BalanceNumber, Entry, Position};

#[derive(Default)]
pub struct Memory(Mutex<HashMap<LedgerId, Ledger>>);

struct Ledger {
    epoch: EpochId,
    head: i64,
    marks: Marks,
    /// The entries after the recorded mark.
    tail: VecDeque<Arc<Entry>>,
    used_at: Instant,
    /// The version of each balance whose row is behind, and since when it is, in the order of that time.
    changed: LruCache<BalanceNumber, (i64, Instant), RandomState>,
}

impl Memory {
    fn ledgers(&self) -> MutexGuard<'_, HashMap<LedgerId, Ledger>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, journal: &Journal, work: impl FnOnce(&mut Ledger) -> T) -> Option<T> {
        self.ledgers().get_mut(&journal.ledger_id).filter(|ledger| ledger.epoch == journal.epoch).map(work)
    }
}

impl Ledger {
    fn advance(&mut self, marks: Marks) {
        self.marks.durable = self.marks.durable.max(marks.durable);
        self.marks.recorded = self.marks.recorded.max(marks.recorded);
        while self.tail.pop_front_if(|entry| entry.number <= self.marks.recorded).is_some() {}
    }

    fn append(&mut self, head: i64, entry: Option<&Arc<Entry>>, marks: Marks) -> Appended {
        self.used_at = Instant::now();
        if head < self.marks.recorded || head > self.head {
            return Appended::Lost;
        }
        let missed: Vec<_> = self.tail.range((head - self.marks.recorded) as usize..).cloned().collect();
        self.advance(marks);
        if !missed.is_empty() {
            return Appended::Behind { missed, durable: self.marks.durable, is_anothers_turn: false };
        }
        if let Some(entry) = entry {
            for (number, position) in changes(entry) {
                match self.changed.peek_mut(&number) {
                    Some((version, _)) => *version = position.version,
                    None => _ = self.changed.put(number, (position.version, self.used_at)),
                }
            }
            self.head = entry.number;
            self.tail.push_back(entry.clone());
        }
        Appended::Current { durable: self.marks.durable }
    }
}

#[async_trait]
impl Live for Memory {
    async fn install(&self, journal: &Journal, _: EpochId) -> Result<()> {
        let Journal { epoch, head, .. } = *journal;
        let marks = Marks::at(head);
        let changed = LruCache::unbounded_with_hasher(RandomState::default());
        let ledger = Ledger { epoch, head, marks, tail: VecDeque::new(), used_at: Instant::now(), changed };
        self.ledgers().insert(journal.ledger_id, ledger);
        Ok(())
    }

    async fn append(&self, journal: &Journal, head: i64, offer: Option<Offer<'_>>, marks: Marks) -> Result<Appended> {
        Ok(self
            .with(journal, |ledger| ledger.append(head, offer.and_then(|offer| offer.entry), marks))
            .unwrap_or(Appended::Lost))
    }

    async fn inspect(&self, journal: &Journal) -> Result<Inspection> {
        let health = self.with(journal, |ledger| {
            ledger.advance(Marks::at(journal.head));
            Health { head: ledger.head, idle: ledger.used_at.elapsed() }
        });
        Ok(Inspection {
            marks: self.ledgers().get(&journal.ledger_id).map(|ledger| ledger.marks).unwrap_or_default(),
            health,
        })
    }

    async fn retire(&self, journal: &Journal, idle: Duration) -> Result<bool> {
        let mut ledgers = self.ledgers();
        let is_done = ledgers.get(&journal.ledger_id).is_some_and(|ledger| {
            (ledger.epoch, ledger.head) == (journal.epoch, journal.head)
                && ledger.changed.is_empty()
                && ledger.used_at.elapsed() >= idle
        });
        Ok(is_done && ledgers.remove(&journal.ledger_id).is_some())
    }

    async fn take_changed(&self, journal: &Journal, count: usize, age: Duration) -> Result<Changed> {
        let claim = |ledger: &mut Ledger| {
            let now = Instant::now();
            let due = ledger.changed.iter().rev().take_while(|(_, (_, since))| now.duration_since(*since) >= age);
            Changed { taken: due.map(|(&number, _)| number).take(count).collect(), behind: ledger.changed.len() }
        };
        Ok(self.with(journal, claim).unwrap_or_default())
    }

    async fn synced(&self, journal: &Journal, versions: &[(BalanceNumber, i64)]) -> Result<()> {
        self.with(journal, |ledger| {
            for (number, row_version) in versions {
                if let Some((version, _)) = ledger.changed.pop(number).filter(|(version, _)| version > row_version) {
                    ledger.changed.put(*number, (version, Instant::now()));
                }
            }
        });
        Ok(())
    }

    async fn balances(&self, _: &Journal) -> Result<Vec<(BalanceNumber, Position)>> {
        Ok(Vec::new())
    }

    async fn ping(&self) -> Option<Result<()>> {
        None
    }
}
