//! Exchange rates between pairs of assets, which are kept for clients to look up.

use super::asset;
use super::prelude::*;

/// The most asset codes that the filter `to` may list.
const CODES_MAX: usize = 1000;

/// One `from` is worth `rate` × 10^-`scale` of `to`. It is kept for clients; transactions never use it.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "asset_rates")]
#[oai(rename = "AssetRate", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub external_id: Uuid,
    pub from: String,
    pub to: String,
    pub rate: i64,
    pub scale: i16,
    #[oai(nullable)]
    pub source: Option<String>,
    pub ttl: i64,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewAssetRate {
    #[oai(validator(max_length = 100))]
    from: String,
    #[oai(validator(max_length = 100))]
    to: String,
    rate: i64,
    #[oai(validator(minimum(value = "0"), maximum(value = "1000")))]
    scale: Option<i16>,
    #[oai(validator(max_length = 200))]
    source: Option<String>,
    /// Seconds for which clients may rely on it.
    #[oai(validator(minimum(value = "0")))]
    ttl: Option<i64>,
    /// By default the one that the pair has, or else a new one.
    external_id: Option<Uuid>,
    metadata: Option<Metadata>,
}

impl Listed for Model {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const FILTERS: &[Filter] = &[Filter::text("to", is_to_any_of)];
}

fn is_to_any_of(codes: &str) -> Result<Expr> {
    let codes = Vec::from_iter(codes.split(',').map(str::trim));
    if codes.len() > CODES_MAX {
        return Err(Code::InvalidParameter.field("to", format!("must have at most {CODES_MAX} codes")));
    }
    if codes.iter().any(|code| code.is_empty() || asset::check_code("to", code).is_err()) {
        return Err(Code::InvalidParameter.field("to", "must be codes in upper case, with commas between"));
    }
    Ok(Column::To.is_in(codes))
}

impl Resource for Model {
    type Table = Entity;
    type Id = Uuid;
    type Scope = InLedger;
    type New = NewAssetRate;

    const NOUN: &str = "asset rate";
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "`externalId`", refusal: Code::Taken });

    async fn build(_: &Change, ledger: &InLedger, new: NewAssetRate, id: Uuid, now: Time) -> Result<Self> {
        asset::check_code("from", &new.from)?;
        asset::check_code("to", &new.to)?;
        if new.rate <= 0 {
            let code = if new.rate == 0 { Code::MissingField } else { Code::InvalidField };
            return Err(code.field("rate", "must be above zero"));
        }
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            external_id: new.external_id.unwrap_or_else(Uuid::now_v7),
            from: new.from,
            to: new.to,
            rate: new.rate,
            scale: new.scale.unwrap_or_default(),
            source: new.source,
            ttl: new.ttl.unwrap_or_default(),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::AssetRates")]
impl Routes {
    /// Set the rate of a pair of assets
    #[oai(path = "/:organization_id/ledgers/:ledger_id/asset-rates", method = "put", operation_id = "setAssetRate")]
    async fn put(&self, path: RequestPath, body: Body<NewAssetRate>) -> Result<Created<Model>> {
        let Body(new) = body;
        let ledger = InLedger::of(&path, InLedger::UNKNOWN).await?;
        let mut change = Change::begin(&ledger, LockMode::Exclusive).await?;
        let sent_external_id = new.external_id;
        let sent_metadata = new.metadata.clone();
        let mut row = Model::build(&change, &ledger, new, Uuid::now_v7(), Time::now()).await?;
        match crud::find::<Model>(&change.db, &ledger, Column::From.eq(&row.from).and(Column::To.eq(&row.to))).await? {
            None => row = create::insert(&mut change, &ledger, row).await?,
            Some(old) => {
                row.id = old.id;
                row.created_at = old.created_at;
                row.external_id = sent_external_id.unwrap_or(old.external_id);
                row.metadata = old.metadata.clone();
                Metadata::merge(
                    &mut row.metadata,
                    sent_metadata.map_or(MaybeUndefined::Undefined, MaybeUndefined::Value),
                )?;
                crud::replace(&mut change, &ledger, &old, &mut row).await?;
            }
        }
        change.commit().await?;
        Ok(Reply::of(&row))
    }

    /// Get a rate by its external id
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/asset-rates/:external_id",
        method = "get",
        operation_id = "getAssetRate"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        let id: Uuid = path.id("external_id")?;
        let ledger = path.ledger().await?;
        let found = crud::find(ledger.reader(), &ledger, Column::ExternalId.eq(id)).await?;
        Ok(Reply::of(&found.ok_or_else(|| Code::NotFound.because(format!("There is no asset rate {id} here.")))?))
    }

    /// List the rates from an asset
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/asset-rates/from/:asset_code",
        method = "get",
        operation_id = "listAssetRates"
    )]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list_where(&path.ledger().await?, listing, Column::From.eq(path.text("asset_code"))).await
    }
}
