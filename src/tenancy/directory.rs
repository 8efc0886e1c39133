//! This replica's copy of the registry.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use tokio::sync::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use super::quota::{Allowance, Meter};
use super::registry::{self, Standing, client, tenant};
use crate::error::Result;
use crate::store::{Database, in_time};

pub struct Directory {
    db: Database,
    default_allowance: Allowance,
    known: RwLock<Known>,
    /// When the last refresh that succeeded began, and the revision that it reached.
    refreshed: Mutex<Option<(Instant, i64)>>,
}

#[derive(Default)]
struct Known {
    tenants: HashMap<String, Arc<KnownTenant>>,
    clients: HashMap<Uuid, Arc<client::Model>>,
}

pub struct KnownTenant {
    pub row: tenant::Model,
    pub meter: Arc<Meter>,
}

impl Directory {
    pub async fn load(db: Database, default_allowance: Allowance) -> Result<Arc<Self>> {
        let directory = Self { db, default_allowance, known: RwLock::default(), refreshed: Mutex::default() };
        directory.refresh().await?;
        Ok(Arc::new(directory))
    }

    /// Catches up with every change made before the call. Callers who wait together share one read.
    pub async fn refresh(&self) -> Result<()> {
        let asked = Instant::now();
        let mut refreshed = in_time(async { Ok::<_, crate::error::Error>(self.refreshed.lock().await) }).await?;
        if refreshed.is_some_and(|(began, _)| began > asked) {
            return Ok(());
        }
        let (began, seen, revision) =
            (Instant::now(), refreshed.map(|(_, revision)| revision), registry::revision(&self.db).await?);
        if seen != Some(revision) {
            // A lower revision means that the database was restored.
            self.read_after(seen.filter(|&seen| seen < revision)).await?;
        }
        *refreshed = Some((began, revision));
        Ok(())
    }

    async fn read_after(&self, seen: Option<i64>) -> Result<()> {
        let (db, after) = (&self.db.reader, seen.unwrap_or(-1));
        let clients = in_time(client::Entity::find().filter(client::Column::Revision.gt(after)).all(db)).await?;
        let tenants = in_time(tenant::Entity::find().filter(tenant::Column::Revision.gt(after)).all(db)).await?;
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if seen.is_none() {
            *known = Known::default();
        }
        known.clients.extend(clients.into_iter().map(|row| (row.id, Arc::new(row))));
        for row in tenants {
            let allowance = self.default_allowance.overridden_by(&row);
            let running =
                known.tenants.get(&row.id).map(|old| old.meter.clone()).filter(|meter| meter.allowance == allowance);
            let meter = running.unwrap_or_else(|| Arc::new(Meter::new(allowance)));
            known.tenants.insert(row.id.clone(), Arc::new(KnownTenant { row, meter }));
        }
        Ok(())
    }

    /// Asks the database before it gives up, so that what was just created elsewhere works at once.
    pub async fn find<T>(&self, look: impl Fn(&Self) -> Option<T>) -> Result<Option<T>> {
        if let Some(found) = look(self) {
            return Ok(Some(found));
        }
        Box::pin(self.refresh()).await?;
        Ok(look(self))
    }

    pub fn tenant(&self, id: &str) -> Option<Arc<KnownTenant>> {
        self.known().tenants.get(id).cloned()
    }

    /// Only if it is active.
    pub fn client(&self, id: Uuid) -> Option<Arc<client::Model>> {
        self.known().clients.get(&id).filter(|client| client.status == Standing::Active).cloned()
    }

    /// The names of the secrets of the tenants' own databases.
    pub fn databases(&self) -> BTreeSet<String> {
        let known = self.known();
        let tenants = known.tenants.values().filter(|tenant| tenant.row.status != Standing::Deleted);
        tenants.filter_map(|tenant| tenant.row.database_secret.clone()).collect()
    }

    fn known(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }
}
