//! API clients: the programs that get tokens from the built-in issuer, and their secrets.

use base64::prelude::*;
use poem_openapi::Object;
use sea_orm::entity::prelude::*;
use sea_orm::{DatabaseTransaction, IntoActiveModel, QueryOrder, Set};

use super::{Standing, begin_change, random, tenant};
use crate::error::{Code, Result};
use crate::registry::Scopes;
use crate::store::Database;
use crate::values::Time;

/// A program that gets tokens from the built-in issuer.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
#[sea_orm(table_name = "clients")]
#[oai(rename = "ApiClient", rename_all = "camelCase", skip_serializing_if_is_none)]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    /// Absent for an administrator.
    pub tenant_id: Option<String>,
    /// With spaces between.
    pub scope: String,
    pub status: Standing,
    pub created_at: Time,
    /// A secret is 256 random bits, so a fast hash is as good as a slow one.
    #[oai(skip)]
    pub secret_hash: Vec<u8>,
    /// Counts rotations. A token of an earlier generation is refused.
    #[oai(skip)]
    pub generation: i32,
    #[oai(skip)]
    pub revision: i64,
}

crate::store::tables::no_relations!();

/// The only time that a secret is shown.
#[derive(Object)]
#[oai(rename_all = "camelCase", skip_serializing_if_is_none)]
pub struct Credentials {
    pub tenant_id: Option<String>,
    pub client_id: Uuid,
    pub client_secret: String,
    pub scope: String,
}

impl Model {
    /// Compares in constant time.
    pub fn has_secret(&self, secret: &str) -> bool {
        blake3::hash(secret.as_bytes()) == self.secret_hash[..]
    }

    fn with_secret(self, client_secret: String) -> Credentials {
        Credentials { tenant_id: self.tenant_id, client_id: self.id, client_secret, scope: self.scope }
    }
}

/// The clients of a tenant, or with `None` the administrators.
pub fn all(tenant_id: Option<&str>) -> Select<Entity> {
    let owner = tenant_id.map_or(Column::TenantId.is_null(), |id| Column::TenantId.eq(id));
    Entity::find().filter(owner).filter(Column::Status.ne(Standing::Deleted))
}

/// Reads the clients that [`all`] selects, oldest first.
pub async fn list(db: &impl ConnectionTrait, tenant_id: Option<&str>) -> Result<Vec<Model>> {
    Ok(all(tenant_id).order_by_asc(Column::Id).all(db).await?)
}

/// The id of a client's tenant. An administrator has none, and nor has a client that does not exist.
pub async fn owner(db: &impl ConnectionTrait, id: Uuid) -> Result<Option<String>> {
    Ok(Entity::find_by_id(id).one(db).await?.and_then(|client| client.tenant_id))
}

/// `tenant` is an id or a name, or `None` for an administrator.
pub async fn create(db: &Database, tenant: Option<&str>, scope: Option<&str>) -> Result<Credentials> {
    let (transaction, revision) = begin_change(db).await?;
    let tenant_id = match tenant {
        Some(id_or_name) => Some(tenant::get(&transaction, id_or_name).await?.id),
        None => None,
    };
    let credentials = insert(&transaction, revision, tenant_id, scope).await?;
    transaction.commit().await?;
    Ok(credentials)
}

pub(super) async fn insert(
    db: &DatabaseTransaction,
    revision: i64,
    tenant_id: Option<String>,
    scope: Option<&str>,
) -> Result<Credentials> {
    let widest = if tenant_id.is_some() { Scopes::TENANT } else { Scopes::ADMIN };
    let scopes = match scope {
        Some(words) => widest.narrowed_to(words).map_err(|error| Code::InvalidField.field("scope", error))?,
        None => widest,
    };
    let NewSecret { secret, hash: secret_hash } = new_secret()?;
    let client = Model {
        id: Uuid::now_v7(),
        tenant_id,
        scope: scopes.to_string(),
        status: Standing::Active,
        created_at: Time::now(),
        secret_hash,
        generation: 0,
        revision,
    };
    Entity::insert(client.clone().into_active_model()).exec_without_returning(db).await?;
    Ok(client.with_secret(secret))
}

/// Gives a client a new secret. The old secret and the tokens that were issued for it stop working.
pub async fn rotate(db: &Database, tenant_id: Option<&str>, id: Uuid) -> Result<Credentials> {
    let NewSecret { secret, hash } = new_secret()?;
    let rotate =
        |old: &Model| ActiveModel { secret_hash: Set(hash), generation: Set(old.generation + 1), ..Default::default() };
    Ok(update(db, tenant_id, id, rotate).await?.with_secret(secret))
}

pub async fn set_status(db: &Database, tenant_id: Option<&str>, id: Uuid, status: Standing) -> Result<Model> {
    update(db, tenant_id, id, |_| ActiveModel { status: Set(status), ..Default::default() }).await
}

async fn update(
    db: &Database,
    tenant_id: Option<&str>,
    id: Uuid,
    changes: impl FnOnce(&Model) -> ActiveModel,
) -> Result<Model> {
    let (transaction, revision) = begin_change(db).await?;
    let old = all(tenant_id).filter(Column::Id.eq(id)).one(&transaction).await?;
    let old = old.ok_or_else(|| Code::NotFound.because(format!("There is no client {id} here.")))?;
    let updated = ActiveModel { id: Set(id), revision: Set(revision), ..changes(&old) }.update(&transaction).await?;
    transaction.commit().await?;
    Ok(updated)
}

struct NewSecret {
    secret: String,
    hash: Vec<u8>,
}

fn new_secret() -> Result<NewSecret> {
    // The prefix lets scanners find a leaked secret, and keeps it from starting with a dash.
    let secret = format!("partida_{}", BASE64_URL_SAFE_NO_PAD.encode(random::<32>()?));
    let hash = blake3::hash(secret.as_bytes()).as_bytes().to_vec();
    Ok(NewSecret { secret, hash })
}
