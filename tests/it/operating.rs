//! What an operator relies on: metrics, logs, traces, rolling updates and backups.

mod backup;
mod logs;
mod metrics;
mod otlp;
mod rolling;
mod scrape;
mod traces;

use harness::client::until;
use harness::server::Server;

/// Until then, postings are written directly.
async fn broker_is_up(server: &Server) {
    let readiness = async || server.client().get("/readyz").await.body;
    until("the broker is up", async || readiness().await["checks"]["rabbitmq"]["status"] == "up").await;
}
