//! Writes the pages of turnover as a journal grows, so that a report finds them there.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{ActiveJournals, is_posting};
use crate::ids::{LedgerId, PostingId};
use crate::store::tables::journal::State;
use crate::store::{Database, turnover};

const INTERVAL: Duration = Duration::from_secs(2);
/// While postings come, the work rests this many times as long as it has taken.
const REST_FACTOR: u32 = 30;

/// Never returns.
pub async fn run(db: &Database, active: ActiveJournals) {
    // The last posting of each ledger when it had all its pages.
    let mut caught_up = HashMap::<LedgerId, PostingId>::new();
    loop {
        let journals = active.borrow().clone();
        caught_up = journals.iter().filter_map(|row| Some((row.ledger_id, *caught_up.get(&row.ledger_id)?))).collect();
        let started = Instant::now();
        let mut has_more = false;
        for journal in journals.iter().filter(|journal| journal.state == State::Open) {
            if caught_up.get(&journal.ledger_id) == Some(&journal.last_id) {
                continue;
            }
            match turnover::store_next_page(db, journal).await {
                Ok(true) => has_more = true,
                Ok(false) => drop(caught_up.insert(journal.ledger_id, journal.last_id)),
                Err(error) => tracing::debug!(%error, ledger = %journal.ledger_id, "cannot store a page of turnover"),
            }
        }
        let rest = if journals.iter().any(is_posting) { started.elapsed() * REST_FACTOR } else { Duration::ZERO };
        sleep(if has_more { rest } else { rest.max(INTERVAL) }).await;
    }
}
