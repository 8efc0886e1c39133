//! Reads what a batch needs from the database before it can be decided.
//!
//! Every batch passes the [`fence`], which also finds earlier uses of its keys. The subjects of commits, cancels and
//! reverts, and the rules that memory lacks, are read before that, and only when there are some. Recorded postings
//! never change, and the tail has everything after the working set's base, so these reads need no common snapshot.

use std::sync::Arc;

use super::request::{Command, Request};
use super::rule_cache::Needs;
use super::working_set::{PostingIndex, WorkingSet};
use super::{Journals, fence};
use crate::error::Result;
use crate::ids::PostingId;
use crate::posting::{Action, Posting, Transaction};

pub struct RecordedFacts {
    /// The database had this head when it last answered, and the epoch was still open.
    pub recorded: i64,
    /// The recorded postings that the requests are about, or whose keys they repeat.
    pub postings: PostingIndex,
    /// The subjects that were neither in the database nor in the tail.
    unknown_subjects: Vec<PostingId>,
    /// The repeated client batches whose items have been read.
    read_batches: Vec<PostingId>,
}

impl RecordedFacts {
    /// Whether another replica's entry has since brought a subject or a client batch, for which there is more to read.
    pub fn are_outdated(&self, ledger: &WorkingSet, requests: &[Request]) -> bool {
        let has_arrived = |&id: &PostingId| Transaction::assemble(id, ledger.index.about(id)).is_some();
        self.unknown_subjects.iter().any(has_arrived)
            || repeated_batches(&ledger.index, requests).any(|batch| !self.read_batches.contains(&batch.id))
    }
}

pub async fn look_up(journals: &Journals, ledger: &mut WorkingSet, requests: &[Request]) -> Result<RecordedFacts> {
    let records = &*journals.records;
    let number = ledger.epoch.journal.number;
    let commands = || requests.iter().filter_map(Request::command);
    let actions = || commands().flat_map(Command::actions);
    let mut found = PostingIndex::default();

    // The transactions that are to be committed, cancelled or reverted.
    let subject_ids = Vec::from_iter(actions().filter_map(Action::subject));
    for posting in records.postings_about(number, &subject_ids).await? {
        found.add(&posting);
    }
    let mut subjects = Vec::new();
    let mut unknown_subjects = Vec::new();
    for id in subject_ids {
        match Transaction::assemble(id, found.about(id).iter().chain(ledger.index.about(id))) {
            Some(subject) => subjects.push(subject.opening),
            None => unknown_subjects.push(id),
        }
    }

    // The balances, routes and assets of those, and of the new transfers.
    let transfers = Vec::from_iter(actions().filter_map(Action::transfer));
    if !transfers.is_empty() || !subjects.is_empty() {
        let needs = Needs { transfers: &transfers, subjects: &subjects };
        ledger.rules.load(records, ledger.epoch.journal.ledger_id, needs).await?;
    }

    // The head, and the postings that have used the keys. A subject's claim may have been superseded since.
    let keys = commands().flat_map(Command::keys).map(|key| key.digest).collect();
    let passed = fence::pass_with_keys(journals, &ledger.epoch, keys).await?;
    found.claims.clear();
    for posting in records.postings_by_id(number, &passed.claimants).await? {
        found.add(&posting);
    }

    // The items of client batches that are sent again, so that they get the same answer.
    let repeated = repeated_batches(&ledger.index, requests).chain(repeated_batches(&found, requests));
    let repeated = Vec::from_iter(repeated.cloned());
    let item_ids = Vec::from_iter(repeated.iter().flat_map(|batch| batch.posted_items()));
    for posting in records.postings_by_id(number, &item_ids).await? {
        found.add_unclaimed(&posting);
    }

    let read_batches = repeated.iter().map(|batch| batch.id).collect();
    Ok(RecordedFacts { recorded: passed.recorded, postings: found, unknown_subjects, read_batches })
}

/// The postings that have claimed the keys of the client batches among the requests.
fn repeated_batches<'a>(index: &'a PostingIndex, requests: &'a [Request]) -> impl Iterator<Item = &'a Arc<Posting>> {
    requests.iter().filter_map(|request| index.claims.get(&request.command()?.batch_key()?.digest))
}
