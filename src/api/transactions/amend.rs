//! PATCH on what was posted. Only its words can change.

use poem_openapi::Object;
use poem_openapi::types::MaybeUndefined;
use uuid::Uuid;

use super::lookup;
use crate::entities::change::{Change, LockMode};
use crate::entities::patch_text;
use crate::error::{Code, Result};
use crate::http::RequestPath;
use crate::ids::{OperationId, PostingId};
use crate::posting::{Posting, Transaction};
use crate::store::amendments::{self, Amendment};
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
    let (id, ledger) = (path.id("transaction_id")?, path.ledger().await?);
    let (Transaction { opening, .. }, _) = &lookup::read(&ledger, id).await?;
    let mut change = Change::begin(&ledger, LockMode::Exclusive).await?;
    let mut view = lookup::recorded_view(&change, &ledger, id).await?;
    if let Some(new) = patch.save(&change, &ledger, opening, id.0, (&view.description, &view.metadata)).await? {
        view.amend(&[(id.0, new)].into_iter().collect());
        change.announce("transaction", "updated", &view);
    }
    change.commit().await.map(|()| view)
}

pub async fn operation(
    ledger: &InLedger,
    transaction_id: PostingId,
    id: OperationId,
    patch: AmendmentPatch,
) -> Result<OperationView> {
    let missing = || Code::NotFound.because(format!("Transaction {transaction_id} has no operation {id}."));
    let (transaction, _) = lookup::read(ledger, transaction_id).await?;
    let mut steps = [&transaction.opening].into_iter().chain(&transaction.settlement);
    let posting =
        steps.find(|posting| posting.operations_with_legs().any(|(known, ..)| known == id)).ok_or_else(missing)?;
    let mut change = Change::begin(ledger, LockMode::Exclusive).await?;
    let views = lookup::recorded_view(&change, ledger, transaction_id).await?.operations;
    let mut view = views.into_iter().find(|view| view.id == id).ok_or_else(missing)?;
    if let Some(new) = patch.save(&change, ledger, posting, id.0, (&view.description, &view.metadata)).await? {
        view.amend(&[(id.0, new)].into_iter().collect());
        change.announce("operation", "updated", &view);
    }
    change.commit().await.map(|()| view)
}

impl AmendmentPatch {
    /// `None` if the words stay as they are.
    async fn save(
        self,
        change: &Change,
        ledger: &InLedger,
        posting: &Posting,
        id: Uuid,
        old: (&String, &Option<Metadata>),
    ) -> Result<Option<Amendment>> {
        let (mut description, mut metadata) = (old.0.clone(), old.1.clone());
        patch_text(&mut description, self.description);
        Metadata::merge(&mut metadata, self.metadata)?;
        if (&description, &metadata) == old {
            return Ok(None);
        }
        let new = Amendment { ledger: ledger.number, id, description, metadata, updated_at: Time::now() };
        amendments::put(&change.db, posting, new.clone()).await.map(|()| Some(new))
    }
}
