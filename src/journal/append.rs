//! A sequencer's dealings with the live state: learning the head, and taking turns with other replicas to extend it.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::{Instant, sleep};

use super::live::{Appended, Offer};
use super::working_set::WorkingSet;
use super::{Journals, epoch};
use crate::error::{Error, Result};
use crate::ids::LedgerId;
use crate::posting::{Entry, Kind};
use crate::retry::backoff;

pub const RETRY_PAUSES: ExponentialBuilder = backoff(5, 200);
/// How often a replica asks again while it is another's turn.
pub const TURN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const TURN_MIN: Duration = Duration::from_millis(50);
const TURN_MAX: Duration = Duration::from_millis(500);

/// How long the other replicas should wait for this one while it decides. A turn only saves work: the entry that
/// comes too late is decided again. So a replica that dies in its turn costs the others no more than this time.
#[derive(Clone, Copy)]
pub struct Turn(Duration);

impl Default for Turn {
    fn default() -> Self {
        Self(TURN_MIN)
    }
}

impl Turn {
    /// Makes it long enough to decide again, with time to spare.
    pub fn cover(&mut self, deciding: Duration) {
        self.0 = (4 * deciding).clamp(self.0, TURN_MAX);
    }

    pub fn double(&mut self) {
        self.0 = TURN_MAX.min(2 * self.0);
    }
}

#[derive(PartialEq)]
pub enum Verdict {
    /// The head was as expected, and the entry now follows it.
    Accepted,
    /// Another replica was first. The working set now has its entries.
    Overtaken,
    LiveStateLost,
}

/// Opens the ledger's epoch, which may take a recovery, and learns its tail.
pub async fn open(journals: &Journals, ledger_id: LedgerId) -> Result<WorkingSet> {
    let mut ledger = WorkingSet::new(epoch::open(journals, ledger_id).await?)?;
    let recorded = ledger.head.number;
    catch_up(journals, &mut ledger, recorded).await?;
    Ok(ledger)
}

/// Learns the current head.
pub async fn catch_up(journals: &Journals, ledger: &mut WorkingSet, recorded: i64) -> Result<()> {
    let verdict = offer(journals, ledger, None, Turn::default(), Instant::now()).await?;
    require_intact(verdict, ledger, recorded)
}

/// A live state that is behind what the database has `recorded` has lost entries.
fn require_intact(verdict: Verdict, ledger: &WorkingSet, recorded: i64) -> Result<()> {
    if verdict == Verdict::LiveStateLost || ledger.head.number < recorded {
        return Err(live_state_lost());
    }
    Ok(())
}

/// Learns the current head too, and makes the other replicas wait until this one has appended there.
pub async fn take_turn(
    journals: &Journals,
    ledger: &mut WorkingSet,
    recorded: i64,
    turn: Turn,
    deadline: Instant,
) -> Result<()> {
    let offer = Some(Offer { entry: None, turn: turn.0 });
    loop {
        let appended =
            journals.live.append(&ledger.epoch.journal, ledger.head.number, offer, ledger.epoch.marks()).await?;
        let must_wait = matches!(appended, Appended::Behind { is_anothers_turn: true, .. });
        require_intact(take_in(ledger, None, appended)?, ledger, recorded)?;
        if !must_wait {
            return Ok(());
        }
        if Instant::now() > deadline {
            return Err(outrun());
        }
        sleep(TURN_POLL_INTERVAL).await;
    }
}

/// Offers an entry for the place after the working set's head, and brings the working set up to the answer.
pub async fn offer(
    journals: &Journals,
    ledger: &mut WorkingSet,
    entry: Option<&Arc<Entry>>,
    turn: Turn,
    deadline: Instant,
) -> Result<Verdict> {
    let offer = entry.map(|entry| Offer { entry: Some(entry), turn: turn.0 });
    let appended = send(journals, ledger, offer, deadline).await?;
    take_in(ledger, entry, appended)
}

fn take_in(ledger: &mut WorkingSet, entry: Option<&Arc<Entry>>, appended: Appended) -> Result<Verdict> {
    let (verdict, new_entries, durable) = match appended {
        Appended::Lost => return Ok(Verdict::LiveStateLost),
        Appended::Current { durable } => (Verdict::Accepted, Vec::from_iter(entry.cloned()), durable),
        Appended::Behind { missed, durable, .. } => {
            // A try whose answer was lost may have stored the entry. It then comes back as the first that was missed.
            let has_landed = entry.is_some_and(|entry| missed[0].is_copy_of(entry));
            if missed.iter().skip(has_landed.into()).any(|entry| entry.postings[0].kind != Kind::Barrier) {
                ledger.shared_at = Some(Instant::now());
            }
            (if has_landed { Verdict::Accepted } else { Verdict::Overtaken }, missed, durable)
        }
    };
    for entry in new_entries {
        ledger.push(entry)?;
    }
    ledger.epoch.mark_durable(durable);
    Ok(verdict)
}

/// Sends the same offer until its place is taken, by this entry or by another. So one that lands late is still known.
async fn send(
    journals: &Journals,
    ledger: &WorkingSet,
    offer: Option<Offer<'_>>,
    deadline: Instant,
) -> Result<Appended> {
    let append = || journals.live.append(&ledger.epoch.journal, ledger.head.number, offer, ledger.epoch.marks());
    let may_retry = |error: &Error| error.is_transient() && Instant::now() < deadline;
    loop {
        match append.retry(RETRY_PAUSES).when(may_retry).await? {
            Appended::Behind { missed, .. } if missed.is_empty() => sleep(TURN_POLL_INTERVAL).await,
            appended => return Ok(appended),
        }
    }
}

/// Opens the ledger anew after the loss of its live state, and returns it if the entry is part of it.
pub async fn reopen_if_landed(journals: &Journals, ledger_id: LedgerId, entry: &Entry) -> Result<Option<WorkingSet>> {
    let ledger = open(journals, ledger_id).await?;
    let is_recorded = journals.records.has_entry(ledger.epoch.journal.number, entry.number, entry.hash).await?;
    let is_in_tail = ledger.tail().entries().iter().any(|other| other.is_copy_of(entry));
    Ok((is_recorded || is_in_tail).then_some(ledger))
}

pub fn outrun() -> Error {
    Error::unavailable("The ledger", "other replicas keep appending first")
}

pub fn live_state_lost() -> Error {
    Error::unavailable("The ledger", "the live state no longer continues this replica's view")
}
