//! Background work that every replica does for every ledger in use, whoever posts to it.

mod balance_sync;
mod expiry;
mod supervisor;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use sea_orm::sea_query::Expr;
use sea_orm::{EntityTrait, QueryFilter};
use tokio::sync::watch;

pub use balance_sync::SyncSettings;

use crate::broker::Usage;
use crate::error::Result;
use crate::journal::{Journals, epoch};
use crate::store::tables::journal::{self, State};
use crate::store::with_timeout;
use crate::telemetry::{Level, Share};

const REFRESH_INTERVAL: Duration = Duration::from_millis(400);
/// Ledgers that are visited at once.
const CONCURRENCY: usize = 16;

/// The journals in use. It comes from the database, so that it survives the loss of Redis.
type ActiveJournals = watch::Receiver<Arc<[journal::Model]>>;

/// Never returns.
pub async fn run(journals: Arc<Journals>, sync: SyncSettings) {
    let (journals, (sender, active), mut halted) =
        (&journals, watch::channel(Arc::default()), Share::of(Level::HaltedLedgers));
    let refresh = async {
        loop {
            match in_use(journals).await {
                Ok(rows) => {
                    journals.brokers.iter().for_each(|brokers| brokers.set_usage(usage(&rows)));
                    halted.set(rows.iter().filter(|row| row.state == State::Halted).count() as f64);
                    sender.send_replace(rows);
                }
                Err(error) => tracing::debug!(%error, "cannot list the journals in use"),
            }
            journals.release_idle();
            tokio::time::sleep(REFRESH_INTERVAL).await;
        }
    };
    tokio::join!(
        refresh,
        expiry::run(journals),
        supervisor::run(journals, active.clone()),
        balance_sync::run(journals, active.clone(), sync),
        balance_sync::resync(journals, active),
    );
}

/// For a clean stop without Redis: records every tail and ends every epoch, so that the next start recovers nothing.
pub async fn finish(journals: &Journals, sync: SyncSettings) -> Result<()> {
    for journal in in_use(journals).await?.iter().filter(|journal| journal.state == State::Open) {
        journals.record_tail(journal).await?;
        let journal = journal::Model::of(&journals.db.reader, journal.ledger_id).await?;
        while !balance_sync::sync(journals, &[&journal], SyncSettings { flush_after: Duration::ZERO, ..sync })
            .await?
            .is_empty()
        {}
        epoch::retire(journals, &journal, Duration::ZERO).await?;
    }
    Ok(())
}

async fn in_use(journals: &Journals) -> Result<Arc<[journal::Model]>> {
    // Spelled as in the partial index.
    let select = journal::Entity::find().filter(Expr::cust("state <> 'idle' OR needs_resync"));
    Ok(with_timeout(select.all(&journals.db.reader)).await?.into())
}

/// By tenant.
fn usage(rows: &[journal::Model]) -> BTreeMap<String, Usage> {
    let mut usage = BTreeMap::<_, Usage>::new();
    for (queue, row) in
        rows.iter().filter(|row| row.state != State::Halted).filter_map(|row| Some((row.queue.clone()?, row)))
    {
        *usage.entry(row.tenant_id.clone()).or_default().entry(queue).or_default() |=
            matches!(row.state, State::Closing | State::Reopened);
    }
    usage
}
