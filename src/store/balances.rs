//! Reads balances. Their figures come from their last recorded operation, never from their own row.

use sea_orm::sea_query::{Expr, Query};
use sea_orm::{
    ColumnTrait, ConnectionTrait, FromQueryResult, QueryFilter, QueryOrder, QueryResult, QuerySelect, QueryTrait,
    Select,
};

use super::probe::{Probe, columns_of};
use super::tables::balance::{self, Column};
use super::tables::operation;
use super::with_timeout;
use crate::error::Result;
use crate::ids::{AccountId, BalanceId, LedgerId, OperationId};
use crate::posting::Position;

/// The SQL for the text of the [`Position`] after an operation.
pub(super) const POSITION: &str = "version || ' ' || available || ' ' || on_hold || ' ' || overdraft_used";
/// The SQL that follows the columns which are wanted of the last operation of a row of `balances`.
pub(super) const OF_LAST_OPERATION: &str = "FROM operations WHERE balance = balances.number ORDER BY id DESC LIMIT 1";
/// The number of balances that [`Pages`] reads at a time.
const PAGE: u64 = 2000;

pub struct BalanceWithPosition {
    pub row: balance::Model,
    pub position: Position,
}

impl BalanceWithPosition {
    pub(super) fn from_row(row: &QueryResult) -> Result<Self> {
        let position = parse_position(row.try_get("", "position")?)?;
        Ok(Self { row: balance::Model::from_query_result(row, "")?, position })
    }
}

/// The selected balances, all of one moment.
pub async fn read(db: &impl ConnectionTrait, select: Select<balance::Entity>) -> Result<Vec<BalanceWithPosition>> {
    let select = select.expr_as(last_position(None), "position").into_query();
    let rows = with_timeout(db.query_all(&select)).await?;
    rows.iter().map(BalanceWithPosition::from_row).collect()
}

/// The rows of an account's balances. Deleted ones are among them, since their operations remain.
pub async fn all_of_account(
    db: &impl ConnectionTrait,
    ledger_id: LedgerId,
    account_id: AccountId,
) -> Result<Vec<balance::Model>> {
    let probe =
        Probe { table: "balances", columns: &columns_of::<balance::Entity>(), conditions: &["account_id = key1"] };
    let mut rows: Vec<balance::Model> = probe.find(db, vec![account_id]).await?;
    rows.retain(|row| row.ledger_id == ledger_id);
    Ok(rows)
}

/// Reads any number of balances, a page at a time.
pub struct Pages {
    select: Select<balance::Entity>,
    after: BalanceId,
}

impl Pages {
    pub fn of(select: Select<balance::Entity>) -> Self {
        Self { select, after: BalanceId::default() }
    }

    pub async fn next(&mut self, db: &impl ConnectionTrait) -> Result<Option<Vec<BalanceWithPosition>>> {
        let later = self.select.clone().filter(Column::Id.gt(self.after));
        let page = read(db, later.order_by_asc(Column::Id).limit(PAGE)).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.after = last.row.id;
        Ok(Some(page))
    }
}

/// For a row of `balances`: the text of a [`Position`] after its last operation, of those up to an id.
pub(super) fn last_position(up_to: Option<OperationId>) -> Expr {
    let mut last = Query::select();
    last.expr(Expr::cust(POSITION))
        .from(operation::Entity)
        .and_where(Expr::cust("balance = balances.number"))
        .and_where_option(up_to.map(|id| operation::Column::Id.lte(id)))
        .order_by((operation::Entity, operation::Column::Id), sea_orm::Order::Desc)
        .limit(1);
    last.into()
}

/// Reads the result of [`last_position`], which is null for a balance that has no operation.
pub(super) fn parse_position(text: Option<String>) -> Result<Position> {
    text.map_or(Ok(Position::default()), |text| text.parse())
}
