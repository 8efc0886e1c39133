//! Whether the broker is well: checked in the background, and told to probes and metrics.

use std::time::Duration;

use anyhow::anyhow;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{sleep, timeout};

use super::breaker::Breaker;
use super::{BreakerState, Broker, COOL_DOWN};
use crate::telemetry::{Level, Share};

const MEASURE_INTERVAL: Duration = Duration::from_secs(2);
const RECONNECTS: ExponentialBuilder = crate::retry::backoff(200, 5000);

impl Broker {
    pub fn breaker_state(&self) -> Option<BreakerState> {
        self.breaker.as_ref().map(Breaker::state)
    }

    /// What keeps postings from the queue, if anything.
    pub fn unavailable_reason(&self) -> Option<String> {
        let unusable = self.connection.try_lock().ok().and_then(|connection| connection.as_ref()?.check().err());
        let last_failure = self.last_failure().as_ref().map(|last_failure| last_failure.reason.clone());
        last_failure.or(unusable.map(|error| error.to_string()))
    }

    /// Keeps the metrics up. It asks only through a connection that is there.
    pub(super) async fn update_metrics(&self) {
        let mut backlog = Share::of(Level::QueueBacklog);
        loop {
            sleep(MEASURE_INTERVAL).await;
            self.breaker.iter().for_each(|breaker| Level::BreakerState.set(breaker.state() as u8 as f64));
            let connection = self
                .connection
                .try_lock()
                .ok()
                .and_then(|connection| connection.clone())
                .filter(|connection| connection.check().is_ok());
            if let Some(connection) = connection
                && let Ok(Ok(Some(count))) = timeout(MEASURE_INTERVAL, connection.count(self.queue())).await
            {
                backlog.set(count.ready.into());
            }
        }
    }

    pub(super) async fn watch_health(&self, mut is_healthy: bool) {
        let (interval, mut pauses) = (self.settings.health_check_interval, RECONNECTS.build());
        loop {
            match (&self.breaker, is_healthy) {
                (Some(_), _) => sleep(interval).await,
                (None, false) => sleep(pauses.next().unwrap_or(interval)).await,
                (None, true) => {
                    pauses = RECONNECTS.build();
                    if timeout(interval, self.publish_failed.notified()).await.is_ok() {
                        sleep(COOL_DOWN).await;
                    }
                }
            }
            is_healthy = self.check_health().await;
        }
    }

    /// A broker that is well closes the breaker.
    pub(super) async fn check_health(&self) -> bool {
        let check =
            async { self.connection().await?.count(self.queue()).await?.ok_or_else(|| anyhow!("the queue is gone")) };
        let is_healthy =
            self.call_with_timeout("check health", self.settings.health_check_timeout, check).await.is_some();
        if is_healthy {
            *self.last_failure() = None;
            self.breaker.iter().for_each(Breaker::close);
        }
        is_healthy
    }
}
