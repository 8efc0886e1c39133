//! The write path's records in PostgreSQL or SQLite.

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;
use sea_orm::sea_query::Expr;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, ExprTrait, IntoActiveModel, QueryFilter,
    QueryOrder, QuerySelect, QueryTrait,
};

use super::{JournalUpdate, Records, RecordsTransaction};
use crate::error::{Error, Result};
use crate::ids::{LedgerId, PostingId, RouteId};
use crate::posting::{Address, Balance, Hash, LedgerRules, LegRoute, Posting, Precision};
use crate::store::balance_finder::{BalanceFilter, BalanceFinder, BalanceSearch, FoundBalance};
use crate::store::balances::BalanceWithPosition;
use crate::store::heads::{HeadAndClaims, HeadReader, HeadRequest};
use crate::store::recording::{self, EntryRun, RunWriter, SqlWriter};
use crate::store::sql::any_of;
use crate::store::tables::{LedgerNumber, entry, journal, parked, quarantine};
use crate::store::{self, Batcher, Database, JournalRow, postings, rules, with_timeout};

/// Heads and balances each have this many, so one may be slow while the other goes on.
const CONNECTIONS: usize = 2;

pub struct SqlRecords {
    db: Database,
    heads: Batcher<HeadReader>,
    balances: Batcher<BalanceFinder>,
}

impl SqlRecords {
    pub fn start(db: &Database) -> Self {
        Self {
            heads: Batcher::start((0..CONNECTIONS).map(|_| HeadReader(db.read_session()))),
            balances: Batcher::start((0..CONNECTIONS).map(|_| BalanceFinder(db.read_session()))),
            db: db.clone(),
        }
    }

    fn any_of<V>(&self, column: impl ColumnTrait, values: Vec<V>) -> Expr
    where
        V: Into<sea_orm::Value> + sea_orm::sea_query::ValueType,
    {
        any_of(self.db.reader.get_database_backend(), column, values)
    }
}

#[async_trait]
impl Records for SqlRecords {
    fn writer(&self, rows_max: usize) -> Box<dyn RunWriter> {
        Box::new(SqlWriter::new(&self.db, rows_max))
    }

    fn writers_max(&self) -> usize {
        if self.db.is_postgres() { usize::MAX } else { 1 }
    }

    async fn begin(&self) -> Result<Box<dyn RecordsTransaction>> {
        Ok(Box::new(store::begin(&self.db.writer).await?))
    }

    async fn journal(&self, ledger_id: LedgerId) -> Result<JournalRow> {
        JournalRow::of(&self.db.shared_reads(), ledger_id).await
    }

    async fn journals_of_tenant(&self, tenant_id: &str, ledger_ids: Vec<LedgerId>) -> Result<Vec<JournalRow>> {
        let named = journal::Entity::find().filter(self.any_of(journal::Column::LedgerId, ledger_ids));
        with_timeout(named.filter(journal::Column::TenantId.eq(tenant_id)).all(&self.db.reader)).await
    }

    async fn journals_in_use(&self) -> Result<Vec<JournalRow>> {
        // This is spelled as in the partial index.
        let select = journal::Entity::find().filter(Expr::cust("state <> 'idle' OR needs_resync"));
        with_timeout(select.all(&self.db.reader)).await
    }

    async fn update_journal(&self, update: JournalUpdate) -> Result<Option<JournalRow>> {
        update_journal(&self.db.writer, update).await
    }

    async fn head_and_claims(&self, request: HeadRequest) -> Result<HeadAndClaims> {
        self.heads.ask(request).await
    }

    async fn has_entry(&self, ledger: LedgerNumber, number: i64, hash: Hash) -> Result<bool> {
        let row = with_timeout(entry::Entity::find_by_id((ledger, number)).one(&self.db.reader)).await?;
        Ok(row.is_some_and(|row| row.hash == hash[..]))
    }

    async fn postings_by_id(&self, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
        postings::by_id(&self.db.point_reads, ledger, ids).await
    }

    async fn postings_about(&self, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
        postings::about(&self.db.point_reads, ledger, ids).await
    }

    async fn ledger_rules(&self, ledger_id: LedgerId) -> Result<LedgerRules> {
        rules::of_ledger(&self.db.reader, ledger_id).await
    }

    async fn routes(&self, ledger_id: LedgerId, ids: &[RouteId]) -> Result<Vec<(RouteId, Vec<LegRoute>)>> {
        rules::routes(&self.db.reader, ledger_id, ids).await
    }

    async fn precisions(&self, ledger_id: LedgerId, assets: &[String]) -> Result<Vec<(String, Precision)>> {
        rules::precisions(&self.db.reader, ledger_id, assets).await
    }

    async fn balances_for_rules(&self, ledger_id: LedgerId, addresses: Vec<Address>) -> Result<Vec<Balance>> {
        let filters = addresses.into_iter().map(BalanceFilter::Address).collect();
        let found = self.balances.ask(BalanceSearch { ledger_id, filters, with_accounts: true }).await?;
        Ok(found.into_iter().filter_map(FoundBalance::for_rules).collect())
    }

    async fn find_balances(&self, ledger_id: LedgerId, filter: BalanceFilter) -> Result<Vec<BalanceWithPosition>> {
        let search = BalanceSearch { ledger_id, filters: vec![filter], with_accounts: false };
        Ok(self.balances.ask(search).await?.into_iter().map(|found| found.balance).collect())
    }

    async fn park(&self, rows: Vec<parked::Model>) -> Result<()> {
        let insert = parked::Entity::insert_many(rows.into_iter().map(IntoActiveModel::into_active_model));
        with_timeout(insert.on_conflict_do_nothing().exec_without_returning(&self.db.writer)).await.map(drop)
    }

    async fn having_parked(&self, ledgers: Vec<LedgerNumber>) -> Result<Vec<LedgerNumber>> {
        let select = parked::Entity::find().select_only().column(parked::Column::Ledger).distinct();
        with_timeout(select.filter(self.any_of(parked::Column::Ledger, ledgers)).into_tuple().all(&self.db.reader))
            .await
    }

    async fn parked(&self, journal: &JournalRow, count: usize) -> Result<Vec<parked::Model>> {
        let select = parked::Entity::find().filter(parked_in_epoch(journal)).order_by_asc(parked::Column::Number);
        with_timeout(select.limit(count as u64).all(&self.db.reader)).await
    }

    async fn unpark(&self, journal: &JournalRow, numbers: RangeInclusive<i64>) -> Result<()> {
        let (first, last) = numbers.into_inner();
        let delete = parked::Entity::delete_many().filter(parked_in_epoch(journal));
        with_timeout(delete.filter(parked::Column::Number.between(first, last)).exec(&self.db.writer)).await.map(drop)
    }

    async fn quarantine(&self, row: quarantine::Model) -> Result<()> {
        let insert = quarantine::Entity::insert(row.into_active_model()).on_conflict_do_nothing();
        with_timeout(insert.exec_without_returning(&self.db.writer)).await.map(drop)
    }

    async fn last_quarantined(&self, journal: &JournalRow) -> Result<Option<i64>> {
        let select = quarantine::Entity::find()
            .select_only()
            .expr(quarantine::Column::LastEntry.max())
            .filter(quarantine::Column::Epoch.eq(journal.epoch))
            .filter(quarantine::Column::TenantId.eq(&journal.tenant_id));
        Ok(with_timeout(select.into_tuple::<Option<i64>>().one(&self.db.reader)).await?.flatten())
    }
}

#[async_trait]
impl RecordsTransaction for DatabaseTransaction {
    async fn lock_journal(&self, ledger_id: LedgerId) -> Result<JournalRow> {
        let lock = journal::Entity::find().filter(journal::Column::LedgerId.eq(ledger_id)).lock_exclusive();
        with_timeout(lock.one(self)).await?.ok_or_else(|| Error::internal("a ledger has no journal"))
    }

    async fn update_journal(&self, update: JournalUpdate) -> Result<Option<JournalRow>> {
        update_journal(self, update).await
    }

    async fn record(&self, run: EntryRun) -> Result<()> {
        recording::write_within(self, run).await
    }

    async fn clear_parked(&self, ledger: LedgerNumber) -> Result<()> {
        with_timeout(parked::Entity::delete_many().filter(parked::Column::Ledger.eq(ledger)).exec(self)).await.map(drop)
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        with_timeout(self.commit()).await
    }
}

async fn update_journal(db: &impl ConnectionTrait, update: JournalUpdate) -> Result<Option<JournalRow>> {
    use journal::Column::{Head, Queue};
    let JournalUpdate { seen, changes, head_below, no_queue_but } = update;
    let update = seen
        .update(changes)
        .apply_if(head_below, |update, number| update.filter(Head.lt(number)))
        .apply_if(no_queue_but, |update, queue| update.filter(Queue.is_null().or(Queue.eq(queue))));
    Ok(with_timeout(update.exec_with_returning(db)).await?.pop())
}

fn parked_in_epoch(journal: &JournalRow) -> Expr {
    parked::Column::Ledger.eq(journal.number).and(parked::Column::Epoch.eq(journal.epoch))
}
