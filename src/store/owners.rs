//! Whose an organization or a ledger is. One that has been deleted is nobody's.

use sea_orm::sea_query::{Expr, ExprTrait, Query, SelectStatement};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QuerySelect};

use super::tables::{LedgerNumber, journal};
use super::with_timeout;
use crate::error::Result;
use crate::ids::{LedgerId, LedgerIds, OrganizationId};

pub async fn has_organization(db: &impl ConnectionTrait, tenant_id: &str, id: OrganizationId) -> Result<bool> {
    Ok(with_timeout(db.query_one(&own_organization(tenant_id, id))).await?.is_some())
}

/// The ledger's number, if it is in that organization and the organization is the tenant's.
pub async fn find_ledger(db: &impl ConnectionTrait, tenant_id: &str, ids: LedgerIds) -> Result<Option<LedgerNumber>> {
    let is_own = Expr::col("organization_id").in_subquery(own_organization(tenant_id, ids.organization_id));
    let ledger = undeleted("ledgers", ids.ledger_id).and_where(is_own).take();
    let number = journal::Entity::find()
        .select_only()
        .column(journal::Column::Number)
        .filter(journal::Column::LedgerId.in_subquery(ledger));
    with_timeout(number.into_tuple().one(db)).await
}

/// Whether the ledger is there and has not been deleted, whoever has it.
pub async fn has_ledger(db: &impl ConnectionTrait, id: LedgerId) -> Result<bool> {
    Ok(with_timeout(db.query_one(&undeleted("ledgers", id))).await?.is_some())
}

fn own_organization(tenant_id: &str, id: OrganizationId) -> SelectStatement {
    undeleted("organizations", id).and_where(Expr::col("tenant_id").eq(tenant_id)).take()
}

fn undeleted(table: &'static str, id: impl Into<Expr>) -> SelectStatement {
    let has_id = Expr::col("id").eq(id);
    Query::select().column("id").from(table).and_where(has_id).and_where(Expr::col("deleted_at").is_null()).take()
}
