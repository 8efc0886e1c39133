//! Create, get and list, once for every entity.

use std::sync::Arc;

use poem_openapi::types::{ParseFromJSON, ToJSON};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ConnectionTrait, DatabaseTransaction, EntityTrait, FromQueryResult, ModelTrait, QueryFilter, Select, SqlErr,
};
use uuid::Uuid;

use crate::api::{At, Body, Created, Listed, Listing, Page, Reply};
use crate::error::{Code, Result};
use crate::store::{self, in_time};
use crate::tenancy::{InLedger, InOrganization, Tenant};
use crate::values::Time;

/// A row that is also its own response. Its table has the columns `id`, `created_at`, `deleted_at` and `metadata`.
pub trait Resource:
    Listed + ModelTrait<Entity = Self::Table> + FromQueryResult + ParseFromJSON + ToJSON + Sync
{
    type Table: EntityTrait<Model = Self, ActiveModel: From<Self> + Send>;
    type Scope: Scope;
    type New: Send;

    const NOUN: &str;
    /// The refusal for a row that a unique index does not admit, and the fields that must be unique.
    const TAKEN: Option<(Code, &str)> = None;

    /// Checks a body and makes a row of it.
    fn build(
        db: &DatabaseTransaction,
        scope: &Self::Scope,
        new: Self::New,
        id: Uuid,
        now: Time,
    ) -> impl Future<Output = Result<Self>> + Send;

    /// Inserts what comes with a new row.
    fn accompany(&self, _: &DatabaseTransaction, _: &Tenant) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

/// What the first ids of a path name.
pub trait Scope: Sized + Sync + Send {
    const IDS: usize;
    /// The refusal to create something in a scope that does not exist.
    const UNKNOWN: Code;

    fn of(at: &At, missing: Code) -> impl Future<Output = Result<Self>> + Send;
    fn owns(&self) -> Expr;
}

pub async fn create<R: Resource>(at: At, Body(new): Body<R::New>) -> Result<Created<R>> {
    let scope = R::Scope::of(&at, R::Scope::UNKNOWN).await?;
    let transaction = in_time(store::begin(&at.tenant.db().writer)).await?;
    let row = R::build(&transaction, &scope, new, Uuid::now_v7(), Time::now()).await?;
    insert(&transaction, &at.tenant, &row).await?;
    transaction.commit().await?;
    Ok(Reply::of(&row))
}

/// The database decides what is unique, so concurrent creates cannot both succeed.
pub async fn insert<R: Resource>(transaction: &DatabaseTransaction, tenant: &Tenant, row: &R) -> Result<()> {
    let active = <R::Table as EntityTrait>::ActiveModel::from(row.clone());
    if let Err(error) = R::Table::insert(active).exec_without_returning(transaction).await {
        return Err(match (error.sql_err(), R::TAKEN) {
            (Some(SqlErr::UniqueConstraintViolation(_)), Some((code, what))) => {
                code.because(format!("Another {} has this {what}.", R::NOUN))
            }
            _ => error.into(),
        });
    }
    row.accompany(transaction, tenant).await
}

pub async fn get<R: Resource>(at: At) -> Result<Reply<R>> {
    let (id, scope) = (at.id(R::Scope::IDS)?, R::Scope::of(&at, Code::NotFound).await?);
    let found = find::<R>(&at.tenant.db().reader, &scope, Expr::col("id").eq(id)).await?;
    Ok(Reply::of(&found.ok_or_else(|| Code::NotFound.because(format!("There is no {} {id} here.", R::NOUN)))?))
}

pub async fn list<R: Resource>(at: At, listing: Listing<R>) -> Result<Reply<Page<R>>> {
    let scope = R::Scope::of(&at, Code::NotFound).await?;
    Ok(Reply::of(&listing.page(&at.tenant.db().reader, all::<R>(&scope)).await?))
}

pub async fn find<R: Resource>(db: &impl ConnectionTrait, scope: &R::Scope, condition: Expr) -> Result<Option<R>> {
    in_time(all::<R>(scope).filter(condition).one(db)).await
}

fn all<R: Resource>(scope: &R::Scope) -> Select<R::Table> {
    R::Table::find().filter(scope.owns()).filter(Expr::col("deleted_at").is_null())
}

impl Scope for Arc<Tenant> {
    const IDS: usize = 0;
    const UNKNOWN: Code = Code::NotFound;

    async fn of(at: &At, _: Code) -> Result<Self> {
        Ok(at.tenant.clone())
    }

    fn owns(&self) -> Expr {
        Expr::col("tenant_id").eq(&self.id)
    }
}

impl Scope for InOrganization {
    const IDS: usize = 1;
    const UNKNOWN: Code = Code::UnknownOrganization;

    async fn of(at: &At, missing: Code) -> Result<Self> {
        at.tenant.organization(at.id(0)?, missing).await
    }

    fn owns(&self) -> Expr {
        Expr::col("organization_id").eq(self.id)
    }
}

impl Scope for InLedger {
    const IDS: usize = 2;
    const UNKNOWN: Code = Code::UnknownLedger;

    async fn of(at: &At, missing: Code) -> Result<Self> {
        at.tenant.ledger(at.id(0)?, at.id(1)?, missing).await
    }

    fn owns(&self) -> Expr {
        Expr::col("ledger_id").eq(self.id)
    }
}
