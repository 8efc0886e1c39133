//! Reads balances. Their figures come from their last recorded operation, never from their own row.

use sea_orm::sea_query::Expr;
use sea_orm::{
    ColumnTrait, ConnectionTrait, FromQueryResult, QueryFilter, QueryOrder, QueryResult, QuerySelect, QueryTrait,
    Select,
};

use super::probe::Probe;
use super::tables::balance::{self, Column};
use super::with_timeout;
use crate::error::Result;
use crate::ids::{AccountId, BalanceId, LedgerId};
use crate::posting::Position;

/// The SQL for the text of the [`Position`] after an operation.
pub const POSITION: &str = "version || ' ' || available || ' ' || on_hold || ' ' || overdraft_used";
/// The SQL for the text of the [`Position`] before an operation.
pub const POSITION_BEFORE: &str = "CASE WHEN noted THEN version ELSE version - 1 END \
    || ' ' || available_before || ' ' || on_hold_before || ' ' || overdraft_used_before";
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
    let select =
        select.expr_as(Expr::cust(format!("(SELECT {POSITION} {OF_LAST_OPERATION})")), "position").into_query();
    let rows = with_timeout(db.query_all(&select)).await?;
    rows.iter().map(BalanceWithPosition::from_row).collect()
}

/// The rows of an account's balances. Deleted ones are among them, since their operations remain.
pub async fn all_of_account(
    db: &impl ConnectionTrait,
    ledger_id: LedgerId,
    account_id: AccountId,
) -> Result<Vec<balance::Model>> {
    let probe = Probe::of::<balance::Entity>(&["account_id = key1"]);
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

/// Reads the [`POSITION`] of a last operation, which is null for a balance that has no operation.
pub(super) fn parse_position(text: Option<String>) -> Result<Position> {
    text.map_or(Ok(Position::default()), |text| text.parse())
}
