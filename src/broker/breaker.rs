//! A three-state circuit breaker.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use poem_openapi::Enum;
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct BreakerSettings {
    pub consecutive_failures: u32,
    pub failure_percent: u32,
    /// Calls in a window before its percentage counts.
    pub calls_min: u32,
    pub window: Duration,
    pub open_for: Duration,
    /// Calls let through when half open. When all have succeeded, the breaker closes.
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

/// Leave for one call. Dropping it without a report gives the leave back.
pub struct Permit<'a> {
    breaker: &'a Breaker,
    period: u64,
    is_success: Option<bool>,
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
        Some(Permit { breaker: self, period: period.number, is_success: None })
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
    pub fn report(mut self, is_success: bool) {
        self.is_success = Some(is_success);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut period = self.breaker.period();
        match self.is_success {
            _ if period.number != self.period => {}
            Some(true) => period.succeed(&self.breaker.settings),
            Some(false) => period.fail(&self.breaker.settings),
            None => period.admitted -= 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::BreakerState::{Closed, HalfOpen, Open};
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn breaker() -> Breaker {
        let (window, open_for) = (120 * SECOND, 30 * SECOND);
        Breaker::new(BreakerSettings {
            consecutive_failures: 15,
            failure_percent: 50,
            calls_min: 10,
            window,
            open_for,
            probes: 3,
        })
    }

    fn call(breaker: &Breaker, times: usize, is_success: bool) -> BreakerState {
        (0..times).for_each(|_| breaker.admit().unwrap().report(is_success));
        breaker.state()
    }

    #[tokio::test(start_paused = true)]
    async fn it_opens_on_a_streak_or_on_a_ratio_within_one_window() {
        let streak = breaker();
        assert_eq!(
            [call(&streak, 100, true), call(&streak, 14, false), call(&streak, 1, false)],
            [Closed, Closed, Open]
        );
        let ratio = breaker();
        assert_eq!([call(&ratio, 5, true), call(&ratio, 4, false), call(&ratio, 1, false)], [Closed, Closed, Open]);
        let windowed = breaker();
        call(&windowed, 9, false);
        advance(120 * SECOND).await;
        assert_eq!([call(&windowed, 9, false), call(&windowed, 1, false)], [Closed, Open]);
    }

    #[tokio::test(start_paused = true)]
    async fn it_stays_open_and_then_lets_three_probes_through() {
        let breaker = breaker();
        call(&breaker, 10, false);
        advance(29 * SECOND).await;
        assert!(breaker.admit().is_none());
        advance(SECOND).await;
        assert_eq!([call(&breaker, 2, true), call(&breaker, 1, false)], [HalfOpen, Open]);
        advance(30 * SECOND).await;
        drop(breaker.admit());
        let probes: Vec<_> = (0..4).filter_map(|_| breaker.admit()).collect();
        assert_eq!(probes.len(), 3);
        probes.into_iter().for_each(|probe| probe.report(true));
        assert_eq!(breaker.state(), Closed);
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_from_before_a_change_of_state_does_not_count() {
        let breaker = breaker();
        let slow = breaker.admit().unwrap();
        call(&breaker, 10, false);
        advance(30 * SECOND).await;
        slow.report(false);
        assert_eq!(breaker.state(), HalfOpen);
    }
}
