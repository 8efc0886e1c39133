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

/// Makes a request's span, which continues the client's trace if the request names one.
pub fn request_span(operation: &'static str, headers: &HeaderMap) -> Span {
    let span = info_span!(target: TARGET, "request", otel.name = operation, otel.kind = "server");
    let parent = headers.get(PARENT_HEADER).and_then(|parent| parent.to_str().ok());
    with_parents(span, parent.map(parse_parent))
}

/// Makes the span of work that several requests share.
pub fn batch_span<'a>(name: &'static str, requests: impl Iterator<Item = &'a Span>) -> Span {
    with_parents(info_span!(target: TARGET, parent: None, "batch", otel.name = name), requests.map(Span::context))
}

/// Makes the span of recording several messages from the queue.
pub fn record_span<'a>(messages: impl Iterator<Item = &'a BasicProperties>) -> Span {
    let parents =
        messages.filter_map(|properties| properties.headers().as_ref()?.inner().get(PARENT_HEADER)?.as_long_string());
    let span = info_span!(target: TARGET, parent: None, "record", otel.kind = "consumer");
    with_parents(span, parents.map(|parent| parse_parent(&parent.to_string())))
}

/// Adds the current span to a message's headers, so that its consumer can continue the trace.
pub fn inject_trace_context(headers: &mut FieldTable) {
    let mut fields = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut fields);
    if let Some(parent) = fields.remove(PARENT_HEADER) {
        headers.insert(PARENT_HEADER.into(), AMQPValue::LongString(parent.into()));
    }
}

fn parse_parent(parent: &str) -> Context {
    TraceContextPropagator::new().extract(&HashMap::from([(PARENT_HEADER.to_owned(), parent.to_owned())]))
}

/// Puts the span in the trace of the first parent that is sampled, and links it to the other parents.
fn with_parents(span: Span, parents: impl IntoIterator<Item = Context>) -> Span {
    if span.is_disabled() {
        return span;
    }
    let mut parents = Vec::from_iter(parents);
    parents.sort_by_key(|parent| !parent.span().span_context().is_sampled());
    if let Some((first, others)) = parents.split_first() {
        let _ = span.set_parent(first.clone());
        for other in others {
            span.add_link(other.span().span_context().clone());
        }
    }
    span
}
