//! What clients know as one transaction.

use std::collections::BTreeMap;
use std::sync::Arc;

use poem_openapi::Enum;
use serde::Serialize;

use super::{Kind, Posting};
use crate::ids::PostingId;
use crate::values::Amount;

/// A posting and the later ones about it. Its status follows from them; no status is ever stored.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub opening: Arc<Posting>,
    pub settlement: Option<Arc<Posting>>,
    pub refunds: Vec<Arc<Posting>>,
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
    Noted,
}

impl Status {
    /// The word that clients know it by.
    pub fn code(self) -> &'static str {
        match self {
            Self::Created => "CREATED",
            Self::Approved => "APPROVED",
            Self::Pending => "PENDING",
            Self::Canceled => "CANCELED",
            Self::Noted => "NOTED",
        }
    }
}

impl Transaction {
    /// Picks a transaction out of postings, which may repeat and may be about anything.
    pub fn assemble<'a>(id: PostingId, postings: impl IntoIterator<Item = &'a Arc<Posting>>) -> Option<Self> {
        let mut opening = None;
        let mut settlement = None;
        let mut refunds = BTreeMap::new();
        for posting in postings {
            match posting.kind {
                kind if posting.id == id && kind.opens() => opening = Some(posting),
                _ if posting.subject != Some(id) => {}
                Kind::Revert => _ = refunds.insert(posting.id, posting.clone()),
                _ => settlement = Some(posting),
            }
        }
        Some(Self {
            opening: opening?.clone(),
            settlement: settlement.cloned(),
            refunds: refunds.into_values().collect(),
        })
    }

    /// The posting that has the amounts that were paid, or would be.
    pub fn payment(&self) -> &Posting {
        self.settlement.as_ref().filter(|settlement| settlement.kind == Kind::Commit).unwrap_or(&self.opening)
    }

    pub fn refunded(&self) -> Amount {
        Amount::checked_sum(self.refunds.iter().map(|refund| refund.amount)).unwrap_or(self.payment().amount)
    }

    pub fn status(&self) -> Status {
        match self.settlement.as_ref().unwrap_or(&self.opening).kind {
            Kind::Hold => Status::Pending,
            Kind::Cancel => Status::Canceled,
            Kind::Note => Status::Noted,
            _ => Status::Approved,
        }
    }
}
