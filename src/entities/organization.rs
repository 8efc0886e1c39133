//! Organizations, which own ledgers and may form a hierarchy.

use std::sync::Arc;

use sea_orm::{FromJsonQueryResult, QueryOrder};
use serde::{Deserialize, Serialize};

use super::ledger;
use super::prelude::*;
use crate::tenancy::{InOrganization, Tenant};

/// The most ancestors that an organization may have.
const DEPTH_MAX: usize = 100;

/// A legal entity that keeps ledgers.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "organizations")]
#[oai(rename = "Organization", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: OrganizationId,
    #[oai(skip)]
    pub tenant_id: String,
    #[oai(nullable)]
    pub parent_organization_id: Option<OrganizationId>,
    pub legal_name: String,
    #[oai(skip)]
    pub search_legal_name: String,
    pub legal_document: String,
    #[oai(nullable)]
    pub doing_business_as: Option<String>,
    #[oai(skip)]
    pub search_doing_business_as: Option<String>,
    pub address: Address,
    pub status: Status,
    #[oai(skip_serializing_if_is_none)]
    pub metadata: Option<Metadata>,
    pub created_at: Time,
    pub updated_at: Time,
    #[oai(nullable)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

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
    #[oai(skip_serializing_if_is_none, validator(max_length = 256))]
    description: Option<String>,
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
    parent_organization_id: Option<OrganizationId>,
    address: Option<Address>,
    status: Option<Status>,
    metadata: Option<Metadata>,
}

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct OrganizationPatch {
    #[oai(validator(max_length = 256))]
    legal_name: Option<String>,
    #[oai(validator(max_length = 256))]
    doing_business_as: Option<String>,
    #[oai(nullable)]
    parent_organization_id: MaybeUndefined<OrganizationId>,
    address: Option<Address>,
    status: Option<Status>,
    metadata: MaybeUndefined<Metadata>,
}

impl Listed for Model {
    const NAME: Option<Folded> = Some(Folded::Stored("search_legal_name"));
    const FILTERS: &[Filter] = &[
        Filter::prefix("legal_name", Folded::Stored("search_legal_name")),
        Filter::prefix("doing_business_as", Folded::Stored("search_doing_business_as")),
        Filter::exact("legal_document"),
        Filter::status(&["ACTIVE", "INACTIVE"]),
    ];
}

impl Resource for Model {
    type Table = Entity;
    type Id = OrganizationId;
    type Scope = Arc<Tenant>;
    type New = NewOrganization;

    const NOUN: &str = "organization";

    async fn build(
        change: &Change,
        tenant: &Arc<Tenant>,
        new: NewOrganization,
        id: OrganizationId,
        now: Time,
    ) -> Result<Self> {
        let address = new.address.unwrap_or_default();
        address.check()?;
        check_parent(change, tenant, id, new.parent_organization_id).await?;
        Ok(Self {
            id,
            tenant_id: tenant.id.clone(),
            parent_organization_id: new.parent_organization_id,
            search_legal_name: search_form(&new.legal_name),
            legal_name: new.legal_name,
            legal_document: new.legal_document,
            search_doing_business_as: new.doing_business_as.as_deref().map(search_form),
            doing_business_as: new.doing_business_as,
            address,
            status: Status::or_active(new.status),
            metadata: Metadata::stored(new.metadata),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }

    async fn before_delete(&self, change: &mut Change, tenant: &Arc<Tenant>) -> Result<()> {
        crud::refuse_if_used::<Self>(change, tenant, Column::ParentOrganizationId.eq(self.id), Code::InUse).await?;
        let organization = InOrganization { tenant: tenant.clone(), id: self.id };
        let ledgers = crud::all::<ledger::Model>(&organization).order_by_asc(ledger::Column::Id);
        for ledger in ledgers.all(&change.db).await? {
            crud::remove(change, &organization, ledger).await?;
        }
        Ok(())
    }
}

impl Patch<Model> for OrganizationPatch {
    async fn apply(self, row: &mut Model, change: &Change, tenant: &Arc<Tenant>) -> Result<()> {
        patch_text(&mut row.legal_name, self.legal_name);
        row.doing_business_as = self.doing_business_as.or(row.doing_business_as.take());
        row.search_legal_name = search_form(&row.legal_name);
        row.search_doing_business_as = row.doing_business_as.as_deref().map(search_form);
        row.status.replace(self.status);
        if let Some(address) = self.address.filter(|address| *address != Address::default()) {
            address.check()?;
            row.address = address;
        }
        check_parent(change, tenant, row.id, self.parent_organization_id.value().copied()).await?;
        self.parent_organization_id.update_to(&mut row.parent_organization_id);
        Metadata::merge(&mut row.metadata, self.metadata)
    }
}

impl Address {
    fn check(&self) -> Result<()> {
        // The library takes any case, and Kosovo's XK, which ISO has not assigned.
        let is_code = celes::Country::from_alpha2(&self.country).is_ok_and(|country| country.alpha2 == self.country);
        if *self != Self::default() && (!is_code || self.country == "XK") {
            return Err(Code::InvalidCountry.field("address.country", "must be an upper-case ISO 3166-1 alpha-2 code"));
        }
        Ok(())
    }
}

/// Refuses a parent that does not exist, would make a cycle, or has too many ancestors.
async fn check_parent(
    change: &Change,
    tenant: &Arc<Tenant>,
    id: OrganizationId,
    mut parent: Option<OrganizationId>,
) -> Result<()> {
    const FIELD: &str = "parentOrganizationId";
    for _ in 0..=DEPTH_MAX {
        let Some(above) = parent else { return Ok(()) };
        if above == id {
            return Err(Code::OwnAncestor.field(FIELD, "is this organization, or one below it"));
        }
        let above: Model = crud::referenced(change, tenant, above, FIELD, Code::UnknownParentOrganization).await?;
        parent = above.parent_organization_id;
    }
    Err(Code::InvalidField.field(FIELD, format!("has more than {DEPTH_MAX} organizations above it")))
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1", tag = "Tag::Organizations")]
impl Routes {
    /// Create an organization
    #[oai(path = "/organizations", method = "post", operation_id = "createOrganization")]
    async fn create(&self, path: RequestPath, body: Body<NewOrganization>) -> Result<Created<Model>> {
        create::one(path, body).await
    }

    /// List organizations
    #[oai(path = "/organizations", method = "get", operation_id = "listOrganizations")]
    async fn list(&self, path: RequestPath, listing: Listing<Model>) -> Result<Reply<Page<Model>>> {
        crud::list(path, listing).await
    }

    /// Get an organization
    #[oai(path = "/organizations/:organization_id", method = "get", operation_id = "getOrganization")]
    async fn get(&self, path: RequestPath) -> Result<Reply<Model>> {
        crud::get(path).await
    }

    /// Count organizations
    #[oai(path = "/organizations/metrics/count", method = "head", operation_id = "countOrganizations")]
    async fn count(&self, path: RequestPath, listing: Listing<Counted<Model>>) -> Result<Count> {
        crud::count(path, listing).await
    }

    /// Change an organization
    #[oai(path = "/organizations/:organization_id", method = "patch", operation_id = "updateOrganization")]
    async fn update(&self, path: RequestPath, body: Body<OrganizationPatch>) -> Result<Reply<Model>> {
        crud::update(path, body).await
    }

    /// Delete an organization
    ///
    /// Its ledgers go with it, so none of them may hold money.
    #[oai(path = "/organizations/:organization_id", method = "delete", operation_id = "deleteOrganization")]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        crud::delete::<Model>(path).await
    }
}
