//! The feed of events, and the state of their delivery.

mod cursor;
mod deliveries;
mod feed;

use poem_openapi::OpenApi;
use poem_openapi::param::Query;

use self::deliveries::{Delivery, DeliveryReplay};
use self::feed::EventPage;
use super::{At, Body, Listing, Page, Reply, Tag};
use crate::error::Result;
use crate::outbox::stream;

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
        feed::page(&at.tenant, at.ledger().await?.id, cursor.0, limit.0, types.0).await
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
        feed::page(&at.tenant, stream::of_tenant(&at.tenant.id), cursor.0, limit.0, types.0).await
    }

    /// List how far each destination is
    #[oai(path = "/deliveries", method = "get", operation_id = "listDeliveries")]
    async fn deliveries(&self, at: At, listing: Listing<Delivery>) -> Result<Reply<Page<Delivery>>> {
        deliveries::list(&at.tenant, listing).await
    }

    /// Deliver again from a point
    #[oai(path = "/deliveries/:delivery_id/replay", method = "post", operation_id = "replayDelivery")]
    async fn replay(&self, at: At, body: Body<DeliveryReplay>) -> Result<Reply<Delivery>> {
        deliveries::replay(&at.tenant, at.id(0)?, body.0).await
    }
}
