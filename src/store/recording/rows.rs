//! The rows of one statement, in neither dialect yet.

use super::EntryRun;
use crate::ids::EpochId;
use crate::posting::{Entry, Hash, Head, Kind, Posting};
use crate::store::tables::{LedgerNumber, entry, expiry, message, operation, posting, tag};
use crate::store::tags::TagChanges;
use crate::store::{self, postings, tags};

/// The rows of a ledger are written if and only if its head moves.
#[derive(Default)]
pub struct Rows {
    /// There is at most one for each ledger.
    pub head_moves: Vec<HeadMove>,
    pub entries: Vec<entry::Model>,
    pub postings: Vec<posting::Model>,
    pub operations: Vec<operation::Model>,
    pub tags: Vec<tag::Model>,
    pub messages: Vec<message::Model>,
    pub expiries: Vec<expiry::Model>,
    /// These are to be deleted.
    pub stale_tags: Vec<tag::Model>,
}

/// Moves a journal's head, if the journal still has this epoch and this hash.
pub struct HeadMove {
    pub ledger: LedgerNumber,
    pub epoch: EpochId,
    pub from: Hash,
    pub to: Head,
}

/// About as many rows as a posting takes: each key of its metadata is a tag.
pub fn count(posting: &Posting) -> usize {
    let of_operations = posting.operations.iter().map(|it| 1 + posting.legs[it.leg as usize].labels.metadata_keys());
    1 + posting.labels.metadata_keys() + of_operations.sum::<usize>()
}

impl Rows {
    /// Splits runs, which are sorted by ledger, into statements. An entry is never split, however large.
    pub fn of<'a>(runs: impl Iterator<Item = &'a EntryRun>, rows_max: usize) -> Vec<Self> {
        let mut statements: Vec<Self> = Vec::new();
        for run in runs {
            for (index, entry) in run.entries.iter().enumerate() {
                let operations: usize = entry.postings.iter().map(|posting| posting.operations.len()).sum();
                let fits = |rows: &Self| {
                    let has_another_run =
                        index == 0 && rows.head_moves.last().is_some_and(|head_move| head_move.ledger == run.ledger);
                    !has_another_run && rows.operations.len() + operations <= rows_max
                };
                if !statements.last().is_some_and(fits) {
                    statements.push(Self::default());
                }
                let last = statements.len() - 1;
                statements[last].add(run, entry);
            }
        }
        statements
    }

    fn add(&mut self, &EntryRun { ledger, epoch, .. }: &EntryRun, entry: &Entry) {
        match self.head_moves.last_mut().filter(|head_move| head_move.ledger == ledger) {
            Some(head_move) => head_move.to = entry.head(),
            None => self.head_moves.push(HeadMove { ledger, epoch, from: entry.previous, to: entry.head() }),
        }
        self.entries.push(entry::Model { ledger, number: entry.number, hash: entry.hash.to_vec() });
        for posting in &entry.postings {
            self.postings.push(postings::to_row(ledger, entry.number, posting));
            self.operations.extend(postings::to_operation_rows(ledger, posting));
            self.add_side_rows(ledger, posting);
        }
    }

    fn add_side_rows(&mut self, ledger: LedgerNumber, posting: &Posting) {
        let id = posting.id;
        let TagChanges { added, stale } = tags::of_posting(ledger, posting);
        self.tags.extend(added);
        // A statement does not see the rows that it inserts.
        match stale.as_ref().and_then(|stale| self.tags.iter().position(|tag| tag == stale)) {
            Some(index) => _ = self.tags.swap_remove(index),
            None => self.stale_tags.extend(stale),
        }
        self.expiries.extend(posting.expires_at().map(|due_at| expiry::Model { ledger, id, due_at }));
        if !posting.messages.is_empty() {
            let is_held = posting.kind == Kind::Hold;
            let body = store::json(&posting.messages);
            self.messages.push(message::Model { ledger, id, is_held, body });
        }
    }
}
