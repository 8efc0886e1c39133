//! PATCH on a transaction or an operation. Only its description and its metadata can change.

use poem_openapi::Object;
use poem_openapi::types::MaybeUndefined;
use uuid::Uuid;

use super::lookup;
use crate::entities::change::{Change, LockMode};
use crate::entities::patch_text;
use crate::error::{Code, Result};
use crate::http::RequestPath;
use crate::ids::{OperationId, PostingId};
use crate::posting::Posting;
use crate::store::amendments::{self, Amendment, Amendments};
use crate::tenancy::InLedger;
use crate::values::{Metadata, Time};
use crate::views::{OperationView, TransactionView};

#[derive(Object)]
#[oai(rename = "WordsPatch")]
pub struct AmendmentPatch {
    #[oai(validator(max_length = 256))]
    description: Option<String>,
    metadata: MaybeUndefined<Metadata>,
}

pub async fn transaction(path: RequestPath, patch: AmendmentPatch) -> Result<TransactionView> {
    let id = path.id("transaction_id")?;
    let ledger = path.ledger().await?;
    let transaction = lookup::read(&ledger, id).await?.transaction;
    let mut change = Change::begin(&ledger, LockMode::Exclusive).await?;
    let mut view = lookup::recorded_view(&change, &ledger, id).await?;
    if let Some(amendment) = patch.into_amendment(&ledger, id.0, &view.description, &view.metadata)? {
        amendments::put(&change.db, &transaction.opening, amendment.clone()).await?;
        view.amend(&Amendments::from_iter([(id.0, amendment)]));
        change.announce("transaction", "updated", &view);
    }
    change.commit().await?;
    Ok(view)
}

pub async fn operation(
    ledger: &InLedger,
    transaction_id: PostingId,
    id: OperationId,
    patch: AmendmentPatch,
) -> Result<OperationView> {
    let missing = || Code::NotFound.because(format!("Transaction {transaction_id} has no operation {id}."));
    let transaction = lookup::read(ledger, transaction_id).await?.transaction;
    let has_operation = |posting: &Posting| posting.operations_with_legs().any(|(known, ..)| known == id);
    let mut postings = [&transaction.opening].into_iter().chain(&transaction.settlement);
    let posting = postings.find(|posting| has_operation(posting)).ok_or_else(missing)?;
    let mut change = Change::begin(ledger, LockMode::Exclusive).await?;
    let views = lookup::recorded_view(&change, ledger, transaction_id).await?.operations;
    let mut view = views.into_iter().find(|view| view.id == id).ok_or_else(missing)?;
    if let Some(amendment) = patch.into_amendment(ledger, id.0, &view.description, &view.metadata)? {
        amendments::put(&change.db, posting, amendment.clone()).await?;
        view.amend(&Amendments::from_iter([(id.0, amendment)]));
        change.announce("operation", "updated", &view);
    }
    change.commit().await?;
    Ok(view)
}

impl AmendmentPatch {
    /// Applies the patch to the present description and metadata. Returns `None` if neither changes.
    fn into_amendment(
        self,
        ledger: &InLedger,
        id: Uuid,
        old_description: &str,
        old_metadata: &Option<Metadata>,
    ) -> Result<Option<Amendment>> {
        let mut description = old_description.to_owned();
        patch_text(&mut description, self.description);
        let mut metadata = old_metadata.clone();
        Metadata::merge(&mut metadata, self.metadata)?;
        if description == old_description && metadata == *old_metadata {
            return Ok(None);
        }
        Ok(Some(Amendment { ledger: ledger.number, id, description, metadata, updated_at: Time::now() }))
    }
}
