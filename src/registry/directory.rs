//! This replica's copy of the registry.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::quota::{Allowance, Meter};
use super::{Standing, client, tenant, token_key};
use crate::error::Result;
use crate::store::{Database, Session, with_timeout};
use crate::values::Time;

/// An older snapshot is not trusted, so that a suspension takes effect even on a replica that cannot read the registry.
const AGE_MAX: Duration = Duration::from_secs(4);
/// The least time between two reads. Anyone can cause one, by naming a client or a key that does not exist.
const READ_INTERVAL_MIN: Duration = Duration::from_millis(25);

pub struct Directory {
    default_allowance: Allowance,
    snapshot: RwLock<Snapshot>,
    /// This connection is not the pool's, so that a tenant's load cannot delay its own suspension.
    session: Mutex<Session>,
}

#[derive(Default)]
struct Snapshot {
    last_refresh: Option<Refresh>,
    tenants: HashMap<String, Arc<CachedTenant>>,
    clients: HashMap<Uuid, Arc<client::Model>>,
    token_keys: HashMap<Uuid, token_key::Model>,
}

/// A refresh that succeeded.
#[derive(Clone, Copy)]
struct Refresh {
    began: Instant,
    revision: i64,
}

pub struct CachedTenant {
    pub row: tenant::Model,
    pub meter: Arc<Meter>,
}

impl Directory {
    pub async fn load(db: &Database, default_allowance: Allowance) -> Result<Arc<Self>> {
        let directory = Self { default_allowance, snapshot: RwLock::default(), session: db.read_session().into() };
        directory.refresh().await?;
        Ok(Arc::new(directory))
    }

    /// Catches up with every change made before the call. Callers who wait together share one read.
    pub async fn refresh(&self) -> Result<()> {
        let asked = Instant::now();
        with_timeout(async {
            let session = self.session.lock().await;
            let last_refresh = self.snapshot().last_refresh;
            match last_refresh {
                Some(last) if last.began > asked => return Ok(()),
                Some(last) => sleep_until(last.began + READ_INTERVAL_MIN).await,
                None => {}
            }
            self.read(&session, last_refresh.map(|last| last.revision)).await
        })
        .await
    }

    async fn read(&self, db: &Session, seen: Option<i64>) -> Result<()> {
        let began = Instant::now();
        let revision = super::revision(db).await?;
        if seen != Some(revision) {
            // A lower revision means that the database was restored.
            self.read_after(db, seen.filter(|&seen| seen < revision)).await?;
        }
        self.snapshot.write().unwrap_or_else(PoisonError::into_inner).last_refresh = Some(Refresh { began, revision });
        Ok(())
    }

    /// Reads the rows that changed after the revision `seen`. With `None`, it replaces the whole snapshot.
    async fn read_after(&self, db: &Session, seen: Option<i64>) -> Result<()> {
        let after = seen.unwrap_or(-1);
        let clients = with_timeout(client::Entity::find().filter(client::Column::Revision.gt(after)).all(db)).await?;
        let tenants = with_timeout(tenant::Entity::find().filter(tenant::Column::Revision.gt(after)).all(db)).await?;
        let keys =
            with_timeout(token_key::Entity::find().filter(token_key::Column::Revision.gt(after)).all(db)).await?;
        let mut snapshot = self.snapshot.write().unwrap_or_else(PoisonError::into_inner);
        if seen.is_none() {
            *snapshot = Snapshot::default();
        }
        snapshot.clients.extend(clients.into_iter().map(|row| (row.id, Arc::new(row))));
        snapshot.token_keys.extend(keys.into_iter().map(|row| (row.id, row)));
        snapshot.token_keys.retain(|_, key| key.expires_at > Time::now());
        for row in tenants {
            let allowance = self.default_allowance.overridden_by(&row);
            // A tenant keeps its meter, and so what it has used, unless its allowance has changed.
            let meter = match snapshot.tenants.get(&row.id) {
                Some(old) if old.meter.allowance == allowance => old.meter.clone(),
                _ => Arc::new(Meter::new(allowance)),
            };
            snapshot.tenants.insert(row.id.clone(), Arc::new(CachedTenant { row, meter }));
        }
        Ok(())
    }

    /// Asks the database before it gives up, so that what was just created elsewhere works at once.
    pub async fn find<T>(&self, look_up: impl Fn(&Self) -> Option<T>) -> Result<Option<T>> {
        let is_fresh = self.snapshot().last_refresh.is_some_and(|last| last.began.elapsed() < AGE_MAX);
        if is_fresh && let Some(found) = look_up(self) {
            return Ok(Some(found));
        }
        Box::pin(self.refresh()).await?;
        Ok(look_up(self))
    }

    pub fn tenant(&self, id: &str) -> Option<Arc<CachedTenant>> {
        self.snapshot().tenants.get(id).cloned()
    }

    /// Returns the client only if it is active.
    pub fn client(&self, id: Uuid) -> Option<Arc<client::Model>> {
        self.snapshot().clients.get(&id).filter(|client| client.status == Standing::Active).cloned()
    }

    pub fn client_status(&self, id: Uuid) -> Option<Standing> {
        self.snapshot().clients.get(&id).map(|client| client.status)
    }

    /// Returns the key only if it has not expired.
    pub fn token_key(&self, id: Uuid) -> Option<token_key::Model> {
        self.snapshot().token_keys.get(&id).filter(|key| key.expires_at > Time::now()).cloned()
    }

    /// Returns the keys that have not expired.
    pub fn token_keys(&self) -> Vec<token_key::Model> {
        self.snapshot().token_keys.values().filter(|key| key.expires_at > Time::now()).cloned().collect()
    }

    /// Returns the ids of the tenants that are not deleted.
    pub fn tenant_ids(&self) -> Vec<String> {
        let snapshot = self.snapshot();
        let rows = snapshot.tenants.values().map(|tenant| &tenant.row);
        rows.filter(|row| row.status != Standing::Deleted).map(|row| row.id.clone()).collect()
    }

    /// Returns a number that changes with every change to the registry.
    pub fn revision(&self) -> Option<i64> {
        self.snapshot().last_refresh.map(|last| last.revision)
    }

    pub fn tenants_with_own_database(&self) -> Vec<tenant::Model> {
        let snapshot = self.snapshot();
        snapshot
            .tenants
            .values()
            .map(|tenant| &tenant.row)
            .filter(|row| row.database_secret.is_some())
            .cloned()
            .collect()
    }

    fn snapshot(&self) -> RwLockReadGuard<'_, Snapshot> {
        self.snapshot.read().unwrap_or_else(PoisonError::into_inner)
    }
}
