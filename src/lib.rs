//! Partida, a double-entry ledger service. `docs/architecture.md` follows a posting through these modules.

mod api;
mod archive;
mod auth;
mod broker;
pub mod cli;
mod client;
mod console;
mod entities;
mod error;
mod import;
mod journal;
mod memory;
mod outbox;
mod posting;
mod recording;
mod settings;
mod store;
mod telemetry;
mod tenancy;
mod terminal;
mod upkeep;
mod values;
mod verify;

/// Pauses that double from the first to the longest, with jitter, and never end.
const fn backoff(first_ms: u64, longest_ms: u64) -> backon::ExponentialBuilder {
    let (first, longest) = (std::time::Duration::from_millis(first_ms), std::time::Duration::from_millis(longest_ms));
    backon::ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).with_jitter().without_max_times()
}

/// Property tests try the same cases on every run, unless `PROPTEST_RNG_SEED` names others.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { failure_persistence: None, ..Config::default() };
    Config {
        rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1494) } else { config.rng_seed },
        ..config
    }
}
