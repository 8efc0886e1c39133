//! Portfolios, which group accounts by their owner.

use super::account;
use super::prelude::*;

/// A group of accounts, such as one customer's.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "portfolios")]
#[oai(rename = "Portfolio", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: PortfolioId,
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
    pub name: String,
    #[oai(skip_serializing_if_is_none)]
    pub entity_id: Option<String>,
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
#[oai(rename_all = "camelCase")]
pub struct NewPortfolio {
    #[oai(validator(max_length = 256))]
    name: String,
    /// Its owner in another system. New accounts take it as their own.
    #[oai(validator(max_length = 256))]
    entity_id: Option<String>,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct PortfolioPatch {
    #[oai(validator(max_length = 256))]
    name: Option<String>,
    #[oai(validator(max_length = 256))]
    entity_id: Option<String>,
    status: Option<Status>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const NAME: Option<Folded> = Some(Folded::Ascii("name"));
    const FILTERS: &[Filter] = &[Filter::exact("entity_id"), Filter::status(&["ACTIVE", "INACTIVE", "BLOCKED"])];
}

impl Resource for Model {
    type Table = Entity;
    type Id = PortfolioId;
    type Scope = InLedger;
    type New = NewPortfolio;

    const NOUN: &str = "portfolio";

    async fn build(_: &Change, ledger: &InLedger, new: NewPortfolio, id: PortfolioId, now: Time) -> Result<Self> {
        Ok(Self {
            id,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            name: new.name,
            entity_id: new.entity_id,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn before_delete(&self, change: &mut Change, ledger: &InLedger) -> Result<()> {
        crud::refuse_if_used::<account::Model>(change, ledger, account::Column::PortfolioId.eq(self.id), Code::InUse)
            .await
    }
}

impl Patch<Model> for PortfolioPatch {
    async fn apply(self, row: &mut Model, _: &Change, _: &InLedger) -> Result<()> {
        patch_text(&mut row.name, self.name);
        row.entity_id = self.entity_id.or(row.entity_id.take());
        row.status.replace(self.status);
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Portfolios")]
impl Routes {
    /// Create a portfolio
    #[oai(path = "/:organization_id/ledgers/:ledger_id/portfolios", method = "post", operation_id = "createPortfolio")]
    async fn create(&self, path: RequestPath, body: Body<NewPortfolio>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List portfolios
    #[oai(path = "/:organization_id/ledgers/:ledger_id/portfolios", method = "get", operation_id = "listPortfolios")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Count portfolios
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/portfolios/metrics/count",
        method = "head",
        operation_id = "countPortfolios"
    )]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<Model>>) -> Result<Count> {
        crud::count(path, listing).await
    }

    /// Get a portfolio
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/portfolios/:portfolio_id",
        method = "get",
        operation_id = "getPortfolio"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Change a portfolio
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/portfolios/:portfolio_id",
        method = "patch",
        operation_id = "updatePortfolio"
    )]
    async fn update(&self, path: RequestPath, body: Body<PortfolioPatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete a portfolio
    ///
    /// It must have no accounts.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/portfolios/:portfolio_id",
        method = "delete",
        operation_id = "deletePortfolio"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
