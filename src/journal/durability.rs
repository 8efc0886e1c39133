//! Makes appended entries durable, and only then answers their batches: postings, repeats, refusals and reads alike.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sea_orm::Set;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep};
use tracing::{Instrument, Span};

use super::intake::{Intake, Waiting};
use super::queue::message;
use super::request::{Decision, Request};
use super::working_set::{Epoch, Tail};
use super::{Journals, fence};
use crate::broker::Queues;
use crate::error::Result;
use crate::posting::Entry;
use crate::protocol::Rule;
use crate::store::recording::{EntryRun, Outcome};
use crate::store::records::JournalUpdate;
use crate::store::tables::journal;
use crate::telemetry::{self, Incident};

/// How long a batch without an entry waits, each time, for other replicas to record theirs. Then it does so itself.
const PAUSES_FOR_OTHERS: [Duration; 3] = [Duration::ZERO, Duration::from_millis(1), Duration::from_millis(4)];

/// A batch that has its place in the journal.
pub struct AppendedBatch {
    pub epoch: Arc<Epoch>,
    /// It ends with the last entry that the answers rest on, whichever replica appended that.
    pub tail: Tail,
    /// The number of the entry that has its postings.
    pub own_entry: Option<i64>,
    pub answers: Vec<(Request, Decision)>,
    pub answered_at: oneshot::Sender<Instant>,
}

impl Waiting for AppendedBatch {
    fn size(&self) -> usize {
        self.answers.len()
    }
}

/// Returns once the sequencer has stopped and all of its batches are answered.
pub async fn run(journals: Arc<Journals>, appended: mpsc::Receiver<AppendedBatch>) {
    let waiting_max = appended.max_capacity();
    let mut intake = Intake::new(appended, waiting_max, usize::MAX);
    while let Some(mut batches) = intake.next_batch().await {
        for of_one_epoch in batches.chunk_by_mut(|one, next| Arc::ptr_eq(&one.epoch, &next.epoch)) {
            acknowledge(&journals, of_one_epoch).await;
        }
        for batch in batches {
            batch.answered_at.send(Instant::now()).ok();
        }
    }
}

/// One write serves consecutive batches of an epoch, since the last one's tail covers them all.
async fn acknowledge(journals: &Journals, batches: &mut [AppendedBatch]) {
    let last = &batches[batches.len() - 1];
    let commands = batches.iter().flat_map(|batch| &batch.answers).filter_map(|(request, _)| request.command());
    let span = telemetry::batch_span("make durable", commands.map(|command| &command.span));
    let first_own = batches.iter().find_map(|batch| batch.own_entry);
    let mut result = Ok(());
    if batches.iter().flat_map(|batch| &batch.answers).any(|(_, decision)| decision.waits_for_durability()) {
        result = make_durable(journals, &last.epoch, &last.tail, first_own).instrument(span).await;
        if let (Ok(()), Some(entry)) = (&result, last.tail.entries().last()) {
            journals.acknowledged.note(&last.epoch.journal, entry);
        }
    }
    for batch in batches {
        for (request, decision) in batch.answers.drain(..) {
            match &result {
                Ok(()) => request.answer(decision, &batch.tail),
                Err(error) => request.fail(Some(decision), error),
            }
        }
    }
}

async fn make_durable(journals: &Journals, epoch: &Epoch, tail: &Tail, first_own: Option<i64>) -> Result<()> {
    let pending = match first_own {
        Some(first) if !Rule::Prefix.is_kept() => tail.after(first - 1),
        _ => tail.after(epoch.marks().durable),
    };
    let Some(last) = pending.last() else { return Ok(()) };
    if publish(journals, epoch, pending).await? {
        // The drain of a closed epoch may have finished before this message arrived.
        fence::pass(journals, epoch).await?;
        epoch.mark_durable(last.number);
        return Ok(());
    }
    if journals.queues.as_ref().is_some_and(|queues| queues.is_async()) {
        Incident::Fallback.count();
    }
    record_beside_others(journals, epoch, tail, first_own).instrument(child_span("record")).await
}

/// Returns whether the broker has confirmed the entries. It has not in sync mode, or while it is failing.
async fn publish(journals: &Journals, epoch: &Epoch, entries: &[Arc<Entry>]) -> Result<bool> {
    let Some(queues) = journals.queues.as_ref().filter(|queues| queues.is_async()) else { return Ok(false) };
    if !declare_queue_use(journals, epoch, &**queues).await? {
        return Ok(false);
    }
    // The messages are packed within the span, since they carry its trace.
    let pack = || message::pack(&epoch.journal, entries);
    Ok(queues.publish(&epoch.journal.tenant_id, &pack).instrument(child_span("publish")).await)
}

/// Recovery drains only the queue that the journal's row names, so the row must name it before the first publish.
/// Returns whether it does.
async fn declare_queue_use(journals: &Journals, epoch: &Epoch, queues: &dyn Queues) -> Result<bool> {
    if !epoch.is_queued.load(Relaxed)
        && let Some(queue) = queues.usable_queue(&epoch.journal.tenant_id).await
    {
        let named = journal::ActiveModel { queue: Set(Some(queue.clone())), ..Default::default() };
        let update = JournalUpdate { no_queue_but: Some(queue), ..JournalUpdate::of(&epoch.journal, named) };
        epoch.is_queued.store(journals.records.update_journal(update).await?.is_some(), Relaxed);
    }
    Ok(epoch.is_queued.load(Relaxed))
}

/// Records the tail, but first leaves other replicas' entries to them, since they are usually being written already.
async fn record_beside_others(journals: &Journals, epoch: &Epoch, tail: &Tail, first_own: Option<i64>) -> Result<()> {
    let is_recorded = |number| number <= epoch.marks().recorded;
    let last = tail.entries().last().map_or(0, |entry| entry.number);
    match first_own {
        Some(first) if is_recorded(first - 1) => {}
        Some(first) => {
            // The write waits in the database for the commit of the entry before it.
            let own_part = EntryRun::of(&epoch.journal, tail.after(first - 1).to_vec());
            match journals.recorder.record(own_part).await? {
                Outcome::Recorded => epoch.mark_recorded(last),
                // The whole tail would wait just as long again.
                locked @ Outcome::Locked => return locked.require(),
                _ => _ = fence::pass(journals, epoch).await?,
            }
        }
        None => {
            for pause in PAUSES_FOR_OTHERS.into_iter().take_while(|_| !is_recorded(last)) {
                sleep(pause).await;
                fence::pass(journals, epoch).await?;
            }
        }
    }
    record(journals, epoch, tail).await
}

/// Writes the tail directly to the database.
pub async fn record(journals: &Journals, epoch: &Epoch, tail: &Tail) -> Result<()> {
    let entries = tail.after(epoch.marks().recorded);
    if let Some(last) = entries.last() {
        journals.recorder.record(EntryRun::of(&epoch.journal, entries.to_vec())).await?.require()?;
        epoch.mark_recorded(last.number);
    }
    Ok(())
}

fn child_span(name: &'static str) -> Span {
    telemetry::batch_span(name, [&Span::current()].into_iter())
}
