//! The write path. A ledger's state is the database up to its recorded head, plus its journal's tail.
//!
//! Each replica runs one [`sequencer`] for each active ledger. It takes the requests that are waiting as one batch, and
//! makes three round trips for all of them:
//!
//! 1. [`lookup`] reads from the database what memory lacks, and [`decide`] posts or refuses one request after another;
//! 2. [`append`] adds the postings to the [`live`] state as one entry, unless another replica got in first;
//! 3. [`durability`] records the entry, or has the broker confirm it, and answers the whole batch.
//!
//! The third overlaps the next batch's first two. When the live state is lost, [`epoch`] starts it anew.
//! A change to the rules takes its place among the postings as a [`barrier`].

mod acknowledged;
mod append;
mod barrier;
mod decide;
mod durability;
pub mod epoch;
mod fence;
mod intake;
pub mod live;
mod lookup;
mod pacing;
pub mod queue;
mod request;
mod rule_cache;
mod sequencer;
mod working_set;

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use sea_orm::Select;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

pub use request::{BatchOptions, Command, Item, Key, Receipt, Receipts, digest};
pub use working_set::Tail;

use self::acknowledged::Acknowledged;
use self::live::{Appended, Live, Marks};
use self::request::Request;
use crate::broker::{Brokers, Queues};
use crate::erased::Erased;
use crate::error::{Code, Error, Result};
use crate::ids::LedgerId;
use crate::store::balance_finder::BalanceFilter;
use crate::store::balances::{self, BalanceWithPosition};
use crate::store::recording::{BulkWriter, DirectRecorder, EntryRun};
use crate::store::records::Records;
use crate::store::tables::balance;
use crate::store::{Batcher, Database, JournalRow};

/// How many requests may wait for one ledger's sequencer. Any more are refused.
const WAITING_MAX: usize = 8192;

#[derive(Clone, Copy)]
pub struct Limits {
    /// A ledger takes no postings while this much of its journal is unrecorded.
    pub tail_bytes: usize,
    /// Live state that goes unused for this long is let go.
    pub idle: Duration,
    /// The most rows that the Bulk Recorder puts into one table with one statement.
    pub bulk_statement_rows: usize,
}

/// The journals of one database, and what they are kept in.
pub struct Journals {
    pub db: Database,
    pub records: Box<dyn Records>,
    pub live: Arc<dyn Live>,
    pub queues: Option<Arc<dyn Queues>>,
    pub recorder: Erased<DirectRecorder>,
    /// The consumers of all queues share it.
    pub bulk_recorder: Erased<Batcher<BulkWriter>>,
    pub limits: Limits,
    pub acknowledged: Erased<Acknowledged>,
    /// A sequencer stops when its sender leaves this cache. Two for one ledger are as safe as two replicas.
    sequencers: Erased<Cache<LedgerId, mpsc::Sender<Request>>>,
    tasks: TaskTracker,
}

impl Journals {
    pub fn start(
        db: Database,
        records: Box<dyn Records>,
        live: Arc<dyn Live>,
        queues: Option<Arc<dyn Queues>>,
        limits: Limits,
    ) -> Arc<Self> {
        Arc::new(Self {
            recorder: DirectRecorder::start(&*records).into(),
            bulk_recorder: Batcher::start([BulkWriter::new(records.writer(limits.bulk_statement_rows))]).into(),
            sequencers: Cache::builder().time_to_idle(limits.idle).build().into(),
            tasks: TaskTracker::new(),
            acknowledged: Acknowledged::default().into(),
            db,
            records,
            live,
            queues,
            limits,
        })
    }

    /// Returns once the posting, or what its refusal rests on, is durable. Dropping the call leaves nothing half done.
    pub async fn post(self: &Arc<Self>, ledger_id: LedgerId, command: Command) -> Result<Receipts> {
        self.send(ledger_id, |reply| Request::Post(Box::new(command), reply)).await
    }

    /// The entries that are durable but perhaps not recorded. With a read of the database *after* this call, they
    /// cover every posting that was acknowledged before it.
    pub async fn unrecorded(self: &Arc<Self>, ledger_id: LedgerId) -> Result<Tail> {
        self.send(ledger_id, Request::Read).await
    }

    /// The balances that a key finds, with every posting that was acknowledged before the call.
    pub async fn find_balances(
        self: &Arc<Self>,
        ledger_id: LedgerId,
        filter: BalanceFilter,
    ) -> Result<Vec<BalanceWithPosition>> {
        self.with_tail(ledger_id, self.records.find_balances(ledger_id, filter)).await
    }

    /// The selected balances, with every posting that was acknowledged before the call.
    pub async fn select_balances(
        self: &Arc<Self>,
        ledger_id: LedgerId,
        select: Select<balance::Entity>,
    ) -> Result<Vec<BalanceWithPosition>> {
        self.with_tail(ledger_id, balances::read(&self.db.reader, select)).await
    }

    /// The tail must be learnt first. A posting that leaves it afterwards is then in the database.
    async fn with_tail(
        self: &Arc<Self>,
        ledger_id: LedgerId,
        read_recorded: impl Future<Output = Result<Vec<BalanceWithPosition>>>,
    ) -> Result<Vec<BalanceWithPosition>> {
        let tail = self.unrecorded(ledger_id).await?;
        let mut balances = read_recorded.await?;
        tail.advance(&mut balances);
        Ok(balances)
    }

    async fn send<T>(
        self: &Arc<Self>,
        ledger_id: LedgerId,
        request: impl FnOnce(oneshot::Sender<Result<T>>) -> Request,
    ) -> Result<T> {
        if self.tasks.is_closed() {
            return Err(Error::unavailable("The ledger", "its database is no longer served"));
        }
        let sequencer = self.sequencers.get_with(ledger_id, || {
            let (sender, requests) = mpsc::channel(WAITING_MAX);
            self.tasks.spawn(sequencer::run(self.clone(), ledger_id, requests));
            sender
        });
        let (reply, answer) = oneshot::channel();
        match sequencer.try_send(request(reply)) {
            Ok(()) => answer.await.map_err(|_| Error::unavailable("The ledger", "its sequencer stopped"))?,
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(Code::Busy.because("Too many requests are waiting for this ledger."))
            }
            Err(mpsc::error::TrySendError::Closed(_)) => {
                self.sequencers.invalidate(&ledger_id);
                Err(Error::unavailable("The ledger", "its sequencer stopped"))
            }
        }
    }

    /// Writes directly whatever the live state has beyond the journal's recorded head.
    pub async fn record_tail(&self, journal: &JournalRow) -> Result<()> {
        let marks = Marks::at(journal.head);
        if let Appended::Behind { missed, .. } = self.live.append(journal, journal.head, None, marks).await? {
            let entries = missed.len();
            let outcome = self.recorder.record(EntryRun::of(journal, missed)).await?;
            tracing::info!(ledger = %journal.ledger_id, entries, "wrote a tail directly: {outcome}");
        }
        Ok(())
    }

    /// Afterwards the database has every posting that was acknowledged before the call.
    pub async fn record_all(self: &Arc<Self>, ledger_id: LedgerId) -> Result<JournalRow> {
        let unrecorded = self.unrecorded(ledger_id).await?;
        let journal = self.records.journal(ledger_id).await?;
        match unrecorded.after(journal.head) {
            [] => return Ok(journal),
            entries => self.recorder.record(EntryRun::of(&journal, entries.to_vec())).await?.require()?,
        }
        self.records.journal(ledger_id).await
    }

    pub fn brokers(&self) -> Option<&Brokers> {
        self.queues.as_ref()?.brokers()
    }

    /// Lets the sequencers of idle ledgers go.
    pub fn release_idle(&self) {
        self.sequencers.run_pending_tasks();
    }

    /// Waits until every request that was taken has been answered.
    pub async fn finish(&self) {
        self.tasks.close();
        while tokio::time::timeout(Duration::from_millis(10), self.tasks.wait()).await.is_err() {
            self.sequencers.invalidate_all();
            self.sequencers.run_pending_tasks();
        }
    }
}
