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
use crate::broker::Plan;
use crate::error::Result;
use crate::ids::{DeliveryId, StreamId};
use crate::registry::Directory;
use crate::store::sql::any_of;
use crate::store::tables::{journal, stream};
use crate::store::{CommitNotifier, Database, with_timeout};
use crate::telemetry;
use crate::values::Time;

/// Finds what no commit will ring for: retries that are due, and the work of a forwarder that has died.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Between two looks for rung streams, so that a busy database is not asked after every commit.
const NOTIFICATION_PAUSE: Duration = Duration::from_millis(3);
/// Streams that go to one webhook, or through one connection to RabbitMQ, at a time.
const SLOTS_PER_DESTINATION: usize = 8;
/// Workers that read at a time. More would take connections from requests.
const READERS_MAX: usize = 3;
/// Deliveries that are looked at in one statement.
const LAGGING_PAGE: usize = 1000;

const OLDEST_POSTING: &str =
    "(SELECT recorded_at FROM postings WHERE ledger = journals.number AND id > deliveries.posting ORDER BY id LIMIT 1)";
const OLDEST_CHANGE: &str =
    "(SELECT created_at FROM outbox WHERE stream = streams.id AND number = deliveries.change + 1)";

pub struct Forwarder {
    pub(super) db: Database,
    pub(super) settings: OutboxSettings,
    pub(super) directory: Arc<Directory>,
    pub(super) rabbit: Option<Rabbit>,
    pub(super) webhooks: WebhookSender,
    pub(super) readers: Semaphore,
    /// By destination, so that one that is stuck takes no other's place.
    pub(super) slots: Cache<Uuid, Arc<Semaphore>>,
}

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
    /// `plan` says where a tenant's broker is, if there is any.
    pub fn new(db: Database, settings: OutboxSettings, directory: Arc<Directory>, plan: Option<Plan>) -> Arc<Self> {
        Arc::new(Self {
            rabbit: plan.map(|plan| Rabbit::new(plan, settings.exchanges.clone())),
            webhooks: WebhookSender::new(settings.targets.clone(), settings.webhook_timeout),
            readers: Semaphore::new(READERS_MAX),
            slots: Cache::builder().time_to_idle(Duration::from_secs(600)).build(),
            db,
            settings,
            directory,
        })
    }

    /// Never returns.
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

    async fn dispatch(self: &Arc<Self>) {
        let (mut workers, mut running) =
            (JoinSet::new(), HashMap::<DeliveryId, (task::Id, StreamId, Destination)>::new());
        let (mut poll_at, mut places) = (Instant::now(), WorkerLimits::default());
        loop {
            let rung = tokio::select! {
                biased;
                () = sleep_until(poll_at) => None,
                Some(ended) = workers.join_next_with_id() => {
                    // A commit may have rung while the worker was ending.
                    let task = ended.map_or_else(|error| error.id(), |(task, ())| task);
                    for (_, (_, stream, destination)) in running.extract_if(|_, (id, ..)| *id == task) {
                        places.release(&destination).into_iter().chain([stream]).for_each(|id| self.db.commits.notify(id));
                    }
                    continue;
                }
                rung = self.db.commits.notified() => Some(rung).filter(|rung| !rung.contains(&CommitNotifier::EVERYTHING)),
            };
            let began = Instant::now();
            let behind = self.behind(rung.as_ref()).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot look for events to forward just now");
                Vec::new()
            });
            if rung.is_none() {
                report(&behind);
                places.forget_postponed();
                poll_at = Instant::now() + Ord::max(POLL_INTERVAL, 20 * began.elapsed()).min(10 * POLL_INTERVAL);
                self.db.commits.mute(self.rabbit.is_none() && !self.has_webhooks().await);
            }
            for LaggingDelivery { delivery, .. } in behind.into_iter().filter(|behind| self.can_start(&behind.delivery))
            {
                let (id, stream, destination) = (delivery.id, delivery.stream, backlog::destination_of(&delivery));
                if !running.contains_key(&id)
                    && let Some(memory) = places.take(&delivery)
                {
                    running.insert(
                        id,
                        (workers.spawn(worker::run(self.clone(), delivery, memory)).id(), stream, destination),
                    );
                }
            }
            sleep(NOTIFICATION_PAUSE).await;
        }
    }

    /// Without a broker, its deliveries are only reported.
    fn can_start(&self, delivery: &delivery::Model) -> bool {
        delivery.due_at <= Time::now() && (delivery.webhook_id.is_some() || self.rabbit.is_some())
    }

    /// Of each destination, those that have waited longest: some that are due, and some that are not.
    async fn behind(&self, among: Option<&BTreeSet<StreamId>>) -> Result<Vec<LaggingDelivery>> {
        let (mut due, mut resting, mut after) = (Vec::new(), Vec::new(), None);
        let mut kept_count = 0;
        loop {
            let page = self.behind_after(among, after).await?;
            after = page.get(LAGGING_PAGE - 1).map(|last| last.delivery.id);
            for behind in page {
                if behind.delivery.due_at <= Time::now() { &mut due } else { &mut resting }.push(behind);
            }
            // Sorting after every page would take much of a processor.
            if after.is_some() && due.len() + resting.len() < 2 * kept_count {
                continue;
            }
            for kept in [&mut due, &mut resting] {
                kept.sort_by_cached_key(|behind| (behind.oldest().is_none(), behind.oldest()));
                backlog::keep_first(kept, |behind| &behind.delivery);
            }
            kept_count = due.len() + resting.len();
            if after.is_none() {
                return Ok(due.into_iter().chain(resting).collect());
            }
        }
    }

    async fn behind_after(
        &self,
        among: Option<&BTreeSet<StreamId>>,
        after: Option<DeliveryId>,
    ) -> Result<Vec<LaggingDelivery>> {
        let (db, own) = (&self.db.reader, |column| Expr::col((delivery::Entity, column)));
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

    async fn has_webhooks(&self) -> bool {
        let live = webhook::Entity::find().filter(webhook::Column::DeletedAt.is_null());
        with_timeout(live.limit(1).count(&self.db.reader)).await != Ok(0)
    }
}

fn report(behind: &[LaggingDelivery]) {
    for destination in telemetry::DESTINATIONS {
        let waiting = behind.iter().filter(|behind| behind.delivery.destination() == destination);
        let oldest = waiting.filter_map(LaggingDelivery::oldest).min();
        telemetry::outbox_age(destination, oldest);
    }
}
