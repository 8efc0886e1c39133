//! Deliveries as clients see them, and their replay.

use poem_openapi::{Enum, Object};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QuerySelect, QueryTrait, Select};
use uuid::Uuid;

use super::cursor;
use crate::api::page::write_cursor;
use crate::api::{Filter, Listed, Listing, Page, Paging, Reply};
use crate::entities::webhook;
use crate::error::{Code, Result};
use crate::outbox::UnroutedEvents;
use crate::outbox::delivery::{self, Column};
use crate::outbox::stream::Head;
use crate::store::{tables, with_timeout};
use crate::tenancy::Tenant;
use crate::values::Time;

/// How far one destination is in the events of one ledger.
#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct Delivery {
    id: Uuid,
    destination: Destination,
    #[oai(nullable)]
    webhook_id: Option<Uuid>,
    /// Null for the events of organizations and ledgers.
    #[oai(nullable)]
    ledger_id: Option<Uuid>,
    state: DeliveryState,
    /// In the feed, this leads to the events that are still to be delivered.
    cursor: String,
    /// In a row.
    failures: i32,
    #[oai(nullable)]
    last_error: Option<String>,
    #[oai(nullable)]
    next_attempt_at: Option<Time>,
    /// When it last took an event.
    #[oai(nullable)]
    delivered_at: Option<Time>,
    /// What RabbitMQ has dropped since the last replay from a point.
    unrouted: Vec<UnroutedEvents>,
}

#[derive(Enum)]
#[oai(rename_all = "lowercase")]
enum Destination {
    Webhook,
    Rabbitmq,
}

#[derive(Enum)]
#[oai(rename_all = "lowercase")]
enum DeliveryState {
    Idle,
    Pending,
    Failing,
    Disabled,
}

/// With neither, a delivery that is failing is tried now.
#[derive(Object)]
pub struct DeliveryReplay {
    /// From the feed of the same ledger. A later one than the delivery's skips events.
    cursor: Option<String>,
    since: Option<Time>,
}

impl Listed for Delivery {
    const PAGING: Paging = Paging::Cursor;
    const HAS_METADATA: bool = false;
    const FILTERS: &[Filter] = &[Filter::id("webhook_id"), Filter::id("ledger_id").apart()];
}

pub async fn list(tenant: &Tenant, listing: Listing<Delivery>) -> Result<Reply<Page<Delivery>>> {
    let select =
        all(tenant).apply_if(listing.filters.get("ledger_id"), |select, id: Uuid| select.filter(Column::Stream.eq(id)));
    let views = views(tenant, listing.narrow(select)).await?;
    Ok(Reply::of(&listing.wrap(views, |view| view.id)))
}

pub async fn replay(tenant: &Tenant, id: Uuid, replay: DeliveryReplay) -> Result<Reply<Delivery>> {
    let db = tenant.db();
    let missing = || Code::NotFound.because(format!("There is no delivery {id}."));
    let row = with_timeout(all(tenant).filter(Column::Id.eq(id)).one(&db.reader)).await?.ok_or_else(missing)?;
    let head = Head::of(&db.reader, row.stream).await?;
    let from = match (replay.cursor, replay.since) {
        (Some(_), Some(_)) => return Err(Code::InvalidField.field("since", "cannot go with `cursor`")),
        (Some(text), None) => Some(cursor::read(&db.reader, &head, &text).await?),
        (None, Some(time)) => Some(head.offset_at(&db.reader, time).await?),
        (None, None) => None,
    };
    delivery::restart(&db.writer, Column::Id.eq(id), from).await?;
    db.commits.notify(row.stream);
    Ok(Reply::of(&views(tenant, delivery::Entity::find_by_id(id)).await?.pop().ok_or_else(missing)?))
}

fn all(tenant: &Tenant) -> Select<delivery::Entity> {
    delivery::all(tenant.has_broker()).filter(Column::TenantId.eq(&tenant.id))
}

async fn views(tenant: &Tenant, select: Select<delivery::Entity>) -> Result<Vec<Delivery>> {
    let db = &tenant.db().reader;
    let rows = with_timeout(select.all(db)).await?;
    let heads = Head::all(db, tables::stream::Column::Id.is_in(rows.iter().map(|row| row.stream))).await?;
    let disabled = disabled_webhooks(tenant).await?;
    let view = |row: delivery::Model| {
        let head = heads.iter().find(|head| head.id == row.stream)?;
        let offset = row.offset().latest(head.start());
        let state = match offset.is_before(head.end()) {
            _ if row.webhook_id.is_some_and(|id| disabled.contains(&id)) => DeliveryState::Disabled,
            false => DeliveryState::Idle,
            true if row.failures > 0 => DeliveryState::Failing,
            true => DeliveryState::Pending,
        };
        Some(Delivery {
            id: row.id,
            destination: row.webhook_id.map_or(Destination::Rabbitmq, |_| Destination::Webhook),
            webhook_id: row.webhook_id,
            ledger_id: head.ledger().map(|_| head.id),
            cursor: write_cursor(&(row.stream, offset)),
            failures: row.failures,
            last_error: row.last_error,
            next_attempt_at: matches!(state, DeliveryState::Failing).then(|| row.due_at.max(Time::now())),
            state,
            delivered_at: row.delivered_at,
            unrouted: row.unrouted.0,
        })
    };
    Ok(rows.into_iter().filter_map(view).collect())
}

async fn disabled_webhooks(tenant: &Tenant) -> Result<Vec<Uuid>> {
    use webhook::Column::{DeletedAt, DisabledAt, Id, TenantId};
    let own = webhook::Entity::find().filter(TenantId.eq(&tenant.id)).filter(DeletedAt.is_null());
    with_timeout(own.filter(DisabledAt.is_not_null()).select_only().column(Id).into_tuple().all(&tenant.db().reader))
        .await
}
