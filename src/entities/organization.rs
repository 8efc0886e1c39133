use std::sync::Arc;

use poem_openapi::{Object, OpenApi};
use sea_orm::entity::prelude::*;
use sea_orm::{DatabaseTransaction, FromJsonQueryResult};
use serde::{Deserialize, Serialize};

use super::Status;
use super::crud::{self, Resource};
use crate::api::{At, Body, Created, Filter, Listed, Listing, Page, Reply, Tag};
use crate::error::{Code, Result};
use crate::tenancy::Tenant;
use crate::values::{Metadata, Time};

/// A legal entity that keeps ledgers.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "organizations")]
#[oai(rename = "Organization", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    #[oai(skip)]
    pub tenant_id: String,
    #[oai(nullable)]
    pub parent_organization_id: Option<Uuid>,
    pub legal_name: String,
    pub legal_document: String,
    #[oai(nullable)]
    pub doing_business_as: Option<String>,
    pub address: Address,
    pub status: Status,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::stands_alone!();

#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
#[oai(rename_all = "camelCase")]
pub struct Address {
    #[oai(default, validator(max_length = 256))]
    line1: String,
    #[oai(nullable, validator(max_length = 256))]
    line2: Option<String>,
    #[oai(default, validator(max_length = 256))]
    zip_code: String,
    #[oai(default, validator(max_length = 256))]
    city: String,
    #[oai(default, validator(max_length = 256))]
    state: String,
    /// ISO 3166-1 alpha-2, in upper case. Any address needs one.
    #[oai(default, validator(max_length = 256))]
    country: String,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewOrganization {
    #[oai(validator(max_length = 256))]
    legal_name: String,
    #[oai(validator(max_length = 256))]
    legal_document: String,
    #[oai(validator(max_length = 256))]
    doing_business_as: Option<String>,
    parent_organization_id: Option<Uuid>,
    address: Option<Address>,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

impl Listed for Model {
    const FILTERS: &[Filter] = &[
        Filter::prefix("legal_name"),
        Filter::prefix("doing_business_as"),
        Filter::exact("legal_document"),
        Filter::status(&["ACTIVE", "INACTIVE"]),
    ];
}

impl Resource for Model {
    type Table = Entity;
    type Scope = Arc<Tenant>;
    type New = NewOrganization;

    const NOUN: &str = "organization";

    async fn build(
        db: &DatabaseTransaction,
        tenant: &Arc<Tenant>,
        new: NewOrganization,
        id: Uuid,
        now: Time,
    ) -> Result<Self> {
        let address = new.address.unwrap_or_default();
        if address != Address::default() && isocountry::CountryCode::for_alpha2(&address.country).is_err() {
            return Err(Code::InvalidCountry.field("address.country", "must be an upper-case ISO 3166-1 alpha-2 code"));
        }
        if let Some(parent) = new.parent_organization_id
            && crud::find::<Self>(db, tenant, Column::Id.eq(parent)).await?.is_none()
        {
            return Err(Code::UnknownParentOrganization.field("parentOrganizationId", "names no organization"));
        }
        Ok(Self {
            id,
            tenant_id: tenant.id.clone(),
            parent_organization_id: new.parent_organization_id,
            legal_name: new.legal_name,
            legal_document: new.legal_document,
            doing_business_as: new.doing_business_as,
            address,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1", tag = "Tag::Organizations")]
impl Routes {
    /// Create an organization
    #[oai(path = "/organizations", method = "post", operation_id = "createOrganization")]
    async fn create(&self, at: At, body: Body<NewOrganization>) -> Result<Created<Model>> {
        crud::create(at, body).await
    }

    /// List organizations
    #[oai(path = "/organizations", method = "get", operation_id = "listOrganizations")]
    async fn list(&self, at: At, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(at, listing).await
    }

    /// Get an organization
    #[oai(path = "/organizations/:organization_id", method = "get", operation_id = "getOrganization")]
    async fn get(&self, at: At) -> Result<Reply<Model>> {
        crud::get(at).await
    }
}
