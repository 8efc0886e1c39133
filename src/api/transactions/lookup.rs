//! Finds a transaction by its id. Every posting that has been acknowledged is seen, even before it is recorded.

use std::sync::Arc;

use crate::entities::change::Change;
use crate::error::{Code, Result};
use crate::ids::PostingId;
use crate::journal::Tail;
use crate::posting::{Posting, Transaction};
use crate::store::postings;
use crate::tenancy::InLedger;
use crate::views::{self, Recording, TransactionView};

/// The recorded postings that have or refer to one id, and all postings of the ledger that are not yet recorded.
pub struct RelatedPostings {
    recorded: Vec<Arc<Posting>>,
    unrecorded: Tail,
}

impl RelatedPostings {
    pub async fn read(ledger: &InLedger, id: PostingId) -> Result<Self> {
        let unrecorded = ledger.tenant.journals.unrecorded(ledger.id).await?;
        Ok(Self { recorded: postings::about(&ledger.shared_reads(), ledger.number, &[id]).await?, unrecorded })
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Posting>> {
        self.recorded.iter().chain(self.unrecorded.postings())
    }
}

pub struct FoundTransaction {
    pub transaction: Transaction,
    pub recording: Recording,
}

pub async fn read(ledger: &InLedger, id: PostingId) -> Result<FoundTransaction> {
    let related = RelatedPostings::read(ledger, id).await?;
    let transaction = assemble(id, related.all())?;
    let is_recorded = related.recorded.iter().any(|posting| posting.id == id);
    Ok(FoundTransaction { transaction, recording: if is_recorded { Recording::Done } else { Recording::Awaited } })
}

/// Reads a transaction from the database alone. That is enough within an exclusive change, which begins by recording
/// the ledger's tail.
pub async fn recorded_view(change: &Change, ledger: &InLedger, id: PostingId) -> Result<TransactionView> {
    let db = &change.db;
    let found = assemble(id, postings::about(db, ledger.number, &[id]).await?.iter())?;
    let mut view = TransactionView::of(ledger.ids(), &found, Recording::Done);
    views::transaction::amend(db, ledger.number, std::slice::from_mut(&mut view)).await?;
    Ok(view)
}

fn assemble<'a>(id: PostingId, postings: impl Iterator<Item = &'a Arc<Posting>>) -> Result<Transaction> {
    Transaction::assemble(id, postings)
        .ok_or_else(|| Code::NotFound.because(format!("This ledger has no transaction {id}.")))
}
