//! The feed of events, and the state of their delivery.

mod cursor;
mod deliveries;
mod feed;

use poem_openapi::OpenApi;
use poem_openapi::param::Query;

use self::deliveries::{Delivery, DeliveryReplay};
use self::feed::EventPage;
use crate::error::Result;
use crate::http::{Body, Listing, Page, Reply, RequestPath, Tag};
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
        path: RequestPath,
        cursor: Query<Option<String>>,
        limit: Query<Option<u64>>,
        #[oai(name = "type")] types: Query<Option<String>>,
    ) -> Result<Reply<EventPage>> {
        feed::page(&path.tenant, path.ledger().await?.id.into(), cursor.0, limit.0, types.0).await
    }

    /// Follow the events of organizations and ledgers
    #[oai(path = "/events", method = "get", operation_id = "listTenantEvents")]
    async fn of_tenant(
        &self,
        path: RequestPath,
        cursor: Query<Option<String>>,
        limit: Query<Option<u64>>,
        #[oai(name = "type")] types: Query<Option<String>>,
    ) -> Result<Reply<EventPage>> {
        feed::page(&path.tenant, stream::of_tenant(&path.tenant.id), cursor.0, limit.0, types.0).await
    }

    /// List how far each destination is
    #[oai(path = "/deliveries", method = "get", operation_id = "listDeliveries")]
    async fn deliveries(&self, path: RequestPath, listing: Listing<Delivery>) -> Result<Reply<Page<Delivery>>> {
        deliveries::list(&path.tenant, listing).await
    }

    /// Deliver again from a point
    #[oai(path = "/deliveries/:delivery_id/replay", method = "post", operation_id = "replayDelivery")]
    async fn replay(&self, path: RequestPath, body: Body<DeliveryReplay>) -> Result<Reply<Delivery>> {
        deliveries::replay(&path.tenant, path.id("delivery_id")?, body.0).await
    }
}
