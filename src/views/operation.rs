//! An operation as clients see it.

use foldhash::HashMap;
use poem_openapi::Object;
use sea_orm::ConnectionTrait;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::ids::{AccountId, BalanceId, LedgerId, LedgerIds, OperationId, OrganizationId, PostingId, RouteId};
use crate::posting::{BalanceIdentity, Direction, Labels, Operation, OperationType, Position, Posting};
use crate::store::amendments::Amendments;
use crate::store::postings;
use crate::store::tables::{LedgerNumber, balance, operation};
use crate::values::{Amount, Metadata, Time};

/// One change to one balance.
#[derive(Object, Serialize)]
#[oai(rename = "Operation", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct OperationView {
    pub id: OperationId,
    pub transaction_id: PostingId,
    organization_id: OrganizationId,
    ledger_id: LedgerId,
    pub account_id: AccountId,
    account_alias: String,
    balance_id: BalanceId,
    balance_key: String,
    pub r#type: OperationType,
    pub direction: Direction,
    asset_code: String,
    amount: OperationAmount,
    balance: OperationBalance,
    balance_after: OperationBalance,
    balance_affected: bool,
    pub description: String,
    chart_of_accounts: String,
    route: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    route_id: Option<RouteId>,
    /// With routes validated, the rubric that it is booked under.
    #[serde(skip_serializing_if = "Option::is_none")]
    route_code: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route_description: Option<String>,
    status: OperationStatus,
    #[oai(nullable)]
    pub metadata: Option<Metadata>,
    created_at: Time,
    /// When it was posted. A patch of its words does not change this.
    updated_at: Time,
    #[oai(nullable)]
    deleted_at: Option<Time>,
}

#[derive(Object, Serialize)]
struct OperationAmount {
    value: Amount,
}

#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
struct OperationBalance {
    available: Amount,
    on_hold: Amount,
    overdraft_used: Amount,
    version: i64,
}

impl From<Position> for OperationBalance {
    fn from(Position { version, available, on_hold, overdraft_used }: Position) -> Self {
        Self { available, on_hold, overdraft_used, version }
    }
}

/// Always empty, as in Midaz.
#[derive(Default, Object, Serialize)]
struct OperationStatus {
    code: String,
    #[oai(nullable)]
    description: Option<String>,
}

impl OperationView {
    pub fn amend(&mut self, amendments: &Amendments) {
        if let Some(new) = amendments.get(&self.id.0) {
            self.description = new.description.clone();
            self.metadata = new.metadata.clone();
        }
    }
}

/// What an operation shows of its posting and its transaction.
struct Context<'a> {
    ledger: LedgerIds,
    transaction_id: PostingId,
    asset: &'a str,
    description: &'a str,
    effective_at: Time,
    recorded_at: Time,
}

impl Context<'_> {
    fn view(&self, id: OperationId, balance: &BalanceIdentity, operation: &Operation, labels: Labels) -> OperationView {
        // As in Midaz, an annotation shows zeros.
        let is_noted = operation.before.version == operation.after.version;
        let figures = |position| OperationBalance::from(if is_noted { Position::default() } else { position });
        OperationView {
            id,
            transaction_id: self.transaction_id,
            organization_id: self.ledger.organization_id,
            ledger_id: self.ledger.ledger_id,
            account_id: balance.account_id,
            account_alias: balance.address.alias.clone(),
            balance_id: balance.id,
            balance_key: balance.address.key.clone(),
            r#type: operation.kind,
            direction: operation.direction,
            asset_code: self.asset.into(),
            amount: OperationAmount { value: operation.amount },
            balance: figures(operation.before),
            balance_after: figures(operation.after),
            balance_affected: !is_noted,
            description: if labels.description.is_empty() { self.description.into() } else { labels.description },
            chart_of_accounts: labels.chart,
            route: labels.route,
            route_id: labels.route_id,
            route_code: operation.rubric.as_ref().map(|rubric| rubric.code.clone()),
            route_description: operation.rubric.as_ref().map(|rubric| rubric.description.clone()),
            status: OperationStatus::default(),
            metadata: labels.metadata,
            created_at: self.effective_at,
            updated_at: self.recorded_at,
            deleted_at: None,
        }
    }
}

/// The operations of one posting of the transaction that `opening` began.
pub fn of_posting<'a>(
    ledger: LedgerIds,
    opening: &'a Posting,
    posting: &'a Posting,
) -> impl Iterator<Item = OperationView> + 'a {
    let context = Context {
        ledger,
        transaction_id: opening.id,
        asset: &opening.asset,
        description: &opening.labels.description,
        effective_at: posting.effective_at,
        recorded_at: posting.recorded_at,
    };
    posting
        .operations_with_legs()
        .map(move |(id, leg, operation)| context.view(id, &leg.balance, operation, leg.labels.clone()))
}

/// Makes views of operations that were read as rows. It reads the rows of their postings too, but none of those
/// postings' other operations.
pub async fn of_rows(
    db: &impl ConnectionTrait,
    ledger: LedgerIds,
    number: LedgerNumber,
    balances: &[balance::Model],
    rows: Vec<operation::Model>,
) -> Result<Vec<OperationView>> {
    let posting_ids = Vec::from_iter(rows.iter().map(|row| row.id.posting()));
    let mut found = postings::headings(db, number, &posting_ids).await?;
    let settled_holds = Vec::from_iter(found.iter().filter(|row| row.kind.settles()).filter_map(|row| row.subject));
    found.extend(postings::headings(db, number, &settled_holds).await?);
    let identities = Vec::from_iter(balances.iter().map(balance::Model::identity));
    let found: HashMap<_, _> = found.iter().map(|row| (row.id, row)).collect();
    let view = |row: operation::Model| {
        let id = row.id;
        let posting = found.get(&id.posting())?;
        let opening = match posting.subject {
            Some(hold_id) if posting.kind.settles() => found.get(&hold_id)?,
            _ => posting,
        };
        let balance = identities.iter().find(|balance| balance.number == row.balance)?;
        let context = Context {
            ledger,
            transaction_id: opening.id,
            asset: &opening.asset,
            description: &opening.description,
            effective_at: posting.effective_at,
            recorded_at: posting.recorded_at,
        };
        let (operation, labels) = postings::from_operation_row(row);
        Some(context.view(id, balance, &operation, labels))
    };
    rows.into_iter().map(view).collect::<Option<_>>().ok_or_else(|| Error::internal("an operation has no posting"))
}
