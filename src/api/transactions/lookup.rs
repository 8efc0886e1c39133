//! Finds a transaction by its id. That is never behind an acknowledgement.

use std::sync::Arc;

use crate::entities::change::Change;
use crate::error::{Code, Result};
use crate::ids::PostingId;
use crate::journal::Tail;
use crate::posting::{Posting, Transaction};
use crate::store::postings;
use crate::tenancy::InLedger;
use crate::views::{self, TransactionView};

/// Postings among which are the one with some id and all about it.
pub struct RelatedPostings {
    recorded: Vec<Arc<Posting>>,
    unrecorded: Tail,
}

impl RelatedPostings {
    pub async fn read(ledger: &InLedger, id: PostingId) -> Result<Self> {
        let unrecorded = ledger.tenant.journals.unrecorded(ledger.id).await?;
        Ok(Self { recorded: postings::about(ledger.point_reads(), ledger.number, &[id]).await?, unrecorded })
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Posting>> {
        self.recorded.iter().chain(self.unrecorded.postings())
    }
}

/// The transaction, and whether the database has it yet.
pub async fn read(ledger: &InLedger, id: PostingId) -> Result<(Transaction, bool)> {
    let about = RelatedPostings::read(ledger, id).await?;
    Ok((assemble(id, about.all())?, about.recorded.iter().any(|posting| posting.id == id)))
}

/// For a change, which has had everything recorded.
pub async fn recorded_view(change: &Change, ledger: &InLedger, id: PostingId) -> Result<TransactionView> {
    let db = &change.db;
    let found = assemble(id, postings::about(db, ledger.number, &[id]).await?.iter())?;
    let mut view = TransactionView::of(ledger.ids(), &found, true);
    views::transaction::amend(db, ledger.number, std::slice::from_mut(&mut view)).await.map(|()| view)
}

fn assemble<'a>(id: PostingId, postings: impl Iterator<Item = &'a Arc<Posting>>) -> Result<Transaction> {
    Transaction::assemble(id, postings)
        .ok_or_else(|| Code::NotFound.because(format!("This ledger has no transaction {id}.")))
}
