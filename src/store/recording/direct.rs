//! Direct writes. Ledgers share statements, but none waits for another's lock or for its large entries.

use std::sync::Arc;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::{EntryRun, Outcome, Recorder};
use crate::error::Result;
use crate::memory::processors;
use crate::store::records::Records;
use crate::store::{BatchQuery, Batcher, STATEMENT_TIMEOUT};

/// A run of more rows would be felt by the ledgers that share its statement.
const SHARED_ROWS_MAX: usize = 10_000;
/// The most operations in one statement. Only a backlog comes near it.
const STATEMENT_ROWS_MAX: usize = 20_000;
/// Shared writes and large writes each have this many, so one may be slow while the other goes on.
const CONNECTIONS: usize = 2;
const RETRIES: ExponentialBuilder = crate::retry::backoff(1, 50);

pub struct DirectRecorder {
    shared: Batcher<Recorder>,
    large: Batcher<LargeRunRecorder>,
}

impl DirectRecorder {
    pub fn start(records: &dyn Records) -> Self {
        let connections = records.writers_max().min(CONNECTIONS);
        let recorders = || {
            let may_wait = Arc::new(Semaphore::new(connections - 1));
            (0..connections)
                .map(move |_| Recorder { writer: records.writer(STATEMENT_ROWS_MAX), may_wait: may_wait.clone() })
        };
        Self { shared: Batcher::start(recorders()), large: Batcher::start(recorders().map(LargeRunRecorder)) }
    }

    /// Tries for some seconds while the ledger's journal is locked.
    pub async fn record(&self, run: EntryRun) -> Result<Outcome> {
        let deadline = Instant::now() + STATEMENT_TIMEOUT;
        let mut pauses = RETRIES.build();
        let is_large = run.rows() > SHARED_ROWS_MAX;
        loop {
            let outcome =
                if is_large { self.large.ask(run.clone()).await } else { self.shared.ask(run.clone()).await }?;
            if outcome != Outcome::Locked || Instant::now() > deadline {
                return Ok(outcome);
            }
            sleep(pauses.next().unwrap_or_default()).await;
        }
    }
}

/// A [`Recorder`] that takes one large run at a time.
struct LargeRunRecorder(Recorder);

impl BatchQuery for LargeRunRecorder {
    type Input = EntryRun;
    type Output = Outcome;
    const BATCH_MAX: usize = 1;

    async fn run(&mut self, runs: &[EntryRun]) -> Result<Vec<Outcome>> {
        processors::run_off_workers(self.0.run(runs)).await
    }
}
