//! Keeps the balance rows up with what is recorded. A row copies its last operation, so it never moves back or ahead.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::Set;
use tokio::time::{Instant, sleep};

use super::{ActiveJournals, CONCURRENCY, is_posting};
use crate::error::Result;
use crate::ids::EpochId;
use crate::journal::Journals;
use crate::journal::live::Changed;
use crate::store::tables::journal::{self, State};
use crate::store::{Database, JournalRow, figures, with_timeout};
use crate::telemetry::{GaugeName, GaugePart};

/// The most balances that one round takes from one ledger.
const TAKEN_MAX: usize = 1000;
/// How many statements run at once. More would take connections from requests.
const WRITERS: usize = 2;
/// While postings come, a change waits this long for each balance of its ledger that is behind. A balance that changes
/// again meanwhile still costs one write, so a ledger that is busy on a few thousand leaves the database to postings.
const DELAY_PER_BALANCE: Duration = Duration::from_millis(5);
const DELAY_MAX: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
pub struct SyncSettings {
    /// The number of rows in one statement.
    pub batch_size: usize,
    /// The least time that a change waits, so that a busy balance costs one write and not one for each posting.
    pub flush_after: Duration,
    pub poll_interval: Duration,
}

/// What the last round found of a ledger.
#[derive(Clone, Copy)]
struct LastRound {
    /// How many of its balances were behind.
    behind: usize,
    /// A ledger that has caught up is left alone until then.
    rests_until: Instant,
}

/// Never returns.
pub async fn run(journals: &Journals, active: ActiveJournals, settings: SyncSettings) {
    let mut last_rounds = HashMap::<EpochId, LastRound>::new();
    let mut lag = GaugePart::of(GaugeName::BalanceSyncLag);
    let mut caught_up_at = Instant::now();
    loop {
        let rows = active.borrow().clone();
        let now = Instant::now();
        let open = Vec::from_iter(rows.iter().filter(|row| row.state == State::Open));
        last_rounds = open.iter().filter_map(|row| Some((row.epoch, *last_rounds.get(&row.epoch)?))).collect();
        let due = Vec::from_iter(open.iter().filter_map(|&row| match last_rounds.get(&row.epoch) {
            Some(last) if last.rests_until > now => None,
            last => Some((row, delay(row, last.map_or(0, |last| last.behind)).max(settings.flush_after))),
        }));
        let round = sync(journals, &due, settings.batch_size).await;
        let has_more = round.iter().flatten().any(has_more_due);
        if open.is_empty() || (!due.is_empty() && round.is_ok() && !has_more) {
            caught_up_at = now;
        }
        lag.set(caught_up_at.elapsed().as_secs_f64());
        let round = round.inspect_err(|error| tracing::warn!(%error, "cannot sync balances just now"));
        let mut found = round.into_iter().flatten();
        for (row, _) in due {
            let changed = found.next().unwrap_or_default();
            let rests_until = if has_more_due(&changed) { now } else { now + settings.flush_after / 2 };
            last_rounds.insert(row.epoch, LastRound { behind: changed.behind, rests_until });
        }
        if !has_more {
            sleep(settings.poll_interval).await;
        }
    }
}

fn delay(journal: &JournalRow, behind: usize) -> Duration {
    if is_posting(journal) { DELAY_MAX.min(DELAY_PER_BALANCE.saturating_mul(behind as u32)) } else { Duration::ZERO }
}

fn has_more_due(changed: &Changed) -> bool {
    changed.taken.len() == TAKEN_MAX
}

/// Syncs all of a ledger's balances, however lately they changed.
pub async fn sync_at_once(journals: &Journals, journal: &JournalRow, settings: SyncSettings) -> Result<()> {
    while sync(journals, &[(journal, Duration::ZERO)], settings.batch_size).await?.iter().any(has_more_due) {}
    Ok(())
}

/// One round over some ledgers, each with how long its changes wait. Their balances share statements.
async fn sync(journals: &Journals, ledgers: &[(&JournalRow, Duration)], batch_size: usize) -> Result<Vec<Changed>> {
    let takes =
        Vec::from_iter(ledgers.iter().map(|&(journal, delay)| journals.live.take_changed(journal, TAKEN_MAX, delay)));
    // A ledger whose Redis node is away must not stop the others. The supervisor reports it.
    let by_ledger: Vec<_> = stream::iter(takes).buffered(CONCURRENCY).map(Result::unwrap_or_default).collect().await;
    let numbers = Vec::from_iter(by_ledger.iter().flat_map(|changed| &changed.taken).copied());
    let batches = Vec::from_iter(numbers.chunks(batch_size).map(|numbers| figures::copy(&journals.db, numbers)));
    let versions: Vec<_> = stream::iter(batches).buffer_unordered(WRITERS).try_concat().await?;
    let versions: HashMap<_, _> = versions.into_iter().collect();

    for ((journal, _), Changed { taken, .. }) in ledgers.iter().zip(&by_ledger) {
        // A balance that has no row has nothing to catch up with.
        let synced: Vec<_> =
            taken.iter().map(|number| (*number, versions.get(number).copied().unwrap_or(i64::MAX))).collect();
        if !synced.is_empty() {
            journals.live.synced(journal, &synced).await?;
        }
    }
    Ok(by_ledger)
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
