//! Asks the database whether an epoch is still open. A replica that has missed a recovery gets no further.

use super::working_set::Epoch;
use super::{Journals, epoch};
use crate::error::{Error, Result};
use crate::ids::{KeyDigest, PostingId};
use crate::protocol::Rule;
use crate::store::heads::HeadRequest;
use crate::store::tables::journal::{self, State};

pub struct Passed {
    /// The number of the last recorded entry.
    pub recorded: i64,
    /// The latest recorded posting to claim each of the keys.
    pub claimants: Vec<PostingId>,
}

/// Fails unless the epoch is open. Returns the number of the last recorded entry.
pub async fn pass(journals: &Journals, epoch: &Epoch) -> Result<i64> {
    Ok(pass_with_keys(journals, epoch, Vec::new()).await?.recorded)
}

/// Also looks up idempotency keys, in the same statement.
pub async fn pass_with_keys(journals: &Journals, epoch: &Epoch, keys: Vec<KeyDigest>) -> Result<Passed> {
    let known_recorded = epoch.marks().recorded;
    let found = journals.records.head_and_claims(HeadRequest { ledger: epoch.journal.number, keys }).await?;
    let Some(open) = found.open.filter(|open| open.epoch == epoch.journal.epoch) else {
        if Rule::Fence.is_kept() {
            return Err(closed());
        }
        return Ok(Passed { recorded: known_recorded, claimants: found.claimants.into_values().collect() });
    };
    if open.recorded < known_recorded {
        // The database has gone back.
        let journal = journal::Model { state: State::Open, ..epoch.journal.clone() };
        return Err(epoch::halt_if_behind(journals, &journal, known_recorded).await?.unwrap_or_else(closed));
    }
    epoch.mark_recorded(open.recorded);
    Ok(Passed { recorded: open.recorded, claimants: found.claimants.into_values().collect() })
}

fn closed() -> Error {
    Error::unavailable("The ledger", "its epoch was closed")
}
