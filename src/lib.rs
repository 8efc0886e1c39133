//! Partida, a double-entry ledger service. `docs/architecture.md` follows a posting through these modules.

mod api;
mod auth;
mod broker;
pub mod cli;
mod entities;
mod error;
mod journal;
mod posting;
mod recording;
mod settings;
mod store;
mod tenancy;
mod upkeep;
mod values;
mod verify;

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
