//! Reads what the posting rules need to know of a ledger. What follows from it is decided in [`crate::posting`].

pub mod columns;

use std::collections::BTreeSet;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder};

use self::columns::{account, asset, ledger, operation_route, period, transaction_route};
use super::probe::Probe;
use super::sql::LIST_MAX;
use super::tables::balance;
use super::{by_ids, with_timeout};
use crate::error::{Code, Result};
use crate::ids::{LedgerId, RouteId};
use crate::posting::{AccountState, Balance, LedgerRules, LegRoute, Position, Precision};
use crate::values::{Calendar, Time};

pub async fn of_ledger(db: &impl ConnectionTrait, id: LedgerId) -> Result<LedgerRules> {
    let ledger = ledger_row(db, id).await?;
    Ok(LedgerRules {
        is_deleted: ledger.deleted_at.is_some(),
        validates_routes: ledger.settings.accounting.validate_routes,
        closed_through: closed_through(db, id).await?,
        calendar: ledger.settings.calendar(),
    })
}

pub async fn calendar(db: &impl ConnectionTrait, id: LedgerId) -> Result<Calendar> {
    Ok(ledger_row(db, id).await?.settings.calendar())
}

async fn ledger_row(db: &impl ConnectionTrait, id: LedgerId) -> Result<ledger::Model> {
    let found = Probe::of::<ledger::Entity>(&["id = key1"]).find(db, vec![id]).await?.pop();
    found.ok_or_else(|| Code::NotFound.because(format!("There is no ledger {id}.")))
}

/// The end of the ledger's last closed period.
pub async fn closed_through(db: &impl ConnectionTrait, ledger_id: LedgerId) -> Result<Option<Time>> {
    let periods = period::Entity::find().filter(period::Column::LedgerId.eq(ledger_id));
    let last = with_timeout(periods.order_by_desc(period::Column::ClosedThrough).one(db)).await?;
    Ok(last.map(|period| period.closed_through))
}

/// The precision of each asset that has one of these codes, by its code.
pub async fn precisions(
    db: &impl ConnectionTrait,
    ledger_id: LedgerId,
    codes: &[String],
) -> Result<Vec<(String, Precision)>> {
    use asset::Column::{Code, DeletedAt, LedgerId};
    let assets = asset::Entity::find().filter(LedgerId.eq(ledger_id)).filter(DeletedAt.is_null());
    let mut precisions = Vec::new();
    for codes in codes.chunks(LIST_MAX) {
        for asset in with_timeout(assets.clone().filter(Code.is_in(codes)).all(db)).await? {
            let precision = Precision::of_asset(&asset.r#type, &asset.code, asset.scale);
            precisions.push((asset.code, precision));
        }
    }
    Ok(precisions)
}

/// The operation routes of each transaction route that has one of these ids, by its id.
pub async fn routes(
    db: &impl ConnectionTrait,
    ledger_id: LedgerId,
    ids: &[RouteId],
) -> Result<Vec<(RouteId, Vec<LegRoute>)>> {
    use transaction_route::Column::{DeletedAt, Id, LedgerId};
    let of_ledger = transaction_route::Entity::find().filter(LedgerId.eq(ledger_id)).filter(DeletedAt.is_null());
    let routes = by_ids(db, of_ledger, Id, ids).await?;

    let leg_ids = BTreeSet::from_iter(routes.iter().flat_map(|route| &route.operation_route_ids.0).copied());
    let legs =
        by_ids(db, operation_route::Entity::find(), operation_route::Column::Id, &Vec::from_iter(leg_ids)).await?;
    let legs_of = |route: &transaction_route::Model| {
        let ids = route.operation_route_ids.0.iter();
        ids.filter_map(|&id| legs.iter().find(|leg| leg.id == id)).map(leg_route).collect()
    };
    Ok(routes.iter().map(|route| (route.id, legs_of(route))).collect())
}

fn leg_route(row: &operation_route::Model) -> LegRoute {
    LegRoute {
        id: row.id,
        kind: row.operation_type,
        account: row.account.clone(),
        entries: row.accounting_entries.clone().unwrap_or_default(),
    }
}

/// A balance as the rules see it.
pub(super) fn balance(row: balance::Model, account: &account::Model, position: Position) -> Balance {
    Balance {
        identity: row.identity(),
        overdraft: row.overdraft(),
        asset: row.asset_code,
        account_type: row.account_type,
        account_state: AccountState::of(account.blocked, &account.status.code),
        is_mirrored: row.is_mirrored,
        allows_sending: row.allow_sending,
        allows_receiving: row.allow_receiving,
        position,
    }
}
