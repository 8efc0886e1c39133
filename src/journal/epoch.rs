//! Opens and closes epochs. This is all of recovery: a first use, a restart and a lost Redis take the same way.
//!
//! ```text
//! idle -> open -> closing -> open        open, closing -> halted -> reopened -> open        open -> idle
//! ```

use std::time::Duration;

use sea_orm::{ConnectionTrait, Set};
use tokio::time::Instant;
use uuid::Uuid;

use super::Journals;
use super::live::Inspection;
use crate::error::{Code, Error, Result};
use crate::ids::{EpochId, LedgerId};
use crate::journal::queue::{message, parking};
use crate::protocol::Rule;
use crate::store::records::JournalUpdate;
use crate::store::tables::journal::{self, ActiveModel, State};
use crate::store::with_timeout;
use crate::values::Time;

const CHANGE_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub enum EpochStatus {
    /// The live state has the row's epoch and can be trusted.
    Open(journal::Model),
    Closed(Closed),
}

/// A journal that takes no postings.
pub struct Closed {
    journal: journal::Model,
    /// Its epoch has acknowledged nothing after this.
    since: Instant,
    /// The last entry that the live state, before it was replaced, knew to be durable.
    durable: i64,
}

/// Returns the journal's row once its epoch is open and installed.
pub async fn open(journals: &Journals, ledger_id: LedgerId) -> Result<journal::Model> {
    let read = || journals.records.journal(ledger_id);
    match assess(journals, read().await?).await? {
        EpochStatus::Open(journal) => return Ok(journal),
        EpochStatus::Closed(closed) => reopen(journals, closed).await?,
    }
    let journal = read().await?;
    if journal.state != State::Open {
        return Err(recovered_by_another());
    }
    // The epoch may be another replica's, which does not know what this one has acknowledged.
    halt_if_acknowledged_is_lost(journals, &journal).await?;
    Ok(journal)
}

/// Compares a row with the live state as it is after the row was read. Closes the epoch if the two disagree.
pub async fn assess(journals: &Journals, journal: journal::Model) -> Result<EpochStatus> {
    let closed = |journal, durable| Ok(EpochStatus::Closed(Closed { journal, since: Instant::now(), durable }));
    match journal.state {
        State::Halted => return Err(halted(&journal, journal.halt_reason.as_deref().unwrap_or_default())),
        State::Reopened => return closed(journal, 0),
        _ => {}
    }
    let Inspection { marks, health } = journals.live.inspect(&journal).await?;
    if marks.recorded > journal.head
        && let Some(halted) = halt_if_behind(journals, &journal, marks.recorded).await?
    {
        return Err(halted);
    }
    if journal.state == State::Open {
        halt_if_acknowledged_is_lost(journals, &journal).await?;
    }
    match (journal.state, health) {
        // Release 0.1.0 left this epoch open. Its tail is recorded before the keys get their new names.
        (State::Closing, Some(_)) if journal.is_unnamed() => {
            journals.record_tail(&journal).await?;
            closed(journal, marks.durable)
        }
        (State::Open, Some(_)) => Ok(EpochStatus::Open(journal)),
        (State::Open, None) => {
            let close = JournalUpdate::of(&journal, ActiveModel { state: Set(State::Closing), ..Default::default() });
            let journal = journals.records.update_journal(close).await?.ok_or_else(recovered_by_another)?;
            crate::telemetry::Incident::Recovery.count();
            tracing::warn!(ledger = %journal.ledger_id, "the live state is lost; recovering from the database");
            closed(journal, marks.durable)
        }
        _ => closed(journal, marks.durable),
    }
}

/// Records what the closed epoch left in the queue, then installs a fresh one.
pub async fn reopen(journals: &Journals, Closed { journal, since, mut durable }: Closed) -> Result<()> {
    if let Some(queue) = journal.queue.as_ref().filter(|_| Rule::Drain.is_kept()) {
        let queues = journals.queues.as_ref().ok_or_else(|| {
            let id = journal.ledger_id;
            Code::Halted.because(format!(
                "Ledger {id} may have postings in the queue `{queue}`. Set RABBITMQ_URL to record them."
            ))
        })?;
        tokio::select! {
            biased;
            drained = queues.drain(&journal.tenant_id, queue, since, message::marker) => drained?,
            // The consumers are then back for good, and this drain would never end.
            moved_on = wait_for_another_replica(journals, &journal) => return moved_on,
        }
        let still_parked = parking::release(journals, &journal).await?;
        let quarantined = journals.records.last_quarantined(&journal).await?;
        durable = durable.max(quarantined.max(still_parked).unwrap_or_default());
    }
    if durable > journal.head && journal.state != State::Reopened {
        let reason =
            format!("entries up to {durable} may have been acknowledged, but not all of them could be recorded");
        if let Some(halted) = halt(journals, &journal, Some(durable), &reason).await? {
            return Err(halted);
        }
    }
    halt_if_acknowledged_is_lost(journals, &journal).await?;
    with_timeout(install(journals, &journal)).await
}

/// Halts the ledger, and fails, if this server has answered for an entry that the database does not have.
async fn halt_if_acknowledged_is_lost(journals: &Journals, journal: &journal::Model) -> Result<()> {
    let Some(number) = journals.acknowledged.missing_entry(&*journals.records, journal).await? else { return Ok(()) };
    let reason = format!("a server has acknowledged entry {number}, which its database does not have");
    Err(halt(journals, journal, None, &reason).await?.unwrap_or_else(recovered_by_another))
}

/// Returns once another replica has moved the journal on.
async fn wait_for_another_replica(journals: &Journals, closed: &journal::Model) -> Result<()> {
    loop {
        tokio::time::sleep(CHANGE_POLL_INTERVAL).await;
        let row = journals.records.journal(closed.ledger_id).await?;
        if (row.epoch, row.state) != (closed.epoch, closed.state) {
            return Ok(());
        }
    }
}

async fn install(journals: &Journals, closed: &journal::Model) -> Result<()> {
    let transaction = journals.records.begin().await?;
    let row = transaction.lock_journal(closed.ledger_id).await?;
    // Otherwise another replica was faster.
    if (row.epoch, row.state) == (closed.epoch, closed.state) {
        let opened = ActiveModel {
            epoch: Set(EpochId(Uuid::new_v4())),
            state: Set(State::Open),
            queue: Set(None),
            halt_reason: Set(None),
            needs_resync: Set(row.needs_resync || row.state != State::Idle),
            ..Default::default()
        };
        if let Some(journal) = transaction.update_journal(JournalUpdate::of(&row, opened)).await? {
            journals.live.install(&journal, row.epoch).await?;
        }
        transaction.clear_parked(row.number).await?;
        transaction.finish().await?;
        if row.is_unnamed() {
            journals.live.discard(&row).await?;
        }
    }
    Ok(())
}

/// Ends the epoch of a ledger that has nothing unrecorded, and frees its live state.
pub async fn retire(journals: &Journals, journal: &journal::Model, idle: Duration) -> Result<()> {
    if journals.live.retire(journal, idle).await? {
        let idle = ActiveModel {
            epoch: Set(EpochId(Uuid::new_v4())),
            state: Set(State::Idle),
            queue: Set(None),
            ..Default::default()
        };
        journals.records.update_journal(JournalUpdate::of(journal, idle)).await?;
    }
    Ok(())
}

/// Halts the ledger if its database no longer has an entry that it once had.
pub async fn halt_if_behind(journals: &Journals, journal: &journal::Model, recorded: i64) -> Result<Option<Error>> {
    let reason = format!(
        "its database is behind entry {recorded}, which it had recorded, so it was restored or failed over with loss"
    );
    halt(journals, journal, Some(recorded), &reason).await
}

/// Halts the ledger, unless its row has changed or its head has reached the given entry. Returns what its
/// clients are then told.
async fn halt(
    journals: &Journals,
    journal: &journal::Model,
    unless_head_reaches: Option<i64>,
    reason: &str,
) -> Result<Option<Error>> {
    let halt = ActiveModel { state: Set(State::Halted), halt_reason: Set(Some(reason.into())), ..Default::default() };
    let update = JournalUpdate { head_below: unless_head_reaches, ..JournalUpdate::of(journal, halt) };
    if journals.records.update_journal(update).await?.is_none() {
        return Ok(None);
    }
    let error = halted(journal, reason);
    tracing::error!("{error}");
    Ok(Some(error))
}

/// An operator has decided that the ledger shall go on from what the database has. Returns why it had halted.
pub async fn accept_loss(db: &impl ConnectionTrait, ledger_id: LedgerId) -> Result<String> {
    let journal = journal::Model::of(db, ledger_id).await?;
    let accepted = ActiveModel { loss_accepted_at: Set(Some(Time::now())), ..Default::default() };
    let reopen = journal.update(ActiveModel { state: Set(State::Reopened), ..accepted });
    if journal.state != State::Halted || reopen.exec(db).await?.rows_affected == 0 {
        return Err(Code::BadRequest.because(format!("Ledger {ledger_id} is not halted.")));
    }
    Ok(journal.halt_reason.unwrap_or_default())
}

fn halted(journal: &journal::Model, reason: &str) -> Error {
    let id = journal.ledger_id;
    Code::Halted.because(format!(
        "Ledger {id} is halted: {reason}. An operator can accept the loss with `partida reopen {id}`."
    ))
}

fn recovered_by_another() -> Error {
    Error::unavailable("The ledger", "another replica is recovering it")
}
