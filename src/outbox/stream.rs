//! A stream of events, and offsets in it.

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, FromQueryResult, IntoActiveModel, JoinType,
    PaginatorTrait, QueryFilter, QueryOrder, QuerySelect, Select,
};
use serde::{Deserialize, Serialize};

use super::delivery::{self, NewDelivery};
use super::{Event, webhook};
use crate::error::{Error, Result};
use crate::ids::{LedgerId, LedgerIds, OrganizationId, PostingId, StreamId};
use crate::journal::digest;
use crate::posting::ids_at;
use crate::store::tables::{LedgerNumber, change, journal, posting, stream};
use crate::store::{self, with_timeout};
use crate::values::Time;

/// A point in a stream: just after the change `change` and the posting `posting`,
/// and `part` events into the next posting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Offset {
    pub change: i64,
    pub posting: PostingId,
    pub part: i32,
}

impl Offset {
    pub fn latest(self, other: Self) -> Self {
        let (posting, part) = Ord::max((self.posting, self.part), (other.posting, other.part));
        Self { change: Ord::max(self.change, other.change), posting, part }
    }

    pub fn earliest(self, other: Self) -> Self {
        Self { change: Ord::min(self.change, other.change), posting: Ord::min(self.posting, other.posting), part: 0 }
    }

    pub fn is_before(self, other: Self) -> bool {
        self.change < other.change || self.posting < other.posting
    }
}

/// The ledger that a stream belongs to.
#[derive(Clone, Copy)]
pub struct StreamLedger {
    pub number: LedgerNumber,
    pub ids: LedgerIds,
}

/// Both ends of a stream, as of one moment.
#[derive(Clone, FromQueryResult)]
pub struct StreamBounds {
    pub id: StreamId,
    organization_id: Option<OrganizationId>,
    changes: i64,
    kept_after_change: i64,
    kept_after_posting: PostingId,
    /// This and `last_id` come from the ledger's journal. A tenant's own stream has neither.
    number: Option<LedgerNumber>,
    last_id: Option<PostingId>,
}

impl StreamBounds {
    pub async fn of(db: &impl ConnectionTrait, id: StreamId) -> Result<Self> {
        let found = Self::all(db, stream::Column::Id.eq(id)).await?.pop();
        // A tenant's own stream has no row until its first event.
        Ok(found.unwrap_or(Self {
            id,
            organization_id: None,
            changes: 0,
            kept_after_change: 0,
            kept_after_posting: PostingId::default(),
            number: None,
            last_id: None,
        }))
    }

    pub async fn all(db: &impl ConnectionTrait, condition: Expr) -> Result<Vec<Self>> {
        let select = with_journal(stream::Entity::find()).columns([journal::Column::Number, journal::Column::LastId]);
        with_timeout(select.filter(condition).into_model().all(db)).await
    }

    pub async fn of_tenant(db: &impl ConnectionTrait, tenant_id: &str) -> Result<Vec<Self>> {
        Self::all(db, stream::Column::TenantId.eq(tenant_id)).await
    }

    /// Returns `None` for a tenant's own stream.
    pub fn ledger(&self) -> Option<StreamLedger> {
        let ids = LedgerIds { organization_id: self.organization_id?, ledger_id: LedgerId(self.id.0) };
        Some(StreamLedger { number: self.number?, ids })
    }

    /// The events before this offset have been removed.
    pub fn start(&self) -> Offset {
        Offset { change: self.kept_after_change, posting: self.kept_after_posting, part: 0 }
    }

    pub fn end(&self) -> Offset {
        Offset { change: self.changes, posting: self.last_id.unwrap_or_default(), part: 0 }
    }

    /// Returns the offset just before the first event at or after `time`.
    pub async fn offset_at(&self, db: &impl ConnectionTrait, time: Time) -> Result<Offset> {
        let later_changes = change::Entity::find()
            .select_only()
            .column(change::Column::Number)
            .filter(change::Column::Stream.eq(self.id))
            .filter(change::Column::CreatedAt.gte(time))
            .order_by_asc(change::Column::Number);
        let next_change: Option<i64> = with_timeout(later_changes.into_tuple().one(db)).await?;

        let [_, highest_id] = ids_at(time);
        let earlier_postings = posting::Entity::find()
            .select_only()
            .column(posting::Column::Id)
            .filter(posting::Column::Ledger.eq(self.number.unwrap_or_default()))
            .filter(posting::Column::Id.lte(highest_id))
            .filter(posting::Column::RecordedAt.lt(time))
            .order_by_desc(posting::Column::Id);
        let previous_posting = with_timeout(earlier_postings.into_tuple().one(db)).await?;

        let found = Offset {
            change: next_change.map_or(self.changes, |next| next - 1),
            posting: previous_posting.unwrap_or_default(),
            part: 0,
        };
        Ok(found.earliest(self.end()).latest(self.start()))
    }
}

/// Joins each stream's journal, if it has one, to a query that includes the table `streams`.
pub fn with_journal<E: EntityTrait>(select: Select<E>) -> Select<E> {
    let relation = stream::Entity::belongs_to(journal::Entity).from(stream::Column::Id).to(journal::Column::LedgerId);
    select.join(JoinType::LeftJoin, relation.into())
}

/// The stream of a tenant's organizations and ledgers.
pub fn of_tenant(tenant_id: &str) -> StreamId {
    uuid::Builder::from_custom_bytes(digest(&[b"tenant stream", tenant_id.as_bytes()]).into_bytes()).into_uuid().into()
}

/// Starts a stream, unless it is there, for all of the tenant's destinations. Postings before it have no events.
pub async fn open(
    db: &impl ConnectionTrait,
    id: StreamId,
    tenant_id: &str,
    organization_id: Option<OrganizationId>,
) -> Result<()> {
    if stream::Entity::find_by_id(id).count(db).await? > 0 {
        return Ok(());
    }
    let start = Offset { posting: last_posting(db, id).await?, ..Offset::default() };
    let row = stream::Model {
        id,
        tenant_id: tenant_id.into(),
        organization_id,
        changes: 0,
        kept_after_change: 0,
        kept_after_posting: start.posting,
    };
    stream::Entity::insert(row.into_active_model()).exec_without_returning(db).await?;
    let webhooks = webhook::Entity::find().filter(webhook::Column::TenantId.eq(tenant_id));
    let webhooks = webhooks.filter(webhook::Column::DeletedAt.is_null()).all(db).await?;
    let destinations = webhooks.iter().map(|webhook| Some(webhook.id)).chain([None]);
    let deliveries = destinations.map(|webhook_id| NewDelivery { stream: id, webhook_id, offset: start }).collect();
    delivery::start(db, tenant_id, deliveries).await
}

/// Adds the events of a change to a stream. Call it last before the commit: the stream's row stays locked until then,
/// so that numbers commit in order.
pub async fn append(db: &DatabaseTransaction, id: StreamId, events: &[Event]) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let texts = Vec::from_iter(events.iter().map(store::json));
    let after_posting = last_posting(db, id).await?;
    let created_at = Time::now();
    let count = events.len() as i64;
    let update = stream::Entity::update_many()
        .filter(stream::Column::Id.eq(id))
        .col_expr(stream::Column::Changes, Expr::col(stream::Column::Changes).add(count));
    let updated = with_timeout(update.exec_with_returning(db)).await?.pop();
    let updated = updated.ok_or_else(|| Error::internal("a stream has no row"))?;
    let first_number = updated.changes - count + 1;
    let rows = (first_number..).zip(texts);
    let rows = rows.map(|(number, event)| change::Model { stream: id, number, after_posting, created_at, event });
    store::insert::all(db, &Vec::from_iter(rows)).await
}

async fn last_posting(db: &impl ConnectionTrait, id: StreamId) -> Result<PostingId> {
    let last =
        journal::Entity::find().select_only().column(journal::Column::LastId).filter(journal::Column::LedgerId.eq(id));
    Ok(last.into_tuple().one(db).await?.unwrap_or_default())
}
