//! A transaction as clients see it.

use std::sync::Arc;

use poem_openapi::Object;
use sea_orm::ConnectionTrait;
use serde::Serialize;

use super::operation::{self, OperationView};
use crate::error::Result;
use crate::ids::{LedgerId, LedgerIds, OrganizationId, PostingId, RouteId};
use crate::posting::{Direction, Posting, Status, Transaction};
use crate::store::amendments::{self, Amendments};
use crate::store::tables::LedgerNumber;
use crate::values::{Amount, Metadata, Time};

/// A movement of one asset, with debits equal to credits.
#[derive(Object, Serialize)]
#[oai(rename = "Transaction", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct TransactionView {
    pub id: PostingId,
    /// The transaction that this one reverts.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_transaction_id: Option<PostingId>,
    organization_id: OrganizationId,
    ledger_id: LedgerId,
    status: TransactionStatus,
    /// After a commit of part of a hold, that part.
    amount: Amount,
    /// The sum of its reversals, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    refunded_amount: Option<Amount>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Time>,
    asset_code: String,
    /// Aliases, in the order sent.
    source: Vec<String>,
    destination: Vec<String>,
    pub description: String,
    chart_of_accounts_group_name: String,
    route: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    route_id: Option<RouteId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    created_at: Time,
    /// When its last step was posted. A patch of its words does not change this.
    updated_at: Time,
    #[oai(nullable)]
    deleted_at: Option<Time>,
    /// The answer to a commit or a cancel has only the new ones.
    pub operations: Vec<OperationView>,
}

#[derive(Object, Serialize)]
struct TransactionStatus {
    code: Status,
    description: Status,
}

/// Whether a view shows a transaction as it was before or after the database had it. Before, one that was approved
/// outright has the status `CREATED`.
#[derive(Clone, Copy, PartialEq)]
pub enum Recording {
    Awaited,
    Done,
}

impl TransactionView {
    pub fn of(ledger: LedgerIds, transaction: &Transaction, recording: Recording) -> Self {
        let postings = [&*transaction.opening].into_iter().chain(transaction.settlement.as_deref());
        Self::new(ledger, transaction, recording, postings)
    }

    /// The transaction just after one of its postings, with that posting's operations.
    pub fn of_step(ledger: LedgerIds, opening: &Arc<Posting>, posting: &Arc<Posting>, recording: Recording) -> Self {
        let settlement = posting.kind.settles().then(|| posting.clone());
        let transaction = Transaction { opening: opening.clone(), settlement, refunds: Vec::new() };
        Self::new(ledger, &transaction, recording, [&**posting].into_iter())
    }

    pub fn status(&self) -> Status {
        self.status.code
    }

    pub fn amend(&mut self, amendments: &Amendments) {
        if let Some(new) = amendments.get(&self.id.0) {
            self.description = new.description.clone();
            self.metadata = new.metadata.clone();
        }
        for operation in &mut self.operations {
            operation.amend(amendments);
        }
    }

    fn new<'a>(
        ledger: LedgerIds,
        transaction: &Transaction,
        recording: Recording,
        shown: impl Iterator<Item = &'a Posting>,
    ) -> Self {
        let Transaction { opening, settlement, .. } = transaction;
        let status = match transaction.status() {
            Status::Approved if settlement.is_none() && recording == Recording::Awaited => Status::Created,
            status => status,
        };
        let aliases = |side| {
            opening.client_legs().filter(|leg| leg.side == side).map(|leg| leg.balance.address.alias.clone()).collect()
        };
        let mut operations = Vec::with_capacity(opening.legs.len());
        for posting in shown {
            operations.extend(operation::of_posting(ledger, opening, posting));
        }
        Self {
            id: opening.id,
            parent_transaction_id: opening.subject,
            organization_id: ledger.organization_id,
            ledger_id: ledger.ledger_id,
            status: TransactionStatus { code: status, description: status },
            amount: transaction.payment().amount,
            refunded_amount: (!transaction.refunds.is_empty()).then(|| transaction.refunded()),
            expires_at: opening.expires_at(),
            asset_code: opening.asset.clone(),
            source: aliases(Direction::Debit),
            destination: aliases(Direction::Credit),
            description: opening.labels.description.clone(),
            chart_of_accounts_group_name: opening.labels.chart.clone(),
            route: opening.labels.route.clone(),
            route_id: opening.labels.route_id,
            metadata: opening.labels.metadata.clone(),
            created_at: opening.effective_at,
            updated_at: settlement.as_ref().unwrap_or(opening).recorded_at,
            deleted_at: None,
            operations,
        }
    }
}

/// Gives transactions and their operations the descriptions and metadata that PATCH has set since they were posted.
pub async fn amend(db: &impl ConnectionTrait, ledger: LedgerNumber, views: &mut [TransactionView]) -> Result<()> {
    let ids = views.iter().flat_map(|view| view.operations.iter().map(|operation| operation.id.0).chain([view.id.0]));
    let amendments = amendments::read(db, ledger, &Vec::from_iter(ids)).await?;
    for view in views {
        view.amend(&amendments);
    }
    Ok(())
}
