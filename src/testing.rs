//! What the unit tests of all modules share.

/// Property tests try the same cases on every run, unless `PROPTEST_RNG_SEED` names others.
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config { failure_persistence: None, ..Config::default() };
    Config {
        rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1494) } else { config.rng_seed },
        ..config
    }
}
