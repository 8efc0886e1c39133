//! A balance as clients see it.

use serde::Serialize;

use crate::entities::prelude::*;
use crate::posting::{Direction, Overdraft};
use crate::store::history::DatedPosition;
use crate::store::tables::balance::{BalanceSettings, Model};
use crate::values::Total;

/// What an account has under one key. It includes every posting that has been acknowledged.
#[derive(Object, Serialize)]
#[oai(rename = "Balance", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct BalanceView {
    pub id: BalanceId,
    organization_id: OrganizationId,
    ledger_id: LedgerId,
    account_id: AccountId,
    alias: String,
    key: String,
    asset_code: String,
    account_type: String,
    /// The side that raises `available`.
    direction: Direction,
    available: Total,
    on_hold: Total,
    overdraft_used: Total,
    /// How many operations the balance has had.
    version: i64,
    position: NetPosition,
    allow_sending: bool,
    allow_receiving: bool,
    #[oai(skip_serializing_if_is_none)]
    #[serde(skip_serializing_if = "Option::is_none")]
    settings: Option<BalanceSettings>,
    pub created_at: Time,
    updated_at: Time,
    #[oai(nullable)]
    deleted_at: Option<Time>,
}

#[derive(Object, Serialize)]
#[oai(rename = "Position", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
struct NetPosition {
    /// Less the overdraft used.
    available: Total,
    on_hold: Total,
    /// Absent if there is no limit.
    #[oai(skip_serializing_if_is_none)]
    #[serde(skip_serializing_if = "Option::is_none")]
    overdraft_limit_available: Option<Total>,
}

impl BalanceView {
    pub fn new(ledger: &InLedger, row: Model, position: impl Into<DatedPosition>) -> Self {
        let position = position.into();
        let overdraft_limit_available = match row.overdraft() {
            Overdraft::None => Some(Total::ZERO),
            Overdraft::UpTo(limit) => Some(Total::from(limit) - position.overdraft_used.clone()),
            Overdraft::Unlimited => None,
        };
        let net =
            NetPosition { available: position.net(), on_hold: position.on_hold.clone(), overdraft_limit_available };
        Self {
            id: row.id,
            organization_id: ledger.organization_id,
            ledger_id: row.ledger_id,
            account_id: row.account_id,
            alias: row.alias,
            key: row.key,
            asset_code: row.asset_code,
            account_type: row.account_type,
            direction: row.direction,
            available: position.available,
            on_hold: position.on_hold,
            overdraft_used: position.overdraft_used,
            version: position.version,
            position: net,
            settings: row.settings,
            allow_sending: row.allow_sending,
            allow_receiving: row.allow_receiving,
            created_at: row.created_at,
            updated_at: row.updated_at,
            deleted_at: row.deleted_at,
        }
    }
}
