//! Makes appended entries durable, and only then answers their batches: postings, repeats, refusals and reads alike.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sea_orm::{ColumnTrait, ExprTrait, QueryFilter, Set};
use tokio::sync::mpsc;
use tracing::{Instrument, Span};

use super::intake::BatchSizer;
use super::request::{Decision, Request};
use super::working_set::{Epoch, Tail};
use super::{Journals, lookup};
use crate::error::Result;
use crate::journal::queue::message;
use crate::store::recording::EntryRun;
use crate::store::tables::journal;
use crate::store::with_timeout;
use crate::telemetry::{self, Incident};

/// A batch that has its place in the journal.
pub struct AppendedBatch {
    pub epoch: Arc<Epoch>,
    /// Ends with the last entry that the answers rest on, whichever replica appended it.
    pub tail: Tail,
    pub answers: Vec<(Request, Decision)>,
}

pub async fn run(journals: Arc<Journals>, mut sealed: mpsc::Receiver<AppendedBatch>) {
    let (mut waiting, mut sizer) = (Vec::<AppendedBatch>::new(), BatchSizer::default());
    while !waiting.is_empty() || sealed.recv_many(&mut waiting, sealed.max_capacity()).await > 0 {
        let room = sealed.max_capacity() - waiting.len();
        waiting.extend(std::iter::from_fn(|| sealed.try_recv().ok()).take(room));
        let count = sizer.take(waiting.iter().map(|batch| batch.answers.len()), usize::MAX);
        for batches in waiting[..count].chunk_by_mut(|a, b| Arc::ptr_eq(&a.epoch, &b.epoch)) {
            let last = &batches[batches.len() - 1];
            let commands = batches.iter().flat_map(|batch| &batch.answers).filter_map(|(request, _)| request.command());
            let span = telemetry::batch_span("make durable", commands.map(|command| &command.span));
            let result = make_durable(&journals, &last.epoch, &last.tail).instrument(span).await;
            if let (Ok(()), Some(entry)) = (&result, last.tail.0.last()) {
                journals.acknowledged.saw_durable(&last.epoch.journal, entry);
            }
            for AppendedBatch { tail, answers, .. } in batches {
                answers.drain(..).for_each(|(request, decision)| match &result {
                    Ok(()) => request.answer(decision, tail),
                    Err(error) => request.fail(decision, error),
                });
            }
        }
        waiting.drain(..count);
    }
}

async fn make_durable(journals: &Journals, epoch: &Epoch, tail: &Tail) -> Result<()> {
    let pending = tail.after(epoch.marks().durable);
    let Some(head) = pending.last().map(|entry| entry.number) else { return Ok(()) };
    if let Some(broker) = journals.brokers.as_ref().and_then(|brokers| brokers.for_posting(&epoch.journal.tenant_id))
        && let Some(publisher) = broker.publisher().await
        && declare_queue_use(journals, epoch, broker.queue()).await?
        && async { publisher.publish(message::pack(&epoch.journal, pending)).await }.instrument(step("publish")).await
    {
        // The drain of a closed epoch may have finished before this message arrived.
        lookup::fence(journals, epoch, Vec::new()).await?;
        epoch.mark_durable(head);
        return Ok(());
    }
    if journals.brokers.as_ref().is_some_and(|brokers| brokers.is_async()) {
        Incident::Fallback.count();
    }
    record(journals, epoch, tail).instrument(step("record")).await
}

fn step(name: &'static str) -> Span {
    telemetry::batch_span(name, [&Span::current()].into_iter())
}

/// Writes the tail directly.
pub async fn record(journals: &Journals, epoch: &Epoch, tail: &Tail) -> Result<()> {
    let entries = tail.after(epoch.marks().recorded);
    if let Some(last) = entries.last() {
        journals.recorder.record(EntryRun::of(&epoch.journal, entries.to_vec())).await?.require()?;
        epoch.mark_recorded(last.number);
    }
    Ok(())
}

/// Recovery drains only the queue that the row names, so the row must name it before the first publish.
async fn declare_queue_use(journals: &Journals, epoch: &Epoch, queue: &str) -> Result<bool> {
    if !epoch.is_queued.load(Relaxed) {
        let column = journal::Column::Queue;
        let update =
            epoch.journal.update(journal::ActiveModel { queue: Set(Some(queue.into())), ..Default::default() });
        let updated =
            with_timeout(update.filter(column.is_null().or(column.eq(queue))).exec(&journals.db.writer)).await?;
        epoch.is_queued.store(updated.rows_affected == 1, Relaxed);
    }
    Ok(epoch.is_queued.load(Relaxed))
}
