//! Spans that follow a posting from its request, through the queue, to its rows. Without an exporter they cost nothing.

use std::collections::HashMap;

use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use poem::http::HeaderMap;
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// The target of the spans that are exported.
pub(super) const TARGET: &str = "trace";
const PARENT_HEADER: &str = "traceparent";

pub fn request_span(operation: &'static str, headers: &HeaderMap) -> Span {
    let span = info_span!(target: TARGET, "request", otel.name = operation, otel.kind = "server");
    with_parents(span, headers.get(PARENT_HEADER).and_then(|parent| parent.to_str().ok()).map(extract))
}

/// Work that several requests share. It is in the trace of the first that is sampled, and links to the others.
pub fn batch_span<'a>(name: &'static str, requests: impl Iterator<Item = &'a Span>) -> Span {
    with_parents(info_span!(target: TARGET, parent: None, "batch", otel.name = name), requests.map(Span::context))
}

/// The same for messages from the queue.
pub fn record_span<'a>(messages: impl Iterator<Item = &'a BasicProperties>) -> Span {
    let parents =
        messages.filter_map(|properties| properties.headers().as_ref()?.inner().get(PARENT_HEADER)?.as_long_string());
    let span = info_span!(target: TARGET, parent: None, "record", otel.kind = "consumer");
    with_parents(span, parents.map(|parent| extract(&parent.to_string())))
}

/// Lets a message carry the current span.
pub fn inject_trace_context(headers: &mut FieldTable) {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut fields);
    if let Some(parent) = fields.remove(PARENT_HEADER) {
        headers.insert(PARENT_HEADER.into(), AMQPValue::LongString(parent.into()));
    }
}

fn extract(parent: &str) -> Context {
    TraceContextPropagator::new().extract(&HashMap::from([(PARENT_HEADER.to_owned(), parent.to_owned())]))
}

fn with_parents(span: Span, parents: impl IntoIterator<Item = Context>) -> Span {
    if !span.is_disabled() {
        let mut parents = Vec::from_iter(parents);
        parents.sort_by_key(|parent| !parent.span().span_context().is_sampled());
        parents.first().map(|first| span.set_parent(first.clone()));
        parents.iter().skip(1).for_each(|other| span.add_link(other.span().span_context().clone()));
    }
    span
}
