//! Reads how far a tenant's deliveries have come, for the API to show.

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, Select};

use super::stream::StreamBounds;
use super::{delivery, webhook};
use crate::error::Result;
use crate::ids::{DeliveryId, WebhookId};
use crate::store::tables::stream;
use crate::store::{Database, with_timeout};

pub struct Progress {
    pub row: delivery::Model,
    /// Both ends of the delivery's stream.
    pub bounds: StreamBounds,
    /// Whether the delivery's webhook is disabled.
    pub is_disabled: bool,
}

pub async fn find(db: &Database, tenant_id: &str, has_broker: bool, id: DeliveryId) -> Result<Option<Progress>> {
    let select = delivery::of_tenant(tenant_id, has_broker, None).filter(delivery::Column::Id.eq(id));
    Ok(read(db, tenant_id, select).await?.pop())
}

/// `select` must find only deliveries of this tenant.
pub async fn read(db: &Database, tenant_id: &str, select: Select<delivery::Entity>) -> Result<Vec<Progress>> {
    let rows = with_timeout(select.all(&db.reader)).await?;
    let heads = StreamBounds::all(&db.reader, stream::Column::Id.is_in(rows.iter().map(|row| row.stream))).await?;
    let disabled = disabled_webhooks(db, tenant_id).await?;
    let progress = |row: delivery::Model| {
        let bounds = heads.iter().find(|bounds| bounds.id == row.stream)?.clone();
        let is_disabled = row.webhook_id.is_some_and(|id| disabled.contains(&id));
        Some(Progress { row, bounds, is_disabled })
    };
    Ok(rows.into_iter().filter_map(progress).collect())
}

async fn disabled_webhooks(db: &Database, tenant_id: &str) -> Result<Vec<WebhookId>> {
    use webhook::Column::{DeletedAt, DisabledAt, Id, TenantId};
    let own = webhook::Entity::find().filter(TenantId.eq(tenant_id)).filter(DeletedAt.is_null());
    with_timeout(own.filter(DisabledAt.is_not_null()).select_only().column(Id).into_tuple().all(&db.reader)).await
}
