//! Messages that can never be recorded are kept for an operator, and hold up no others.

use sea_orm::{EntityTrait, FromQueryResult, QueryOrder, QuerySelect};
use uuid::Uuid;

use super::message::MessageHeaders;
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::store::Database;
use crate::store::records::Records;
use crate::store::tables::quarantine::{self, Column};
use crate::values::Time;

const REASON_CHARS_MAX: usize = 500;

pub(super) async fn put(
    records: &dyn Records,
    tenant_id: &str,
    headers: Option<MessageHeaders>,
    reason: String,
    body: Vec<u8>,
) -> Result<()> {
    // The reason may quote the body, which may hold anything.
    let reason: String = reason.chars().map(|c| if c.is_control() { ' ' } else { c }).take(REASON_CHARS_MAX).collect();
    // Named after its content, so that a second delivery adds nothing.
    let digest = blake3::Hasher::new().update(tenant_id.as_bytes()).update(&body).finalize();
    let id = Uuid::from_slice(&digest.as_bytes()[..16]).map_err(Error::internal)?;
    crate::telemetry::Incident::Quarantine.count();
    tracing::error!(%id, tenant = tenant_id, reason, "quarantining a message");
    let row = quarantine::Model {
        id,
        created_at: Time::now(),
        tenant_id: tenant_id.into(),
        ledger_id: headers.map(|headers| headers.ledger_id),
        epoch: headers.map(|headers| headers.epoch),
        last_entry: headers.map(|headers| headers.last_entry),
        reason,
        body,
    };
    records.quarantine(row).await
}

/// A quarantined message without its body.
#[derive(FromQueryResult)]
pub struct Summary {
    pub id: Uuid,
    pub created_at: Time,
    pub tenant_id: String,
    pub ledger_id: Option<LedgerId>,
    pub reason: String,
}

/// Oldest first.
pub async fn list(db: &Database) -> Result<Vec<Summary>> {
    let columns = [Column::Id, Column::CreatedAt, Column::TenantId, Column::LedgerId, Column::Reason];
    let select = quarantine::Entity::find().select_only().columns(columns).order_by_asc(Column::CreatedAt);
    Ok(select.into_model().all(&db.reader).await?)
}

pub async fn find(db: &Database, id: Uuid) -> Result<Option<quarantine::Model>> {
    Ok(quarantine::Entity::find_by_id(id).one(&db.reader).await?)
}
