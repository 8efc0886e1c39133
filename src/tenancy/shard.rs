//! One database being served: the main one, or a tenant's own.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{DEFAULT_TENANT, Directory, Secrets};
use crate::broker::{BrokerSettings, Brokers, Plan};
use crate::journal::live::{self, Live};
use crate::journal::{Journals, Limits};
use crate::outbox::forwarder::Forwarder;
use crate::outbox::{OutboxSettings, signal};
use crate::recording::bulk::BulkRecorder;
use crate::store::tables::journal;
use crate::store::{Database, Location, Lock, Purpose, in_time};
use crate::upkeep::{self, SyncSettings};

/// For recording what is left at a stop. The next start recovers anything more.
const STOP_PATIENCE: Duration = Duration::from_secs(12);

/// What every database of an installation is served with.
pub struct Wiring {
    pub redis: Option<Arc<dyn Live>>,
    pub broker: Option<BrokerSettings>,
    /// One for each tenant that may publish at a time. `None` if there is only one tenant.
    pub broker_slots: Option<Arc<Semaphore>>,
    pub limits: Limits,
    pub sync: SyncSettings,
    pub outbox: OutboxSettings,
    pub secrets: Secrets,
    /// The process only forwards events. It needs no live state, and so no lock.
    pub only_forwards: bool,
}

/// A database that is locked and migrated.
pub struct Shard {
    pub db: Database,
    lock: Option<Lock>,
}

impl Wiring {
    pub(super) async fn open(&self, location: Location) -> anyhow::Result<Shard> {
        let db = Database::connect_for(Purpose::Serving, location.clone()).await?;
        let lock = if self.only_forwards { None } else { Some(Lock::take(&location, self.redis.is_some()).await?) };
        db.migrate().await?;
        Ok(Shard { db, lock })
    }

    pub fn journals(&self, db: Database, brokers: Option<Brokers>) -> Arc<Journals> {
        let live = self.redis.clone().unwrap_or_else(|| Arc::new(live::Memory::default()));
        Journals::start(db, live, brokers, self.limits)
    }

    pub(super) fn brokers(&self, directory: &Arc<Directory>, is_main: bool) -> Option<Brokers> {
        let shared = self.broker.as_ref().filter(|_| !self.only_forwards)?;
        let pinned = (is_main && self.broker_slots.is_none()).then(|| (DEFAULT_TENANT.into(), shared.clone()));
        let slots = self.broker_slots.clone().unwrap_or_else(|| Arc::new(Semaphore::new(0)));
        Some(Brokers::new(pinned, self.broker_plan(directory)?, shared.is_async, slots, self.limits.idle))
    }

    fn broker_plan(&self, directory: &Arc<Directory>) -> Option<Plan> {
        let (shared, directory, secrets) = (self.broker.clone()?, directory.clone(), self.secrets.clone());
        Some(Box::new(move |id: &str| {
            let tenant =
                directory.tenant(id).ok_or_else(|| anyhow::anyhow!("this replica does not know the tenant yet"))?;
            let own = tenant.row.broker_secret.as_ref().map(|name| secrets.broker(name)).transpose()?;
            shared.of_tenant(Some(id).filter(|id| *id != DEFAULT_TENANT), own, tenant.row.broker_vhost.as_deref())
        }))
    }
}

impl Shard {
    /// A copy of another database has that one's journals. Serving them would take their queues and their live state.
    pub(super) async fn check_owners(&self, tenant_ids: impl Iterator<Item = String>) -> anyhow::Result<()> {
        let foreign = journal::Entity::find().filter(journal::Column::TenantId.is_not_in(tenant_ids));
        match in_time(foreign.one(&self.db.reader)).await? {
            Some(row) => anyhow::bail!("it has ledgers of the tenant `{}`, whose database it is not", row.tenant_id),
            None => Ok(()),
        }
    }

    /// Does the background work until `stop`, and then finishes what the journals have taken on.
    pub(super) async fn run(
        mut self,
        wiring: &Wiring,
        directory: &Arc<Directory>,
        journals: Arc<Journals>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let mut background = JoinSet::new();
        if wiring.only_forwards {
            background.spawn(signal::receive(self.db.clone()));
        } else {
            background.spawn(upkeep::run(journals.clone(), wiring.sync));
            background.spawn(consume(journals.clone()));
        }
        if wiring.only_forwards || wiring.outbox.forwards {
            let forwarder = Forwarder::new(self.db.clone(), wiring.outbox.clone(), wiring.broker_plan(directory));
            background.spawn(forwarder.run(wiring.broker_slots.is_none().then_some(DEFAULT_TENANT)));
        } else {
            background.spawn(signal::send(self.db.clone()));
        }
        let result = tokio::select! {
            () = stop.cancelled() => Ok(()),
            Some(taken) = OptionFuture::from(self.lock.as_mut().map(Lock::keep)) => Err(taken),
            Some(ended) = background.join_next() => Err(anyhow::anyhow!("background work stopped: {ended:?}")),
        };
        let finish = async {
            journals.finish().await;
            background.shutdown().await;
            if wiring.redis.is_none() && !wiring.only_forwards && result.is_ok() {
                upkeep::finish(&journals, wiring.sync).await
            } else {
                Ok(())
            }
        };
        if !matches!(tokio::time::timeout(STOP_PATIENCE, finish).await, Ok(Ok(()))) {
            tracing::warn!("stopping before everything is recorded; the next start will recover it");
        }
        result
    }
}

async fn consume(journals: Arc<Journals>) {
    let Some(brokers) = &journals.brokers else { return std::future::pending().await };
    brokers.run(|tenant_id| BulkRecorder { journals: journals.clone(), tenant_id: tenant_id.into() }).await
}
