//! Reads balances. Their figures come from their last recorded operation, never from their own row.

use sea_orm::sea_query::{Expr, ExprTrait, Query};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, QueryFilter, QuerySelect, Select};
use uuid::Uuid;

use super::sql::{LIST_MAX, probe_for_each};
use super::tables::operation;
use crate::entities::balance::{self, Column};
use crate::error::Result;
use crate::posting::{Address, Balance, Position};

/// The text of the [`Position`] after an operation.
pub(super) const POSITION: &str = "version || ' ' || available || ' ' || on_hold || ' ' || overdraft_used";
const IS_STOPPED: &str = "(SELECT blocked OR upper(status ->> 'code') IN ('INACTIVE', 'BLOCKED') \
    FROM accounts WHERE id = balances.account_id)";
const SCALE: &str = "(SELECT scale FROM assets WHERE ledger_id = balances.ledger_id AND code = balances.asset_code AND deleted_at IS NULL)";

#[derive(FromQueryResult)]
struct Found {
    #[sea_orm(nested)]
    row: balance::Model,
    position: Option<String>,
    is_stopped: bool,
    scale: Option<i16>,
}

/// The selected rows, each with the balance as the rules see it. All are of one moment.
pub async fn read(
    db: &impl ConnectionTrait,
    select: Select<balance::Entity>,
) -> Result<Vec<(balance::Model, Balance)>> {
    let select = select.expr_as(last_position(None), "position").expr_as(Expr::cust(IS_STOPPED), "is_stopped");
    let found = super::in_time(select.expr_as(Expr::cust(SCALE), "scale").into_model::<Found>().all(db)).await?;
    let balances = found.into_iter().map(|Found { row, position, is_stopped, scale }| {
        let balance = Balance {
            identity: row.identity(),
            asset: row.asset_code.clone(),
            scale: scale.map(|scale| scale as u8),
            account_type: row.account_type.clone(),
            overdraft: row.overdraft(),
            is_mirrored: row.is_mirrored,
            may_send: row.allow_sending && !is_stopped,
            may_receive: row.allow_receiving && !is_stopped,
            position: position.map_or(Ok(Position::default()), |text| text.parse())?,
        };
        Ok((row, balance))
    });
    balances.collect()
}

/// The balances that there are at these addresses.
pub async fn at(db: &impl ConnectionTrait, ledger_id: Uuid, addresses: &[&Address]) -> Result<Vec<Balance>> {
    let mut balances = Vec::new();
    for addresses in addresses.chunks(LIST_MAX) {
        let (wanted, named) =
            (addresses.iter().map(|at| (at.alias.clone(), at.key.clone())), |column| ("wanted", column));
        let matches = Column::LedgerId
            .eq(ledger_id)
            .and(Column::DeletedAt.is_null())
            .and(Expr::col(Column::Alias).equals(named("column1")))
            .and(Expr::col(Column::Key).equals(named("column2")));
        let found = probe_for_each(db.get_database_backend(), "wanted", wanted, balance::Entity, matches);
        let numbers = Query::select().column(Column::Number).from_subquery(found, "found").take();
        let found = read(db, balance::Entity::find().filter(Column::Number.in_subquery(numbers))).await?;
        balances.extend(found.into_iter().map(|(_, balance)| balance));
    }
    Ok(balances)
}

/// Whether any of the selected balances has funds, a hold or a debt.
pub async fn has_money(db: &impl ConnectionTrait, select: Select<balance::Entity>) -> Result<bool> {
    let funded = select.filter(last_position(None).not_like("% 0 0 0"));
    Ok(super::in_time(funded.one(db)).await?.is_some())
}

/// For a row of `balances`: the text of a [`Position`] after its last operation, of those up to an id.
pub(super) fn last_position(up_to: Option<Uuid>) -> Expr {
    let mut last = Query::select();
    last.expr(Expr::cust(POSITION))
        .from(operation::Entity)
        .and_where(Expr::cust("balance = balances.number"))
        .and_where_option(up_to.map(|id| operation::Column::Id.lte(id)))
        .order_by((operation::Entity, operation::Column::Id), sea_orm::Order::Desc)
        .limit(1);
    last.into()
}
