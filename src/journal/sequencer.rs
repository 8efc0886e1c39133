//! Puts one ledger's requests in order. [`Sequencer::attempt`] is the heart of the write path.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::append::{self, RETRY_PAUSES, Turn, Verdict};
use super::decide::{Decided, decide};
use super::durability::{self, AppendedBatch};
use super::intake::{Intake, Waiting};
use super::lookup::look_up;
use super::pacing::Pacing;
use super::request::{Decision, Request};
use super::working_set::WorkingSet;
use super::{Journals, fence};
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::memory::processors;
use crate::protocol::Rule;
use crate::telemetry;

/// A batch takes no more requests once it has this many items.
const BATCH_MAX: usize = 512;
/// How many batches may wait to be made durable.
const APPENDED_MAX: usize = 1024;
/// How long a batch keeps trying while a service fails, before its clients are told 503.
const RETRY_TIMEOUT: Duration = Duration::from_secs(2);
/// How much longer it keeps trying while other replicas append first.
const RACE_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a batch waits for room in a full tail, before its clients are told 429.
const ROOM_TIMEOUT: Duration = Duration::from_millis(500);
const ROOM_POLL_INTERVAL: Duration = Duration::from_millis(10);
/// A sequencer that gets no request for this long lets go of the entries that have been recorded.
const TRIM_PAUSE: Duration = Duration::from_secs(1);

/// Returns once the senders of `requests` are gone.
pub async fn run(journals: Arc<Journals>, ledger_id: LedgerId, requests: mpsc::Receiver<Request>) {
    let (appended, to_make_durable) = mpsc::channel(APPENDED_MAX);
    journals.tasks.spawn(durability::run(journals.clone(), to_make_durable));
    let mut intake = Intake::new(requests, BATCH_MAX, BATCH_MAX);
    let mut sequencer = Sequencer { journals, ledger_id, ledger: None, pacing: Pacing::new() };
    while let Some(requests) = sequencer.next_batch(&mut intake).await {
        let is_large = requests.iter().filter_map(Request::command).any(|command| command.is_large);
        let sequence = pin!(sequencer.sequence(requests, &mut intake));
        let batch = if is_large { processors::run_off_workers(sequence).await } else { sequence.await };
        if let Some(batch) = batch
            && appended.send(batch).await.is_err()
        {
            return;
        }
    }
}

struct Sequencer {
    journals: Arc<Journals>,
    ledger_id: LedgerId,
    /// It is dropped after any failure, and built again from the database and the live state.
    ledger: Option<WorkingSet>,
    pacing: Pacing,
}

struct AttemptError {
    error: Error,
    /// The decisions whose entry may have been appended. Without any, nothing has changed.
    in_doubt: Option<Vec<Decision>>,
}

impl AttemptError {
    fn while_appending(error: Error, decided: Decided) -> Self {
        Self { error, in_doubt: decided.entry.is_some().then_some(decided.decisions) }
    }

    fn is_safe_to_retry(&self) -> bool {
        self.in_doubt.is_none() && self.error.is_transient()
    }
}

impl From<Error> for AttemptError {
    fn from(error: Error) -> Self {
        Self { error, in_doubt: None }
    }
}

impl Sequencer {
    /// Gives a batch its place in the journal. If that fails, it answers the requests itself.
    async fn sequence(&mut self, mut requests: Vec<Request>, intake: &mut Intake<Request>) -> Option<AppendedBatch> {
        let answered_at = self.pacing.start(requests.iter().map(Request::size).sum(), intake.waiting_size());
        match self.attempt_with_retries(&requests).await {
            Ok((ledger, Decided { decisions, entry })) => {
                if let Some(entry) = &entry {
                    telemetry::observe_batch(entry.postings.len());
                }
                // The entry may have been full before the last requests were decided.
                intake.put_back(requests.split_off(decisions.len()));
                let answers = requests.into_iter().zip(decisions).collect();
                let own_entry = entry.map(|entry| entry.number);
                let batch =
                    AppendedBatch { epoch: ledger.epoch.clone(), tail: ledger.tail(), own_entry, answers, answered_at };
                self.ledger = Some(ledger);
                Some(batch)
            }
            Err(AttemptError { error, in_doubt }) => {
                // Those that were left for the next batch have waited just as long.
                let mut decisions = in_doubt.unwrap_or_default().into_iter();
                for request in requests.into_iter().chain(intake.take_waiting()) {
                    request.fail(decisions.next(), &error);
                }
                None
            }
        }
    }

    async fn attempt_with_retries(&mut self, requests: &[Request]) -> Result<(WorkingSet, Decided), AttemptError> {
        let deadline = Instant::now() + RETRY_TIMEOUT;
        let mut pauses = RETRY_PAUSES.build();
        loop {
            match self.attempt(requests, deadline).await {
                Err(failure) if failure.is_safe_to_retry() && Instant::now() < deadline => {
                    tracing::debug!(ledger = %self.ledger_id, error = %failure.error, "trying a batch again");
                    sleep(pauses.next().unwrap_or_default()).await;
                }
                result => return result,
            }
        }
    }

    /// Decides the requests on the journal's current head, and appends their entry there.
    ///
    /// Other replicas do the same at the same time, and nothing is locked. Whoever finds that the head has moved takes
    /// in the entries that it missed, and decides again. To spare themselves that, replicas that have met take turns.
    async fn attempt(
        &mut self,
        requests: &[Request],
        deadline: Instant,
    ) -> Result<(WorkingSet, Decided), AttemptError> {
        let mut ledger = self.take_or_open_ledger().await?;
        let journals = &*self.journals;
        let has_commands = requests.iter().any(|request| request.command().is_some());
        if has_commands {
            self.wait_for_room(&mut ledger).await?;
        }
        let mut facts = look_up(journals, &mut ledger, requests).await?;

        // Even a refusal or a read is true only of a head that the live state has confirmed since the request came.
        let mut is_head_confirmed = false;
        let mut turn = Turn::default();
        let decided = loop {
            // 1. Catch up. The database may be ahead of this replica, and entries that it has missed may change the
            //    rules or need more looking up.
            let takes_turn = has_commands && ledger.is_shared();
            if takes_turn {
                append::take_turn(journals, &mut ledger, facts.recorded, turn, deadline + RACE_TIMEOUT).await?;
                is_head_confirmed = true;
            } else if facts.recorded > ledger.head.number {
                append::catch_up(journals, &mut ledger, facts.recorded).await?;
                is_head_confirmed = true;
            }
            if self.pass_barrier(&mut ledger).await? || facts.are_outdated(&ledger, requests) {
                facts = look_up(journals, &mut ledger, requests).await?;
                continue;
            }

            // 2. Decide, with no I/O.
            let began = Instant::now();
            let decided = decide(&ledger, &facts, requests, journals.limits.tail_bytes);
            if decided.entry.is_none() && is_head_confirmed && !takes_turn {
                break decided;
            }

            // 3. Append the entry if the head is still ours. Without an entry, this confirms the head and
            //    ends the turn.
            turn.cover(began.elapsed());
            match append::offer(journals, &mut ledger, decided.entry.as_ref(), turn, deadline).await {
                Ok(Verdict::Accepted) => break decided,
                Ok(Verdict::Overtaken) if has_commands && Instant::now() > deadline + RACE_TIMEOUT => {
                    return Err(append::outrun().into());
                }
                Ok(Verdict::Overtaken) => {
                    is_head_confirmed = true;
                    turn.double();
                }
                Ok(Verdict::LiveStateLost) => return self.recover(decided).await,
                Err(error) => return Err(AttemptError::while_appending(error, decided)),
            }
        };
        ledger.trim(facts.recorded);
        Ok((ledger, decided))
    }

    async fn take_or_open_ledger(&mut self) -> Result<WorkingSet> {
        match self.ledger.take() {
            Some(ledger) => Ok(ledger),
            None => append::open(&self.journals, self.ledger_id).await,
        }
    }

    /// Postings wait briefly while the tail is full. If it stays so, deciding refuses them.
    async fn wait_for_room(&self, ledger: &mut WorkingSet) -> Result<()> {
        let deadline = Instant::now() + ROOM_TIMEOUT;
        while ledger.is_full(self.journals.limits.tail_bytes, ledger.base) && Instant::now() < deadline {
            sleep(ROOM_POLL_INTERVAL).await;
            let recorded = fence::pass(&self.journals, &ledger.epoch).await?;
            ledger.trim(recorded);
        }
        Ok(())
    }

    /// Returns whether the tail had a new barrier. Recording it needs the lock that its change has, so this waits until
    /// that change has ended. The rules that it touched are then read anew.
    async fn pass_barrier(&self, ledger: &mut WorkingSet) -> Result<bool> {
        if ledger.new_barriers.is_empty() || !Rule::Barrier.is_kept() {
            return Ok(false);
        }
        durability::record(&self.journals, &ledger.epoch, &ledger.tail()).await?;
        for barrier in ledger.new_barriers.drain(..) {
            ledger.rules.forget(barrier.extra.as_ref().and_then(|extra| extra.only_account));
        }
        Ok(true)
    }

    /// The live state was lost during an append. An earlier try may have landed the entry, and another replica may have
    /// made it durable. The decisions stand if the recovered ledger has it.
    async fn recover(&self, decided: Decided) -> Result<(WorkingSet, Decided), AttemptError> {
        let Some(entry) = &decided.entry else { return Err(append::live_state_lost().into()) };
        match append::reopen_if_landed(&self.journals, self.ledger_id, entry).await {
            Ok(Some(ledger)) => Ok((ledger, decided)),
            Ok(None) => Err(append::live_state_lost().into()),
            Err(error) => Err(AttemptError::while_appending(error, decided)),
        }
    }

    async fn next_batch(&mut self, intake: &mut Intake<Request>) -> Option<Vec<Request>> {
        loop {
            tokio::select! {
                biased;
                has_come = intake.wait_for(1) => break has_come?,
                () = self.trim_when_idle() => {}
            }
        }
        self.pacing.gather(intake, self.ledger.as_ref().is_some_and(WorkingSet::is_shared)).await;
        Some(intake.take_batch())
    }

    /// The tail counts against its tenant's memory, which could otherwise keep out the requests that would trim it.
    async fn trim_when_idle(&mut self) {
        let Some(ledger) = self.ledger.as_mut().filter(|ledger| ledger.base < ledger.head.number) else {
            return std::future::pending().await;
        };
        sleep(TRIM_PAUSE).await;
        if ledger.epoch.marks().recorded < ledger.head.number {
            // The fence moves the mark. A failure is for the next batch to deal with.
            let _ = Box::pin(fence::pass(&self.journals, &ledger.epoch)).await;
        }
        ledger.trim(ledger.epoch.marks().recorded);
    }
}
