//! A stream of events, and places in it.

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, IntoActiveModel, JoinType, PaginatorTrait, QueryFilter,
    QueryOrder, QuerySelect, Select,
};
use serde::{Deserialize, Serialize};

use super::{Event, delivery, webhook};
use crate::error::{Error, Result};
use crate::ids::{LedgerId, LedgerIds, OrganizationId, PostingId, StreamId};
use crate::journal::digest;
use crate::posting::ids_at;
use crate::store::tables::{LedgerNumber, change, journal, posting, stream};
use crate::store::{self, with_timeout};
use crate::values::Time;

/// Rows in one statement.
const INSERT_MAX: usize = 1000;

/// Just after a change and a posting, and `part` events into the next posting.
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

/// Both ends of a stream, as of one moment.
#[derive(Clone, FromQueryResult)]
pub struct Head {
    pub id: StreamId,
    organization_id: Option<OrganizationId>,
    changes: i64,
    kept_after_change: i64,
    kept_after_posting: PostingId,
    number: Option<LedgerNumber>,
    last_id: Option<PostingId>,
}

impl Head {
    pub async fn of(db: &impl ConnectionTrait, id: StreamId) -> Result<Self> {
        let found = Self::all(db, stream::Column::Id.eq(id)).await?.pop();
        // A tenant's own stream has no row until its first event.
        let nil = PostingId::default();
        Ok(found.unwrap_or(Self {
            id,
            organization_id: None,
            changes: 0,
            kept_after_change: 0,
            kept_after_posting: nil,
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

    pub fn ledger(&self) -> Option<(LedgerNumber, LedgerIds)> {
        Some((self.number?, LedgerIds { organization_id: self.organization_id?, ledger_id: LedgerId(self.id.0) }))
    }

    /// What is before this has been removed.
    pub fn start(&self) -> Offset {
        Offset { change: self.kept_after_change, posting: self.kept_after_posting, part: 0 }
    }

    pub fn end(&self) -> Offset {
        Offset { change: self.changes, posting: self.last_id.unwrap_or_default(), part: 0 }
    }

    /// Just before the first event from `time` on.
    pub async fn offset_at(&self, db: &impl ConnectionTrait, time: Time) -> Result<Offset> {
        let later = change::Entity::find().select_only().column(change::Column::Number);
        let later = later.filter(change::Column::Stream.eq(self.id)).filter(change::Column::CreatedAt.gte(time));
        let later: Option<i64> = with_timeout(later.order_by_asc(change::Column::Number).into_tuple().one(db)).await?;
        let earlier = posting::Entity::find().select_only().column(posting::Column::Id);
        let earlier = earlier.filter(posting::Column::Ledger.eq(self.number.unwrap_or_default()));
        let earlier =
            earlier.filter(posting::Column::Id.lte(ids_at(time)[1])).filter(posting::Column::RecordedAt.lt(time));
        let earlier = with_timeout(earlier.order_by_desc(posting::Column::Id).into_tuple().one(db)).await?;
        let found = Offset {
            change: later.map_or(self.changes, |first| first - 1),
            posting: earlier.unwrap_or_default(),
            part: 0,
        };
        Ok(found.earliest(self.end()).latest(self.start()))
    }
}

/// For a query that has `streams`.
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
    delivery::start(db, tenant_id, destinations.map(|webhook_id| (id, webhook_id, start)).collect()).await
}

/// The last step before a commit: the stream's row stays locked until then, so numbers commit in order.
pub async fn append(db: &impl ConnectionTrait, id: StreamId, events: &[Event]) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let (after_posting, created_at) = (last_posting(db, id).await?, Time::now());
    let count = stream::Entity::update_many().filter(stream::Column::Id.eq(id));
    let count = count.col_expr(stream::Column::Changes, Expr::col(stream::Column::Changes).add(events.len() as i64));
    let counted = with_timeout(count.exec_with_returning(db))
        .await?
        .pop()
        .ok_or_else(|| Error::internal("a stream has no row"))?;
    let rows = (counted.changes - events.len() as i64 + 1..).zip(events).map(|(number, event)| {
        change::Model { stream: id, number, after_posting, created_at, event: store::json(event) }.into_active_model()
    });
    for rows in Vec::from_iter(rows).chunks(INSERT_MAX) {
        change::Entity::insert_many(rows.to_vec()).exec_without_returning(db).await?;
    }
    Ok(())
}

async fn last_posting(db: &impl ConnectionTrait, id: StreamId) -> Result<PostingId> {
    let last =
        journal::Entity::find().select_only().column(journal::Column::LastId).filter(journal::Column::LedgerId.eq(id));
    Ok(last.into_tuple().one(db).await?.unwrap_or_default())
}
