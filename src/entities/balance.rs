use std::sync::Arc;

use poem_openapi::{Object, OpenApi};
use sea_orm::entity::prelude::*;
use sea_orm::{IntoActiveModel, NotSet, QueryOrder};
use serde::Serialize;

use super::account::{self, EXTERNAL, external_alias};
use crate::api::{At, Listed, Listing, Page, Paging, Reply, Tag};
use crate::error::{Code, Result};
use crate::posting::{Address, Balance, DEFAULT_KEY, Direction, Identity};
use crate::store::balances;
use crate::tenancy::InLedger;
use crate::values::{Amount, Time};

/// The version and the three amounts are balance sync's copy. See [`crate::store::balances`] for the true ones.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "balances")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub number: i64,
    pub id: Uuid,
    pub ledger_id: Uuid,
    pub account_id: Uuid,
    pub alias: String,
    pub key: String,
    pub asset_code: String,
    pub account_type: String,
    pub direction: Direction,
    pub allow_sending: bool,
    pub allow_receiving: bool,
    pub version: i64,
    pub available: Amount,
    pub on_hold: Amount,
    pub overdraft_used: Amount,
    pub created_at: Time,
    pub updated_at: Time,
    pub deleted_at: Option<Time>,
}

crate::store::tables::stands_alone!();

impl Model {
    pub(super) fn default_of(account: &account::Model) -> ActiveModel {
        let balance = Self {
            number: 0,
            id: Uuid::now_v7(),
            ledger_id: account.ledger_id,
            account_id: account.id,
            alias: account.alias.clone(),
            key: DEFAULT_KEY.into(),
            asset_code: account.asset_code.clone(),
            account_type: account.r#type.clone(),
            direction: if account.r#type == EXTERNAL { Direction::Debit } else { Direction::Credit },
            allow_sending: true,
            allow_receiving: true,
            version: 0,
            available: Amount::ZERO,
            on_hold: Amount::ZERO,
            overdraft_used: Amount::ZERO,
            created_at: account.created_at,
            updated_at: account.created_at,
            deleted_at: None,
        };
        ActiveModel { number: NotSet, ..balance.into_active_model() }
    }

    pub fn identity(&self) -> Arc<Identity> {
        Arc::new(Identity {
            number: self.number,
            id: self.id,
            account_id: self.account_id,
            address: Address { alias: self.alias.clone(), key: self.key.clone() },
            direction: self.direction,
            is_external: self.account_type == EXTERNAL,
        })
    }
}

/// What an account has under one key. It includes every posting that has been acknowledged.
#[derive(Object, Serialize)]
#[oai(rename = "Balance", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct View {
    id: Uuid,
    organization_id: Uuid,
    ledger_id: Uuid,
    account_id: Uuid,
    alias: String,
    key: String,
    asset_code: String,
    account_type: String,
    /// The side that raises `available`.
    direction: Direction,
    available: Amount,
    on_hold: Amount,
    overdraft_used: Amount,
    /// How many operations the balance has had.
    version: i64,
    position: NetPosition,
    allow_sending: bool,
    allow_receiving: bool,
    created_at: Time,
    updated_at: Time,
    #[oai(nullable)]
    deleted_at: Option<Time>,
}

#[derive(Object, Serialize)]
#[oai(rename = "Position", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
struct NetPosition {
    available: Amount,
    on_hold: Amount,
    overdraft_limit_available: Amount,
}

impl View {
    fn new(ledger: &InLedger, (row, Balance { position, .. }): (Model, Balance)) -> Self {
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
            position: NetPosition {
                available: position.available,
                on_hold: position.on_hold,
                overdraft_limit_available: Amount::ZERO,
            },
            allow_sending: row.allow_sending,
            allow_receiving: row.allow_receiving,
            created_at: row.created_at,
            updated_at: row.updated_at,
            deleted_at: row.deleted_at,
        }
    }
}

impl Listed for View {
    const PAGING: Paging = Paging::Cursor;
    const HAS_METADATA: bool = false;
}

pub fn all(ledger: &InLedger) -> Select<Entity> {
    Entity::find().filter(Column::LedgerId.eq(ledger.id)).filter(Column::DeletedAt.is_null())
}

async fn read(ledger: &InLedger, select: Select<Entity>) -> Result<Vec<View>> {
    let unrecorded = ledger.tenant.journals.unrecorded(ledger.id).await?;
    let mut found = balances::read(ledger.reader(), select).await?;
    unrecorded.advance(found.iter_mut().map(|(_, balance)| balance));
    Ok(found.into_iter().map(|balance| View::new(ledger, balance)).collect())
}

async fn list(ledger: &InLedger, listing: Listing<View>, select: Select<Entity>) -> Result<Reply<Page<View>>> {
    let views = read(ledger, listing.narrow(select)).await?;
    Ok(Reply::serialized(&listing.wrap(views, |view| view.id)))
}

async fn by_alias(at: &At, alias: &str) -> Result<Reply<Page<View>>> {
    let ledger = at.ledger().await?;
    let views = read(&ledger, all(&ledger).filter(Column::Alias.eq(alias)).order_by_asc(Column::Id)).await?;
    Ok(Reply::serialized(&Page::whole(views)))
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Balances")]
impl Routes {
    /// List a ledger's balances
    #[oai(path = "/:organization_id/ledgers/:ledger_id/balances", method = "get", operation_id = "listBalances")]
    async fn list(&self, at: At, listing: Listing<View>) -> Result<Reply<Page<View>>> {
        let ledger = at.ledger().await?;
        list(&ledger, listing, all(&ledger)).await
    }

    /// Get a balance
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/balances/:balance_id",
        method = "get",
        operation_id = "getBalance"
    )]
    async fn get(&self, at: At) -> Result<Reply<View>> {
        let (id, ledger) = (at.id(2)?, at.ledger().await?);
        let found = read(&ledger, all(&ledger).filter(Column::Id.eq(id))).await?.pop();
        Ok(Reply::serialized(&found.ok_or_else(|| Code::NotFound.because(format!("There is no balance {id} here.")))?))
    }

    /// List an account's balances
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/balances",
        method = "get",
        operation_id = "listAccountBalances"
    )]
    async fn list_of_account(&self, at: At, listing: Listing<View>) -> Result<Reply<Page<View>>> {
        let (ledger, account) = account::Model::at(&at).await?;
        list(&ledger, listing, all(&ledger).filter(Column::AccountId.eq(account.id))).await
    }

    /// Get all balances of an alias
    ///
    /// An unknown alias has none.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/alias/:alias/balances",
        method = "get",
        operation_id = "listBalancesByAlias"
    )]
    async fn list_by_alias(&self, at: At) -> Result<Reply<Page<View>>> {
        by_alias(&at, at.text(2)).await
    }

    /// Get the balances of an asset's external account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/external/:code/balances",
        method = "get",
        operation_id = "listExternalBalances"
    )]
    async fn list_external(&self, at: At) -> Result<Reply<Page<View>>> {
        by_alias(&at, &external_alias(at.text(2))).await
    }
}
