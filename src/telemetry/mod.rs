//! What an operator sees of a running server: metrics, the log and traces.

mod log;
mod metrics;
mod traces;

pub use self::log::{LogSettings, start};
pub use self::metrics::*;
pub use self::traces::{batch_span, inject_trace_context, record_span, request_span};
