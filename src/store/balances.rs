//! Reads balances. Their figures come from their last recorded operation, never from their own row.

use sea_orm::sea_query::Expr;
use sea_orm::{ConnectionTrait, FromQueryResult, QuerySelect, Select};

use crate::entities::balance;
use crate::error::Result;
use crate::posting::{Balance, Position};

const LAST_POSITION: &str = "(SELECT version || ' ' || available || ' ' || on_hold || ' ' || overdraft_used \
    FROM operations WHERE balance = balances.number ORDER BY id DESC LIMIT 1)";
const IS_STOPPED: &str = "(SELECT blocked OR upper(status ->> 'code') IN ('INACTIVE', 'BLOCKED') \
    FROM accounts WHERE id = balances.account_id)";

#[derive(FromQueryResult)]
struct Found {
    #[sea_orm(nested)]
    row: balance::Model,
    position: Option<String>,
    is_stopped: bool,
}

/// The selected rows, each with the balance as the rules see it. All are of one moment.
pub async fn read(
    db: &impl ConnectionTrait,
    select: Select<balance::Entity>,
) -> Result<Vec<(balance::Model, Balance)>> {
    let select = select.expr_as(Expr::cust(LAST_POSITION), "position").expr_as(Expr::cust(IS_STOPPED), "is_stopped");
    let found = super::in_time(select.into_model::<Found>().all(db)).await?;
    let balances = found.into_iter().map(|Found { row, position, is_stopped }| {
        let balance = Balance {
            identity: row.identity(),
            asset: row.asset_code.clone(),
            may_send: row.allow_sending && !is_stopped,
            may_receive: row.allow_receiving && !is_stopped,
            position: position.map_or(Ok(Position::default()), |text| text.parse())?,
        };
        Ok((row, balance))
    });
    balances.collect()
}
