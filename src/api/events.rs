//! The feed of events, and the state of their delivery.

use poem_openapi::param::Query;
use poem_openapi::{Enum, Object, OpenApi};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryTrait, Select};
use serde::Serialize;
use uuid::Uuid;

use super::page::{foreign_cursor, read_cursor, write_cursor};
use super::{At, Body, Filter, Listed, Listing, Page, Paging, Reply, Tag, listing};
use crate::error::{Code, Result};
use crate::outbox::delivery::{self, Column};
use crate::outbox::stream::{self, Head, Position};
use crate::outbox::{Event, Patterns, reader};
use crate::store::{in_time, tables};
use crate::tenancy::Tenant;
use crate::values::Time;

const LIMIT_DEFAULT: u64 = 100;
const LIMIT_MAX: u64 = 1000;
/// A feed whose filter finds little reads this many pages, and then answers with what it has.
const PAGES_MAX: usize = 16;

#[derive(Object, Serialize)]
struct EventPage {
    items: Vec<Event>,
    /// Always there. At the end, it leads to whatever happens next.
    next_cursor: String,
    /// Whether to ask again at once. With a filter, that can be so after an empty page.
    has_more: bool,
}

/// How far one destination is in the events of one ledger.
#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct Delivery {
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
}

/// With neither, a delivery that is failing is tried now.
#[derive(Object)]
struct DeliveryReplay {
    /// From the feed of the same ledger. A later one than the delivery's skips events.
    cursor: Option<String>,
    since: Option<Time>,
}

impl Listed for Delivery {
    const PAGING: Paging = Paging::Cursor;
    const HAS_METADATA: bool = false;
    const FILTERS: &[Filter] = &[Filter::id("webhook_id"), Filter::id("ledger_id").apart()];
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1", tag = "Tag::Events")]
impl Routes {
    /// Follow a ledger's events
    ///
    /// Without a cursor, from the oldest that is kept. `type` has types or prefixes such as `transaction.*`, with commas between.
    #[oai(
        path = "/organizations/:organization_id/ledgers/:ledger_id/events",
        method = "get",
        operation_id = "listEvents"
    )]
    async fn of_ledger(
        &self,
        at: At,
        cursor: Query<Option<String>>,
        limit: Query<Option<u64>>,
        #[oai(name = "type")] types: Query<Option<String>>,
    ) -> Result<Reply<EventPage>> {
        feed(&at.tenant, at.ledger().await?.id, cursor.0, limit.0, types.0).await
    }

    /// Follow the events of organizations and ledgers
    #[oai(path = "/events", method = "get", operation_id = "listTenantEvents")]
    async fn of_tenant(
        &self,
        at: At,
        cursor: Query<Option<String>>,
        limit: Query<Option<u64>>,
        #[oai(name = "type")] types: Query<Option<String>>,
    ) -> Result<Reply<EventPage>> {
        feed(&at.tenant, stream::of_tenant(&at.tenant.id), cursor.0, limit.0, types.0).await
    }

    /// List how far each destination is
    #[oai(path = "/deliveries", method = "get", operation_id = "listDeliveries")]
    async fn deliveries(&self, at: At, listing: Listing<Delivery>) -> Result<Reply<Page<Delivery>>> {
        let select = all(&at.tenant)
            .apply_if(listing.filters.get("ledger_id"), |select, id: Uuid| select.filter(Column::Stream.eq(id)));
        let views = views(&at.tenant, listing.narrow(select)).await?;
        Ok(Reply::of(&listing.wrap(views, |view| view.id)))
    }

    /// Deliver again from a point
    #[oai(path = "/deliveries/:delivery_id/replay", method = "post", operation_id = "replayDelivery")]
    async fn replay(&self, at: At, body: Body<DeliveryReplay>) -> Result<Reply<Delivery>> {
        let (id, db) = (at.id(0)?, at.tenant.db());
        let missing = || Code::NotFound.because(format!("There is no delivery {id}."));
        let row = in_time(all(&at.tenant).filter(Column::Id.eq(id)).one(&db.reader)).await?.ok_or_else(missing)?;
        let head = Head::of(&db.reader, row.stream).await?;
        let from = match (body.0.cursor, body.0.since) {
            (Some(_), Some(_)) => return Err(Code::InvalidField.field("since", "cannot go with `cursor`")),
            (Some(cursor), None) => Some(position(&head, &cursor)?),
            (None, Some(time)) => Some(head.position_at(&db.reader, time).await?),
            (None, None) => None,
        };
        delivery::restart(&db.writer, Column::Id.eq(id), from).await?;
        db.bell.ring(row.stream);
        Ok(Reply::of(&views(&at.tenant, delivery::Entity::find_by_id(id)).await?.pop().ok_or_else(missing)?))
    }
}

async fn feed(
    tenant: &Tenant,
    stream: Uuid,
    cursor: Option<String>,
    limit: Option<u64>,
    types: Option<String>,
) -> Result<Reply<EventPage>> {
    let limit = listing::limit(limit.map(|limit| limit.to_string()).as_deref(), LIMIT_DEFAULT, LIMIT_MAX)?;
    let types = types.iter().flat_map(|types| types.split(',')).map(str::trim).filter(|kind| !kind.is_empty());
    let types = Patterns(types.map(String::from).collect()).checked("type", Code::InvalidParameter)?;
    let (_turn, db) = (tenant.await_turn().await, &tenant.db().reader);
    let head = Head::of(db, stream).await?;
    let cursor = cursor.filter(|cursor| !cursor.is_empty());
    let from = cursor.as_ref().map_or(Ok(head.start()), |cursor| position(&head, cursor))?;
    let (mut items, mut end) = (Vec::new(), from);
    for _ in 0..PAGES_MAX {
        if !end.is_before(head.end()) || !items.is_empty() && types.0.is_empty() || items.len() as u64 == limit {
            break;
        }
        let mut page =
            reader::read(db, &head, end, limit.max(LIMIT_DEFAULT * u64::from(!types.0.is_empty())), &|kind| {
                types.admit(kind)
            })
            .await?;
        let room = limit as usize - items.len();
        end = page.events.get(room - 1).filter(|_| page.events.len() > room).map_or(page.end, |last| last.1);
        items.extend(page.events.drain(..).take(room).map(|(event, _)| event));
    }
    // The start may have moved on while the pages were read.
    if let Some(cursor) = &cursor {
        position(&Head::of(db, stream).await?, cursor)?;
    }
    Ok(Reply::serialized(&EventPage {
        items,
        next_cursor: write_cursor(&(stream, end)),
        has_more: end.is_before(head.end()),
    }))
}

fn position(head: &Head, cursor: &str) -> Result<Position> {
    match read_cursor::<(Uuid, Position)>(cursor)? {
        (stream, position) if stream != head.id || head.end().is_before(position) => Err(foreign_cursor()),
        (_, position) if position.is_before(head.start()) => {
            Err(Code::CursorExpired.field("cursor", "is older than the events that are kept, so some have been missed"))
        }
        (_, position) => Ok(position),
    }
}

fn all(tenant: &Tenant) -> Select<delivery::Entity> {
    let select = delivery::Entity::find().filter(Column::TenantId.eq(&tenant.id));
    select.apply_if((!tenant.has_broker()).then(|| Column::WebhookId.is_not_null()), QueryFilter::filter)
}

async fn views(tenant: &Tenant, select: Select<delivery::Entity>) -> Result<Vec<Delivery>> {
    let db = &tenant.db().reader;
    let rows = in_time(select.all(db)).await?;
    let heads = Head::all(db, tables::stream::Column::Id.is_in(rows.iter().map(|row| row.stream))).await?;
    let view = |row: delivery::Model| {
        let head = heads.iter().find(|head| head.id == row.stream)?;
        let position = row.position().latest(head.start());
        let state = match position.is_before(head.end()) {
            false => DeliveryState::Idle,
            true if row.failures > 0 => DeliveryState::Failing,
            true => DeliveryState::Pending,
        };
        Some(Delivery {
            id: row.id,
            destination: row.webhook_id.map_or(Destination::Rabbitmq, |_| Destination::Webhook),
            webhook_id: row.webhook_id,
            ledger_id: head.ledger().map(|_| head.id),
            cursor: write_cursor(&(row.stream, position)),
            failures: row.failures,
            last_error: row.last_error,
            next_attempt_at: matches!(state, DeliveryState::Failing).then(|| row.due_at.max(Time::now())),
            state,
            delivered_at: row.delivered_at,
        })
    };
    Ok(rows.into_iter().filter_map(view).collect())
}
