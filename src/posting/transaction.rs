use std::sync::Arc;

use poem_openapi::Enum;
use serde::Serialize;
use uuid::Uuid;

use super::{Kind, Posting};

/// A posting and the later ones about it. Its status follows from them; no status is ever stored.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub opening: Arc<Posting>,
    pub settlement: Option<Arc<Posting>>,
    pub is_reverted: bool,
}

/// `CREATED` appears only in the answer to a posting, and until an asynchronous posting is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Enum)]
#[serde(rename_all = "UPPERCASE")]
#[oai(rename = "TransactionStatusCode", rename_all = "UPPERCASE")]
pub enum Status {
    Created,
    Approved,
    Pending,
    Canceled,
}

impl Transaction {
    /// Picks a transaction out of postings, which may repeat and may be about anything.
    pub fn assemble<'a>(id: Uuid, postings: impl IntoIterator<Item = &'a Arc<Posting>>) -> Option<Self> {
        let (mut opening, mut settlement, mut is_reverted) = (None, None, false);
        for posting in postings {
            match (posting.transaction_id() == id, posting.kind.settles()) {
                (true, false) => opening = Some(posting),
                (true, true) => settlement = Some(posting),
                (false, _) => is_reverted |= posting.subject == Some(id),
            }
        }
        Some(Self { opening: opening?.clone(), settlement: settlement.cloned(), is_reverted })
    }

    pub fn status(&self) -> Status {
        match self.settlement.as_ref().unwrap_or(&self.opening).kind {
            Kind::Direct | Kind::Commit | Kind::Revert => Status::Approved,
            Kind::Hold => Status::Pending,
            Kind::Cancel => Status::Canceled,
        }
    }
}
