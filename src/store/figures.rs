//! Copies the figures of each balance's last operation into its row, for those who read the table directly.

use sea_orm::{
    ColumnTrait, ConnectionTrait, DbBackend, EntityTrait, QueryFilter, QueryOrder, QueryResult, QuerySelect, Statement,
};

use super::balances::OF_LAST_OPERATION;
use super::sql::any_of;
use super::tables::balance::{self, Column};
use super::{Database, json, with_timeout};
use crate::error::Result;
use crate::ids::{BalanceId, LedgerId};
use crate::posting::BalanceNumber;

/// The number of a ledger's balances that one statement copies.
const PAGE: u64 = 1000;

/// Returns the version that each row then has.
pub async fn copy(db: &Database, numbers: &[BalanceNumber]) -> Result<Vec<(BalanceNumber, i64)>> {
    const FIGURES: &str = "version, available, on_hold, overdraft_used";
    let backend = db.writer.get_database_backend();
    // On PostgreSQL the statement only probes indexes, so it need not be planned each time.
    let (writer, these, list) = match backend {
        DbBackend::Postgres => (&db.point_reads, "number = ANY ($1)", numbers.to_vec().into()),
        _ => (&db.writer, "number IN (SELECT value FROM json_each($1))", json(&numbers).into()),
    };
    // sea-query cannot set several columns from one subquery.
    let update = format!(
        "UPDATE balances SET ({FIGURES}, updated_at) = \
         (SELECT {FIGURES}, CASE WHEN backdated THEN updated_at ELSE effective_at END {OF_LAST_OPERATION}) \
         WHERE {these} AND version < (SELECT version {OF_LAST_OPERATION}) RETURNING number, version"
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

/// Does so for every balance of a ledger.
pub async fn copy_for_ledger(db: &Database, ledger_id: LedgerId) -> Result<()> {
    let mut after = BalanceId::default();
    loop {
        let select = balance::Entity::find()
            .select_only()
            .columns([Column::Id, Column::Number])
            .filter(Column::LedgerId.eq(ledger_id))
            .filter(Column::Id.gt(after))
            .order_by_asc(Column::Id)
            .limit(PAGE);
        let page: Vec<(BalanceId, BalanceNumber)> = with_timeout(select.into_tuple().all(&db.reader)).await?;
        let Some(&(last, _)) = page.last() else { return Ok(()) };
        after = last;
        copy(db, &Vec::from_iter(page.iter().map(|&(_, number)| number))).await?;
    }
}
