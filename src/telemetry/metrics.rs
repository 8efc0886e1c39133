//! Every Prometheus metric. No label names a tenant, or has a value that a tenant chooses.

use std::sync::LazyLock;
use std::time::Duration;

use metrics::{counter, gauge, histogram};
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};

use crate::values::Time;

pub const DESTINATIONS: [&str; 2] = ["rabbitmq", "webhook"];
const DURATION_BUCKETS: [f64; 13] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0];
const BATCH_SIZE_BUCKETS: [f64; 7] = [1.0, 4.0, 16.0, 32.0, 64.0, 256.0, 1024.0];
/// Samples wait in memory until they are sorted into their buckets.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);

static PROMETHEUS: LazyLock<PrometheusHandle> =
    LazyLock::new(|| install_recorder().expect("there are buckets, and no other recorder"));

fn install_recorder() -> Result<PrometheusHandle, BuildError> {
    PrometheusBuilder::new()
        .set_buckets(&DURATION_BUCKETS)?
        .set_buckets_for_metric(Matcher::Suffix("_postings".into()), &BATCH_SIZE_BUCKETS)?
        .install_recorder()
}

/// A rare event that has a counter of its own.
#[derive(Clone, Copy)]
pub enum Incident {
    /// An async batch was written directly.
    Fallback,
    /// A ledger's live state was found lost.
    Recovery,
    /// A message from the queue was set aside for an operator.
    Quarantine,
}

/// A gauge without labels.
#[derive(Clone, Copy)]
pub enum GaugeName {
    UnrecordedEntries,
    QueueBacklog,
    BreakerState,
    HaltedLedgers,
    BalanceSyncLag,
}

/// Installs the recorder, and starts each metric at zero so that an alert sees its first rise.
pub fn start_metrics() {
    use {GaugeName::*, Incident::*};
    LazyLock::force(&PROMETHEUS);
    for incident in [Fallback, Recovery, Quarantine] {
        incident.counter().absolute(0);
    }
    for level in [UnrecordedEntries, QueueBacklog, BreakerState, HaltedLedgers, BalanceSyncLag] {
        level.set(0.0);
    }
    // Naming a histogram is enough to register it.
    let _ = histogram!("partida_batch_postings");
    let _ = histogram!("partida_recording_lag_seconds");
    count_unrouted(0);
    for destination in DESTINATIONS {
        set_outbox_age(destination, None);
        count_delivered(destination, 0);
        counter!("partida_delivery_failures_total", "destination" => destination).absolute(0);
    }
    tokio::spawn(async {
        loop {
            tokio::time::sleep(UPKEEP_INTERVAL).await;
            PROMETHEUS.run_upkeep();
        }
    });
}

pub fn render() -> String {
    PROMETHEUS.render()
}

impl Incident {
    pub fn count(self) {
        self.counter().increment(1);
    }

    fn counter(self) -> metrics::Counter {
        match self {
            Self::Fallback => counter!("partida_fallbacks_total"),
            Self::Recovery => counter!("partida_recoveries_total"),
            Self::Quarantine => counter!("partida_quarantined_total"),
        }
    }
}

impl GaugeName {
    pub fn set(self, value: f64) {
        self.gauge().set(value);
    }

    fn gauge(self) -> metrics::Gauge {
        match self {
            Self::UnrecordedEntries => gauge!("partida_unrecorded_entries"),
            Self::QueueBacklog => gauge!("partida_queue_backlog_messages"),
            Self::BreakerState => gauge!("partida_breaker_state"),
            Self::HaltedLedgers => gauge!("partida_halted_ledgers"),
            Self::BalanceSyncLag => gauge!("partida_balance_sync_lag_seconds"),
        }
    }
}

/// What one database or one broker adds to a gauge. Dropping it subtracts that again.
pub struct GaugePart {
    level: GaugeName,
    value: f64,
}

impl GaugePart {
    pub fn of(level: GaugeName) -> Self {
        Self { level, value: 0.0 }
    }

    pub fn set(&mut self, value: f64) {
        self.level.gauge().increment(value - self.value);
        self.value = value;
    }
}

impl Drop for GaugePart {
    fn drop(&mut self) {
        self.set(0.0);
    }
}

pub fn observe_request(operation: &'static str, status: u16, time: Duration) {
    counter!("partida_http_requests_total", "operation" => operation, "status" => status.to_string()).increment(1);
    histogram!("partida_http_request_duration_seconds", "operation" => operation).record(time);
}

pub fn observe_batch(postings: usize) {
    histogram!("partida_batch_postings").record(postings as f64);
}

pub fn observe_recording_lag(decided_at: Time) {
    histogram!("partida_recording_lag_seconds").record(age_seconds(decided_at));
}

pub fn set_outbox_age(destination: &'static str, oldest: Option<Time>) {
    gauge!("partida_outbox_age_seconds", "destination" => destination).set(oldest.map_or(0.0, age_seconds));
}

pub fn count_delivered(destination: &'static str, events: usize) {
    counter!("partida_events_delivered_total", "destination" => destination).increment(events as u64);
}

pub fn count_unrouted(events: u64) {
    counter!("partida_events_unrouted_total").increment(events);
}

pub fn count_delivery_failure(destination: &'static str) {
    counter!("partida_delivery_failures_total", "destination" => destination).increment(1);
}

fn age_seconds(time: Time) -> f64 {
    (Time::now().0 - time.0).as_seconds_f64().max(0.0)
}
