//! Puts entries into the database. Direct writes, the queue's consumer and recovery all use the one `Recorder`.

mod direct;
mod plain;
mod postgres;
mod rows;

use std::sync::Arc;

use sea_orm::{ConnectionTrait, DatabaseTransaction, EntityTrait, QueryFilter};
use tokio::sync::Semaphore;

pub use direct::DirectRecorder;

use self::postgres::IfLocked;
use self::rows::{NewHead, Rows};
use crate::error::{Error, Result};
use crate::ids::{EpochId, LedgerId};
use crate::posting::Entry;
use crate::store::sql::any_of;
use crate::store::tables::{LedgerNumber, journal};
use crate::store::{self, BatchQuery, CommitNotifier, Database, Readiness, Session, with_timeout};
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

    fn head_afterwards(&self) -> NewHead {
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

/// For a transaction that has locked the run's journal, and has found the run to follow its head.
pub async fn write_within(transaction: &DatabaseTransaction, run: EntryRun) -> Result<()> {
    with_timeout(plain::write(transaction, Rows::of([&run].into_iter(), usize::MAX))).await.map(drop)
}

struct Recorder {
    /// It is told of every ledger whose head has moved.
    commits: CommitNotifier,
    readiness: Arc<Readiness>,
    session: Session,
    statement_rows_max: usize,
    /// Waiting for a lock is cheaper than trying again. One of a batcher's recorders is always left for other ledgers.
    may_wait: Arc<Semaphore>,
}

impl Recorder {
    fn new(db: &Database, statement_rows_max: usize, may_wait: Arc<Semaphore>) -> Self {
        Self {
            commits: db.commits.clone(),
            readiness: db.readiness.clone(),
            session: db.write_session(),
            statement_rows_max,
            may_wait,
        }
    }
}

impl BatchQuery for Recorder {
    type Input = EntryRun;
    type Output = Outcome;

    async fn run(&mut self, runs: &[EntryRun]) -> Result<Vec<Outcome>> {
        let is_one_ledger = runs.iter().all(|run| run.ledger == runs[0].ledger);
        let permit = self.may_wait.try_acquire().ok().filter(|_| is_one_ledger);
        let if_locked = if permit.is_some() { IfLocked::Wait } else { IfLocked::Skip };
        let outcomes = self.readiness.note(record(&self.session, runs, self.statement_rows_max, if_locked).await)?;
        for (run, _) in runs.iter().zip(&outcomes).filter(|(_, outcome)| **outcome != Outcome::Locked) {
            self.commits.notify(run.ledger_id.into());
            run.entries.iter().for_each(|entry| telemetry::observe_recording_lag(entry.head().stamp.time));
        }
        Ok(outcomes)
    }
}

/// A recorder for the queue, which writes the runs of each call in one database transaction.
pub struct BulkWriter(Recorder);

impl BulkWriter {
    pub fn new(db: &Database, statement_rows_max: usize) -> Self {
        Self(Recorder::new(db, statement_rows_max, Arc::new(Semaphore::new(0))))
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
async fn record(db: &Session, runs: &[EntryRun], rows_max: usize, if_locked: IfLocked) -> Result<Vec<Outcome>> {
    let mut outcomes = vec![Outcome::Recorded; runs.len()];
    // Each run that is still to be written, with the place of its outcome.
    let mut left = Vec::from_iter(runs.iter().cloned().enumerate().filter(|(_, run)| !run.entries.is_empty()));
    // Every writer locks journals in the same order.
    left.sort_by_key(|(_, run)| (run.ledger, run.entries[0].number));
    for _ in 0..TRIES_MAX {
        let statements = Rows::of(left.iter().map(|(_, run)| run), rows_max);
        let new_heads = write(db, statements, if_locked).await?;
        left.retain(|(_, run)| !new_heads.contains(&run.head_afterwards()));
        if left.is_empty() {
            return Ok(outcomes);
        }

        let ledgers =
            any_of(db.get_database_backend(), journal::Column::Number, left.iter().map(|(_, run)| run.ledger));
        let journals = with_timeout(journal::Entity::find().filter(ledgers).all(db)).await?;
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

/// Runs the statements in one database transaction.
async fn write(db: &Session, statements: Vec<Rows>, if_locked: IfLocked) -> Result<Vec<NewHead>> {
    match db {
        Session::Postgres(dedicated) => {
            let mut connection = with_timeout(dedicated.take()).await?;
            let new_heads = postgres::write(&mut connection, statements, if_locked).await?;
            dedicated.keep(connection).await;
            Ok(new_heads)
        }
        Session::Sqlite(writer) => {
            let transaction = store::begin(writer).await?;
            let new_heads = plain::write(&transaction, statements).await?;
            transaction.commit().await?;
            Ok(new_heads)
        }
    }
}
