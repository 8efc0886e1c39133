//! The pauses between tries of something that has failed.

use std::time::Duration;

use backon::ExponentialBuilder;

/// Pauses that double from the first to the longest, with jitter, and never end.
pub const fn backoff(first_ms: u64, longest_ms: u64) -> ExponentialBuilder {
    let first = Duration::from_millis(first_ms);
    let longest = Duration::from_millis(longest_ms);
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).with_jitter().without_max_times()
}
