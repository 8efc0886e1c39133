//! Reads a journal's recorded entries from the start, building each again from the rows of its postings.

use std::sync::Arc;

use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter};

use super::postings;
use super::tables::{LedgerNumber, entry, journal};
use crate::error::Result;
use crate::ids::PostingId;
use crate::posting::Posting;

/// The number of postings that are read at a time.
const PAGE: u64 = 500;

pub struct Entries {
    ledger: LedgerNumber,
    after: PostingId,
    last: PostingId,
    /// The last entry of a page, which may go on in the next.
    unfinished: Option<Stored>,
}

pub struct Stored {
    pub number: i64,
    /// `None` if the entry has no row.
    pub hash: Option<Vec<u8>>,
    pub postings: Vec<Arc<Posting>>,
}

impl Entries {
    pub fn of(journal: &journal::Model) -> Self {
        Self { ledger: journal.number, after: PostingId::default(), last: journal.last_id, unfinished: None }
    }

    /// The next whole entries, which may be none. `None` after the last.
    pub async fn next(&mut self, db: &impl ConnectionTrait) -> Result<Option<Vec<Stored>>> {
        let rows = postings::page(db, self.ledger, [self.after, self.last], PAGE).await?;
        let mut entries = Vec::from_iter(self.unfinished.take());
        let numbers = Vec::from_iter(rows.iter().map(|row| row.entry));
        if entries.is_empty() && rows.is_empty() {
            return Ok(None);
        }
        for (&number, posting) in numbers.iter().zip(postings::complete(db, rows).await?) {
            self.after = posting.id;
            match entries.last_mut().filter(|entry| entry.number == number) {
                Some(entry) => entry.postings.push(posting),
                None => entries.push(Stored { number, hash: None, postings: vec![posting] }),
            }
        }
        self.unfinished = entries.pop_if(|_| !numbers.is_empty());
        let rows = entry::Entity::find().filter(entry::Column::Ledger.eq(self.ledger));
        for row in rows.filter(entry::Column::Number.is_in(entries.iter().map(|entry| entry.number))).all(db).await? {
            entries
                .iter_mut()
                .filter(|entry| entry.number == row.number)
                .for_each(|entry| entry.hash = Some(row.hash.clone()));
        }
        Ok(Some(entries))
    }
}
