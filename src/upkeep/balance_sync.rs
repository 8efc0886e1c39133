//! Keeps the balance rows up with what is recorded. A row copies its last operation, so it never moves back or ahead.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::Set;
use tokio::time::{Instant, sleep};

use super::{ActiveJournals, CONCURRENCY};
use crate::error::Result;
use crate::ids::EpochId;
use crate::journal::Journals;
use crate::store::tables::journal::{self, State};
use crate::store::{Database, JournalRow, figures, with_timeout};
use crate::telemetry::{GaugeName, GaugePart};
use crate::values::Time;

/// The most balances that one round takes from one ledger.
const TAKEN_MAX: usize = 1000;
/// How many statements run at once. More would take connections from requests.
const WRITERS: usize = 2;
/// With a backlog, and while postings come, each round is followed by a rest this many times as long. That leaves the
/// database to them, and a balance that changes again meanwhile still costs one write.
const REST_PER_WORK: u32 = 4;
const REST_MAX: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct SyncSettings {
    /// The number of rows in one statement.
    pub batch_size: usize,
    /// How long a change waits, so that a busy balance costs one write in that time and not one for each posting.
    pub flush_after: Duration,
    pub poll_interval: Duration,
}

/// Never returns.
pub async fn run(journals: &Journals, active: ActiveJournals, settings: SyncSettings) {
    // A ledger that has caught up is left alone until then.
    let mut resting = HashMap::<EpochId, Instant>::new();
    let mut lag = GaugePart::of(GaugeName::BalanceSyncLag);
    let mut caught_up_at = Instant::now();
    loop {
        let rows = active.borrow().clone();
        let now = Instant::now();
        resting.retain(|_, until| *until > now);
        let due: Vec<_> =
            rows.iter().filter(|row| row.state == State::Open && !resting.contains_key(&row.epoch)).collect();
        let round = sync(journals, &due, settings).await;
        let has_finished = !due.is_empty() && round.as_ref().is_ok_and(Vec::is_empty);
        if has_finished || rows.iter().all(|row| row.state != State::Open) {
            caught_up_at = now;
        }
        lag.set(caught_up_at.elapsed().as_secs_f64());
        let unfinished = round.unwrap_or_else(|error| {
            tracing::warn!(%error, "cannot sync balances just now");
            Vec::new()
        });
        let finished = due.iter().map(|row| row.epoch).filter(|epoch| !unfinished.contains(epoch));
        resting.extend(finished.map(|epoch| (epoch, now + settings.flush_after / 2)));
        let is_posting = |row: &JournalRow| row.recorded_at.checked_add(QUIET_AFTER) > Some(Time::now());
        if unfinished.is_empty() {
            sleep(settings.poll_interval).await;
        } else if rows.iter().any(is_posting) {
            sleep(REST_MAX.min(REST_PER_WORK * now.elapsed())).await;
        }
    }
}

/// One round over some ledgers, whose balances share statements. Returns the epochs that have more waiting.
pub async fn sync(journals: &Journals, ledgers: &[&JournalRow], settings: SyncSettings) -> Result<Vec<EpochId>> {
    let taken_by_ledger = Vec::from_iter(
        ledgers.iter().map(|journal| journals.live.take_changed(journal, TAKEN_MAX, settings.flush_after)),
    );
    // A ledger whose Redis node is away must not stop the others. The supervisor reports it.
    let taken_by_ledger: Vec<_> =
        stream::iter(taken_by_ledger).buffered(CONCURRENCY).map(Result::unwrap_or_default).collect().await;
    let numbers = taken_by_ledger.concat();
    let batches =
        Vec::from_iter(numbers.chunks(settings.batch_size).map(|numbers| figures::copy(&journals.db, numbers)));
    let versions: Vec<_> = stream::iter(batches).buffer_unordered(WRITERS).try_concat().await?;
    let versions: HashMap<_, _> = versions.into_iter().collect();

    let mut unfinished = Vec::new();
    for (journal, taken) in ledgers.iter().zip(taken_by_ledger).filter(|(_, taken)| !taken.is_empty()) {
        // A balance that has no row has nothing to catch up with.
        let synced: Vec<_> =
            taken.iter().map(|number| (*number, versions.get(number).copied().unwrap_or(i64::MAX))).collect();
        journals.live.synced(journal, &synced).await?;
        unfinished.extend((taken.len() == TAKEN_MAX).then_some(journal.epoch));
    }
    Ok(unfinished)
}

/// Goes over every balance of the ledgers whose list of changed balances was lost.
pub async fn resync(journals: &Journals, mut active: ActiveJournals) {
    while active.changed().await.is_ok() {
        let rows = active.borrow_and_update().clone();
        for journal in rows.iter().filter(|row| row.needs_resync && matches!(row.state, State::Open | State::Idle)) {
            if let Err(error) = resync_ledger(&journals.db, journal).await {
                tracing::warn!(%error, ledger = %journal.ledger_id, "cannot resync balances just now");
            }
        }
    }
}

async fn resync_ledger(db: &Database, journal: &JournalRow) -> Result<()> {
    figures::copy_for_ledger(db, journal.ledger_id).await?;
    let done = journal.update(journal::ActiveModel { needs_resync: Set(false), ..Default::default() });
    with_timeout(done.exec(&db.writer)).await?;
    Ok(())
}
