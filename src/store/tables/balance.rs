//! A balance's row: its rules, and a copy of its figures.

use std::sync::Arc;

use poem_openapi::{Enum, Object};
use sea_orm::FromJsonQueryResult;
use sea_orm::entity::prelude::*;
use serde::{Deserialize, Serialize};

use crate::ids::{AccountId, BalanceId, LedgerId};
use crate::posting::{Address, BalanceIdentity, Direction, EXTERNAL, Overdraft};
use crate::values::{Amount, Time};

/// The version and the three amounts are balance sync's copy. See [`crate::store::balances`] for the true ones.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "balances")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub number: i64,
    pub id: BalanceId,
    pub ledger_id: LedgerId,
    pub account_id: AccountId,
    pub alias: String,
    pub key: String,
    pub asset_code: String,
    pub account_type: String,
    pub direction: Direction,
    pub allow_sending: bool,
    pub allow_receiving: bool,
    pub settings: Option<BalanceSettings>,
    pub is_mirrored: bool,
    pub version: i64,
    pub available: Amount,
    pub on_hold: Amount,
    pub overdraft_used: Amount,
    pub created_at: Time,
    pub updated_at: Time,
    pub deleted_at: Option<Time>,
}

super::no_relations!();

#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
#[oai(rename_all = "camelCase", skip_serializing_if_is_none)]
#[serde(rename_all = "camelCase")]
pub struct BalanceSettings {
    #[oai(default)]
    pub balance_scope: BalanceScope,
    /// A debit beyond what is available becomes a debt, which credits repay first.
    #[oai(default)]
    pub allow_overdraft: bool,
    #[oai(default)]
    pub overdraft_limit_enabled: bool,
    /// There exactly when the limit is enabled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overdraft_limit: Option<Amount>,
}

/// Only the server makes `internal` balances.
#[derive(Clone, Copy, Debug, Default, PartialEq, Enum, Serialize, Deserialize)]
#[oai(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum BalanceScope {
    #[default]
    Transactional,
    Internal,
}

impl Model {
    pub fn overdraft(&self) -> Overdraft {
        match self.settings {
            Some(BalanceSettings { allow_overdraft: true, overdraft_limit, .. }) => {
                overdraft_limit.map_or(Overdraft::Unlimited, Overdraft::UpTo)
            }
            _ => Overdraft::None,
        }
    }

    pub fn address(&self) -> Address {
        Address { alias: self.alias.clone(), key: self.key.clone() }
    }

    pub fn identity(&self) -> Arc<BalanceIdentity> {
        let Self { number, id, account_id, direction, .. } = *self;
        let Address { alias, key } = self.address();
        let account_type = self.account_type.clone();
        IdentityColumns { number, id, account_id, alias, key, direction, account_type }.into_identity()
    }
}

/// What a posting's leg needs of a balance's row.
#[derive(sea_orm::FromQueryResult)]
pub struct IdentityColumns {
    pub number: i64,
    id: BalanceId,
    account_id: AccountId,
    alias: String,
    key: String,
    direction: Direction,
    account_type: String,
}

impl IdentityColumns {
    pub const NAMES: &str = "number, id, account_id, alias, key, direction, account_type";

    pub fn into_identity(self) -> Arc<BalanceIdentity> {
        Arc::new(BalanceIdentity {
            number: self.number,
            id: self.id,
            account_id: self.account_id,
            address: Address { alias: self.alias, key: self.key },
            direction: self.direction,
            is_external: self.account_type == EXTERNAL,
        })
    }
}

pub fn of_ledger(ledger_id: LedgerId) -> Select<Entity> {
    Entity::find().filter(Column::LedgerId.eq(ledger_id)).filter(Column::DeletedAt.is_null())
}

pub fn of_account(ledger_id: LedgerId, account_id: AccountId) -> Select<Entity> {
    of_ledger(ledger_id).filter(Column::AccountId.eq(account_id))
}
