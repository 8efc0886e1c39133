//! A transaction as clients see it.

use poem_openapi::Object;
use serde::Serialize;
use uuid::Uuid;

use crate::api::operations;
use crate::journal::Receipt;
use crate::posting::{Direction, Posting, Status, Transaction};
use crate::tenancy::InLedger;
use crate::values::{Amount, Metadata, Time};

/// A movement of one asset, with debits equal to credits.
#[derive(Object, Serialize)]
#[oai(rename = "Transaction", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct View {
    pub id: Uuid,
    /// The transaction that this one reverts.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_transaction_id: Option<Uuid>,
    organization_id: Uuid,
    ledger_id: Uuid,
    status: TransactionStatus,
    amount: Amount,
    asset_code: String,
    /// Aliases, in the order sent.
    source: Vec<String>,
    destination: Vec<String>,
    description: String,
    chart_of_accounts_group_name: String,
    route: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    route_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Metadata>,
    created_at: Time,
    updated_at: Time,
    #[oai(nullable)]
    deleted_at: Option<Time>,
    /// The answer to a commit or a cancel has only the new ones.
    operations: Vec<operations::View>,
}

#[derive(Object, Serialize)]
struct TransactionStatus {
    code: Status,
    description: Status,
}

impl View {
    pub fn of(ledger: &InLedger, transaction: &Transaction, is_recorded: bool) -> Self {
        let steps = [Some(&*transaction.opening), transaction.settlement.as_deref()];
        Self::new(ledger, transaction, is_recorded, steps.into_iter().flatten())
    }

    /// Depends on the posting alone, so a repeated request gets the same bytes however much later.
    pub fn of_receipt(ledger: &InLedger, Receipt { posting, opening, .. }: &Receipt) -> Self {
        let settlement = posting.kind.settles().then(|| posting.clone());
        Self::new(
            ledger,
            &Transaction { opening: opening.clone(), settlement, is_reverted: false },
            false,
            [&**posting].into_iter(),
        )
    }

    fn new<'a>(
        ledger: &InLedger,
        transaction: &Transaction,
        is_recorded: bool,
        shown: impl Iterator<Item = &'a Posting>,
    ) -> Self {
        let Transaction { opening, settlement, .. } = transaction;
        let status = match transaction.status() {
            Status::Approved if settlement.is_none() && !is_recorded => Status::Created,
            status => status,
        };
        let aliases = |side| {
            opening.legs.iter().filter(|leg| leg.side == side).map(|leg| leg.balance.address.alias.clone()).collect()
        };
        let mut operations = Vec::with_capacity(opening.legs.len());
        shown.for_each(|posting| operations.extend(operations::views(ledger, opening, posting)));
        Self {
            id: opening.id,
            parent_transaction_id: opening.subject,
            organization_id: ledger.organization_id,
            ledger_id: ledger.id,
            status: TransactionStatus { code: status, description: status },
            amount: opening.amount,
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
