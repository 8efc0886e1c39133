//! Whether the database takes writes just now.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sea_orm::ConnectionTrait;

use super::{BatchQuery, Batcher, Session, with_timeout};
use crate::erased::Erased;
use crate::error::{Error, Result};

/// Anyone may ask, so one commit answers all who do within this time.
const ANSWER_LIFETIME: Duration = Duration::from_millis(250);
/// A write of postings that failed is tried again sooner than this, by this replica or another.
const FULL_DISK_LIFETIME: Duration = Duration::from_secs(10);

pub struct Readiness {
    trial: Erased<Batcher<TrialWrite>>,
    /// Why the last write of postings found no room, and when. The trial's one row still fits on a full disk.
    full_disk: Mutex<Option<(Error, Instant)>>,
}

impl Readiness {
    pub(super) fn start(session: Session) -> Self {
        Self { trial: Batcher::start([TrialWrite { session, last: None }]).into(), full_disk: Mutex::default() }
    }

    pub async fn check(&self) -> Result<()> {
        let full_disk = self.full_disk().clone();
        match full_disk {
            Some((error, at)) if at.elapsed() < FULL_DISK_LIFETIME => Err(error),
            _ => self.trial.ask(()).await,
        }
    }

    /// Notes how a write of postings ended. Only a full disk counts: other failures may be one ledger's alone.
    pub fn note<T>(&self, written: Result<T>) -> Result<T> {
        match &written {
            Ok(_) => *self.full_disk() = None,
            Err(error) if error.is_full_disk() => *self.full_disk() = Some((error.clone(), Instant::now())),
            Err(_) => {}
        }
        written
    }

    fn full_disk(&self) -> MutexGuard<'_, Option<(Error, Instant)>> {
        self.full_disk.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A real commit, on a session like those that record postings.
struct TrialWrite {
    session: Session,
    last: Option<(Result<()>, Instant)>,
}

impl BatchQuery for TrialWrite {
    type Input = ();
    type Output = ();

    async fn run(&mut self, askers: &[()]) -> Result<Vec<()>> {
        let (result, _) = match &self.last {
            Some(last) if last.1.elapsed() < ANSWER_LIFETIME => last,
            _ => {
                let write = self.session.execute_unprepared("UPDATE readiness SET trials = trials + 1 WHERE id = 1");
                let result = with_timeout(write).await.map(drop);
                self.last.insert((result, Instant::now()))
            }
        };
        result.clone().map(|()| askers.to_vec())
    }
}
