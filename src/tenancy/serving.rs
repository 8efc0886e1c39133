//! Opens one database, the main one or a tenant's own, and runs its background work.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::redis_claim;
use crate::broker::{BrokerLocator, BrokerSettings, Brokers, Queues};
use crate::ids::DEFAULT_TENANT;
use crate::journal::queue::bulk::BulkRecorder;
use crate::journal::{Journals, Limits, live};
use crate::outbox::forwarder::Forwarder;
use crate::outbox::{OutboxSettings, expected_destinations, notifications};
use crate::registry::{Directory, Secrets};
use crate::store::installation::Installation;
use crate::store::records::SqlRecords;
use crate::store::tables::journal;
use crate::store::{Database, Location, Lock, Purpose, with_timeout};
use crate::upkeep::{self, SyncSettings};

/// How long a stop may take to record what is left. The next start recovers the rest.
const STOP_TIMEOUT: Duration = Duration::from_secs(12);

/// What every database of an installation is served with.
pub struct Services {
    pub redis: Option<live::Redis>,
    pub broker: Option<BrokerSettings>,
    /// Has a permit for each tenant that may publish at a time. It is `None` if there is only one tenant.
    pub broker_slots: Option<Arc<Semaphore>>,
    pub limits: Limits,
    pub sync: SyncSettings,
    pub outbox: OutboxSettings,
    pub secrets: Secrets,
    /// The process only forwards events. It needs no live state, and so no lock.
    pub only_forwards: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DatabaseRole {
    Main,
    TenantsOwn,
}

/// A database that is locked and migrated.
pub struct OpenDatabase {
    pub db: Database,
    lock: Option<Lock>,
}

impl Services {
    pub(super) async fn open(&self, location: Location) -> anyhow::Result<OpenDatabase> {
        let db = Database::connect_for(Purpose::Serving, location.clone()).await?;
        let lock = if self.only_forwards { None } else { Some(Lock::take(&location, self.redis.is_some()).await?) };
        db.migrate().await?;
        if self.broker.is_some() {
            expected_destinations::remember_broker(&db).await?;
        }
        Ok(OpenDatabase { db, lock })
    }

    /// The journals of a database, for a command.
    pub async fn journals(&self, db: Database) -> anyhow::Result<Arc<Journals>> {
        let installation = self.installation_for_command(&db).await?;
        Ok(self.start_journals(db, &installation, None))
    }

    /// The journals of a database that is to be served.
    pub(super) async fn served_journals(
        &self,
        db: &Database,
        directory: &Arc<Directory>,
        role: DatabaseRole,
    ) -> anyhow::Result<Arc<Journals>> {
        if self.only_forwards {
            return self.journals(db.clone()).await;
        }
        let locate = |installation: &Installation| self.broker_locator(directory, Some(installation.clone()));
        let installation = self.installation_for_serving(db, locate).await?;
        if let Some(redis) = &self.redis {
            redis_claim::renew(redis, db, &installation).await?;
        }
        let mut brokers = None;
        if let (Some(shared), Some(locate)) = (&self.broker, locate(&installation)) {
            let is_pinned = role == DatabaseRole::Main && self.broker_slots.is_none();
            let pinned = is_pinned.then_some((DEFAULT_TENANT.into(), shared.of_installation(&installation)?));
            let slots = self.broker_slots.clone().unwrap_or_else(|| Arc::new(Semaphore::new(0)));
            brokers = Some(Brokers::new(pinned, locate, shared.is_async, slots, self.limits.idle));
        }
        Ok(self.start_journals(db.clone(), &installation, brokers))
    }

    fn start_journals(&self, db: Database, installation: &Installation, brokers: Option<Brokers>) -> Arc<Journals> {
        let live = match &self.redis {
            Some(redis) => redis.live_state(&installation.name),
            None => Arc::new(live::Memory::default()),
        };
        let records = Box::new(SqlRecords::start(&db));
        let queues = brokers.map(|brokers| Arc::new(brokers) as Arc<dyn Queues>);
        Journals::start(db, records, live, queues, self.limits)
    }

    /// Says where each tenant's broker is. Only the queue depends on the installation, so events need none.
    pub(super) fn broker_locator(
        &self,
        directory: &Arc<Directory>,
        installation: Option<Installation>,
    ) -> Option<BrokerLocator> {
        let shared = self.broker.clone()?;
        let directory = directory.clone();
        let secrets = self.secrets.clone();
        Some(Box::new(move |id: &str| {
            let shared = match &installation {
                Some(installation) => shared.of_installation(installation)?,
                None => shared.clone(),
            };
            let tenant =
                directory.tenant(id).ok_or_else(|| anyhow::anyhow!("this replica does not know the tenant yet"))?;
            let own = tenant.row.broker_secret.as_ref().map(|name| secrets.broker(name)).transpose()?;
            shared.of_tenant(Some(id).filter(|id| *id != DEFAULT_TENANT), own, tenant.row.broker_vhost.as_deref())
        }))
    }
}

impl OpenDatabase {
    /// Fails if the database has ledgers of other tenants, as a copy of another database does. Serving those would
    /// take over their queues and their live state.
    pub(super) async fn check_owners(&self, tenant_ids: impl Iterator<Item = String>) -> anyhow::Result<()> {
        let foreign = journal::Entity::find().filter(journal::Column::TenantId.is_not_in(tenant_ids));
        match with_timeout(foreign.one(&self.db.reader)).await? {
            Some(row) => anyhow::bail!("it has ledgers of the tenant `{}`, whose database it is not", row.tenant_id),
            None => Ok(()),
        }
    }

    /// Does the background work until `stop`, and then finishes what the journals have taken on.
    pub(super) async fn run(
        mut self,
        services: &Services,
        directory: &Arc<Directory>,
        journals: Arc<Journals>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let mut background = JoinSet::new();
        if services.only_forwards {
            background.spawn(notifications::receive(self.db.clone()));
        } else {
            background.spawn(upkeep::run(journals.clone(), services.sync));
            background.spawn(consume(journals.clone()));
        }
        if services.only_forwards || services.outbox.forwards {
            let locate = services.broker_locator(directory, None);
            background.spawn(Forwarder::new(self.db.clone(), services.outbox.clone(), directory.clone(), locate).run());
        } else {
            background.spawn(notifications::send(self.db.clone()));
        }
        let installation = Installation::of(&self.db).await?;
        let claim = services.redis.as_ref().map(|redis| redis_claim::keep_renewing(redis, &self.db, &installation));
        let result = tokio::select! {
            () = stop.cancelled() => Ok(()),
            Some(taken) = OptionFuture::from(self.lock.as_mut().map(Lock::keep)) => Err(taken),
            Some(lost) = OptionFuture::from(claim) => Err(lost),
            Some(ended) = background.join_next() => Err(anyhow::anyhow!("background work stopped: {ended:?}")),
        };
        let finish = async {
            journals.finish().await;
            background.shutdown().await;
            if services.redis.is_none() && !services.only_forwards && result.is_ok() {
                upkeep::finish(&journals, services.sync).await
            } else {
                Ok(())
            }
        };
        if !matches!(tokio::time::timeout(STOP_TIMEOUT, finish).await, Ok(Ok(()))) {
            tracing::warn!("stopping before everything is recorded; the next start will recover it");
        }
        result
    }
}

/// Records the entries that arrive in the tenants' queues. Without a broker it waits forever.
async fn consume(journals: Arc<Journals>) {
    let Some(brokers) = journals.brokers() else { return std::future::pending().await };
    brokers.run(|tenant_id| BulkRecorder { journals: journals.clone(), tenant_id: tenant_id.into() }).await
}
