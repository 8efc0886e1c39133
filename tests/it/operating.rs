//! What an operator relies on: metrics, logs, traces, rolling updates and backups.

mod backup;
mod logs;
mod metrics;
mod otlp;
mod rolling;
mod scrape;
mod traces;
