//! Looks after ledgers that no request looks after: recovers them, records tails that were left, and lets idle ones go.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::{ActiveJournals, CONCURRENCY};
use crate::error::{Error, Result};
use crate::ids::EpochId;
use crate::journal::Journals;
use crate::journal::epoch::{self, Closed, EpochStatus};
use crate::store::tables::journal::{Model as Journal, State};
use crate::telemetry::{GaugeName, GaugePart};

const INTERVAL: Duration = Duration::from_millis(800);
/// A tail that has not shrunk for this long has lost its writer, its consumer or a message.
const STALLED_AFTER: Duration = Duration::from_millis(1500);

/// What the last round saw of an epoch.
#[derive(Clone, Copy, Default)]
struct Seen {
    recorded_mark: i64,
    unrecorded: i64,
    /// The recorded head, and since when the live state has been ahead of it.
    behind: Option<(i64, Instant)>,
}

enum Checkup {
    Healthy(Seen),
    Lost(Closed),
}

pub async fn run(journals: &Journals, mut active: ActiveJournals) {
    let mut seen = HashMap::<EpochId, Seen>::new();
    let mut unrecorded = GaugePart::of(GaugeName::UnrecordedEntries);
    while active.changed().await.is_ok() {
        let rows = active.borrow_and_update().clone();
        let checkups: Vec<_> = rows
            .iter()
            .filter(|journal| !matches!(journal.state, State::Idle | State::Halted))
            .map(|journal| {
                let before = seen.get(&journal.epoch).copied().unwrap_or_default();
                async move { (journal, check(journals, journal, before).await) }
            })
            .collect();
        let checkups: Vec<_> = stream::iter(checkups).buffer_unordered(CONCURRENCY).collect().await;
        let mut lost = HashMap::<_, Vec<_>>::new();
        seen.clear();
        for (journal, check) in checkups {
            match check {
                Ok(Checkup::Healthy(now)) => _ = seen.insert(journal.epoch, now),
                Ok(Checkup::Lost(closed)) => lost.entry(&journal.tenant_id).or_default().push(closed),
                Err(error) => warn_of(error),
            }
        }
        unrecorded.set(seen.values().map(|seen| seen.unrecorded).sum::<i64>() as f64);
        // All are closed before any is reopened, so that one drain serves them all.
        let reopens = Vec::from_iter(lost.into_values().map(|closed| reopen_all(journals, closed)));
        stream::iter(reopens)
            .buffer_unordered(CONCURRENCY)
            .for_each(async |result| result.unwrap_or_else(warn_of))
            .await;
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Reopens one tenant's ledgers. If its broker hangs, the round waits for it once and not for each of them.
async fn reopen_all(journals: &Journals, ledgers: Vec<Closed>) -> Result<()> {
    for closed in ledgers {
        match epoch::reopen(journals, closed).await {
            Err(error) if error.is_transient() => return Err(error),
            result => result.unwrap_or_else(warn_of),
        }
    }
    Ok(())
}

async fn check(journals: &Journals, journal: &Journal, before: Seen) -> Result<Checkup> {
    let inspection = journals.live.inspect(journal).await?;
    let is_sound = journal.state == State::Open
        && before.recorded_mark <= journal.head
        && !journals.acknowledged.is_unchecked(journal);
    let Some(health) = inspection.health.filter(|_| is_sound) else {
        return Ok(match epoch::assess(journals, journal.clone()).await? {
            EpochStatus::Open(_) => Checkup::Healthy(Seen::default()),
            EpochStatus::Closed(closed) => Checkup::Lost(closed),
        });
    };
    let unmoved = before.behind.filter(|(head, _)| *head == journal.head);
    let behind = (health.head > journal.head).then(|| unmoved.unwrap_or((journal.head, Instant::now())));
    match behind {
        Some((_, since)) if since.elapsed() >= STALLED_AFTER => journals.record_tail(journal).await?,
        None if health.idle >= journals.limits.idle => epoch::retire(journals, journal, journals.limits.idle).await?,
        _ => {}
    }
    Ok(Checkup::Healthy(Seen {
        recorded_mark: inspection.marks.recorded,
        unrecorded: health.head - journal.head,
        behind,
    }))
}

fn warn_of(error: Error) {
    tracing::warn!(%error, "cannot look after a ledger just now");
}
