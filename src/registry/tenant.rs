//! A tenant's row in the registry, and the changes that can be made to it.

use clap::Args;
use poem_openapi::Object;
use sea_orm::entity::prelude::*;
use sea_orm::{ExprTrait, IntoActiveModel, QueryOrder, Set};

use super::client::{self, Credentials};
use super::{Standing, begin_change};
use crate::error::{Code, Result};
use crate::ids::DEFAULT_TENANT;
use crate::registry::Secrets;
use crate::store::{Database, with_timeout};
use crate::values::Time;

const ID_BYTES_MAX: usize = 64;

/// A customer of the platform. It sees and delays only itself.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "tenants")]
#[oai(rename = "Tenant", rename_all = "camelCase", skip_serializing_if_is_none)]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: String,
    pub name: String,
    pub status: Standing,
    pub database_secret: Option<String>,
    pub broker_secret: Option<String>,
    pub broker_vhost: Option<String>,
    pub requests_per_second: Option<i32>,
    pub requests_in_flight: Option<i32>,
    pub created_at: Time,
    #[oai(skip)]
    pub revision: i64,
}

crate::store::tables::no_relations!();

#[derive(Args, Object)]
#[oai(rename_all = "camelCase")]
pub struct NewTenant {
    /// Unlike the name and the id of every other tenant that is not deleted
    #[oai(validator(max_length = 256))]
    name: String,
    /// The `tenantId` claim of its tokens: up to 64 letters, digits, `_` and `-`. By default a new UUID
    #[arg(long)]
    id: Option<String>,
    /// The name of the secret that holds the URL of a PostgreSQL database of its own
    #[arg(long, value_name = "NAME")]
    database_secret: Option<String>,
    /// The name of the secret that holds the URL of a RabbitMQ of its own
    #[arg(long, value_name = "NAME")]
    broker_secret: Option<String>,
    /// A vhost of its own, which must exist, on the shared RabbitMQ
    #[arg(long, value_name = "VHOST")]
    #[oai(validator(max_length = 255))]
    broker_vhost: Option<String>,
    #[command(flatten)]
    #[oai(flatten)]
    quota: Quota,
}

/// On each replica. A limit that is left out is the installation's default.
#[derive(Args, Object)]
#[group(skip)]
#[oai(rename_all = "camelCase")]
pub struct Quota {
    /// Requests a second, on each replica
    #[arg(long, value_name = "COUNT")]
    requests_per_second: Option<i32>,
    /// Requests being served at once, on each replica
    #[arg(long, value_name = "COUNT")]
    requests_in_flight: Option<i32>,
}

/// Creates a tenant with one client that may read and write everything.
pub async fn create(db: &Database, secrets: &Secrets, new: NewTenant) -> Result<Credentials> {
    new.check(secrets)?;
    let (transaction, revision) = begin_change(db).await?;
    let tenant = Model {
        id: new.id.unwrap_or_else(|| Uuid::now_v7().to_string()),
        name: new.name,
        status: Standing::Active,
        database_secret: new.database_secret,
        broker_secret: new.broker_secret,
        broker_vhost: new.broker_vhost,
        requests_per_second: new.quota.requests_per_second,
        requests_in_flight: new.quota.requests_in_flight,
        created_at: Time::now(),
        revision,
    };
    // Either stands for the tenant, so one tenant's name must not be another's id.
    let words = [&tenant.id, &tenant.name];
    let namesake = all().filter(Column::Id.is_in(words).or(Column::Name.is_in(words))).one(&transaction).await?;
    if namesake.is_some() || Entity::find_by_id(&tenant.id).one(&transaction).await?.is_some() {
        return Err(Code::TenantTaken.because("Another tenant has this name or this id."));
    }
    Entity::insert(tenant.clone().into_active_model()).exec_without_returning(&transaction).await?;
    let credentials = client::insert(&transaction, revision, Some(tenant.id), None).await?;
    transaction.commit().await?;
    Ok(credentials)
}

impl NewTenant {
    fn check(&self, secrets: &Secrets) -> Result<()> {
        if self.name.is_empty() || self.name.chars().count() > 256 || self.name.contains(char::is_control) {
            return Err(Code::InvalidField.field("name", "must be 1 to 256 printable characters"));
        }
        if self.id.as_ref().is_some_and(|id| !is_id(id)) {
            let problem = format!(
                "must be up to {ID_BYTES_MAX} letters, digits, `_` and `-`, and start with a letter or a digit"
            );
            return Err(Code::InvalidField.field("id", problem));
        }
        if let Some(vhost) = &self.broker_vhost
            && (self.broker_secret.is_some() || !(1..=255).contains(&vhost.len()))
        {
            let problem = "must be 1 to 255 bytes, and cannot go with `brokerSecret`";
            return Err(Code::InvalidField.field("brokerVhost", problem));
        }
        let unusable = |field, error| Code::InvalidField.field(field, format!("is not usable: {error}"));
        if let Some(name) = &self.database_secret {
            secrets.database(name).map_err(|error| unusable("databaseSecret", error))?;
        }
        if let Some(name) = &self.broker_secret {
            secrets.broker(name).map_err(|error| unusable("brokerSecret", error))?;
        }
        self.quota.check()
    }
}

impl Quota {
    fn check(&self) -> Result<()> {
        let limits = [("requestsPerSecond", self.requests_per_second), ("requestsInFlight", self.requests_in_flight)];
        for (field, limit) in limits {
            if limit.is_some_and(|limit| limit < 1) {
                return Err(Code::InvalidField.field(field, "must be at least 1"));
            }
        }
        Ok(())
    }
}

/// An id is restricted because it goes into the names of queues and of Redis keys.
fn is_id(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
    text.len() <= ID_BYTES_MAX
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(is_allowed)
}

pub fn all() -> Select<Entity> {
    Entity::find().filter(Column::Status.ne(Standing::Deleted))
}

/// The tenants that are not deleted, by name.
pub async fn list(db: &impl ConnectionTrait) -> Result<Vec<Model>> {
    Ok(all().order_by_asc(Column::Name).all(db).await?)
}

/// Every tenant that there has ever been, the deleted ones too.
pub async fn read_every(db: &impl ConnectionTrait) -> Result<Vec<Model>> {
    Ok(Entity::find().all(db).await?)
}

/// Like [`get`], but also finds a deleted tenant, which keeps its books and its id but not its name.
pub async fn get_even_if_deleted(db: &impl ConnectionTrait, id_or_name: &str) -> Result<Model> {
    match with_timeout(Entity::find_by_id(id_or_name).one(db)).await? {
        Some(tenant) => Ok(tenant),
        None => get(db, id_or_name).await,
    }
}

/// Finds a tenant that is not deleted. Release 0.1.0 let a tenant's name be another's id. The id then wins.
pub async fn get(db: &impl ConnectionTrait, id_or_name: &str) -> Result<Model> {
    let found = with_timeout(all().filter(Column::Id.eq(id_or_name).or(Column::Name.eq(id_or_name))).all(db)).await?;
    let best = found.into_iter().max_by_key(|tenant| tenant.id == id_or_name);
    best.ok_or_else(|| Code::NotFound.because(format!("There is no tenant `{id_or_name:.100}`.")))
}

/// Deleting a tenant ends its access and keeps its books.
pub async fn set_status(db: &Database, id_or_name: &str, status: Standing) -> Result<Model> {
    // The default tenant's name is its id.
    if id_or_name == DEFAULT_TENANT && status == Standing::Deleted {
        return Err(Code::BadRequest.because("The default tenant can be suspended, but not deleted."));
    }
    update(db, id_or_name, ActiveModel { status: Set(status), ..Default::default() }).await
}

pub async fn set_quota(db: &Database, id_or_name: &str, quota: Quota) -> Result<Model> {
    quota.check()?;
    let changes = ActiveModel {
        requests_per_second: Set(quota.requests_per_second),
        requests_in_flight: Set(quota.requests_in_flight),
        ..Default::default()
    };
    update(db, id_or_name, changes).await
}

async fn update(db: &Database, id_or_name: &str, changes: ActiveModel) -> Result<Model> {
    let (transaction, revision) = begin_change(db).await?;
    let id = Set(get(&transaction, id_or_name).await?.id);
    let updated = ActiveModel { id, revision: Set(revision), ..changes }.update(&transaction).await?;
    transaction.commit().await?;
    Ok(updated)
}
