//! What the clients of one load have done, and how long each step took them.

use std::time::Duration;

use hdrhistogram::Histogram;
use tokio::time::Instant;

const FAILURE_PAUSE: Duration = Duration::from_millis(10);

pub struct Tally {
    pub done: u64,
    pub failures: u64,
    pub last_failure: Option<anyhow::Error>,
    latencies_micros: Histogram<u64>,
}

impl Tally {
    /// Repeats a step until `end`. The step returns how many postings or requests it made.
    pub async fn until(end: Instant, step: impl AsyncFn() -> anyhow::Result<u32>) -> anyhow::Result<Self> {
        let mut tally = Self::new()?;
        while Instant::now() < end {
            let start = Instant::now();
            match step().await {
                Ok(done) => {
                    tally.done += u64::from(done);
                    tally.latencies_micros.record(start.elapsed().as_micros() as u64)?;
                }
                Err(error) => {
                    tally.failures += 1;
                    tally.last_failure = Some(error);
                    tokio::time::sleep(FAILURE_PAUSE).await;
                }
            }
        }
        Ok(tally)
    }

    pub fn sum(tallies: Vec<Self>) -> anyhow::Result<Self> {
        let mut sum = Self::new()?;
        for tally in tallies {
            sum.done += tally.done;
            sum.failures += tally.failures;
            sum.last_failure = tally.last_failure.or(sum.last_failure);
            sum.latencies_micros.add(tally.latencies_micros)?;
        }
        Ok(sum)
    }

    pub fn millis_at(&self, quantile: f64) -> f64 {
        self.latencies_micros.value_at_quantile(quantile) as f64 / 1000.0
    }

    fn new() -> anyhow::Result<Self> {
        Ok(Self { done: 0, failures: 0, last_failure: None, latencies_micros: Histogram::new(2)? })
    }
}
