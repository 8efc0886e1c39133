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

/// The most rows that one statement inserts.
const INSERT_MAX: usize = 1000;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "deliveries")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: DeliveryId,
    pub tenant_id: String,
    pub stream: StreamId,
    pub webhook_id: Option<WebhookId>,
    /// This and the next two columns are the [`Offset`] up to which events have been delivered.
    pub change: i64,
    pub posting: PostingId,
    pub part: i32,
    /// The token of the worker that has the delivery now. Only that worker can advance the offset.
    pub lease: Option<Uuid>,
    /// No worker starts before this time. It is the end of the lease, or of the backoff after a failure.
    pub due_at: Time,
    /// How many attempts in a row have failed.
    pub failures: i32,
    pub failing_since: Option<Time>,
    pub last_error: Option<String>,
    /// The events that RabbitMQ has had no queue for since the last replay.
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

/// A delivery that is about to be created.
pub struct NewDelivery {
    pub stream: StreamId,
    /// `None` stands for RabbitMQ.
    pub webhook_id: Option<WebhookId>,
    pub offset: Offset,
}

impl ActiveModel {
    pub fn at(Offset { change, posting, part }: Offset) -> Self {
        Self { change: Set(change), posting: Set(posting), part: Set(part), ..Default::default() }
    }
}

/// Selects all deliveries. Those to RabbitMQ are included only if this process or another has a broker.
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

/// Creates deliveries, which are due at once.
pub async fn start(db: &impl ConnectionTrait, tenant_id: &str, deliveries: Vec<NewDelivery>) -> Result<()> {
    let now = Time::now();
    for chunk in deliveries.chunks(INSERT_MAX) {
        let rows = chunk.iter().map(|&NewDelivery { stream, webhook_id, offset }| {
            let Offset { change, posting, part } = offset;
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

/// Makes deliveries due at once, from another offset if one is given. Their running workers lose their leases.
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

/// Keeps a webhook's deliveries from starting before a time. Those that have a running worker are left alone.
pub async fn postpone(db: &impl ConnectionTrait, webhook_id: WebhookId, until: Time) -> Result<()> {
    let sooner = Column::WebhookId.eq(webhook_id).and(Column::Lease.is_null()).and(Column::DueAt.lt(until));
    let postponed = ActiveModel { due_at: Set(until), ..Default::default() };
    with_timeout(Entity::update_many().set(postponed).filter(sooner).exec(db)).await.map(drop)
}
