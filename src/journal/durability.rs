//! Makes appended entries durable, and only then answers their batches: postings, repeats, refusals and reads alike.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sea_orm::{ColumnTrait, ExprTrait, QueryFilter, Set};
use tokio::sync::mpsc;
use tracing::{Instrument, Span};

use super::intake::{Intake, Waiting};
use super::queue::message;
use super::request::{Decision, Request};
use super::working_set::{Epoch, Tail};
use super::{Journals, fence};
use crate::error::Result;
use crate::posting::Entry;
use crate::store::recording::EntryRun;
use crate::store::tables::journal;
use crate::store::with_timeout;
use crate::telemetry::{self, Incident};

/// A batch that has its place in the journal.
pub struct AppendedBatch {
    pub epoch: Arc<Epoch>,
    /// It ends with the last entry that the answers rest on, whichever replica appended that.
    pub tail: Tail,
    pub answers: Vec<(Request, Decision)>,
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
    }
}

/// One write serves consecutive batches of an epoch, since the last one's tail covers them all.
async fn acknowledge(journals: &Journals, batches: &mut [AppendedBatch]) {
    let last = &batches[batches.len() - 1];
    let commands = batches.iter().flat_map(|batch| &batch.answers).filter_map(|(request, _)| request.command());
    let span = telemetry::batch_span("make durable", commands.map(|command| &command.span));
    let result = make_durable(journals, &last.epoch, &last.tail).instrument(span).await;
    if let (Ok(()), Some(entry)) = (&result, last.tail.entries().last()) {
        journals.acknowledged.note(&last.epoch.journal, entry);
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

async fn make_durable(journals: &Journals, epoch: &Epoch, tail: &Tail) -> Result<()> {
    let pending = tail.after(epoch.marks().durable);
    let Some(last) = pending.last() else { return Ok(()) };
    if publish(journals, epoch, pending).await? {
        // The drain of a closed epoch may have finished before this message arrived.
        fence::pass(journals, epoch).await?;
        epoch.mark_durable(last.number);
        return Ok(());
    }
    if journals.brokers.as_ref().is_some_and(|brokers| brokers.is_async()) {
        Incident::Fallback.count();
    }
    record(journals, epoch, tail).instrument(child_span("record")).await
}

/// Returns whether the broker has confirmed the entries. It has not in sync mode, or while it is failing.
async fn publish(journals: &Journals, epoch: &Epoch, entries: &[Arc<Entry>]) -> Result<bool> {
    let broker = journals.brokers.as_ref().and_then(|brokers| brokers.for_posting(&epoch.journal.tenant_id));
    let Some(broker) = broker else { return Ok(false) };
    let Some(publisher) = broker.publisher().await else { return Ok(false) };
    if !declare_queue_use(journals, epoch, broker.queue()).await? {
        return Ok(false);
    }
    // The messages are packed within the span, since they carry its trace.
    let publish = async { publisher.publish(message::pack(&epoch.journal, entries)).await };
    Ok(publish.instrument(child_span("publish")).await)
}

/// Recovery drains only the queue that the journal's row names, so the row must name it before the first publish.
/// Returns whether it does.
async fn declare_queue_use(journals: &Journals, epoch: &Epoch, queue: &str) -> Result<bool> {
    if !epoch.is_queued.load(Relaxed) {
        let named = journal::ActiveModel { queue: Set(Some(queue.into())), ..Default::default() };
        let has_no_other = journal::Column::Queue.is_null().or(journal::Column::Queue.eq(queue));
        let updated = with_timeout(epoch.journal.update(named).filter(has_no_other).exec(&journals.db.writer)).await?;
        epoch.is_queued.store(updated.rows_affected == 1, Relaxed);
    }
    Ok(epoch.is_queued.load(Relaxed))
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
