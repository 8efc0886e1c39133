//! Declares each tenant's exchanges of events, so that its consumers can bind before its first event.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use futures_util::{StreamExt, stream};

use super::Services;
use crate::ids::DEFAULT_TENANT;
use crate::outbox::Rabbit;
use crate::registry::Directory;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Several tenants are handled at once, so that one tenant's silent broker does not delay the others.
const TENANTS_AT_ONCE: usize = 16;

impl Services {
    /// Declares the exchanges of a tenant that has just been created. A failure is logged, and left to
    /// [`Services::keep_exchanges_declared`].
    pub async fn declare_exchanges_of_new(&self, directory: &Arc<Directory>, tenant_id: Option<String>) {
        directory.refresh().await.ok();
        self.declare_exchanges(directory, tenant_id.into_iter().collect()).await;
    }

    /// Declares the exchanges of every tenant that is served, now and to come. Without a broker it returns at once.
    pub(super) async fn keep_exchanges_declared(self: Arc<Self>, directory: Arc<Directory>, has_many_tenants: bool) {
        let mut done = HashSet::new();
        let mut pauses = crate::retry::backoff(1000, 15_000).build();
        while self.broker.is_some() {
            let mut due = directory.tenant_ids();
            due.retain(|id| !done.contains(id) && (has_many_tenants || id == DEFAULT_TENANT));
            let count = due.len();
            let declared = self.declare_exchanges(&directory, due).await;
            let pause = if declared.len() < count { pauses.next() } else { None };
            done.extend(declared);
            tokio::time::sleep(pause.unwrap_or(POLL_INTERVAL)).await;
        }
    }

    /// Returns the tenants for which it has succeeded. Its connections end with it.
    async fn declare_exchanges(&self, directory: &Arc<Directory>, tenant_ids: Vec<String>) -> Vec<String> {
        if tenant_ids.is_empty() {
            return Vec::new();
        }
        let Some(locate) = self.broker_locator(directory, None) else { return Vec::new() };
        let rabbit = &Rabbit::new(locate, self.outbox.exchanges.clone());
        let declare = |tenant: String| async move {
            if let Err(error) = rabbit.declare_exchanges(&tenant).await {
                tracing::warn!(tenant, "cannot declare the exchanges of events just now: {error:#}");
                return None;
            }
            Some(tenant)
        };
        let outcomes: Vec<_> = stream::iter(tenant_ids).map(declare).buffer_unordered(TENANTS_AT_ONCE).collect().await;
        outcomes.into_iter().flatten().collect()
    }
}
