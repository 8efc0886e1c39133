//! Metadata indexes, as Midaz's API has them. They are only records, since every metadata key is indexed anyway.

use std::sync::Arc;

use poem_openapi::param::Query;
use sea_orm::{QueryOrder, QuerySelect};

use super::prelude::*;
use crate::tenancy::Tenant;

const ENTITIES: [&str; 11] = [
    "organization",
    "ledger",
    "asset",
    "portfolio",
    "segment",
    "account",
    "account_type",
    "transaction",
    "operation",
    "operation_route",
    "transaction_route",
];
/// The most indexes that one tenant may have. Their list is not paged.
const INDEXES_MAX: u64 = 1000;

/// A record that a client asked for an index. Every metadata key is indexed, with or without one.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "metadata_indexes")]
#[oai(rename = "MetadataIndex", rename_all = "camelCase")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    #[oai(skip)]
    pub id: Uuid,
    #[oai(skip)]
    pub tenant_id: String,
    pub index_name: String,
    pub entity_name: String,
    pub metadata_key: String,
    pub unique: bool,
    pub sparse: bool,
    pub created_at: Time,
    #[oai(skip)]
    pub updated_at: Time,
    #[oai(skip)]
    pub deleted_at: Option<Time>,
}

crate::store::tables::no_relations!();

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewMetadataIndex {
    /// Letters, digits and `_.-`.
    #[oai(validator(max_length = 100))]
    metadata_key: String,
    /// Only false is accepted.
    unique: Option<bool>,
    sparse: Option<bool>,
}

impl Listed for Model {}

impl Resource for Model {
    type Table = Entity;
    type Id = Uuid;
    type Scope = Arc<Tenant>;
    type New = (String, NewMetadataIndex);

    const NOUN: &str = "metadata index";
    const UNIQUE: Option<Uniqueness> = Some(Uniqueness { fields: "entity and key", refusal: Code::Taken });

    async fn build(
        change: &Change,
        tenant: &Arc<Tenant>,
        (entity_name, new): Self::New,
        id: Uuid,
        now: Time,
    ) -> Result<Self> {
        if !new.metadata_key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte)) {
            return Err(Code::InvalidField.field("metadataKey", "must have only letters, digits and `_.-`"));
        }
        if new.unique == Some(true) {
            return Err(Code::InvalidField.field("unique", "is not supported: use an idempotency key or an alias"));
        }
        if crud::all::<Self>(tenant).count(&change.db).await? >= INDEXES_MAX {
            return Err(Code::BadRequest.because(format!("A tenant may have {INDEXES_MAX} metadata indexes.")));
        }
        Ok(Self {
            id,
            tenant_id: tenant.id.clone(),
            index_name: format!("metadata.{}_1", new.metadata_key),
            entity_name,
            metadata_key: new.metadata_key,
            unique: false,
            sparse: new.sparse.unwrap_or(true),
            created_at: now,
            updated_at: now,
            deleted_at: None,
        })
    }
}

fn checked_entity_name(name: &str) -> Result<String> {
    if !ENTITIES.contains(&name) {
        return Err(Code::InvalidIndexEntity.field("entity_name", format!("must be one of {}", ENTITIES.join(", "))));
    }
    Ok(name.into())
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/settings", tag = "Tag::Settings")]
impl Routes {
    /// Record a metadata index
    #[oai(path = "/metadata-indexes/entities/:entity_name", method = "post", operation_id = "createMetadataIndex")]
    async fn create(&self, path: RequestPath, body: Body<NewMetadataIndex>) -> Result<Created<Model>> {
        let new = (checked_entity_name(path.text("entity_name"))?, body.0);
        create::one(path, Body(new)).await
    }

    /// List metadata indexes
    #[oai(path = "/metadata-indexes", method = "get", operation_id = "listMetadataIndexes")]
    async fn list(&self, path: RequestPath, entity_name: Query<Option<String>>) -> Result<Reply<Vec<Model>>> {
        let mut select = crud::all::<Model>(&path.tenant);
        if let Some(name) = entity_name.as_deref() {
            select = select.filter(Column::EntityName.eq(checked_entity_name(name)?));
        }
        let select = select.order_by_asc(Column::Id).limit(INDEXES_MAX);
        Ok(Reply::of(&with_timeout(select.all(&path.tenant.db().reader)).await?))
    }

    /// Delete a metadata index
    #[oai(
        path = "/metadata-indexes/entities/:entity_name/key/:index_key",
        method = "delete",
        operation_id = "deleteMetadataIndex"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        let entity_name = checked_entity_name(path.text("entity_name"))?;
        let named = Column::EntityName.eq(entity_name).and(Column::MetadataKey.eq(path.text("index_key")));
        let mut change = Change::begin(&path.tenant, LockMode::Exclusive).await?;
        let found: Option<Model> = crud::find(&change.db, &path.tenant, named).await?;
        let index = found.ok_or_else(|| Code::NotFound.because("There is no such index."))?;
        crud::remove(&mut change, &path.tenant, index).await?;
        change.commit().await?;
        Ok(NoContent::Done)
    }
}
