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

type Clock = Box<dyn Fn() -> chrono::DateTime<chrono::Utc>>;

thread_local! {
    /// While it is set, this thread reads the time of day from it.
    pub static FAKE_CLOCK: std::cell::RefCell<Option<Clock>> = const { std::cell::RefCell::new(None) };
}
