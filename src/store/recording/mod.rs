//! Puts entries into the database. Direct writes, the queue's consumer and recovery all use the one `Recorder`.

mod direct;
mod plain;
mod postgres;
mod rows;
mod sql_writer;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Semaphore;

pub use direct::DirectRecorder;
pub(super) use sql_writer::{SqlWriter, write_within};

use crate::error::{Error, Result};
use crate::ids::{EpochId, LedgerId};
use crate::posting::Entry;
use crate::store::BatchQuery;
use crate::store::tables::{LedgerNumber, journal};
use crate::telemetry;

/// A try fails only if another writer has recorded part of the run, so a few are enough.
const TRIES_MAX: usize = 64;

/// Consecutive entries of one epoch. There is at least one.
#[derive(Clone)]
pub struct EntryRun {
    pub ledger: LedgerNumber,
    ledger_id: LedgerId,
    pub epoch: EpochId,
    pub entries: Vec<Arc<Entry>>,
}

impl EntryRun {
    pub fn of(journal: &journal::Model, entries: Vec<Arc<Entry>>) -> Self {
        Self { ledger: journal.number, ledger_id: journal.ledger_id, epoch: journal.epoch, entries }
    }

    pub fn head_afterwards(&self) -> NewHead {
        NewHead { ledger: self.ledger, epoch: self.epoch, number: self.entries[self.entries.len() - 1].number }
    }

    /// Roughly how many rows it takes in all tables.
    fn rows(&self) -> usize {
        self.entries.iter().flat_map(|entry| &entry.postings).map(|posting| rows::count(posting)).sum()
    }

    /// For a run that was not written. Drops what the journal has already, and returns the outcome unless the rest is
    /// worth another try.
    fn trim_to(&mut self, journal: Option<&journal::Model>) -> Result<Option<Outcome>> {
        let Some(journal) = journal.filter(|journal| journal.epoch == self.epoch) else {
            return Ok(Some(Outcome::Closed));
        };
        let has_moved = self.entries[0].number <= journal.head;
        self.entries.retain(|entry| entry.number > journal.head);
        Ok(match self.entries.first() {
            None => Some(Outcome::Recorded),
            Some(first) if first.follows(journal.recorded_head()?) => (!has_moved).then_some(Outcome::Locked),
            Some(first) if first.number == journal.head + 1 => Some(Outcome::Forked),
            Some(_) => Some(Outcome::Early),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Outcome {
    #[error("it is recorded, by this writer or another")]
    Recorded,
    #[error("its epoch has been replaced")]
    Closed,
    #[error("an entry before it is missing")]
    Early,
    #[error("it does not continue the recorded chain")]
    Forked,
    #[error("another writer or a change of rules has locked its journal")]
    Locked,
}

impl Outcome {
    pub fn require(self) -> Result<()> {
        match self {
            Self::Recorded => Ok(()),
            refusal => Err(Error::unavailable("The ledger", format!("an entry was not recorded: {refusal}"))),
        }
    }
}

/// One connection to the database, as a recorder uses it.
#[async_trait]
pub trait RunWriter: Send + Sync {
    /// Writes each run that has its journal's epoch and follows its head, all in one database transaction.
    async fn write(&self, runs: &[&EntryRun], if_locked: IfLocked) -> Result<Vec<NewHead>>;

    async fn journals(&self, ledgers: Vec<LedgerNumber>) -> Result<Vec<journal::Model>>;
}

/// What a write does about a journal that another transaction has locked.
#[derive(Clone, Copy, PartialEq)]
pub enum IfLocked {
    Wait,
    Skip,
}

/// Where a write has left a journal.
#[derive(PartialEq)]
pub struct NewHead {
    pub ledger: LedgerNumber,
    pub epoch: EpochId,
    pub number: i64,
}

struct Recorder {
    writer: Box<dyn RunWriter>,
    /// Waiting for a lock is cheaper than trying again. One of a batcher's recorders is always left for other ledgers.
    may_wait: Arc<Semaphore>,
}

impl BatchQuery for Recorder {
    type Input = EntryRun;
    type Output = Outcome;

    async fn run(&mut self, runs: &[EntryRun]) -> Result<Vec<Outcome>> {
        let is_one_ledger = runs.iter().all(|run| run.ledger == runs[0].ledger);
        let permit = self.may_wait.try_acquire().ok().filter(|_| is_one_ledger);
        let if_locked = if permit.is_some() { IfLocked::Wait } else { IfLocked::Skip };
        let outcomes = record(&*self.writer, runs, if_locked).await?;
        for (run, _) in runs.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == Outcome::Recorded) {
            run.entries.iter().for_each(|entry| telemetry::observe_recording_lag(entry.head().stamp.time));
        }
        Ok(outcomes)
    }
}

/// A recorder for the queue, which writes the runs of each call in one database transaction.
pub struct BulkWriter(Recorder);

impl BulkWriter {
    pub fn new(writer: Box<dyn RunWriter>) -> Self {
        Self(Recorder { writer, may_wait: Arc::new(Semaphore::new(0)) })
    }
}

impl BatchQuery for BulkWriter {
    type Input = Vec<EntryRun>;
    type Output = Vec<Outcome>;

    async fn run(&mut self, bulks: &[Vec<EntryRun>]) -> Result<Vec<Vec<Outcome>>> {
        let mut outcomes = self.0.run(&bulks.concat()).await?.into_iter();
        Ok(bulks.iter().map(|runs| outcomes.by_ref().take(runs.len()).collect()).collect())
    }
}

/// Writes each run on condition that it starts just after its journal's head, which nearly always holds.
/// A run that does not is trimmed to the head and written again, and does not delay the others.
async fn record(writer: &dyn RunWriter, runs: &[EntryRun], if_locked: IfLocked) -> Result<Vec<Outcome>> {
    let mut outcomes = vec![Outcome::Recorded; runs.len()];
    // Each run that is still to be written, with the place of its outcome.
    let mut left = Vec::from_iter(runs.iter().cloned().enumerate().filter(|(_, run)| !run.entries.is_empty()));
    // Every writer locks journals in the same order.
    left.sort_by_key(|(_, run)| (run.ledger, run.entries[0].number));
    for _ in 0..TRIES_MAX {
        let new_heads = writer.write(&Vec::from_iter(left.iter().map(|(_, run)| run)), if_locked).await?;
        left.retain(|(_, run)| !new_heads.contains(&run.head_afterwards()));
        if left.is_empty() {
            return Ok(outcomes);
        }

        let journals = writer.journals(left.iter().map(|(_, run)| run.ledger).collect()).await?;
        for (place, mut run) in std::mem::take(&mut left) {
            match run.trim_to(journals.iter().find(|journal| journal.number == run.ledger))? {
                Some(outcome) => outcomes[place] = outcome,
                None => left.push((place, run)),
            }
        }
        if left.is_empty() {
            return Ok(outcomes);
        }
    }
    Err(Error::unavailable("The database", "other writers keep moving the journal's head"))
}
