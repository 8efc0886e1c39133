//! The running installation: its databases, and the way from a tenant's id to its data.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use backon::BackoffBuilder;
use moka::sync::Cache;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::serving::DatabaseRole;
use super::{Services, Tenant};
use crate::error::{Code, Error, Result};
use crate::ids::{DEFAULT_TENANT, LedgerId, OrganizationId};
use crate::journal::Journals;
use crate::registry::{Allowance, Directory, Permit, Standing};
use crate::store::Location;
use crate::store::tables::LedgerNumber;

/// A change to the registry takes effect on every replica after about this long.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// How long a request waits for its tenant's own database to be opened.
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);
const LEDGERS_CACHED_MAX: u64 = 100_000;
const LEDGERS_CACHED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Policy {
    pub has_many_tenants: bool,
    pub allowance: Allowance,
    pub page_size_max: u64,
    /// How long a request without a key keeps an equal one from posting. Zero turns that off.
    pub duplicate_window: Duration,
}

pub struct Platform {
    pub main: Arc<Journals>,
    pub directory: Arc<Directory>,
    pub policy: Policy,
    pub services: Arc<Services>,
    /// The numbers of ledgers, by tenant, organization and ledger. That a ledger does not exist is never cached.
    pub(super) ledgers: Cache<(String, OrganizationId, LedgerId), LedgerNumber>,
    /// The tenants' own databases, by the name of their secret. Dropping an entry stops serving its database.
    own_databases: Mutex<HashMap<String, OwnDatabase>>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

/// A database's journals, or `None` while it is not open.
type Opened = watch::Receiver<Option<Arc<Journals>>>;

struct OwnDatabase {
    opened: Opened,
    _stop_on_drop: DropGuard,
}

impl Platform {
    /// Also returns the main database's background work, which ends early only if the server cannot go on.
    pub async fn start(
        location: Location,
        services: Services,
        policy: Policy,
    ) -> anyhow::Result<(Arc<Self>, JoinHandle<anyhow::Result<()>>)> {
        let database = services.open(location).await?;
        let directory = Directory::load(&database.db, policy.allowance).await?;
        let platform = Arc::new(Self {
            main: services.served_journals(&database.db, &directory, DatabaseRole::Main).await?,
            directory,
            policy,
            services: Arc::new(services),
            ledgers: Cache::builder().max_capacity(LEDGERS_CACHED_MAX).time_to_live(LEDGERS_CACHED_FOR).build(),
            own_databases: Mutex::default(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });
        tokio::spawn(platform.stop.clone().run_until_cancelled_owned(platform.clone().follow_registry()));
        let declare =
            platform.services.clone().keep_exchanges_declared(platform.directory.clone(), policy.has_many_tenants);
        tokio::spawn(platform.stop.clone().run_until_cancelled_owned(declare));
        let this = platform.clone();
        let work =
            async move { database.run(&this.services, &this.directory, this.main.clone(), this.stop.clone()).await };
        let work = platform.tasks.spawn(work);
        Ok((platform, work))
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Lets one request of a tenant in, if the tenant is active and within its quota.
    pub async fn admit(self: &Arc<Self>, id: &str) -> Result<(Arc<Tenant>, Permit)> {
        let is_served = self.policy.has_many_tenants || id == DEFAULT_TENANT;
        let found = if is_served { self.directory.find(|directory| directory.tenant(id)).await? } else { None };
        let known = found.ok_or_else(|| Code::UnknownTenant.because("The token's tenant is not served here."))?;
        if known.row.status != Standing::Active {
            return Err(Code::TenantSuspended.because("This tenant is suspended or deleted."));
        }
        let in_flight = known.meter.admit()?;
        let journals = match &known.row.database_secret {
            None => self.main.clone(),
            Some(name) => self.await_own_database(name).await?,
        };
        let tenant = Tenant {
            id: id.into(),
            journals: journals.into(),
            meter: known.meter.clone(),
            platform: self.clone().into(),
        };
        Ok((Arc::new(tenant), in_flight))
    }

    async fn await_own_database(self: &Arc<Self>, name: &str) -> Result<Arc<Journals>> {
        let opened = async { self.own_database(name).wait_for(Option::is_some).await.ok()?.clone() };
        let journals = timeout(OPEN_TIMEOUT, opened).await.unwrap_or_default();
        journals.ok_or_else(|| Error::unavailable("The database", format!("{name} is not open")))
    }

    /// Tenants' own databases are opened without waiting for a request, since they may have a backlog.
    async fn follow_registry(self: Arc<Self>) {
        loop {
            if self.policy.has_many_tenants {
                let names = self.services.secrets.databases(self.directory.tenants_with_own_database());
                for name in &names {
                    self.own_database(name);
                }
                self.own_databases().retain(|name, _| names.contains(name));
            }
            sleep(REFRESH_INTERVAL).await;
            if let Err(error) = self.directory.refresh().await {
                tracing::warn!(%error, "cannot read the registry");
            }
        }
    }

    /// Starts to serve a tenant's own database, unless it is being served already.
    fn own_database(self: &Arc<Self>, name: &str) -> Opened {
        let serve = || {
            let (sender, opened) = watch::channel(None);
            let stop = self.stop.child_token();
            self.tasks.spawn(self.clone().serve_own_database(name.into(), sender, stop.clone()));
            OwnDatabase { opened, _stop_on_drop: stop.drop_guard() }
        };
        self.own_databases().entry(name.into()).or_insert_with(serve).opened.clone()
    }

    fn own_databases(&self) -> MutexGuard<'_, HashMap<String, OwnDatabase>> {
        self.own_databases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Serves a tenant's own database until `stop`. A failure affects only that tenant, and is retried.
    async fn serve_own_database(
        self: Arc<Self>,
        name: String,
        opened: watch::Sender<Option<Arc<Journals>>>,
        stop: CancellationToken,
    ) {
        let mut pauses = crate::retry::backoff(1000, 5000).build();
        let serve = || async {
            let open = self.services.open(self.services.secrets.database(&name)?);
            let Some(database) = stop.run_until_cancelled(open).await.transpose()? else { return Ok(()) };
            let owners = self
                .directory
                .tenants_with_own_database()
                .into_iter()
                .filter(|tenant| tenant.database_secret.as_ref() == Some(&name));
            database.check_owners(owners.map(|tenant| tenant.id)).await?;
            let journals = self.services.served_journals(&database.db, &self.directory, DatabaseRole::TenantsOwn);
            let Some(journals) = stop.run_until_cancelled(journals).await.transpose()? else { return Ok(()) };
            opened.send_replace(Some(journals.clone()));
            database.run(&self.services, &self.directory, journals, stop.clone()).await
        };
        while let Err(error) = serve().await {
            opened.send_replace(None);
            tracing::error!(secret = name, "cannot serve a tenant's own database: {error:#}");
            stop.run_until_cancelled(sleep(pauses.next().unwrap_or_default())).await;
            if stop.is_cancelled() {
                return;
            }
        }
    }
}
