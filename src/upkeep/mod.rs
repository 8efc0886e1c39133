//! Background work that every replica does for every ledger in use, whoever posts to it.

mod balance_sync;
mod expiry;
mod supervisor;
mod turnover;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

pub use balance_sync::SyncSettings;

use crate::broker::QueuesInUse;
use crate::error::Result;
use crate::journal::{Journals, epoch};
use crate::store::tables::journal::{self, State};
use crate::telemetry::{GaugeName, GaugePart};
use crate::values::Time;

const REFRESH_INTERVAL: Duration = Duration::from_millis(400);
const QUIET_AFTER: Duration = Duration::from_secs(1);
/// How many ledgers are worked on at once.
const CONCURRENCY: usize = 16;

/// The journals in use. It comes from the database, so that it survives the loss of Redis.
type ActiveJournals = watch::Receiver<Arc<[journal::Model]>>;

/// Never returns.
pub async fn run(journals: Arc<Journals>, sync: SyncSettings) {
    let (sender, active) = watch::channel(Arc::default());
    tokio::join!(
        supervise(&journals, sender),
        expiry::run(&journals),
        balance_sync::run(&journals, active.clone(), sync),
        turnover::run(&journals.db, active.clone()),
        balance_sync::resync(&journals, active),
    );
}

/// The part that the promises rest on. It sends the journals in use to the other parts, and never returns.
pub async fn supervise(journals: &Journals, sender: watch::Sender<Arc<[journal::Model]>>) {
    let active = sender.subscribe();
    tokio::join!(follow_active(journals, sender), supervisor::run(journals, active));
}

async fn follow_active(journals: &Journals, sender: watch::Sender<Arc<[journal::Model]>>) {
    let mut halted = GaugePart::of(GaugeName::HaltedLedgers);
    loop {
        match journals.records.journals_in_use().await {
            Ok(rows) => {
                if let Some(queues) = &journals.queues {
                    queues.set_in_use(queues_by_tenant(&rows));
                }
                halted.set(rows.iter().filter(|row| row.state == State::Halted).count() as f64);
                sender.send_replace(rows.into());
            }
            Err(error) => tracing::debug!(%error, "cannot list the journals in use"),
        }
        journals.release_idle();
        tokio::time::sleep(REFRESH_INTERVAL).await;
    }
}

/// For a clean stop without Redis: records every tail and ends every epoch, so that the next start recovers nothing.
pub async fn finish(journals: &Journals, sync: SyncSettings) -> Result<()> {
    for journal in journals.records.journals_in_use().await?.iter().filter(|journal| journal.state == State::Open) {
        journals.record_tail(journal).await?;
        let journal = journals.records.journal(journal.ledger_id).await?;
        balance_sync::sync_at_once(journals, &journal, sync).await?;
        epoch::retire(journals, &journal, Duration::ZERO).await?;
    }
    Ok(())
}

/// Whether postings are coming in, to which background work should leave the database.
fn is_posting(journal: &journal::Model) -> bool {
    journal.recorded_at.checked_add(QUIET_AFTER) > Some(Time::now())
}

/// The queues that each tenant's ledgers use, and whether a ledger is waiting for one to be drained.
fn queues_by_tenant(rows: &[journal::Model]) -> BTreeMap<String, QueuesInUse> {
    let mut by_tenant = BTreeMap::<_, QueuesInUse>::new();
    for row in rows.iter().filter(|row| row.state != State::Halted) {
        if let Some(queue) = &row.queue {
            let needs_drain = by_tenant.entry(row.tenant_id.clone()).or_default().entry(queue.clone()).or_default();
            *needs_drain |= matches!(row.state, State::Closing | State::Reopened);
        }
    }
    by_tenant
}
