//! The health, readiness and version probes that an orchestrator such as Kubernetes calls.

use std::time::Duration;

use poem_openapi::payload::{Json, PlainText};
use poem_openapi::{ApiResponse, Enum, Object, OpenApi};
use tokio::time::timeout;

use crate::broker::{BreakerState, BrokerCounts, Brokers};
use crate::error::Result;
use crate::http::{Service, Tag};
use crate::values::Time;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// This is less than the one second that Kubernetes gives a probe by default.
const CHECK_TIMEOUT: Duration = Duration::from_millis(900);

#[derive(Object)]
#[oai(rename_all = "camelCase")]
struct Version {
    version: String,
    request_date: Time,
}

#[derive(Object)]
struct Readiness {
    /// `healthy` or `unhealthy`.
    status: String,
    version: String,
    checks: Checks,
}

#[derive(Object)]
struct Checks {
    database: Check,
    redis: Check,
    rabbitmq: Check,
}

#[derive(Object)]
#[oai(skip_serializing_if_is_none)]
struct Check {
    status: CheckStatus,
    reason: Option<String>,
    breaker_state: Option<BreakerState>,
}

#[derive(Clone, Copy, PartialEq, Enum)]
#[oai(rename_all = "lowercase")]
enum CheckStatus {
    Up,
    Down,
    /// Postings are served, but written directly.
    Degraded,
    /// Not configured.
    Skipped,
}

#[derive(ApiResponse)]
enum Ready {
    /// Postings are served.
    #[oai(status = 200)]
    Yes(Json<Readiness>),
    /// The database or Redis is down or takes no writes, or the server is about to stop.
    #[oai(status = 503)]
    No(Json<Readiness>),
}

pub struct Routes;

#[OpenApi(tag = "Tag::Probes")]
impl Routes {
    /// Whether the process is alive
    #[oai(path = "/health", method = "get", operation_id = "getHealth")]
    async fn health(&self) -> PlainText<&'static str> {
        PlainText("healthy")
    }

    /// The server's version
    #[oai(path = "/version", method = "get", operation_id = "getVersion")]
    async fn version(&self) -> Json<Version> {
        Json(Version { version: VERSION.into(), request_date: Time::now() })
    }

    /// Whether the server can take postings
    ///
    /// A broker that is down leaves it ready, since postings are then written directly.
    #[oai(path = "/readyz", method = "get", operation_id = "getReadiness")]
    async fn ready(&self, service: &Service) -> Ready {
        let journals = &service.platform.main;
        let database = async { Some(journals.db.readiness.check().await) };
        let (database, redis) = tokio::join!(check(database), check(journals.live.ping()));
        let skipped = Check { status: CheckStatus::Skipped, reason: None, breaker_state: None };
        let rabbitmq = journals.brokers().map_or(skipped, check_brokers);
        let is_down = [database.status, redis.status].contains(&CheckStatus::Down);
        let is_ready = !is_down && !service.leaving.is_cancelled();
        let status = if is_ready { "healthy" } else { "unhealthy" }.into();
        let readiness =
            Json(Readiness { status, version: VERSION.into(), checks: Checks { database, redis, rabbitmq } });
        if is_ready { Ready::Yes(readiness) } else { Ready::No(readiness) }
    }
}

/// `ping` yields `None` for a service that is not configured. Anyone may read the result, so the cause of an error goes
/// to the log only.
async fn check(ping: impl Future<Output = Option<Result<()>>>) -> Check {
    let (status, reason) = match timeout(CHECK_TIMEOUT, ping).await {
        Ok(None) => (CheckStatus::Skipped, None),
        Ok(Some(Ok(()))) => (CheckStatus::Up, None),
        Ok(Some(Err(error))) => {
            tracing::warn!(%error, "not ready for postings");
            (CheckStatus::Down, Some(error.message))
        }
        Err(_) => (CheckStatus::Down, Some(format!("No answer in {CHECK_TIMEOUT:?}."))),
    };
    Check { status, reason, breaker_state: None }
}

/// Anyone may read the result, so it names no tenant.
fn check_brokers(brokers: &Brokers) -> Check {
    let (breaker_state, reason) = match (brokers.pinned(), brokers.counts()) {
        (Some(broker), _) => (broker.breaker_state(), broker.unavailable_reason()),
        (None, BrokerCounts { failing: 0, .. }) => (None, None),
        (None, BrokerCounts { open, failing }) => {
            (None, Some(format!("{failing} of {open} tenants cannot publish; the log says why")))
        }
    };
    let is_up = reason.is_none() && breaker_state.is_none_or(|state| state == BreakerState::Closed);
    Check { status: if is_up { CheckStatus::Up } else { CheckStatus::Degraded }, reason, breaker_state }
}
