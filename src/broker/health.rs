//! Checks a broker's health in the background, and reports it to the readiness probe and the metrics.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{sleep, timeout};

use super::breaker::Breaker;
use super::{BreakerState, Broker, BrokerConnection, COOL_DOWN};
use crate::telemetry::{GaugeName, GaugePart};

const MEASURE_INTERVAL: Duration = Duration::from_secs(2);
const RECONNECTS: ExponentialBuilder = crate::retry::backoff(200, 5000);

impl Broker {
    pub fn breaker_state(&self) -> Option<BreakerState> {
        self.breaker.as_ref().map(Breaker::state)
    }

    /// Says why postings cannot be published, or returns `None` if they can.
    pub fn unavailable_reason(&self) -> Option<String> {
        if let Some(failure) = &*self.last_failure() {
            return Some(failure.reason.clone());
        }
        let error = self.current_connection()?.check().err()?;
        Some(error.to_string())
    }

    /// Returns the publishing connection if there is one, without opening it or waiting for its lock.
    fn current_connection(&self) -> Option<Arc<BrokerConnection>> {
        self.connection.try_lock().ok()?.clone()
    }

    /// Keeps the broker's gauges current. It never opens a connection just for that.
    pub(super) async fn update_metrics(&self) {
        let mut backlog = GaugePart::of(GaugeName::QueueBacklog);
        loop {
            sleep(MEASURE_INTERVAL).await;
            if let Some(state) = self.breaker_state() {
                GaugeName::BreakerState.set(f64::from(state as u8));
            }
            if let Some(connection) = self.current_connection()
                && connection.check().is_ok()
                && let Ok(Ok(Some(count))) = timeout(MEASURE_INTERVAL, connection.count(self.queue())).await
            {
                backlog.set(count.ready.into());
            }
        }
    }

    /// Repeats the health check for ever. Without a circuit breaker, it checks sooner after a failure.
    pub(super) async fn watch_health(&self, mut is_healthy: bool) {
        let interval = self.settings.health_check_interval;
        let mut pauses = RECONNECTS.build();
        loop {
            if self.breaker.is_some() {
                sleep(interval).await;
            } else if is_healthy {
                pauses = RECONNECTS.build();
                let has_publish_failed = timeout(interval, self.publish_failed.notified()).await.is_ok();
                if has_publish_failed {
                    sleep(COOL_DOWN).await;
                }
            } else {
                sleep(pauses.next().unwrap_or(interval)).await;
            }
            is_healthy = self.check_health().await;
        }
    }

    /// Returns whether the broker is healthy, and closes the circuit breaker if it is.
    pub(super) async fn check_health(&self) -> bool {
        let check = async {
            let connection = self.connection().await?;
            connection.count(self.queue()).await?.ok_or_else(|| anyhow!("the queue is gone"))
        };
        let is_healthy =
            self.call_with_timeout("check health", self.settings.health_check_timeout, check).await.is_some();
        if is_healthy {
            *self.last_failure() = None;
            if let Some(breaker) = &self.breaker {
                breaker.close();
            }
        }
        is_healthy
    }
}
