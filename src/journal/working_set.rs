//! What one sequencer knows of its ledger in one epoch: the tail, and the rules it has read.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::live::Marks;
use super::rule_cache::RuleCache;
use crate::error::{Error, Result};
use crate::ids::{KeyDigest, PostingId};
use crate::memory::{CACHES, REQUESTS, Reservation};
use crate::posting::{BalanceNumber, Entry, Head, Kind, Position, Posting};
use crate::store::balances::BalanceWithPosition;
use crate::store::tables::journal;

/// An entry of the tail is also kept encoded, and in the index.
const COPIES_OF_ENTRY: usize = 3;
/// A ledger counts as shared for this long after another replica has posted to it.
const SHARED_FOR: Duration = Duration::from_secs(1);

pub struct WorkingSet {
    pub epoch: Arc<Epoch>,
    pub head: Head,
    /// The tail has every entry after this one, and the database has it and all before.
    pub base: i64,
    /// Finds things in the tail's postings.
    pub index: PostingIndex,
    pub rules: RuleCache,
    /// The barriers in the tail that `rules` do not yet reflect.
    pub new_barriers: Vec<Arc<Posting>>,
    /// When another replica was last seen to have posted.
    pub shared_at: Option<Instant>,
    entries: VecDeque<Arc<Entry>>,
    /// The estimated size of `entries`.
    bytes: usize,
    tail_memory: Reservation,
    rules_memory: Reservation,
}

/// An open epoch, as shared by the two halves of a sequencer.
pub struct Epoch {
    /// The row as it was when the working set was made.
    pub journal: journal::Model,
    /// The row says that this epoch uses the queue.
    pub is_queued: AtomicBool,
    durable: AtomicI64,
    recorded: AtomicI64,
}

impl Epoch {
    pub fn marks(&self) -> Marks {
        Marks { durable: self.durable.load(Relaxed), recorded: self.recorded.load(Relaxed) }
    }

    pub fn mark_durable(&self, number: i64) {
        self.durable.fetch_max(number, Relaxed);
    }

    pub fn mark_recorded(&self, number: i64) {
        self.mark_durable(number);
        self.recorded.fetch_max(number, Relaxed);
    }
}

impl WorkingSet {
    pub fn new(journal: journal::Model) -> Result<Self> {
        let head = journal.recorded_head()?;
        Ok(Self {
            tail_memory: REQUESTS.reservation(&journal.tenant_id),
            rules_memory: CACHES.reservation(&journal.tenant_id),
            epoch: Arc::new(Epoch {
                journal,
                is_queued: false.into(),
                durable: head.number.into(),
                recorded: head.number.into(),
            }),
            head,
            base: head.number,
            index: PostingIndex::default(),
            entries: VecDeque::new(),
            bytes: 0,
            rules: RuleCache::default(),
            new_barriers: Vec::new(),
            shared_at: None,
        })
    }

    pub fn push(&mut self, entry: Arc<Entry>) -> Result<()> {
        if !entry.follows(self.head) {
            return Err(Error::unavailable("The journal", format!("entry {} does not fit the chain", entry.number)));
        }
        entry.postings.iter().for_each(|posting| self.index.add(posting));
        self.new_barriers.extend(entry.postings.iter().filter(|posting| posting.kind == Kind::Barrier).cloned());
        self.head = entry.head();
        self.bytes += entry.estimated_bytes();
        self.tail_memory.force_resize(COPIES_OF_ENTRY * self.bytes);
        self.entries.push_back(entry);
        Ok(())
    }

    /// Forgets the entries up to `recorded`. Answers from the database that are older than that must not be used again.
    pub fn trim(&mut self, recorded: i64) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.number <= recorded) {
            for posting in &entry.postings {
                self.index.remove(posting);
                self.rules.absorb(posting);
            }
            self.bytes -= entry.estimated_bytes();
            self.base = entry.number;
        }
        self.tail_memory.force_resize(COPIES_OF_ENTRY * self.bytes);
        self.rules.shrink(&mut self.rules_memory);
    }

    /// Whether the entries after `recorded` take `bytes_max` or more.
    pub fn is_full(&self, bytes_max: usize, recorded: i64) -> bool {
        if self.bytes < bytes_max {
            return false;
        }
        let trimmable = self.entries.iter().take_while(|entry| entry.number <= recorded);
        self.bytes - trimmable.map(|entry| entry.estimated_bytes()).sum::<usize>() >= bytes_max
    }

    pub fn is_shared(&self) -> bool {
        self.shared_at.is_some_and(|shared_at| shared_at.elapsed() < SHARED_FOR)
    }

    pub fn tail(&self) -> Tail {
        Tail(self.entries.iter().cloned().collect())
    }
}

/// Finds postings by their ids and keys, and the last position that they gave each balance.
#[derive(Default)]
pub struct PostingIndex {
    pub claims: HashMap<KeyDigest, Arc<Posting>>,
    pub positions: HashMap<BalanceNumber, Position>,
    /// Each posting is under its own id and under its subject's.
    about: HashMap<PostingId, Vec<Arc<Posting>>>,
}

impl PostingIndex {
    pub fn add(&mut self, posting: &Arc<Posting>) {
        self.claims.extend(posting.claim.map(|claim| (claim.key, posting.clone())));
        self.positions
            .extend(posting.operations_with_legs().map(|(_, leg, operation)| (leg.balance.number, operation.after)));
        self.add_unclaimed(posting);
    }

    pub fn add_unclaimed(&mut self, posting: &Arc<Posting>) {
        for id in posting.subject.into_iter().chain([posting.id]) {
            self.about.entry(id).or_default().push(posting.clone());
        }
    }

    /// Removes the oldest posting, but not what later ones have put in its place.
    fn remove(&mut self, posting: &Posting) {
        if let Some(claim) = posting.claim
            && self.claims.get(&claim.key).is_some_and(|claimant| claimant.id == posting.id)
        {
            self.claims.remove(&claim.key);
        }
        for (_, leg, operation) in posting.operations_with_legs() {
            if self.positions.get(&leg.balance.number).is_some_and(|last| last.version == operation.after.version) {
                self.positions.remove(&leg.balance.number);
            }
        }
        for id in posting.subject.into_iter().chain([posting.id]) {
            if self.about(id).last().is_some_and(|last| last.id == posting.id) {
                self.about.remove(&id);
            }
        }
    }

    pub fn about(&self, id: PostingId) -> &[Arc<Posting>] {
        self.about.get(&id).map_or(&[], Vec::as_slice)
    }
}

/// A snapshot of the tail: the last entries of a journal, back to one that the database is known to have.
#[derive(Clone, Default)]
pub struct Tail(Arc<[Arc<Entry>]>);

impl Tail {
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.0
    }

    pub fn after(&self, number: i64) -> &[Arc<Entry>] {
        &self.0[self.0.partition_point(|entry| entry.number <= number)..]
    }

    pub fn postings(&self) -> impl DoubleEndedIterator<Item = &Arc<Posting>> {
        self.0.iter().flat_map(|entry| &entry.postings)
    }

    /// Brings balances that were read from the database up to this snapshot.
    pub fn advance(&self, balances: &mut [BalanceWithPosition]) {
        let mut positions: HashMap<_, _> =
            balances.iter_mut().map(|balance| (balance.row.number, &mut balance.position)).collect();
        for (_, leg, operation) in self.postings().flat_map(|posting| posting.operations_with_legs()) {
            if let Some(position) = positions.get_mut(&leg.balance.number) {
                **position = position.latest(operation.after);
            }
        }
    }
}
