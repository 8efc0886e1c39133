//! Deliveries as clients see them, and their replay.

use poem_openapi::{Enum, Object};

use super::cursor;
use crate::error::{Code, Result};
use crate::http::page::write_cursor;
use crate::http::{Filter, Listed, Listing, Page, PagingStyle, Reply};
use crate::ids::{DeliveryId, LedgerId, WebhookId};
use crate::outbox::progress::{self, Progress};
use crate::outbox::{UnroutedEvents, delivery};
use crate::tenancy::Tenant;
use crate::values::Time;

/// How far one destination is in the events of one ledger.
#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct Delivery {
    id: DeliveryId,
    destination: Destination,
    #[oai(nullable)]
    webhook_id: Option<WebhookId>,
    /// Null for the events of organizations and ledgers.
    #[oai(nullable)]
    ledger_id: Option<LedgerId>,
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
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const HAS_METADATA: bool = false;
    const FILTERS: &[Filter] = &[Filter::id("webhook_id"), Filter::id("ledger_id").applied_by_route()];
}

pub async fn list(tenant: &Tenant, listing: Listing<Delivery>) -> Result<Reply<Page<Delivery>>> {
    let select = delivery::of_tenant(&tenant.id, tenant.has_broker(), listing.filters.get("ledger_id"));
    let found = progress::read(tenant.db(), &tenant.id, listing.page_query(select)).await?;
    let views = found.into_iter().map(Delivery::from).collect();
    Ok(Reply::of(&listing.page(views, |view| view.id.0)))
}

pub async fn replay(tenant: &Tenant, id: DeliveryId, replay: DeliveryReplay) -> Result<Reply<Delivery>> {
    let db = tenant.db();
    let bounds = find(tenant, id).await?.bounds;
    let from = match (replay.cursor, replay.since) {
        (Some(_), Some(_)) => return Err(Code::InvalidField.field("since", "cannot go with `cursor`")),
        (Some(text), None) => Some(cursor::read(&db.unshared_reads(), &bounds, &text).await?),
        (None, Some(time)) => Some(bounds.offset_at(&db.reader, time).await?),
        (None, None) => None,
    };
    delivery::restart_one(&db.writer, id, from).await?;
    db.commits.notify(bounds.id);
    Ok(Reply::of(&find(tenant, id).await?.into()))
}

async fn find(tenant: &Tenant, id: DeliveryId) -> Result<Progress> {
    let found = progress::find(tenant.db(), &tenant.id, tenant.has_broker(), id).await?;
    found.ok_or_else(|| Code::NotFound.because(format!("There is no delivery {id}.")))
}

impl From<Progress> for Delivery {
    fn from(Progress { row, bounds, is_disabled }: Progress) -> Self {
        let offset = row.offset().latest(bounds.start());
        let state = if is_disabled {
            DeliveryState::Disabled
        } else if !offset.is_before(bounds.end()) {
            DeliveryState::Idle
        } else if row.failures > 0 {
            DeliveryState::Failing
        } else {
            DeliveryState::Pending
        };
        Self {
            id: row.id,
            destination: if row.webhook_id.is_some() { Destination::Webhook } else { Destination::Rabbitmq },
            webhook_id: row.webhook_id,
            ledger_id: bounds.ledger().map(|ledger| ledger.ids.ledger_id),
            cursor: write_cursor(&(row.stream, offset)),
            failures: row.failures,
            last_error: row.last_error,
            next_attempt_at: matches!(state, DeliveryState::Failing).then(|| row.due_at.max(Time::now())),
            state,
            delivered_at: row.delivered_at,
            unrouted: row.unrouted.0,
        }
    }
}
