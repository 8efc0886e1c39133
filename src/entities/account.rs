use poem_openapi::{Object, OpenApi};
use sea_orm::DatabaseTransaction;
use sea_orm::entity::prelude::*;

use super::crud::{self, Resource};
use super::{Status, asset, balance};
use crate::api::{At, Body, Created, Filter, Listed, Listing, Page, Reply, Tag};
use crate::error::{Code, Result};
use crate::tenancy::{InLedger, Tenant};
use crate::values::{Metadata, Time};

/// The type of an account that stands for the world outside the ledger.
pub const EXTERNAL: &str = "external";

pub fn external_alias(asset_code: &str) -> String {
    format!("@external/{asset_code}")
}

/// Holds one asset, in one or more balances.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "accounts")]
#[oai(rename = "Account", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: Uuid,
    pub ledger_id: Uuid,
    pub name: String,
    pub alias: String,
    pub r#type: String,
    pub asset_code: String,
    #[oai(nullable)]
    pub parent_account_id: Option<Uuid>,
    #[oai(nullable)]
    pub entity_id: Option<String>,
    #[oai(nullable)]
    pub portfolio_id: Option<Uuid>,
    #[oai(nullable)]
    pub segment_id: Option<Uuid>,
    pub blocked: bool,
    pub status: Status,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::stands_alone!();

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewAccount {
    #[oai(validator(max_length = 100))]
    asset_code: String,
    /// Free text. An account of type `external` needs no funds.
    #[oai(validator(max_length = 256))]
    r#type: String,
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    /// How transactions name the account: letters, digits and `@:_-`. By default its id.
    #[oai(validator(max_length = 100))]
    alias: Option<String>,
    parent_account_id: Option<Uuid>,
    #[oai(validator(max_length = 256))]
    entity_id: Option<String>,
    portfolio_id: Option<Uuid>,
    segment_id: Option<Uuid>,
    /// A blocked account neither sends nor receives.
    blocked: Option<bool>,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

impl Listed for Model {
    const FILTERS: &[Filter] = &[
        Filter::prefix("name"),
        Filter::prefix("alias"),
        Filter::id("portfolio_id"),
        Filter::id("segment_id"),
        Filter::id("parent_account_id"),
        Filter::exact("entity_id"),
        Filter::exact("asset_code"),
        Filter::exact("type"),
        Filter::flag("blocked"),
        Filter::status(&["ACTIVE", "INACTIVE", "BLOCKED"]),
    ];
}

impl Resource for Model {
    type Table = Entity;
    type Scope = InLedger;
    type New = NewAccount;

    const NOUN: &str = "account";
    const TAKEN: Option<(Code, &str)> = Some((Code::AliasTaken, "alias"));

    async fn build(db: &DatabaseTransaction, ledger: &InLedger, new: NewAccount, id: Uuid, now: Time) -> Result<Self> {
        let alias = match new.alias.filter(|alias| !alias.is_empty()) {
            None if new.r#type == EXTERNAL => {
                return Err(Code::MissingField.field("alias", "is required for an external account"));
            }
            None => id.to_string(),
            Some(alias) => check_alias(alias)?,
        };
        if crud::find::<asset::Model>(db, ledger, asset::Column::Code.eq(&new.asset_code)).await?.is_none() {
            return Err(Code::UnknownAsset.field("assetCode", "names no asset of this ledger"));
        }
        if let Some(parent) = new.parent_account_id {
            let parent = crud::find::<Self>(db, ledger, Column::Id.eq(parent)).await?;
            let parent = parent.ok_or_else(|| {
                Code::InvalidParentAccount.field("parentAccountId", "names no account of this ledger")
            })?;
            if parent.asset_code != new.asset_code {
                return Err(Code::ParentInOtherAsset.field("parentAccountId", format!("holds {}", parent.asset_code)));
            }
        }
        if new.portfolio_id.is_some() {
            return Err(Code::UnknownPortfolio.field("portfolioId", "names no portfolio of this ledger"));
        }
        if new.segment_id.is_some() {
            return Err(Code::UnknownSegment.field("segmentId", "names no segment of this ledger"));
        }
        let name = new.name.filter(|name| !name.is_empty());
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: name.unwrap_or_else(|| format!("{} {} account", new.asset_code, new.r#type)),
            alias,
            r#type: new.r#type,
            asset_code: new.asset_code,
            parent_account_id: new.parent_account_id,
            entity_id: new.entity_id,
            portfolio_id: new.portfolio_id,
            segment_id: new.segment_id,
            blocked: new.blocked.unwrap_or_default(),
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn accompany(&self, db: &DatabaseTransaction, _: &Tenant) -> Result<()> {
        balance::Entity::insert(balance::Model::default_of(self)).exec_without_returning(db).await?;
        Ok(())
    }
}

fn check_alias(alias: String) -> Result<String> {
    if alias.contains(&external_alias("")) {
        return Err(Code::InvalidField.field("alias", "must not contain `@external/`, which is kept for assets"));
    }
    if !alias.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"@:_-".contains(&byte)) {
        return Err(Code::InvalidAlias.field("alias", "must have only letters, digits and `@:_-`"));
    }
    Ok(alias)
}

impl Model {
    pub(super) fn external(asset: &asset::Model) -> Self {
        Self {
            id: Uuid::now_v7(),
            organization_id: asset.organization_id,
            ledger_id: asset.ledger_id,
            name: format!("External {}", asset.code),
            alias: external_alias(&asset.code),
            r#type: EXTERNAL.into(),
            asset_code: asset.code.clone(),
            parent_account_id: None,
            entity_id: None,
            portfolio_id: None,
            segment_id: None,
            blocked: false,
            status: Status { code: EXTERNAL.into(), description: None },
            metadata: None,
            created_at: asset.created_at,
            updated_at: asset.created_at,
            deleted_at: None,
        }
    }

    /// The account that the third id of the path names.
    pub async fn at(at: &At) -> Result<(InLedger, Self)> {
        let (id, ledger) = (at.id(2)?, at.ledger().await?);
        let found = crud::find(ledger.reader(), &ledger, Column::Id.eq(id)).await?;
        Ok((ledger, found.ok_or_else(|| Code::NotFound.because(format!("There is no account {id} here.")))?))
    }
}

async fn by_alias(at: &At, alias: &str) -> Result<Reply<Model>> {
    let ledger = at.ledger().await?;
    let found: Option<Model> = crud::find(ledger.reader(), &ledger, Column::Alias.eq(alias)).await?;
    Ok(Reply::of(&found.ok_or_else(|| Code::UnknownAlias.because(format!("This ledger has no account `{alias}`.")))?))
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Accounts")]
impl Routes {
    /// Create an account
    ///
    /// It starts with one empty balance, whose key is `default`.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/accounts", method = "post", operation_id = "createAccount")]
    async fn create(&self, at: At, body: Body<NewAccount>) -> Result<Created<Model>> {
        crud::create(at, body).await
    }

    /// List accounts
    #[oai(path = "/:organization_id/ledgers/:ledger_id/accounts", method = "get", operation_id = "listAccounts")]
    async fn list(&self, at: At, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(at, listing).await
    }

    /// Get an account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id",
        method = "get",
        operation_id = "getAccount"
    )]
    async fn get(&self, at: At) -> Result<Reply<Model>> {
        crud::get(at).await
    }

    /// Get an account by its alias
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/alias/:alias",
        method = "get",
        operation_id = "getAccountByAlias"
    )]
    async fn get_by_alias(&self, at: At) -> Result<Reply<Model>> {
        by_alias(&at, at.text(2)).await
    }

    /// Get an asset's external account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/external/:code",
        method = "get",
        operation_id = "getExternalAccount"
    )]
    async fn get_external(&self, at: At) -> Result<Reply<Model>> {
        by_alias(&at, &external_alias(at.text(2))).await
    }
}
