//! Brings one delivery up to its stream's head, under a lease.
//!
//! A worker that has lost its lease without knowing can only repeat events: its successor starts no later than it was.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::bail;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Set};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::delivery::{self, ActiveModel, Column, Entity, Model as Delivery};
use super::event::{MESSAGE, OVERDRAFT_TYPES};
use super::forwarder::Forwarder;
use super::reader::{self, Page};
use super::sender::Refusal;
use super::stream::{Head, Offset};
use super::unrouted::Unrouted;
use super::{backlog, disabling, webhook};
use crate::error::Result;
use crate::ids::DeliveryId;
use crate::memory::Reservation;
use crate::registry::Standing;
use crate::store::with_timeout;
use crate::telemetry;
use crate::values::Time;

const LEASE_DURATION: Duration = Duration::from_secs(4);
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);
/// After this a worker gives its place to the destination's other streams.
const TIME_SLICE: Duration = Duration::from_secs(2);
/// A first page is short, so that RabbitMQ can soon say which events nobody listens to.
const FIRST_PAGE: u64 = 4;
const BROKER_PAGE: u64 = 512;
const WEBHOOK_PAGE: u64 = 32;
/// A worker rests this long for each event that it has passed, up to a limit, so that under load it works in batches.
const PAUSE_PER_EVENT: Duration = Duration::from_micros(500);
const PAUSE_MAX: Duration = Duration::from_millis(50);
const BACKOFF_MIN: Duration = Duration::from_secs(1);
/// Up to this part of a pause is left out at random, so that deliveries that failed together do not return together.
const JITTER: f64 = 0.25;
const BROKER_BACKOFF_MAX: Duration = Duration::from_secs(4);
const ERROR_CHARS_MAX: usize = 300;

struct DeliveryWorker<'a> {
    forwarder: &'a Forwarder,
    /// As it was when the lease began.
    delivery: Delivery,
    /// The position, and when an event was last delivered.
    progress: Mutex<(Offset, Option<Time>)>,
    unrouted: Mutex<Unrouted>,
}

pub async fn run(forwarder: Arc<Forwarder>, delivery: Delivery, _memory: Reservation) {
    let connection = || forwarder.rabbit.as_ref().map(|rabbit| rabbit.connection_of(&delivery.tenant_id));
    let slot = forwarder
        .slots(delivery.webhook_id.map(Uuid::from).or_else(connection).unwrap_or_default())
        .acquire_owned()
        .await;
    // Boxed, so that a worker is small while it waits.
    let rest = Box::pin(work(&forwarder, delivery.id)).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot forward events just now");
        RENEWAL_INTERVAL
    });
    drop(slot);
    sleep(rest).await;
}

/// Returns how long to rest.
async fn work(forwarder: &Forwarder, id: DeliveryId) -> Result<Duration> {
    let claim =
        ActiveModel { lease: Set(Some(Uuid::new_v4())), due_at: Set(after(LEASE_DURATION)), ..Default::default() };
    let claim = Entity::update_many().set(claim).filter(Column::Id.eq(id)).filter(Column::DueAt.lte(Time::now()));
    let Some(delivery) = with_timeout(claim.exec_with_returning(&forwarder.db.writer)).await?.pop() else {
        return Ok(Duration::ZERO);
    };
    let (progress, unrouted) = (Mutex::new((delivery.offset(), None)), Mutex::new(delivery.unrouted.clone()));
    let worker = DeliveryWorker { forwarder, delivery, progress, unrouted };
    let outcome = tokio::select! {
        outcome = worker.deliver() => outcome,
        lost = worker.keep_lease() => return lost.map(|()| Duration::ZERO),
    };
    match outcome {
        Ok(rest) => worker.succeed().await.map(|()| rest),
        Err(error) => worker.fail(&error).await.map(|()| Duration::ZERO),
    }
}

impl DeliveryWorker<'_> {
    async fn succeed(&self) -> Result<()> {
        let rested = ActiveModel {
            lease: Set(None),
            due_at: Set(Time::default()),
            failures: Set(0),
            failing_since: Set(None),
            last_error: Set(None),
            ..self.progressed()
        };
        self.save(rested).await.map(drop)
    }

    async fn fail(&self, error: &anyhow::Error) -> Result<()> {
        let (failures, failing_since) = match self.progress().0 == self.delivery.offset() {
            true => (self.delivery.failures.saturating_add(1), self.delivery.failing_since.unwrap_or_else(Time::now)),
            false => (1, Time::now()),
        };
        let reason = format!("{:.ERROR_CHARS_MAX$}", format!("{error:#}")).replace('\0', "");
        let (tenant, id, destination) = (&self.delivery.tenant_id, self.delivery.id, self.delivery.destination());
        tracing::warn!(tenant, delivery = %id, destination, failures, "cannot deliver an event: {reason:?}");
        telemetry::delivery_failed(destination);
        let asked = match error.downcast_ref() {
            Some(Refusal::RetryAfter(_, pause)) => *pause,
            _ => Duration::ZERO,
        };
        let failed = ActiveModel {
            lease: Set(None),
            due_at: Set(after(asked + self.backoff(failures))),
            failures: Set(failures),
            failing_since: Set(Some(failing_since)),
            last_error: Set(Some(reason.clone())),
            ..self.progressed()
        };
        // Without the lease, the webhook may have been changed since it failed.
        let had_lease = self.save(failed).await?;
        let Some(webhook_id) = self.delivery.webhook_id.filter(|_| had_lease) else { return Ok(()) };
        let Forwarder { db, settings, .. } = self.forwarder;
        let is_dead = failing_since.checked_add(settings.webhook_disable_after).is_some_and(|end| end <= Time::now());
        match error.downcast_ref() {
            Some(Refusal::Gone | Refusal::Revoked) => disabling::disable(db, webhook_id, reason).await,
            _ if is_dead => {
                disabling::disable(db, webhook_id, format!("it has failed since {failing_since}: {reason}")).await
            }
            Some(Refusal::RetryAfter(..)) => delivery::postpone(&db.writer, webhook_id, after(asked)).await,
            None => Ok(()),
        }
    }

    async fn deliver(&self) -> anyhow::Result<Duration> {
        let (began, db) = (Instant::now(), &self.forwarder.db.reader);
        let bounds = Head::of(db, self.delivery.stream).await?;
        self.advance(self.delivery.offset().latest(bounds.start()), 0);
        let passed = match self.delivery.webhook_id {
            Some(id) => match with_timeout(webhook::Entity::find_by_id(id).one(db)).await? {
                Some(webhook) if webhook.disabled_at.is_none() => self.to_webhook(&bounds, &webhook, began).await?,
                _ => 0,
            },
            None => self.to_broker(&bounds, began).await?,
        };
        Ok(if self.progress().0.is_before(bounds.end()) {
            Duration::ZERO
        } else {
            PAUSE_MAX.min(PAUSE_PER_EVENT * passed)
        })
    }

    async fn to_webhook(&self, bounds: &Head, webhook: &webhook::Model, began: Instant) -> anyhow::Result<u32> {
        self.check_client(webhook).await?;
        let (wants, mut passed) = (|kind: &str| webhook.event_types.admit(kind), 0);
        while let Some(page) = self.read(bounds, self.progress().0, WEBHOOK_PAGE, &wants).await? {
            for (event, after) in &page.events {
                self.forwarder.webhooks.send(webhook, event).await?;
                self.advance(*after, 1);
                if began.elapsed() > TIME_SLICE {
                    return Ok(passed);
                }
            }
            self.advance(page.end, 0);
            passed += page.events.len().max(1) as u32;
            if began.elapsed() > TIME_SLICE {
                break;
            }
        }
        Ok(passed)
    }

    /// A webhook gets events only while its client could read them itself.
    async fn check_client(&self, webhook: &webhook::Model) -> anyhow::Result<()> {
        let Some(id) = webhook.client_id else { return Ok(()) };
        match self.forwarder.directory.find(|known| known.client_status(id)).await? {
            Some(Standing::Active) => Ok(()),
            Some(Standing::Suspended) => bail!("its client is suspended"),
            Some(Standing::Deleted) | None => bail!(Refusal::Revoked),
        }
    }

    /// The next page is read while the broker confirms this one.
    async fn to_broker(&self, bounds: &Head, began: Instant) -> anyhow::Result<u32> {
        let Some(rabbit) = &self.forwarder.rabbit else { return Ok(0) };
        let publisher = rabbit.publisher(&self.delivery.tenant_id).await?;
        // Types that the broker has just returned, each with that event's time. More of them are counted and not sent.
        let mut unheard = HashMap::<String, Time>::new();
        let (mut page, mut size, mut pages) = (None, FIRST_PAGE, 0);
        loop {
            let wants = |kind: &str| publisher.carries(kind) && !unheard.contains_key(kind);
            let Some(current) = page.take() else {
                page = self.read(bounds, self.progress().0, size, &wants).await?;
                if page.is_none() { return Ok(if pages > 1 { u32::from(u16::MAX) } else { pages }) } else { continue }
            };
            let (Page { events, unwanted, end, _usage }, looks_ahead) =
                (current, size > FIRST_PAGE && began.elapsed() < TIME_SLICE);
            let next = async { if looks_ahead { self.read(bounds, end, size, &wants).await } else { Ok(None) } };
            let (published, next) =
                tokio::join!(publisher.publish(events.iter().map(|(event, _)| event).collect()), next);
            let returned = published?;
            for (kind, time) in unwanted.iter().filter_map(|kind| unheard.get_key_value(kind)) {
                self.count_unrouted(kind, *time);
            }
            for event in &returned {
                self.count_unrouted(&event.r#type, event.timestamp);
                // Messages have topics of their own, and overdrafts cannot be counted without being read.
                if event.r#type != MESSAGE && !OVERDRAFT_TYPES.contains(&event.r#type.as_str()) {
                    unheard.insert(event.r#type.clone(), event.timestamp);
                }
            }
            self.advance(end, events.len() - returned.len());
            (page, size, pages) = (next?, BROKER_PAGE, pages + 1);
            if page.is_none() && began.elapsed() >= TIME_SLICE {
                return Ok(pages);
            }
        }
    }

    /// `None` at the head, and while the tenant's deliveries have no memory to spare.
    async fn read(
        &self,
        bounds: &Head,
        from: Offset,
        limit: u64,
        wants: &(impl Fn(&str) -> bool + Sync),
    ) -> Result<Option<Page>> {
        if !from.is_before(bounds.end()) {
            return Ok(None);
        }
        let read = |limit| async move {
            let _turn = self.forwarder.readers.acquire().await;
            reader::read(&self.forwarder.db.reader, bounds, from, limit, wants).await
        };
        backlog::read_fitting(&self.delivery.tenant_id, limit, read).await
    }

    /// Ends if the lease is lost, as it is to a replay.
    async fn keep_lease(&self) -> Result<()> {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            if !self.save(ActiveModel { due_at: Set(after(LEASE_DURATION)), ..self.progressed() }).await? {
                return Ok(());
            }
        }
    }

    async fn save(&self, changes: ActiveModel) -> Result<bool> {
        let update = Entity::update_many().set(changes).filter(Column::Id.eq(self.delivery.id));
        Ok(with_timeout(update.filter(Column::Lease.eq(self.delivery.lease)).exec(&self.forwarder.db.writer))
            .await?
            .rows_affected
            == 1)
    }

    fn advance(&self, offset: Offset, delivered: usize) {
        let mut progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        *progress = (offset, (delivered > 0).then(Time::now).or(progress.1));
        telemetry::delivered(self.delivery.destination(), delivered);
    }

    fn count_unrouted(&self, kind: &str, time: Time) {
        self.unrouted().add(kind, time);
        telemetry::unrouted(1);
    }

    fn unrouted(&self) -> MutexGuard<'_, Unrouted> {
        self.unrouted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progress(&self) -> (Offset, Option<Time>) {
        *self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn progressed(&self) -> ActiveModel {
        let (offset, delivered_at) = self.progress();
        ActiveModel {
            delivered_at: Set(delivered_at.or(self.delivery.delivered_at)),
            unrouted: Set(self.unrouted().clone()),
            ..ActiveModel::at(offset)
        }
    }

    fn backoff(&self, failures: i32) -> Duration {
        let max = self.delivery.webhook_id.map_or(BROKER_BACKOFF_MAX, |_| self.forwarder.settings.webhook_backoff_max);
        max.min(BACKOFF_MIN * (1 << (failures - 1).clamp(0, 24))).mul_f64(1.0 - JITTER * fastrand::f64())
    }
}

fn after(pause: Duration) -> Time {
    Time::now().checked_add(pause).unwrap_or_default()
}
