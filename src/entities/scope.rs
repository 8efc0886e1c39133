//! What an entity belongs to, which is a tenant, an organization or a ledger, and which rows are within it.

use std::fmt::Display;
use std::sync::Arc;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{DatabaseTransaction, EntityTrait, QueryFilter, QuerySelect, Select};

use super::{ledger, organization};
use crate::error::{Code, Result};
use crate::http::RequestPath;
use crate::ids::LedgerIds;
use crate::tenancy::{InLedger, InOrganization, Tenant};

pub trait Scope: Sized + Sync + Send {
    /// The refusal to create something in a scope that does not exist.
    const UNKNOWN: Code;

    /// Finds the scope that the path names, or refuses with the code `missing`.
    fn of(path: &RequestPath, missing: Code) -> impl Future<Output = Result<Self>> + Send;
    fn tenant(&self) -> &Arc<Tenant>;
    /// The condition that the rows within this scope meet.
    fn row_condition(&self) -> Expr;
    /// The id that [`Scope::row_condition`] compares with, for the digests of tags.
    fn owner_id(&self) -> Vec<u8>;

    fn ledger(&self) -> Option<LedgerIds> {
        None
    }

    /// Fails if the scope has been deleted since it was found.
    fn check_exists(&self, _: &DatabaseTransaction) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }
}

impl Scope for Arc<Tenant> {
    const UNKNOWN: Code = Code::NotFound;

    async fn of(path: &RequestPath, _: Code) -> Result<Self> {
        Ok(path.tenant.clone())
    }

    fn tenant(&self) -> &Arc<Tenant> {
        self
    }

    fn row_condition(&self) -> Expr {
        Expr::col("tenant_id").eq(&self.id)
    }

    fn owner_id(&self) -> Vec<u8> {
        self.id.clone().into_bytes()
    }
}

impl Scope for InOrganization {
    const UNKNOWN: Code = Code::UnknownOrganization;

    async fn of(path: &RequestPath, missing: Code) -> Result<Self> {
        path.tenant.organization(path.id("organization_id")?, missing).await
    }

    fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    fn row_condition(&self) -> Expr {
        Expr::col("organization_id").eq(self.id)
    }

    fn owner_id(&self) -> Vec<u8> {
        self.id.0.into_bytes().into()
    }

    async fn check_exists(&self, db: &DatabaseTransaction) -> Result<()> {
        exists(db, organization::Entity::find_by_id(self.id), self.id, Self::UNKNOWN).await
    }
}

impl Scope for InLedger {
    const UNKNOWN: Code = Code::UnknownLedger;

    async fn of(path: &RequestPath, missing: Code) -> Result<Self> {
        path.tenant.ledger(path.id("organization_id")?, path.id("ledger_id")?, missing).await
    }

    fn tenant(&self) -> &Arc<Tenant> {
        &self.tenant
    }

    fn row_condition(&self) -> Expr {
        Expr::col("ledger_id").eq(self.id)
    }

    fn owner_id(&self) -> Vec<u8> {
        self.id.0.into_bytes().into()
    }

    fn ledger(&self) -> Option<LedgerIds> {
        Some(self.ids())
    }

    async fn check_exists(&self, db: &DatabaseTransaction) -> Result<()> {
        exists(db, ledger::Entity::find_by_id(self.id), self.id, Self::UNKNOWN).await
    }
}

async fn exists<E: EntityTrait>(
    db: &DatabaseTransaction,
    row: Select<E>,
    id: impl Display,
    missing: Code,
) -> Result<()> {
    let select = row.select_only().expr(Expr::cust("1")).filter(Expr::col("deleted_at").is_null());
    if select.into_tuple::<i32>().one(db).await?.is_none() {
        return Err(missing.because(format!("{id} has been deleted.")));
    }
    Ok(())
}
