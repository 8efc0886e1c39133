use poem_openapi::{Object, OpenApi};
use sea_orm::DatabaseTransaction;
use sea_orm::entity::prelude::*;

use super::crud::{self, Resource};
use super::{Status, account};
use crate::api::{At, Body, Created, Listed, Listing, Page, Reply, Tag};
use crate::error::{Code, Result};
use crate::tenancy::{InLedger, Tenant};
use crate::values::{Metadata, Time};

const TYPES: [&str; 4] = ["currency", "crypto", "commodity", "others"];

/// A unit that a ledger counts in.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "assets")]
#[oai(rename = "Asset", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: Uuid,
    pub ledger_id: Uuid,
    pub name: String,
    pub r#type: String,
    pub code: String,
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
pub struct NewAsset {
    #[oai(validator(max_length = 256))]
    name: String,
    /// `currency`, `crypto`, `commodity` or `others`.
    r#type: String,
    /// Upper-case letters. A currency's code is from ISO 4217.
    #[oai(validator(max_length = 100))]
    code: String,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

impl Listed for Model {}

impl Resource for Model {
    type Table = Entity;
    type Scope = InLedger;
    type New = NewAsset;

    const NOUN: &str = "asset";
    const TAKEN: Option<(Code, &str)> = Some((Code::AssetTaken, "name or code"));

    async fn build(_: &DatabaseTransaction, ledger: &InLedger, new: NewAsset, id: Uuid, now: Time) -> Result<Self> {
        if !TYPES.contains(&new.r#type.as_str()) {
            return Err(Code::InvalidAssetType.field("type", format!("must be one of {}", TYPES.join(", "))));
        }
        if !new.code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            return Err(Code::NotLetters.field("code", "must have only the letters A to Z"));
        }
        if !new.code.bytes().all(|byte| byte.is_ascii_uppercase()) {
            return Err(Code::NotUpperCase.field("code", "must be in upper case"));
        }
        if new.r#type == "currency" && iso_currency::Currency::from_code(&new.code).is_none() {
            return Err(Code::UnknownCurrency.field("code", "is not an ISO 4217 currency"));
        }
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: new.name,
            r#type: new.r#type,
            code: new.code,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn accompany(&self, db: &DatabaseTransaction, tenant: &Tenant) -> Result<()> {
        crud::insert(db, tenant, &account::Model::external(self)).await
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Assets")]
impl Routes {
    /// Create an asset
    ///
    /// Also creates the account `@external/<code>`, through which the asset enters and leaves the ledger.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/assets", method = "post", operation_id = "createAsset")]
    async fn create(&self, at: At, body: Body<NewAsset>) -> Result<Created<Model>> {
        crud::create(at, body).await
    }

    /// List assets
    #[oai(path = "/:organization_id/ledgers/:ledger_id/assets", method = "get", operation_id = "listAssets")]
    async fn list(&self, at: At, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(at, listing).await
    }

    /// Get an asset
    #[oai(path = "/:organization_id/ledgers/:ledger_id/assets/:asset_id", method = "get", operation_id = "getAsset")]
    async fn get(&self, at: At) -> Result<Reply<Model>> {
        crud::get(at).await
    }
}
