//! A worker brings one delivery up to the end of its stream, under a lease.
//!
//! A worker that has lost its lease without knowing it can repeat events but never skip any, because its successor
//! starts from the last offset that was saved.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::bail;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Set};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::delivery::{self, ActiveModel, Column, Entity, Model as Delivery};
use super::event::{Event, MESSAGE, OVERDRAFT_TYPES};
use super::forwarder::Forwarder;
use super::reader::{self, Page};
use super::sender::Refusal;
use super::stream::{Offset, StreamBounds};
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
/// After this long a worker gives up its slot to the destination's other streams.
const TIME_SLICE: Duration = Duration::from_secs(2);
/// A first page is short, so that RabbitMQ can soon say which events nobody listens to.
const FIRST_PAGE: u64 = 4;
const BROKER_PAGE: u64 = 512;
const WEBHOOK_PAGE: u64 = 32;
/// A worker that has caught up pauses this long for each event that it passed, so that under load it works in batches.
const PAUSE_PER_EVENT: Duration = Duration::from_micros(500);
const PAUSE_MAX: Duration = Duration::from_millis(50);
/// A count of events that is large enough to get the longest pause.
const MANY_EVENTS: u32 = u16::MAX as u32;
const BACKOFF_MIN: Duration = Duration::from_secs(1);
/// Up to this part of a pause is left out at random, so that deliveries that failed together do not return together.
const JITTER: f64 = 0.25;
const BROKER_BACKOFF_MAX: Duration = Duration::from_secs(4);
const ERROR_CHARS_MAX: usize = 300;

struct DeliveryWorker<'a> {
    forwarder: &'a Forwarder,
    /// The row as it was when the lease began.
    delivery: Delivery,
    checkpoint: Mutex<Checkpoint>,
    unrouted: Mutex<Unrouted>,
}

/// How far a worker has come. It is saved with each renewal of the lease, and at the end.
#[derive(Clone, Copy)]
struct Checkpoint {
    offset: Offset,
    /// When this worker last delivered an event.
    delivered_at: Option<Time>,
}

/// The types of event that the broker has just returned, each with that event's time.
/// Further events of these types are counted as unrouted without being sent.
type ReturnedTypes = HashMap<String, Time>;

/// Waits for a slot of the delivery's destination, delivers for one time slice, and pauses.
pub async fn run(forwarder: Arc<Forwarder>, delivery: Delivery, _reservation: Reservation) {
    let destination = match (delivery.webhook_id, &forwarder.rabbit) {
        (Some(webhook_id), _) => webhook_id.into(),
        (None, Some(rabbit)) => rabbit.connection_of(&delivery.tenant_id),
        (None, None) => Uuid::nil(),
    };
    let slot = forwarder.slots(destination).acquire_owned().await;
    // The future is boxed so that a worker is small while it waits for its slot.
    let pause = Box::pin(deliver_under_lease(&forwarder, delivery.id)).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "cannot forward events just now");
        RENEWAL_INTERVAL
    });
    drop(slot);
    sleep(pause).await;
}

/// Returns how long to pause afterwards.
async fn deliver_under_lease(forwarder: &Forwarder, id: DeliveryId) -> Result<Duration> {
    let Some(delivery) = take_lease(forwarder, id).await? else { return Ok(Duration::ZERO) };
    let checkpoint = Mutex::new(Checkpoint { offset: delivery.offset(), delivered_at: None });
    let unrouted = Mutex::new(delivery.unrouted.clone());
    let worker = DeliveryWorker { forwarder, delivery, checkpoint, unrouted };
    let outcome = tokio::select! {
        outcome = worker.deliver() => outcome,
        lost = worker.keep_lease() => {
            lost?;
            return Ok(Duration::ZERO);
        }
    };
    match outcome {
        Ok(pause) => {
            worker.record_success().await?;
            Ok(pause)
        }
        Err(error) => {
            worker.record_failure(&error).await?;
            Ok(Duration::ZERO)
        }
    }
}

/// Returns `None` if the delivery is gone or not due, as when another worker has its lease.
async fn take_lease(forwarder: &Forwarder, id: DeliveryId) -> Result<Option<Delivery>> {
    let leased =
        ActiveModel { lease: Set(Some(Uuid::new_v4())), due_at: Set(from_now(LEASE_DURATION)), ..Default::default() };
    let update = Entity::update_many().set(leased).filter(Column::Id.eq(id)).filter(Column::DueAt.lte(Time::now()));
    Ok(with_timeout(update.exec_with_returning(&forwarder.db.writer)).await?.pop())
}

impl DeliveryWorker<'_> {
    async fn record_success(&self) -> Result<()> {
        let released = ActiveModel {
            lease: Set(None),
            due_at: Set(Time::default()),
            failures: Set(0),
            failing_since: Set(None),
            last_error: Set(None),
            ..self.progress_columns()
        };
        self.save(released).await?;
        Ok(())
    }

    /// Schedules the next attempt. It may also disable the webhook, or postpone its other deliveries.
    async fn record_failure(&self, error: &anyhow::Error) -> Result<()> {
        let has_advanced = self.checkpoint().offset != self.delivery.offset();
        let failures = if has_advanced { 1 } else { self.delivery.failures.saturating_add(1) };
        let failing_since = match self.delivery.failing_since {
            Some(since) if !has_advanced => since,
            _ => Time::now(),
        };
        let reason = format!("{:.ERROR_CHARS_MAX$}", format!("{error:#}")).replace('\0', "");
        let Delivery { tenant_id: tenant, id, .. } = &self.delivery;
        let destination = self.delivery.destination();
        tracing::warn!(tenant, delivery = %id, destination, failures, "cannot deliver an event: {reason:?}");
        telemetry::count_delivery_failure(destination);
        let retry_after = match error.downcast_ref() {
            Some(Refusal::RetryAfter(_, pause)) => *pause,
            _ => Duration::ZERO,
        };
        let failed = ActiveModel {
            lease: Set(None),
            due_at: Set(from_now(retry_after + self.backoff(failures))),
            failures: Set(failures),
            failing_since: Set(Some(failing_since)),
            last_error: Set(Some(reason.clone())),
            ..self.progress_columns()
        };
        let had_lease = self.save(failed).await?;
        // A worker that has lost its lease leaves the webhook alone, which may have been changed since it failed.
        if !had_lease {
            return Ok(());
        }
        let Some(webhook_id) = self.delivery.webhook_id else { return Ok(()) };
        let Forwarder { db, settings, .. } = self.forwarder;
        let is_dead = failing_since.checked_add(settings.webhook_disable_after).is_some_and(|end| end <= Time::now());
        match error.downcast_ref() {
            Some(Refusal::Gone | Refusal::Revoked) => disabling::disable(db, webhook_id, reason).await,
            _ if is_dead => {
                disabling::disable(db, webhook_id, format!("it has failed since {failing_since}: {reason}")).await
            }
            Some(Refusal::RetryAfter(..)) => delivery::postpone(&db.writer, webhook_id, from_now(retry_after)).await,
            None => Ok(()),
        }
    }

    /// Returns how long to pause afterwards, which is no time at all while events are left.
    async fn deliver(&self) -> anyhow::Result<Duration> {
        let began = Instant::now();
        let db = &self.forwarder.db.reader;
        let bounds = StreamBounds::of(db, self.delivery.stream).await?;
        self.skip_to(self.delivery.offset().latest(bounds.start()));
        let passed = match self.delivery.webhook_id {
            Some(id) => match with_timeout(webhook::Entity::find_by_id(id).one(db)).await? {
                Some(webhook) if webhook.disabled_at.is_none() => {
                    self.deliver_to_webhook(&bounds, &webhook, began).await?
                }
                _ => 0,
            },
            None => self.deliver_to_broker(&bounds, began).await?,
        };
        if self.checkpoint().offset.is_before(bounds.end()) {
            return Ok(Duration::ZERO);
        }
        Ok(PAUSE_MAX.min(PAUSE_PER_EVENT * passed))
    }

    /// Returns roughly how many events it has passed.
    async fn deliver_to_webhook(
        &self,
        bounds: &StreamBounds,
        webhook: &webhook::Model,
        began: Instant,
    ) -> anyhow::Result<u32> {
        self.check_client(webhook).await?;
        let wants = |kind: &str| webhook.event_types.admit(kind);
        let mut passed = 0;
        while let Some(page) = self.read(bounds, self.checkpoint().offset, WEBHOOK_PAGE, &wants).await? {
            for item in &page.events {
                self.forwarder.webhooks.send(webhook, &item.event).await?;
                self.advance(item.offset_after, 1);
                if began.elapsed() > TIME_SLICE {
                    return Ok(passed);
                }
            }
            self.skip_to(page.end);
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
        match self.forwarder.directory.find(|directory| directory.client_status(id)).await? {
            Some(Standing::Active) => Ok(()),
            Some(Standing::Suspended) => bail!("its client is suspended"),
            Some(Standing::Deleted) | None => bail!(Refusal::Revoked),
        }
    }

    /// Reads the next page while the broker confirms this one.
    /// Returns a count that sets the pause: [`MANY_EVENTS`] if it took several pages to catch up, or else the pages.
    async fn deliver_to_broker(&self, bounds: &StreamBounds, began: Instant) -> anyhow::Result<u32> {
        let Some(rabbit) = &self.forwarder.rabbit else { return Ok(0) };
        let publisher = rabbit.publisher(&self.delivery.tenant_id).await?;
        let mut returned_types = ReturnedTypes::new();
        let mut next_page = None;
        let mut page_size = FIRST_PAGE;
        let mut pages_sent = 0;
        loop {
            let wants = |kind: &str| publisher.carries(kind) && !returned_types.contains_key(kind);
            let Some(page) = next_page.take() else {
                next_page = self.read(bounds, self.checkpoint().offset, page_size, &wants).await?;
                if next_page.is_none() {
                    return Ok(if pages_sent > 1 { MANY_EVENTS } else { pages_sent });
                }
                continue;
            };
            let Page { events, unwanted, end, _usage } = page;
            let reads_ahead = page_size > FIRST_PAGE && began.elapsed() < TIME_SLICE;
            let read_ahead =
                async { if reads_ahead { self.read(bounds, end, page_size, &wants).await } else { Ok(None) } };
            let publish = publisher.publish(events.iter().map(|item| &item.event).collect());
            let (published, read_ahead) = tokio::join!(publish, read_ahead);
            let returned = published?;
            self.count_skipped(&unwanted, &returned_types);
            self.count_returned(&returned, &mut returned_types);
            self.advance(end, events.len() - returned.len());
            next_page = read_ahead?;
            page_size = BROKER_PAGE;
            pages_sent += 1;
            if next_page.is_none() && began.elapsed() >= TIME_SLICE {
                return Ok(pages_sent);
            }
        }
    }

    /// Counts as unrouted the events that were not sent because the broker had returned one of their type.
    fn count_skipped(&self, unwanted: &[String], returned_types: &ReturnedTypes) {
        for kind in unwanted {
            if let Some(time) = returned_types.get(kind) {
                self.count_unrouted(kind, *time);
            }
        }
    }

    /// Counts as unrouted the events that the broker returned, and notes the types that can be skipped from now on.
    fn count_returned(&self, returned: &[&Event], returned_types: &mut ReturnedTypes) {
        for event in returned {
            self.count_unrouted(&event.r#type, event.timestamp);
            // Messages have topics of their own, and overdrafts cannot be counted without being read.
            if event.r#type != MESSAGE && !OVERDRAFT_TYPES.contains(&event.r#type.as_str()) {
                returned_types.insert(event.r#type.clone(), event.timestamp);
            }
        }
    }

    /// Returns `None` at the end of the stream, and while the tenant's deliveries have no memory to spare.
    async fn read(
        &self,
        bounds: &StreamBounds,
        from: Offset,
        limit: u64,
        wants: &(impl Fn(&str) -> bool + Sync),
    ) -> Result<Option<Page>> {
        if !from.is_before(bounds.end()) {
            return Ok(None);
        }
        let read = |limit| async move {
            let _permit = self.forwarder.readers.acquire().await;
            let db = &self.forwarder.db;
            reader::read(db, &db.unshared_reads(), bounds, from, limit, wants).await
        };
        backlog::read_fitting(&self.delivery.tenant_id, limit, read).await
    }

    /// Renews the lease and saves the progress. It returns once the lease is lost, for example to a replay.
    async fn keep_lease(&self) -> Result<()> {
        loop {
            sleep(RENEWAL_INTERVAL).await;
            let renewed = ActiveModel { due_at: Set(from_now(LEASE_DURATION)), ..self.progress_columns() };
            if !self.save(renewed).await? {
                return Ok(());
            }
        }
    }

    /// Updates the delivery's row if this worker still has the lease. Returns whether it had.
    async fn save(&self, changes: ActiveModel) -> Result<bool> {
        let update = Entity::update_many()
            .set(changes)
            .filter(Column::Id.eq(self.delivery.id))
            .filter(Column::Lease.eq(self.delivery.lease));
        let result = with_timeout(update.exec(&self.forwarder.db.writer)).await?;
        Ok(result.rows_affected == 1)
    }

    /// Moves the offset on without having delivered anything.
    fn skip_to(&self, offset: Offset) {
        self.advance(offset, 0);
    }

    fn advance(&self, offset: Offset, delivered_count: usize) {
        let mut checkpoint = self.checkpoint.lock().unwrap_or_else(PoisonError::into_inner);
        checkpoint.offset = offset;
        if delivered_count > 0 {
            checkpoint.delivered_at = Some(Time::now());
        }
        telemetry::count_delivered(self.delivery.destination(), delivered_count);
    }

    fn count_unrouted(&self, kind: &str, time: Time) {
        self.unrouted().add(kind, time);
        telemetry::count_unrouted(1);
    }

    fn unrouted(&self) -> MutexGuard<'_, Unrouted> {
        self.unrouted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn checkpoint(&self) -> Checkpoint {
        *self.checkpoint.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The columns of the delivery's row that say how far this worker has come.
    fn progress_columns(&self) -> ActiveModel {
        let Checkpoint { offset, delivered_at } = self.checkpoint();
        ActiveModel {
            delivered_at: Set(delivered_at.or(self.delivery.delivered_at)),
            unrouted: Set(self.unrouted().clone()),
            ..ActiveModel::at(offset)
        }
    }

    /// The pause before the next attempt, which doubles with each failure in a row.
    fn backoff(&self, failures: i32) -> Duration {
        let longest = match self.delivery.webhook_id {
            Some(_) => self.forwarder.settings.webhook_backoff_max,
            None => BROKER_BACKOFF_MAX,
        };
        let doublings = (failures - 1).clamp(0, 24);
        let pause = longest.min(BACKOFF_MIN * (1 << doublings));
        pause.mul_f64(1.0 - JITTER * fastrand::f64())
    }
}

fn from_now(pause: Duration) -> Time {
    Time::now().checked_add(pause).unwrap_or_default()
}
