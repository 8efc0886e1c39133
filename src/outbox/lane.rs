//! Brings one delivery up to its stream's head, under a lease.
//!
//! A lane that has lost its lease without knowing can only repeat events: its successor starts no later than it was.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Set};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::backlog;
use super::delivery::{ActiveModel, Column, Entity, Model as Delivery};
use super::forwarder::Forwarder;
use super::reader::{self, Page};
use super::stream::{Head, Position};
use crate::entities::webhook;
use crate::error::Result;
use crate::memory::Lease;
use crate::store::in_time;
use crate::telemetry;
use crate::values::Time;

const LEASE: Duration = Duration::from_secs(4);
const RENEWAL: Duration = Duration::from_secs(1);
/// After this a lane gives its place to the destination's other streams.
const TURN: Duration = Duration::from_secs(2);
/// A first page is short, so that RabbitMQ can soon say which events nobody listens to.
const FIRST_PAGE: u64 = 4;
const BROKER_PAGE: u64 = 512;
const WEBHOOK_PAGE: u64 = 32;
/// A lane rests this long for each event that it has passed, up to a limit, so that under load it works in batches.
const REST: Duration = Duration::from_micros(500);
const REST_MAX: Duration = Duration::from_millis(50);
const BACKOFF_MIN: Duration = Duration::from_secs(1);
const BROKER_BACKOFF_MAX: Duration = Duration::from_secs(4);
const ERROR_CHARS_MAX: usize = 300;

struct Lane<'a> {
    forwarder: &'a Forwarder,
    /// As it was when the lease began.
    delivery: Delivery,
    /// The position, and when an event was last delivered.
    progress: Mutex<(Position, Option<Time>)>,
}

pub async fn run(forwarder: Arc<Forwarder>, delivery: Delivery, _memory: Lease) {
    let connection = || forwarder.rabbit.as_ref().map(|rabbit| rabbit.connection_of(&delivery.tenant_id));
    let slot = forwarder.slots(delivery.webhook_id.or_else(connection).unwrap_or_default()).acquire_owned().await;
    // Boxed, so that a lane is small while it waits.
    let rest = Box::pin(work(&forwarder, delivery.id)).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot forward events just now");
        RENEWAL
    });
    drop(slot);
    sleep(rest).await;
}

/// Returns how long to rest.
async fn work(forwarder: &Forwarder, id: Uuid) -> Result<Duration> {
    let claim = ActiveModel { lease: Set(Some(Uuid::new_v4())), due_at: Set(after(LEASE)), ..Default::default() };
    let claim = Entity::update_many().set(claim).filter(Column::Id.eq(id)).filter(Column::DueAt.lte(Time::now()));
    let Some(delivery) = in_time(claim.exec_with_returning(&forwarder.db.writer)).await?.pop() else {
        return Ok(Duration::ZERO);
    };
    let lane = Lane { forwarder, progress: Mutex::new((delivery.position(), None)), delivery };
    let outcome = tokio::select! {
        outcome = lane.deliver() => outcome,
        lost = lane.keep_lease() => return lost.map(|()| Duration::ZERO),
    };
    let has_moved = lane.progress().0 != lane.delivery.position();
    let (failures, last_error, pause) = match &outcome {
        Ok(_) => (0, None, None),
        Err(error) => {
            let failures = if has_moved { 1 } else { lane.delivery.failures.saturating_add(1) };
            let reason = format!("{error:#}");
            let (tenant, destination) = (&lane.delivery.tenant_id, lane.delivery.destination());
            tracing::warn!(tenant, delivery = %id, destination, failures, "cannot deliver an event: {reason:?}");
            telemetry::delivery_failed(destination);
            (failures, Some(format!("{reason:.ERROR_CHARS_MAX$}").replace('\0', "")), Some(lane.backoff(failures)))
        }
    };
    let due_at = Set(pause.map_or(Time::default(), after));
    lane.save(ActiveModel {
        lease: Set(None),
        due_at,
        failures: Set(failures),
        last_error: Set(last_error),
        ..lane.progressed()
    })
    .await?;
    Ok(outcome.unwrap_or_default())
}

impl Lane<'_> {
    async fn deliver(&self) -> anyhow::Result<Duration> {
        let (began, db) = (Instant::now(), &self.forwarder.db.reader);
        let head = Head::of(db, self.delivery.stream).await?;
        self.advance(self.delivery.position().latest(head.start()), 0);
        let passed = match self.delivery.webhook_id {
            Some(id) => match in_time(webhook::Entity::find_by_id(id).one(db)).await? {
                Some(webhook) => self.to_webhook(&head, &webhook, began).await?,
                None => 0,
            },
            None => self.to_broker(&head, began).await?,
        };
        Ok(if self.progress().0.is_before(head.end()) { Duration::ZERO } else { REST_MAX.min(REST * passed) })
    }

    async fn to_webhook(&self, head: &Head, webhook: &webhook::Model, began: Instant) -> anyhow::Result<u32> {
        let (wants, mut passed) = (|kind: &str| webhook.event_types.admit(kind), 0);
        while let Some(page) = self.read(head, self.progress().0, WEBHOOK_PAGE, &wants).await? {
            for (event, after) in &page.events {
                self.forwarder.webhooks.send(webhook, event).await?;
                self.advance(*after, 1);
                if began.elapsed() > TURN {
                    return Ok(passed);
                }
            }
            self.advance(page.end, 0);
            passed += page.events.len().max(1) as u32;
            if began.elapsed() > TURN {
                break;
            }
        }
        Ok(passed)
    }

    /// The next page is read while the broker confirms this one.
    async fn to_broker(&self, head: &Head, began: Instant) -> anyhow::Result<u32> {
        let Some(rabbit) = &self.forwarder.rabbit else { return Ok(0) };
        let (outlet, mut unheard) = (rabbit.outlet(&self.delivery.tenant_id).await?, Vec::<String>::new());
        let (mut page, mut size, mut pages) = (None, FIRST_PAGE, 0);
        loop {
            let wants = |kind: &str| outlet.carries(kind) && !unheard.iter().any(|unheard| unheard == kind);
            let Some(current) = page.take() else {
                page = self.read(head, self.progress().0, size, &wants).await?;
                if page.is_none() { return Ok(if pages > 1 { u32::from(u16::MAX) } else { pages }) } else { continue }
            };
            let (Page { events, end, _usage }, looks_ahead) = (current, size > FIRST_PAGE && began.elapsed() < TURN);
            let next = async { if looks_ahead { self.read(head, end, size, &wants).await } else { Ok(None) } };
            let (published, next) = tokio::join!(outlet.publish(events.iter().map(|(event, _)| event).collect()), next);
            unheard.extend(published?);
            self.advance(end, events.len());
            (page, size, pages) = (next?, BROKER_PAGE, pages + 1);
            if page.is_none() && began.elapsed() >= TURN {
                return Ok(pages);
            }
        }
    }

    /// `None` at the head, and while the tenant's deliveries have no memory to spare.
    async fn read(
        &self,
        head: &Head,
        from: Position,
        limit: u64,
        wants: &(impl Fn(&str) -> bool + Sync),
    ) -> Result<Option<Page>> {
        if !from.is_before(head.end()) {
            return Ok(None);
        }
        let read = |limit| async move {
            let _turn = self.forwarder.readers.acquire().await;
            reader::read(&self.forwarder.db.reader, head, from, limit, wants).await
        };
        backlog::read_fitting(&self.delivery.tenant_id, limit, read).await
    }

    /// Ends if the lease is lost, as it is to a replay.
    async fn keep_lease(&self) -> Result<()> {
        loop {
            sleep(RENEWAL).await;
            if !self.save(ActiveModel { due_at: Set(after(LEASE)), ..self.progressed() }).await? {
                return Ok(());
            }
        }
    }

    async fn save(&self, changes: ActiveModel) -> Result<bool> {
        let update = Entity::update_many().set(changes).filter(Column::Id.eq(self.delivery.id));
        Ok(in_time(update.filter(Column::Lease.eq(self.delivery.lease)).exec(&self.forwarder.db.writer))
            .await?
            .rows_affected
            == 1)
    }

    fn advance(&self, position: Position, delivered: usize) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        *progress = (position, (delivered > 0).then(Time::now).or(progress.1));
        telemetry::delivered(self.delivery.destination(), delivered);
    }

    fn progress(&self) -> (Position, Option<Time>) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progressed(&self) -> ActiveModel {
        let (position, delivered_at) = self.progress();
        ActiveModel { delivered_at: Set(delivered_at.or(self.delivery.delivered_at)), ..ActiveModel::at(position) }
    }

    fn backoff(&self, failures: i32) -> Duration {
        let max = self.delivery.webhook_id.map_or(BROKER_BACKOFF_MAX, |_| self.forwarder.settings.webhook_backoff_max);
        max.min(BACKOFF_MIN * (1 << (failures - 1).clamp(0, 24)))
    }
}

fn after(pause: Duration) -> Time {
    Time::now().checked_add(pause).unwrap_or_default()
}
