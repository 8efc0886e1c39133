//! The Bulk Recorder: many messages from the queue, one database transaction. Any message may come twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use lapin::message::Delivery;
use tracing::Instrument;

use super::message::{Message, MessageHeaders};
use super::{parking, quarantine};
use crate::broker::{Disposition, Handler};
use crate::error::{Error, Result};
use crate::journal::Journals;
use crate::posting::{Entry, Undecodable};
use crate::store::recording::{EntryRun, Outcome};
use crate::telemetry;

/// Records one tenant's queue, which can reach no other tenant's ledger.
#[derive(Clone)]
pub struct BulkRecorder {
    pub journals: Arc<Journals>,
    pub tenant_id: String,
}

impl BulkRecorder {
    /// Fails with an error that is not transient if any message is poison.
    async fn record(&self, messages: &[&Message]) -> Result<()> {
        let records = &*self.journals.records;
        let ledger_ids = messages.iter().map(|message| message.ledger_id).collect();
        let journals = records.journals_of_tenant(&self.tenant_id, ledger_ids).await?;

        let mut arrived = vec![BTreeMap::new(); journals.len()];
        for message in messages {
            let index = journals.iter().position(|journal| journal.ledger_id == message.ledger_id);
            let index = index.ok_or_else(|| Error::internal("this queue's tenant has no such ledger"))?;
            // Entries of a replaced epoch were never acknowledged.
            let is_new =
                |entry: &&Arc<Entry>| message.epoch == journals[index].epoch && entry.number > journals[index].head;
            arrived[index].extend(message.entries.iter().filter(is_new).map(|entry| (entry.number, entry.clone())));
        }
        let mut runs = Vec::new();
        for (journal, entries) in journals.iter().zip(arrived) {
            let entries = Vec::from_iter(entries.into_values());
            runs.extend(entries.chunk_by(|a, b| b.follows(a.head())).map(|run| EntryRun::of(journal, run.to_vec())));
        }
        let mut locked = Vec::new();
        for (outcome, run) in self.journals.bulk_recorder.ask(runs.clone()).await?.into_iter().zip(&runs) {
            match outcome {
                Outcome::Recorded | Outcome::Closed => {}
                Outcome::Early => parking::park(records, run).await?,
                Outcome::Locked => {
                    parking::park(records, run).await?;
                    locked.push(run.ledger);
                }
                Outcome::Forked => return Err(Error::internal(outcome)),
            }
        }
        // Whoever has the lock of a journal is recording its tail.
        let free = journals.iter().map(|journal| journal.number).filter(|ledger| !locked.contains(ledger));
        let having_parked = records.having_parked(free.collect()).await?;
        for journal in journals.iter().filter(|journal| having_parked.contains(&journal.number)) {
            parking::release(&self.journals, journal).await?;
        }
        Ok(())
    }

    async fn quarantine(&self, delivery: &Delivery, reason: String) -> Result<()> {
        let headers = MessageHeaders::of(&delivery.properties);
        quarantine::put(&*self.journals.records, &self.tenant_id, headers, reason, delivery.data.clone()).await
    }
}

impl Handler for BulkRecorder {
    async fn handle(&self, deliveries: &[Delivery]) -> Result<Vec<Disposition>> {
        let unpacked: Vec<_> = deliveries.iter().map(|delivery| Message::unpack(&delivery.data)).collect();
        let sound: Vec<_> = unpacked.iter().flatten().filter(|message| !message.entries.is_empty()).collect();
        let span = telemetry::record_span(deliveries.iter().map(|delivery| &delivery.properties));
        let has_poison = match self.record(&sound).instrument(span).await {
            Err(error) if error.is_transient() => return Err(error),
            result => result.is_err(),
        };
        let mut verdicts = vec![Disposition::Ack; deliveries.len()];
        for ((delivery, message), verdict) in deliveries.iter().zip(&unpacked).zip(&mut verdicts) {
            match message {
                Ok(message) if has_poison && !message.entries.is_empty() => match self.record(&[message]).await {
                    Err(error) if !error.is_transient() => {
                        self.quarantine(delivery, error.cause.map_or(error.message, String::from)).await?
                    }
                    result => result?,
                },
                Ok(_) => {}
                Err(Undecodable::Broken(reason)) => self.quarantine(delivery, reason.clone()).await?,
                Err(newer @ Undecodable::Newer(_)) => {
                    tracing::warn!("leaving a message in the queue: {newer}");
                    *verdict = Disposition::Requeue;
                }
            }
        }
        Ok(verdicts)
    }
}
