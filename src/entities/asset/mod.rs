//! Assets: the currencies and other units that a ledger counts in.

mod scale;

use super::account;
use super::prelude::*;
use crate::posting::{CURRENCY, EXTERNAL};
use crate::values::currency;

const TYPES: [&str; 4] = [CURRENCY, "crypto", "commodity", "others"];

/// A unit that a ledger counts in.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "assets")]
#[oai(rename = "Asset", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub name: String,
    pub r#type: String,
    pub code: String,
    #[oai(skip_serializing_if_is_none)]
    pub scale: Option<i16>,
    /// The posting after which the scale holds, if it was set later.
    #[oai(skip)]
    pub scaled_after: Option<PostingId>,
    pub status: Status,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

#[derive(Object)]
pub struct NewAsset {
    #[oai(validator(max_length = 256))]
    name: String,
    /// `currency`, `crypto`, `commodity` or `others`.
    r#type: String,
    /// Upper-case letters. A currency's code is from ISO 4217.
    #[oai(validator(max_length = 100))]
    code: String,
    /// The decimals that its amounts may have. Shares are then rounded to them. Once set, it cannot be changed.
    #[oai(validator(minimum(value = "0"), maximum(value = "30")))]
    scale: Option<i16>,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct AssetPatch {
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    /// For an asset that has none. Its balances and open holds must have no more decimals.
    #[oai(validator(minimum(value = "0"), maximum(value = "30")))]
    scale: Option<i16>,
    status: Option<Status>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const NAME: Option<Folded> = Some(Folded::Ascii("name"));
    const FILTERS: &[Filter] = &[Filter::status(&["ACTIVE", "INACTIVE"])];
}

impl Resource for Model {
    type Table = Entity;
    type Id = Uuid;
    type Scope = InLedger;
    type New = NewAsset;

    const NOUN: &str = "asset";
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "name or code", refusal: Code::AssetTaken });

    async fn build(_: &Change, ledger: &InLedger, new: NewAsset, id: Uuid, now: Time) -> Result<Self> {
        if !TYPES.contains(&new.r#type.as_str()) {
            return Err(Code::InvalidAssetType.field("type", format!("must be one of {}", TYPES.join(", "))));
        }
        check_code("code", &new.code)?;
        if new.r#type == CURRENCY && !currency::is_known(&new.code) {
            return Err(Code::UnknownCurrency.field("code", "is not an ISO 4217 currency"));
        }
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: new.name,
            r#type: new.r#type,
            code: new.code,
            scale: new.scale,
            scaled_after: None,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn after_insert(assets: &[&Self], change: &mut Change, ledger: &InLedger) -> Result<()> {
        for asset in assets {
            create::insert(change, ledger, account::Model::external(asset)).await?;
        }
        Ok(())
    }

    async fn before_delete(&self, change: &mut Change, ledger: &InLedger) -> Result<()> {
        let in_asset = || account::Column::AssetCode.eq(&self.code);
        let not_external = in_asset().and(account::Column::Type.ne(EXTERNAL));
        crud::refuse_if_used::<account::Model>(change, ledger, not_external, Code::InUse).await?;
        for external in crud::all::<account::Model>(ledger).filter(in_asset()).all(&change.db).await? {
            crud::remove(change, ledger, external).await?;
        }
        Ok(())
    }
}

impl Patch<Model> for AssetPatch {
    async fn apply(self, row: &mut Model, change: &Change, ledger: &InLedger) -> Result<()> {
        patch_text(&mut row.name, self.name);
        row.status.replace(self.status);
        Metadata::merge(&mut row.metadata, self.metadata)?;
        match self.scale {
            Some(scale) => scale::set(row, scale, change, ledger).await,
            None => Ok(()),
        }
    }
}

pub(super) fn check_code(field: &str, code: &str) -> Result<()> {
    if !code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        return Err(Code::NotLetters.field(field, "must have only the letters A to Z"));
    }
    if !code.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return Err(Code::NotUpperCase.field(field, "must be in upper case"));
    }
    Ok(())
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Assets")]
impl Routes {
    /// Create an asset
    ///
    /// Also creates the account `@external/<code>`, through which the asset enters and leaves the ledger.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/assets", method = "post", operation_id = "createAsset")]
    async fn create(&self, path: RequestPath, body: Body<NewAsset>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List assets
    #[oai(path = "/:organization_id/ledgers/:ledger_id/assets", method = "get", operation_id = "listAssets")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get an asset
    #[oai(path = "/:organization_id/ledgers/:ledger_id/assets/:asset_id", method = "get", operation_id = "getAsset")]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Count assets
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/assets/metrics/count",
        method = "head",
        operation_id = "countAssets"
    )]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<Model>>) -> Result<Count> {
        crud::count(path, listing).await
    }

    /// Change an asset
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/assets/:asset_id",
        method = "patch",
        operation_id = "updateAsset"
    )]
    async fn update(&self, path: RequestPath, body: Body<AssetPatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete an asset
    ///
    /// Its external accounts go with it. No other account may hold it.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/assets/:asset_id",
        method = "delete",
        operation_id = "deleteAsset"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
