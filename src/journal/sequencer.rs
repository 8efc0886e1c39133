//! Puts one ledger's requests in order: gather, look up, decide, append.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder, Retryable};
use sea_orm::EntityTrait;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::decide::{self, Decided};
use super::durability::{self, AppendedBatch};
use super::intake::BatchSizer;
use super::live::{Appended, Offer};
use super::request::Request;
use super::rule_cache::RuleCache;
use super::working_set::WorkingSet;
use super::{Journals, epoch, lookup};
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::memory::processors;
use crate::posting::Entry;
use crate::store::tables::entry;
use crate::store::with_timeout;

/// A batch takes no more requests once it has this many orders.
const BATCH_MAX: usize = 512;
/// Batches that wait to be made durable.
const SEALED_MAX: usize = 1024;
/// How long a batch keeps trying while a service fails, before its clients are told 503.
const RETRY_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a batch waits for room in a full tail, before its clients are told 429.
const ROOM_TIMEOUT: Duration = Duration::from_millis(500);
/// How long a replica that lost a race asks to have the next append to itself. It grows with the time that deciding takes.
const TURN_MIN: Duration = Duration::from_millis(5);
const TURN_MAX: Duration = Duration::from_millis(500);
/// A sequencer that gets no request for this long lets go of the entries that have been recorded.
const TRIM_PAUSE: Duration = Duration::from_secs(1);
const RETRIES: ExponentialBuilder = crate::retry::backoff(5, 200);

pub async fn run(journals: Arc<Journals>, ledger_id: LedgerId, mut requests: mpsc::Receiver<Request>) {
    let (sealed, to_make_durable) = mpsc::channel(SEALED_MAX);
    journals.tasks.spawn(durability::run(journals.clone(), to_make_durable));
    let mut sequencer = Sequencer { journals, ledger_id, ledger: None };
    let (mut waiting, mut sizer) = (Vec::new(), BatchSizer::default());
    while !waiting.is_empty() || sequencer.receive(&mut requests, &mut waiting).await {
        let room = BATCH_MAX - waiting.len();
        waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()).take(room));
        waiting.retain(|request| !request.is_abandoned());
        let count = sizer.take(waiting.iter().map(Request::items), BATCH_MAX);
        let is_large = waiting[..count].iter().filter_map(Request::command).any(|command| command.is_large);
        let sequence = pin!(sequencer.sequence(&mut waiting, count));
        if let Some(batch) = if is_large { processors::apart(sequence).await } else { sequence.await }
            && sealed.send(batch).await.is_err()
        {
            return;
        }
    }
}

struct Sequencer {
    journals: Arc<Journals>,
    ledger_id: LedgerId,
    /// Dropped after any failure, and built again from the database and the live state.
    ledger: Option<WorkingSet>,
}

enum AttemptError {
    /// Nothing was appended.
    Clean(Error),
    /// The entry may have been appended.
    Doubtful(Decided, Error),
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self::Clean(error)
    }
}

impl Sequencer {
    /// Waits for requests. Returns false if none will come.
    async fn receive(&mut self, requests: &mut mpsc::Receiver<Request>, waiting: &mut Vec<Request>) -> bool {
        loop {
            tokio::select! {
                biased;
                count = requests.recv_many(waiting, BATCH_MAX) => return count > 0,
                () = self.trim_later() => {}
            }
        }
    }

    /// The tail counts against its tenant's memory, which could otherwise keep out the requests that would trim it.
    async fn trim_later(&mut self) {
        let Some(ledger) = self.ledger.as_mut().filter(|ledger| ledger.base < ledger.head.number) else {
            return std::future::pending().await;
        };
        sleep(TRIM_PAUSE).await;
        if ledger.epoch.marks().recorded < ledger.head.number {
            // It moves the mark. A failure is for the next batch to deal with.
            let _ = Box::pin(lookup::fence(&self.journals, &ledger.epoch, Vec::new())).await;
        }
        ledger.trim(ledger.epoch.marks().recorded);
    }

    /// Deals with up to `count` requests, and takes them out of `waiting`. If it fails, it answers all itself.
    async fn sequence(&mut self, waiting: &mut Vec<Request>, count: usize) -> Option<AppendedBatch> {
        let (deadline, mut pauses) = (Instant::now() + RETRY_TIMEOUT, RETRIES.build());
        let (decisions, error) = loop {
            match self.attempt(&waiting[..count], deadline).await {
                Ok((ledger, Decided { decisions, entry })) => {
                    entry.iter().for_each(|entry| crate::telemetry::decided(entry.postings.len()));
                    let (epoch, tail) = (ledger.epoch.clone(), ledger.unrecorded());
                    self.ledger = Some(ledger);
                    return Some(AppendedBatch {
                        epoch,
                        tail,
                        answers: waiting.drain(..decisions.len()).zip(decisions).collect(),
                    });
                }
                Err(AttemptError::Clean(error)) if error.is_transient() && Instant::now() < deadline => {
                    tracing::debug!(ledger = %self.ledger_id, %error, "trying a batch again");
                    sleep(pauses.next().unwrap_or_default()).await;
                }
                Err(AttemptError::Clean(error)) => break (Vec::new(), error),
                Err(AttemptError::Doubtful(decided, error)) => break (decided.decisions, error),
            }
        };
        let mut decisions = decisions.into_iter();
        waiting.drain(..).for_each(|request| request.fail(decisions.next().flatten(), &error));
        None
    }

    async fn attempt(
        &mut self,
        requests: &[Request],
        deadline: Instant,
    ) -> Result<(WorkingSet, Decided), AttemptError> {
        let mut ledger = match self.ledger.take() {
            Some(ledger) => ledger,
            None => self.open().await?,
        };
        self.await_room(&mut ledger, requests).await?;
        let mut facts = lookup::look_up(&self.journals, &mut ledger, requests).await?;
        // A refusal or a read is true only of a head that the live state has confirmed since the request came.
        let mut is_current = false;
        let mut turn = TURN_MIN;
        let decided = loop {
            let began = Instant::now();
            if facts.recorded > ledger.head.number {
                self.catch_up(&mut ledger, facts.recorded).await?;
                is_current = true;
            }
            if self.pass_barrier(&mut ledger).await? || facts.are_outdated(&ledger, requests) {
                facts = lookup::look_up(&self.journals, &mut ledger, requests).await?;
                continue;
            }
            let is_full = ledger.weighs(self.journals.limits.tail_bytes, facts.recorded);
            let decided = decide::decide(&ledger, &facts, requests, is_full);
            if decided.entry.is_none() && is_current {
                break decided;
            }
            turn = (4 * began.elapsed()).clamp(turn, TURN_MAX);
            let offer = decided.entry.as_ref().map(|entry| Offer { entry, turn });
            let stands = match self.append(&ledger, offer, deadline).await {
                Ok(Appended::Lost) => return self.after_loss(decided).await,
                appended => appended.and_then(|appended| absorb(&mut ledger, appended, decided.entry.as_ref())),
            };
            match stands {
                Ok(true) => break decided,
                Ok(false) if decided.entry.is_some() && Instant::now() > deadline + RETRY_TIMEOUT => {
                    return Err(crowded().into());
                }
                Ok(false) => (is_current, turn) = (true, TURN_MAX.min(2 * turn)),
                Err(error) if decided.entry.is_some() => return Err(AttemptError::Doubtful(decided, error)),
                Err(error) => return Err(error.into()),
            }
        };
        ledger.trim(facts.recorded);
        Ok((ledger, decided))
    }

    async fn open(&self) -> Result<WorkingSet> {
        let mut ledger = WorkingSet::new(epoch::open(&self.journals, self.ledger_id).await?)?;
        self.catch_up(&mut ledger, 0).await?;
        Ok(ledger)
    }

    /// Waits for the change that a barrier stands for to end, by recording it. Returns whether there was one.
    async fn pass_barrier(&self, ledger: &mut WorkingSet) -> Result<bool> {
        if ledger.has_barrier {
            durability::record(&self.journals, &ledger.epoch, &ledger.unrecorded()).await?;
            ledger.rules = RuleCache::default();
        }
        Ok(std::mem::take(&mut ledger.has_barrier))
    }

    /// Learns the current head, which must be `recorded` or later.
    async fn catch_up(&self, ledger: &mut WorkingSet, recorded: i64) -> Result<()> {
        absorb(ledger, self.append(ledger, None, Instant::now()).await?, None)?;
        if ledger.head.number < recorded { Err(lost()) } else { Ok(()) }
    }

    /// Waits briefly for room in the tail.
    async fn await_room(&self, ledger: &mut WorkingSet, requests: &[Request]) -> Result<()> {
        let deadline = Instant::now() + ROOM_TIMEOUT;
        let posts = || requests.iter().any(|request| request.command().is_some());
        while ledger.weighs(self.journals.limits.tail_bytes, ledger.base) && posts() && Instant::now() < deadline {
            sleep(Duration::from_millis(10)).await;
            ledger.trim(lookup::fence(&self.journals, &ledger.epoch, Vec::new()).await?.0);
        }
        Ok(())
    }

    /// Sends the same entry until its place is taken, by itself or by another. So one that lands late is still known:
    /// it comes back as an entry that was missed.
    async fn append(&self, ledger: &WorkingSet, offer: Option<Offer<'_>>, deadline: Instant) -> Result<Appended> {
        let append =
            || self.journals.live.append(&ledger.epoch.journal, ledger.head.number, offer, ledger.epoch.marks());
        loop {
            match append.retry(RETRIES).when(|error| error.is_transient() && Instant::now() < deadline).await? {
                Appended::Behind { missed, .. } if missed.is_empty() => sleep(Duration::from_millis(1)).await,
                appended => return Ok(appended),
            }
        }
    }

    /// An earlier try may have landed the entry before the live state was lost. The recovered ledger knows.
    async fn after_loss(&self, decided: Decided) -> Result<(WorkingSet, Decided), AttemptError> {
        let Some(mine) = &decided.entry else { return Err(lost().into()) };
        let search = async {
            let ledger = self.open().await?;
            let recorded = entry::Entity::find_by_id((ledger.epoch.journal.number, mine.number));
            let has_landed = with_timeout(recorded.one(&self.journals.db.reader))
                .await?
                .is_some_and(|row| row.hash == mine.hash[..])
                || ledger.unrecorded().0.iter().any(|entry| entry.hash == mine.hash);
            Ok(has_landed.then_some(ledger))
        };
        match search.await {
            Ok(Some(ledger)) => Ok((ledger, decided)),
            Ok(None) => Err(lost().into()),
            Err(error) => Err(AttemptError::Doubtful(decided, error)),
        }
    }
}

/// Brings the view up to what the live state answered. Returns whether the decisions stand.
fn absorb(ledger: &mut WorkingSet, appended: Appended, mine: Option<&Arc<Entry>>) -> Result<bool> {
    let (entries, stands, durable) = match appended {
        Appended::Lost => return Err(lost()),
        Appended::Current { durable } => (Vec::from_iter(mine.cloned()), true, durable),
        Appended::Behind { missed, durable } => {
            let has_landed = missed.first().zip(mine).is_some_and(|(first, mine)| first.hash == mine.hash);
            (missed, has_landed, durable)
        }
    };
    entries.into_iter().try_for_each(|entry| ledger.push(entry))?;
    ledger.epoch.mark_durable(durable);
    Ok(stands)
}

fn crowded() -> Error {
    Error::unavailable("The ledger", "other replicas keep appending first")
}

fn lost() -> Error {
    Error::unavailable("The ledger", "the live state no longer continues this replica's view")
}
