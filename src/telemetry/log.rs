//! The log, on standard error, and the exporter of traces.

use std::io::{IsTerminal, stderr};

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use super::traces::TARGET;

pub struct LogSettings {
    pub level: Level,
    pub is_json: bool,
    /// The exporter reads its own `OTEL_*` variables.
    pub exports_traces: bool,
    pub service_name: String,
}

/// Returns the exporter, which sends what it still has when it is shut down.
pub fn start(settings: LogSettings) -> anyhow::Result<Option<SdkTracerProvider>> {
    // At finer levels other crates log statements with their values. lapin's errors are logged here with their
    // meaning, and sqlx would quote the parameters of a URL that it does not know, passwords too.
    let logged = Targets::new()
        .with_target("partida", settings.level)
        .with_targets(["lapin", "sqlx_postgres::options", TARGET].map(|name| (name, LevelFilter::OFF)))
        .with_default(settings.level.min(Level::WARN));
    let output = fmt::layer().with_writer(stderr).with_target(false);
    let output = match settings.is_json {
        true => output.json().flatten_event(true).with_span_list(false).boxed(),
        false => output.with_ansi(stderr().is_terminal()).boxed(),
    };
    let provider = settings.exports_traces.then(|| {
        let resource = Resource::builder().with_service_name(settings.service_name).build();
        let exporter = SpanExporter::builder().with_http().build()?;
        anyhow::Ok(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
    });
    let provider = provider.transpose()?;
    let traces = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("partida")).with_location(false);
        layer.with_threads(false).with_filter(Targets::new().with_target(TARGET, Level::INFO))
    });
    // sqlx asks whether a line would be logged, and then may not log it. If only a layer's filter has said no, that
    // answer is left behind and drops the thread's next line, even an error. A filter over all layers leaves none.
    let wanted =
        logged.clone().with_target(TARGET, if traces.is_some() { LevelFilter::INFO } else { LevelFilter::OFF });
    // A layer that is `None` would enable every span.
    let mut layers = vec![output.with_filter(logged).boxed()];
    layers.extend(traces.map(|layer| layer.boxed()));
    tracing_subscriber::registry().with(layers).with(wanted).init();
    Ok(provider)
}
