//! Finds the deliveries of one database that are behind, and keeps a worker running for each.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, EntityTrait, FromQueryResult, JoinType, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    QueryTrait,
};
use tokio::sync::Semaphore;
use tokio::task::{self, JoinSet};
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use super::backlog::{self, Destination, WorkerLimits};
use super::delivery::{self, Column};
use super::rabbit::Rabbit;
use super::sender::WebhookSender;
use super::{OutboxSettings, disabling, retention, stream as streams, webhook, worker};
use crate::broker::BrokerLocator;
use crate::error::Result;
use crate::ids::{DeliveryId, StreamId};
use crate::registry::Directory;
use crate::store::sql::any_of;
use crate::store::tables::{journal, stream};
use crate::store::{CommitNotifier, Database, with_timeout};
use crate::telemetry;
use crate::values::Time;

/// A poll finds what no commit announces: retries that are due, and the work of a forwarder that has died.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The pause between two queries for notified streams, so that a busy database is not asked after every commit.
const NOTIFICATION_PAUSE: Duration = Duration::from_millis(3);
/// How many streams are delivered at a time to one webhook, or through one connection to RabbitMQ.
const SLOTS_PER_DESTINATION: usize = 8;
/// How many workers may read from the database at a time. More would take connections from requests.
const READERS_MAX: usize = 3;
/// How many lagging deliveries one statement reads.
const LAGGING_PAGE: usize = 1000;

/// The time of the oldest posting that a delivery has yet to send.
const OLDEST_POSTING: &str =
    "(SELECT recorded_at FROM postings WHERE ledger = journals.number AND id > deliveries.posting ORDER BY id LIMIT 1)";
/// The time of the oldest change that a delivery has yet to send.
const OLDEST_CHANGE: &str =
    "(SELECT created_at FROM outbox WHERE stream = streams.id AND number = deliveries.change + 1)";

pub struct Forwarder {
    pub(super) db: Database,
    pub(super) settings: OutboxSettings,
    pub(super) directory: Arc<Directory>,
    pub(super) rabbit: Option<Rabbit>,
    pub(super) webhooks: WebhookSender,
    pub(super) readers: Semaphore,
    /// Each webhook and each connection to RabbitMQ has slots of its own, so one that is stuck delays no other.
    pub(super) slots: Cache<Uuid, Arc<Semaphore>>,
}

/// What the forwarder remembers of a worker until it ends.
struct RunningWorker {
    task_id: task::Id,
    stream: StreamId,
    destination: Destination,
}

/// A delivery whose stream has events that it has not yet sent.
#[derive(FromQueryResult)]
struct LaggingDelivery {
    #[sea_orm(nested)]
    delivery: delivery::Model,
    oldest_posting: Option<Time>,
    oldest_change: Option<Time>,
}

impl LaggingDelivery {
    fn oldest(&self) -> Option<Time> {
        [self.oldest_posting, self.oldest_change].into_iter().flatten().min()
    }
}

impl Forwarder {
    /// `locate` says where a tenant's broker is, if there is any.
    pub fn new(
        db: Database,
        settings: OutboxSettings,
        directory: Arc<Directory>,
        locate: Option<BrokerLocator>,
    ) -> Arc<Self> {
        Arc::new(Self {
            rabbit: locate.map(|locate| Rabbit::new(locate, settings.exchanges.clone())),
            webhooks: WebhookSender::new(settings.targets.clone(), settings.webhook_timeout),
            readers: Semaphore::new(READERS_MAX),
            slots: Cache::builder().time_to_idle(Duration::from_secs(600)).build(),
            db,
            settings,
            directory,
        })
    }

    /// Forwards events, disables the webhooks of revoked clients and removes old events. It never returns.
    pub async fn run(self: Arc<Self>) {
        tokio::join!(
            self.dispatch(),
            disabling::follow_revocations(&self.db, &self.directory),
            retention::run(&self.db, self.settings.retention, self.rabbit.is_some())
        );
    }

    pub(super) fn slots(&self, destination: Uuid) -> Arc<Semaphore> {
        self.slots.get_with(destination, || Arc::new(Semaphore::new(SLOTS_PER_DESTINATION)))
    }

    /// Starts workers for the streams that commits announce, and for all streams at each poll.
    async fn dispatch(self: &Arc<Self>) {
        let mut workers = JoinSet::new();
        let mut running = HashMap::<DeliveryId, RunningWorker>::new();
        let mut poll_at = Instant::now();
        let mut limits = WorkerLimits::default();
        loop {
            // `None` calls for a poll of all streams.
            let notified = tokio::select! {
                biased;
                () = sleep_until(poll_at) => None,
                Some(ended) = workers.join_next_with_id() => {
                    let task_id = match ended {
                        Ok((task_id, ())) => task_id,
                        Err(error) => error.id(),
                    };
                    for (_, worker) in running.extract_if(|_, worker| worker.task_id == task_id) {
                        self.after_worker_ended(&worker, &mut limits);
                    }
                    continue;
                }
                streams = self.db.commits.notified() => {
                    if streams.contains(&CommitNotifier::EVERYTHING) { None } else { Some(streams) }
                }
            };
            let began = Instant::now();
            let lagging = self.find_lagging(notified.as_ref()).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot look for events to forward just now");
                Vec::new()
            });
            if notified.is_none() {
                report_lag(&lagging);
                limits.forget_postponed();
                poll_at = Instant::now() + pause_after_poll(began.elapsed());
                let has_no_destination = self.rabbit.is_none() && !self.has_webhooks().await;
                self.db.commits.mute(has_no_destination);
            }
            for LaggingDelivery { delivery, .. } in lagging {
                if !self.can_start(&delivery) || running.contains_key(&delivery.id) {
                    continue;
                }
                let Some(reservation) = limits.try_admit(&delivery) else { continue };
                let delivery::Model { id, stream, .. } = delivery;
                let destination = Destination::of(&delivery);
                let task_id = workers.spawn(worker::run(self.clone(), delivery, reservation)).id();
                running.insert(id, RunningWorker { task_id, stream, destination });
            }
            sleep(NOTIFICATION_PAUSE).await;
        }
    }

    fn after_worker_ended(&self, worker: &RunningWorker, limits: &mut WorkerLimits) {
        if let Some(next_in_line) = limits.release(&worker.destination) {
            self.db.commits.notify(next_in_line);
        }
        // A commit may have been announced while the worker was ending.
        self.db.commits.notify(worker.stream);
    }

    /// A process without a broker reports the lag of deliveries to RabbitMQ, but does not start them.
    fn can_start(&self, delivery: &delivery::Model) -> bool {
        delivery.due_at <= Time::now() && (delivery.webhook_id.is_some() || self.rabbit.is_some())
    }

    /// Returns each destination's deliveries that have waited longest: first those that are due, then the others.
    async fn find_lagging(&self, among: Option<&BTreeSet<StreamId>>) -> Result<Vec<LaggingDelivery>> {
        let mut due = Vec::new();
        let mut not_due = Vec::new();
        let mut after = None;
        let mut kept_count = 0;
        loop {
            let page = self.lagging_page(among, after).await?;
            after = page.get(LAGGING_PAGE - 1).map(|last| last.delivery.id);
            let is_last_page = after.is_none();
            for lagging in page {
                if lagging.delivery.due_at <= Time::now() {
                    due.push(lagging);
                } else {
                    not_due.push(lagging);
                }
            }
            // Sorting after every page would be costly, so it waits until the lists have doubled.
            if !is_last_page && due.len() + not_due.len() < 2 * kept_count {
                continue;
            }
            keep_oldest(&mut due);
            keep_oldest(&mut not_due);
            kept_count = due.len() + not_due.len();
            if is_last_page {
                due.extend(not_due);
                return Ok(due);
            }
        }
    }

    async fn lagging_page(
        &self,
        among: Option<&BTreeSet<StreamId>>,
        after: Option<DeliveryId>,
    ) -> Result<Vec<LaggingDelivery>> {
        let db = &self.db.reader;
        let own = |column| Expr::col((delivery::Entity, column));
        let relation = delivery::Entity::belongs_to(stream::Entity).from(Column::Stream).to(stream::Column::Id);
        let is_behind = own(Column::Change)
            .lt(Expr::col((stream::Entity, stream::Column::Changes)))
            .or(own(Column::Posting).lt(Expr::col((journal::Entity, journal::Column::LastId))));
        let select =
            streams::with_journal(delivery::all(self.rabbit.is_some()).join(JoinType::InnerJoin, relation.into()))
                .expr_as(Expr::cust(OLDEST_POSTING), "oldest_posting")
                .expr_as(Expr::cust(OLDEST_CHANGE), "oldest_change")
                .filter(is_behind)
                .filter(disabling::not_disabled_before(Time::LAST))
                .apply_if(among, |select, ids| {
                    select.filter(any_of(db.get_database_backend(), Column::Stream, ids.iter().copied()))
                })
                .apply_if(after, |select, id| select.filter(Column::Id.gt(id)));
        with_timeout(select.order_by_asc(Column::Id).limit(LAGGING_PAGE as u64).into_model().all(db)).await
    }

    /// If the query fails, it assumes that there are some.
    async fn has_webhooks(&self) -> bool {
        let live = webhook::Entity::find().filter(webhook::Column::DeletedAt.is_null());
        with_timeout(live.limit(1).count(&self.db.reader)).await != Ok(0)
    }
}

/// A slow poll is repeated less often, so that polling takes little of the database's time.
fn pause_after_poll(poll_duration: Duration) -> Duration {
    (20 * poll_duration).clamp(POLL_INTERVAL, 10 * POLL_INTERVAL)
}

/// Sorts the longest wait first, and drops what each destination has beyond the limit.
fn keep_oldest(deliveries: &mut Vec<LaggingDelivery>) {
    deliveries.sort_by_cached_key(|lagging| (lagging.oldest().is_none(), lagging.oldest()));
    backlog::keep_first(deliveries, |lagging| &lagging.delivery);
}

fn report_lag(deliveries: &[LaggingDelivery]) {
    for destination in telemetry::DESTINATIONS {
        let waiting = deliveries.iter().filter(|lagging| lagging.delivery.destination() == destination);
        let oldest = waiting.filter_map(LaggingDelivery::oldest).min();
        telemetry::set_outbox_age(destination, oldest);
    }
}
