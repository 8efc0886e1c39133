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
    /// The exporter of traces takes its other settings from the `OTEL_*` variables.
    pub exports_traces: bool,
    pub service_name: String,
}

/// Starts the log. If traces are exported, it returns their provider, which must be shut down to send the last spans.
pub fn start(settings: LogSettings) -> anyhow::Result<Option<SdkTracerProvider>> {
    // Other crates log only warnings and errors, because their finer levels show statements with their values. Two are
    // silenced: Partida logs lapin's errors itself, and sqlx would quote a URL's unknown parameters, even passwords.
    let logged = Targets::new()
        .with_target("partida", settings.level)
        .with_targets(["lapin", "sqlx_postgres::options", TARGET].map(|name| (name, LevelFilter::OFF)))
        .with_default(settings.level.min(Level::WARN));
    let output = fmt::layer().with_writer(stderr).with_target(false);
    let output = if settings.is_json {
        output.json().flatten_event(true).with_span_list(false).boxed()
    } else {
        output.with_ansi(stderr().is_terminal()).boxed()
    };
    let provider = if settings.exports_traces { Some(tracer_provider(settings.service_name)?) } else { None };
    let traces = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("partida")).with_location(false);
        layer.with_threads(false).with_filter(Targets::new().with_target(TARGET, Level::INFO))
    });
    // sqlx asks whether a line would be logged, and then may not log it. If only a layer's filter has said no, that
    // answer is left behind and drops the thread's next line, even an error. A filter over all layers leaves none.
    let trace_level = if traces.is_some() { LevelFilter::INFO } else { LevelFilter::OFF };
    let global_filter = logged.clone().with_target(TARGET, trace_level);
    // The layers go in a list, because an optional layer that is `None` would enable every span.
    let mut layers = vec![output.with_filter(logged).boxed()];
    if let Some(traces) = traces {
        layers.push(traces.boxed());
    }
    tracing_subscriber::registry().with(layers).with(global_filter).init();
    Ok(provider)
}

fn tracer_provider(service_name: String) -> anyhow::Result<SdkTracerProvider> {
    let resource = Resource::builder().with_service_name(service_name).build();
    let exporter = SpanExporter::builder().with_http().build()?;
    Ok(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
}
