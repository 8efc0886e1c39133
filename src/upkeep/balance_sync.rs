//! Keeps the balance rows up with what is recorded. A row copies its last operation, so it never moves back or ahead.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DbBackend, EntityTrait, QueryFilter, QueryOrder, QueryResult, QuerySelect,
    QueryTrait, Set, Statement,
};
use tokio::time::{Instant, sleep};

use super::{ActiveJournals, CONCURRENCY};
use crate::error::Result;
use crate::ids::{BalanceId, EpochId};
use crate::journal::Journals;
use crate::posting::BalanceNumber;
use crate::store::sql::any_of;
use crate::store::tables::balance::{self, Column};
use crate::store::tables::journal::{self, Model as Journal, State};
use crate::store::{self, Database, with_timeout};
use crate::telemetry::{Level, Share};
use crate::values::Time;

/// Balances taken from one ledger in one round.
const CLAIM_MAX: usize = 1000;
/// Statements at once. More would take connections from requests.
const WRITERS: usize = 2;
/// With a backlog, and while postings come, each round is followed by a rest this many times as long. That leaves the
/// database to them, and a balance that changes again meanwhile still costs one write.
const REST_PER_WORK: u32 = 4;
const REST_MAX: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct SyncSettings {
    /// Rows in one statement.
    pub batch_size: usize,
    /// How long a change waits, so that a busy balance costs one write in that time and not one for each posting.
    pub flush_after: Duration,
    pub poll_interval: Duration,
}

pub async fn run(journals: &Journals, active: ActiveJournals, settings: SyncSettings) {
    let mut resting = HashMap::<EpochId, Instant>::new();
    let (mut lag, mut caught_up_at) = (Share::of(Level::BalanceSyncLag), Instant::now());
    loop {
        let (rows, now) = (active.borrow().clone(), Instant::now());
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
        let is_posting = |row: &Journal| row.recorded_at.checked_add(QUIET_AFTER) > Some(Time::now());
        if unfinished.is_empty() {
            sleep(settings.poll_interval).await;
        } else if rows.iter().any(is_posting) {
            sleep(REST_MAX.min(REST_PER_WORK * now.elapsed())).await;
        }
    }
}

/// One round over some ledgers, whose balances share statements. Returns the epochs that have more waiting.
pub async fn sync(journals: &Journals, ledgers: &[&Journal], settings: SyncSettings) -> Result<Vec<EpochId>> {
    let claims = Vec::from_iter(
        ledgers.iter().map(|journal| journals.live.claim_changed(journal, CLAIM_MAX, settings.flush_after)),
    );
    // A ledger whose Redis node is away must not stop the others. The keeper reports it.
    let claims: Vec<_> = stream::iter(claims).buffered(CONCURRENCY).map(Result::unwrap_or_default).collect().await;
    let numbers = claims.concat();
    let batches =
        Vec::from_iter(numbers.chunks(settings.batch_size).map(|numbers| copy_figures(&journals.db, numbers)));
    let versions: Vec<_> = stream::iter(batches).buffer_unordered(WRITERS).try_concat().await?;
    let versions: HashMap<_, _> = versions.into_iter().collect();

    let mut unfinished = Vec::new();
    for (journal, claimed) in ledgers.iter().zip(claims).filter(|(_, claimed)| !claimed.is_empty()) {
        // A balance that has no row has nothing to catch up with.
        let synced: Vec<_> =
            claimed.iter().map(|number| (*number, versions.get(number).copied().unwrap_or(i64::MAX))).collect();
        journals.live.synced(journal, &synced).await?;
        unfinished.extend((claimed.len() == CLAIM_MAX).then_some(journal.epoch));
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

async fn resync_ledger(db: &Database, journal: &Journal) -> Result<()> {
    let mut after = None;
    loop {
        let page = balance::Entity::find().select_only().columns([Column::Id, Column::Number]);
        let page = page
            .filter(Column::LedgerId.eq(journal.ledger_id))
            .apply_if(after, |page, id| page.filter(Column::Id.gt(id)));
        let page: Vec<(BalanceId, BalanceNumber)> =
            with_timeout(page.order_by_asc(Column::Id).limit(CLAIM_MAX as u64).into_tuple().all(&db.reader)).await?;
        let Some(last) = page.last() else { break };
        after = Some(last.0);
        copy_figures(db, &Vec::from_iter(page.iter().map(|row| row.1))).await?;
    }
    let done = journal.update(journal::ActiveModel { needs_resync: Set(false), ..Default::default() });
    with_timeout(done.exec(&db.writer)).await.map(drop)
}

/// Returns the version that each row then has.
async fn copy_figures(db: &Database, numbers: &[BalanceNumber]) -> Result<Vec<(BalanceNumber, i64)>> {
    const LAST: &str = "FROM operations WHERE balance = balances.number ORDER BY id DESC LIMIT 1";
    const FIGURES: &str = "version, available, on_hold, overdraft_used";
    let backend = db.writer.get_database_backend();
    let (writer, these, list) = match backend {
        DbBackend::Postgres => (&db.point_reads, "number = ANY ($1)", numbers.to_vec().into()),
        _ => (&db.writer, "number IN (SELECT value FROM json_each($1))", store::json(&numbers).into()),
    };
    // sea-query cannot set several columns from one subquery.
    let update = format!(
        "UPDATE balances SET ({FIGURES}, updated_at) = \
         (SELECT {FIGURES}, CASE WHEN backdated THEN updated_at ELSE effective_at END {LAST}) \
         WHERE {these} AND version < (SELECT version {LAST}) RETURNING number, version"
    );
    let updated = with_timeout(writer.query_all_raw(Statement::from_sql_and_values(backend, update, [list]))).await?;
    let mut versions: Vec<_> = updated.iter().map(QueryResult::try_get_many_by_index).collect::<Result<_, _>>()?;
    if versions.len() < numbers.len() {
        let all = balance::Entity::find().select_only().columns([Column::Number, Column::Version]);
        let all = all.filter(any_of(backend, Column::Number, numbers.iter().copied()));
        versions = with_timeout(all.into_tuple().all(&db.point_reads)).await?;
    }
    Ok(versions)
}
