use poem_openapi::{Object, OpenApi};
use sea_orm::DatabaseTransaction;
use sea_orm::entity::prelude::*;

use super::Status;
use super::crud::{self, Resource};
use crate::api::{At, Body, Created, Filter, Listed, Listing, Page, Reply, Tag};
use crate::error::{Code, Result};
use crate::store::tables::journal;
use crate::tenancy::{InOrganization, Tenant};
use crate::values::{Metadata, Time};

/// A set of books. Money never moves between ledgers.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "ledgers")]
#[oai(rename = "Ledger", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub organization_id: Uuid,
    pub name: String,
    /// In lower case, which SQLite could work out for ASCII only.
    #[oai(skip)]
    pub folded_name: String,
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
pub struct NewLedger {
    /// Unique in the organization, ignoring case.
    #[oai(validator(max_length = 256))]
    name: String,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

impl Listed for Model {
    const FILTERS: &[Filter] = &[Filter::prefix("name"), Filter::status(&["ACTIVE", "INACTIVE"])];
}

impl Resource for Model {
    type Table = Entity;
    type Scope = InOrganization;
    type New = NewLedger;

    const NOUN: &str = "ledger";
    const TAKEN: Option<(Code, &str)> = Some((Code::LedgerNameTaken, "name"));

    async fn build(
        _: &DatabaseTransaction,
        organization: &InOrganization,
        new: NewLedger,
        id: Uuid,
        now: Time,
    ) -> Result<Self> {
        Ok(Self {
            id,
            organization_id: organization.id,
            folded_name: new.name.to_lowercase(),
            name: new.name,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn accompany(&self, db: &DatabaseTransaction, tenant: &Tenant) -> Result<()> {
        journal::Entity::insert(journal::Model::empty(tenant.id.clone(), self.id)).exec_without_returning(db).await?;
        Ok(())
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Ledgers")]
impl Routes {
    /// Create a ledger
    #[oai(path = "/:organization_id/ledgers", method = "post", operation_id = "createLedger")]
    async fn create(&self, at: At, body: Body<NewLedger>) -> Result<Created<Model>> {
        crud::create(at, body).await
    }

    /// List an organization's ledgers
    #[oai(path = "/:organization_id/ledgers", method = "get", operation_id = "listLedgers")]
    async fn list(&self, at: At, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(at, listing).await
    }

    /// Get a ledger
    #[oai(path = "/:organization_id/ledgers/:ledger_id", method = "get", operation_id = "getLedger")]
    async fn get(&self, at: At) -> Result<Reply<Model>> {
        crud::get(at).await
    }
}
