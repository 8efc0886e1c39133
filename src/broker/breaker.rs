//! A circuit breaker, which stops calls to a broker that keeps failing, and later lets a few through to test it.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use poem_openapi::Enum;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct BreakerSettings {
    /// The breaker opens after this many failures in a row.
    pub consecutive_failures: u32,
    /// It also opens when this percentage of the calls in one window have failed.
    pub failure_percent: u32,
    /// The percentage counts only once the window has had this many calls.
    pub calls_min: u32,
    pub window: Duration,
    pub open_for: Duration,
    /// A half-open breaker lets this many calls through, and closes when all have succeeded.
    pub probes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Enum)]
#[oai(rename_all = "kebab-case")]
pub enum BreakerState {
    Closed = 0,
    HalfOpen = 1,
    Open = 2,
}

pub struct Breaker {
    settings: BreakerSettings,
    period: Mutex<Period>,
}

/// A stretch of one state, or one window of the closed state. Results of calls from an earlier one are ignored.
struct Period {
    number: u64,
    state: BreakerState,
    since: Instant,
    admitted: u32,
    successes: u32,
    failures: u32,
    consecutive_failures: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Success,
    Failure,
}

/// Allows one call. If it is dropped without a report, the call does not count and another may take its place.
pub struct Permit<'a> {
    breaker: &'a Breaker,
    period_number: u64,
    outcome: Option<Outcome>,
}

impl Breaker {
    pub fn new(settings: BreakerSettings) -> Self {
        Self { settings, period: Mutex::new(Period::new(0, BreakerState::Closed)) }
    }

    pub fn admit(&self) -> Option<Permit<'_>> {
        let mut period = self.period();
        match period.state {
            BreakerState::Open => return None,
            BreakerState::HalfOpen if period.admitted >= self.settings.probes => return None,
            _ => period.admitted = period.admitted.saturating_add(1),
        }
        Some(Permit { breaker: self, period_number: period.number, outcome: None })
    }

    pub fn state(&self) -> BreakerState {
        self.period().state
    }

    pub fn close(&self) {
        let mut period = self.period();
        if period.state != BreakerState::Closed {
            period.enter(BreakerState::Closed);
        }
    }

    /// Locks the current period, after starting a new one if the last has run out.
    fn period(&self) -> MutexGuard<'_, Period> {
        let mut period = self.period.lock().unwrap_or_else(PoisonError::into_inner);
        match period.state {
            BreakerState::Closed if period.since.elapsed() >= self.settings.window => {
                period.enter(BreakerState::Closed)
            }
            BreakerState::Open if period.since.elapsed() >= self.settings.open_for => {
                period.enter(BreakerState::HalfOpen)
            }
            _ => {}
        }
        period
    }
}

impl Period {
    fn new(number: u64, state: BreakerState) -> Self {
        Self { number, state, since: Instant::now(), admitted: 0, successes: 0, failures: 0, consecutive_failures: 0 }
    }

    fn enter(&mut self, state: BreakerState) {
        if state != self.state {
            tracing::warn!("the RabbitMQ circuit breaker is now {state:?}");
        }
        *self = Self::new(self.number + 1, state);
    }

    fn succeed(&mut self, settings: &BreakerSettings) {
        self.successes = self.successes.saturating_add(1);
        self.consecutive_failures = 0;
        if self.state == BreakerState::HalfOpen && self.successes >= settings.probes {
            self.enter(BreakerState::Closed);
        }
    }

    fn fail(&mut self, settings: &BreakerSettings) {
        self.failures = self.failures.saturating_add(1);
        self.consecutive_failures += 1;
        let calls = u64::from(self.successes) + u64::from(self.failures);
        let fails_often = calls >= settings.calls_min.into()
            && u64::from(self.failures) * 100 >= calls * u64::from(settings.failure_percent);
        let keeps_failing = self.consecutive_failures >= settings.consecutive_failures;
        if self.state == BreakerState::HalfOpen || fails_often || keeps_failing {
            self.enter(BreakerState::Open);
        }
    }
}

impl Permit<'_> {
    pub fn report(mut self, outcome: Outcome) {
        self.outcome = Some(outcome);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut period = self.breaker.period();
        if period.number != self.period_number {
            return;
        }
        match self.outcome {
            Some(Outcome::Success) => period.succeed(&self.breaker.settings),
            Some(Outcome::Failure) => period.fail(&self.breaker.settings),
            None => period.admitted -= 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::BreakerState::{Closed, HalfOpen, Open};
    use super::Outcome::{Failure, Success};
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn breaker() -> Breaker {
        Breaker::new(BreakerSettings {
            consecutive_failures: 15,
            failure_percent: 50,
            calls_min: 10,
            window: 120 * SECOND,
            open_for: 30 * SECOND,
            probes: 3,
        })
    }

    fn call(breaker: &Breaker, times: usize, outcome: Outcome) -> BreakerState {
        for _ in 0..times {
            breaker.admit().unwrap().report(outcome);
        }
        breaker.state()
    }

    #[tokio::test(start_paused = true)]
    async fn it_opens_on_a_streak_or_on_a_ratio_within_one_window() {
        let streak = breaker();
        assert_eq!(
            [call(&streak, 100, Success), call(&streak, 14, Failure), call(&streak, 1, Failure)],
            [Closed, Closed, Open]
        );
        let ratio = breaker();
        assert_eq!(
            [call(&ratio, 5, Success), call(&ratio, 4, Failure), call(&ratio, 1, Failure)],
            [Closed, Closed, Open]
        );
        let windowed = breaker();
        call(&windowed, 9, Failure);
        advance(120 * SECOND).await;
        assert_eq!([call(&windowed, 9, Failure), call(&windowed, 1, Failure)], [Closed, Open]);
    }

    #[tokio::test(start_paused = true)]
    async fn it_stays_open_and_then_lets_three_probes_through() {
        let breaker = breaker();
        call(&breaker, 10, Failure);
        advance(29 * SECOND).await;
        assert!(breaker.admit().is_none());
        advance(SECOND).await;
        assert_eq!([call(&breaker, 2, Success), call(&breaker, 1, Failure)], [HalfOpen, Open]);
        advance(30 * SECOND).await;
        drop(breaker.admit());
        let probes: Vec<_> = (0..4).filter_map(|_| breaker.admit()).collect();
        assert_eq!(probes.len(), 3);
        for probe in probes {
            probe.report(Success);
        }
        assert_eq!(breaker.state(), Closed);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_from_before_a_change_of_state_does_not_count() {
        let breaker = breaker();
        let slow = breaker.admit().unwrap();
        call(&breaker, 10, Failure);
        advance(30 * SECOND).await;
        slow.report(Failure);
        assert_eq!(breaker.state(), HalfOpen);
    }
}
