//! Events: each is published if and only if its change was committed, at least once and in order.
//!
//! A [`stream`] is a ledger's postings, which are their own outbox, merged with the rows that changes to entities put
//! in the table `outbox` as they commit. Both are numbered under a lock, so nothing can appear behind a [`reader`].
//! A [`delivery`] is one destination's offset in one stream. The [`forwarder`] finds those that are behind and runs a
//! [`worker`] for each, to [`rabbit`] or to a [`webhook`]. [`retention`] removes what all of them have had.

mod backlog;
mod bookmark;
pub mod delivery;
pub mod disabling;
mod event;
pub mod expected_destinations;
pub mod forwarder;
mod message;
pub mod notifications;
mod patterns;
pub mod progress;
mod rabbit;
mod rabbit_channel;
pub mod reader;
mod retention;
mod sender;
pub mod stream;
mod targets;
mod unrouted;
pub mod webhook;
mod worker;

use std::time::Duration;

pub use bookmark::Bookmark;
pub use event::Event;
pub use message::NewMessage;
pub use patterns::Patterns;
pub use rabbit::{Exchanges, Rabbit};
pub use targets::Targets;
pub use unrouted::UnroutedEvents;

#[derive(Clone)]
pub struct OutboxSettings {
    /// Whether a server forwards. If not, it tells those that do of its commits.
    pub forwards: bool,
    pub retention: Duration,
    pub exchanges: Exchanges,
    pub targets: Targets,
    pub webhook_timeout: Duration,
    pub webhook_backoff_max: Duration,
    pub webhook_disable_after: Duration,
}
