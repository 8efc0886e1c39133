//! Disables webhooks. A disabled webhook is not called, and events are kept for it for one retention period only.

use std::time::Duration;

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select, Set};
use uuid::Uuid;

use super::delivery;
use super::sender::Refusal;
use super::webhook::{ActiveModel, Column, Entity};
use crate::error::Result;
use crate::ids::WebhookId;
use crate::registry::{Directory, Standing};
use crate::store::{Database, with_timeout};
use crate::values::Time;

const REGISTRY_POLL_INTERVAL: Duration = Duration::from_millis(500);

pub async fn disable(db: &Database, id: WebhookId, reason: String) -> Result<()> {
    let now = Time::now();
    let disabled = ActiveModel {
        disabled_at: Set(Some(now)),
        disabled_reason: Set(Some(reason.clone())),
        updated_at: Set(now),
        ..Default::default()
    };
    let update = Entity::update_many().set(disabled).filter(Column::Id.eq(id)).filter(Column::DisabledAt.is_null());
    for webhook in with_timeout(update.exec_with_returning(&db.writer)).await? {
        tracing::warn!(tenant = webhook.tenant_id, webhook = %id, "a webhook is disabled: {reason:?}");
    }
    Ok(())
}

pub async fn disable_all(db: &Database, reason: &str) -> Result<()> {
    for id in with_timeout(ids().filter(Column::DeletedAt.is_null()).into_tuple().all(&db.reader)).await? {
        disable(db, id, reason.into()).await?;
    }
    Ok(())
}

/// Leaves out the deliveries of the webhooks that were disabled before a time.
pub fn not_disabled_before(time: Time) -> Expr {
    let webhook_id = delivery::Column::WebhookId;
    let disabled = ids().filter(Column::DisabledAt.lt(time));
    webhook_id.is_null().or(webhook_id.not_in_subquery(disabled.into_query()))
}

/// Disables the webhooks of revoked clients without waiting for an event, so that their state shows it. Never returns.
pub async fn follow_revocations(db: &Database, directory: &Directory) {
    let mut handled_revision = None;
    loop {
        tokio::time::sleep(REGISTRY_POLL_INTERVAL).await;
        let revision = directory.revision();
        if revision == handled_revision {
            continue;
        }
        match disable_revoked(db, directory).await {
            Ok(()) => handled_revision = revision,
            Err(error) => tracing::warn!(%error, "cannot look for the webhooks of revoked clients just now"),
        }
    }
}

async fn disable_revoked(db: &Database, directory: &Directory) -> Result<()> {
    let enabled = ids().filter(Column::DisabledAt.is_null()).filter(Column::DeletedAt.is_null());
    let with_clients = enabled.column(Column::ClientId).filter(Column::ClientId.is_not_null());
    for (id, client_id) in with_timeout(with_clients.into_tuple::<(WebhookId, Uuid)>().all(&db.reader)).await? {
        if directory.client_status(client_id) == Some(Standing::Deleted) {
            disable(db, id, Refusal::Revoked.to_string()).await?;
        }
    }
    Ok(())
}

fn ids() -> Select<Entity> {
    Entity::find().select_only().column(Column::Id)
}
