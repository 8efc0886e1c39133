//! How far one destination is in one stream. Without a webhook, the destination is RabbitMQ.

use sea_orm::entity::prelude::*;
use sea_orm::{ExprTrait, IntoActiveModel, QueryTrait, Set};

use super::expected_destinations;
use super::stream::Offset;
use super::unrouted::Unrouted;
use crate::error::Result;
use crate::ids::{DeliveryId, PostingId, StreamId, WebhookId};
use crate::store::with_timeout;
use crate::values::Time;

/// Rows in one statement.
const INSERT_MAX: usize = 1000;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "deliveries")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: DeliveryId,
    pub tenant_id: String,
    pub stream: StreamId,
    pub webhook_id: Option<WebhookId>,
    pub change: i64,
    pub posting: PostingId,
    pub part: i32,
    /// Of the worker that is at work. Only that one can move the position on.
    pub lease: Option<Uuid>,
    /// Until then no worker starts: the lease runs, or the destination rests after a failure.
    pub due_at: Time,
    /// In a row.
    pub failures: i32,
    pub failing_since: Option<Time>,
    pub last_error: Option<String>,
    /// Since the last replay.
    pub unrouted: Unrouted,
    pub delivered_at: Option<Time>,
    pub created_at: Time,
}

crate::store::tables::no_relations!();

impl Model {
    pub fn offset(&self) -> Offset {
        Offset { change: self.change, posting: self.posting, part: self.part }
    }

    /// The label of its metrics.
    pub fn destination(&self) -> &'static str {
        if self.webhook_id.is_some() { "webhook" } else { "rabbitmq" }
    }
}

impl ActiveModel {
    pub fn at(Offset { change, posting, part }: Offset) -> Self {
        Self { change: Set(change), posting: Set(posting), part: Set(part), ..Default::default() }
    }
}

/// Those to RabbitMQ count only if there is a broker, in this process or in another.
pub fn all(has_broker: bool) -> Select<Entity> {
    if has_broker {
        Entity::find()
    } else {
        Entity::find().filter(Column::WebhookId.is_not_null().or(expected_destinations::has_broker()))
    }
}

/// A tenant's deliveries, of one stream or of all.
pub fn of_tenant(tenant_id: &str, has_broker: bool, stream: Option<StreamId>) -> Select<Entity> {
    let own = all(has_broker).filter(Column::TenantId.eq(tenant_id));
    own.apply_if(stream, |select, id| select.filter(Column::Stream.eq(id)))
}

/// Each is a stream, a webhook and where to start.
pub async fn start(
    db: &impl ConnectionTrait,
    tenant_id: &str,
    new: Vec<(StreamId, Option<WebhookId>, Offset)>,
) -> Result<()> {
    let now = Time::now();
    for new in new.chunks(INSERT_MAX) {
        let rows = new.iter().map(|&(stream, webhook_id, Offset { change, posting, part })| {
            Model {
                id: DeliveryId(Uuid::now_v7()),
                tenant_id: tenant_id.into(),
                stream,
                webhook_id,
                change,
                posting,
                part,
                lease: None,
                due_at: Time::default(),
                failures: 0,
                failing_since: None,
                last_error: None,
                unrouted: Unrouted::default(),
                delivered_at: None,
                created_at: now,
            }
            .into_active_model()
        });
        Entity::insert_many(rows).exec_without_returning(db).await?;
    }
    Ok(())
}

/// Has deliveries tried at once, from another position if one is given. A worker that is at work stops.
pub async fn restart(db: &impl ConnectionTrait, which: Expr, from: Option<Offset>) -> Result<()> {
    let replayed = |offset| ActiveModel { unrouted: Set(Unrouted::default()), ..ActiveModel::at(offset) };
    let restarted = ActiveModel {
        lease: Set(None),
        due_at: Set(Time::default()),
        failing_since: Set(None),
        ..from.map_or_else(Default::default, replayed)
    };
    with_timeout(Entity::update_many().set(restarted).filter(which).exec(db)).await.map(drop)
}

pub async fn restart_one(db: &impl ConnectionTrait, id: DeliveryId, from: Option<Offset>) -> Result<()> {
    restart(db, Column::Id.eq(id), from).await
}

/// Keeps a webhook's deliveries that are not at work from starting before a time.
pub async fn postpone(db: &impl ConnectionTrait, webhook_id: WebhookId, until: Time) -> Result<()> {
    let sooner = Column::WebhookId.eq(webhook_id).and(Column::Lease.is_null()).and(Column::DueAt.lt(until));
    let postponed = ActiveModel { due_at: Set(until), ..Default::default() };
    with_timeout(Entity::update_many().set(postponed).filter(sooner).exec(db)).await.map(drop)
}
