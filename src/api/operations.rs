//! An account's operations.

use foldhash::HashMap;
use poem_openapi::{Object, OpenApi};
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};
use serde::Serialize;
use uuid::Uuid;

use super::{At, Filter, Listed, Listing, Page, Paging, Reply, Tag, transactions};
use crate::entities::{account, balance};
use crate::error::{Code, Error, Result};
use crate::posting::{Direction, Identity, Labels, Operation, OperationType, Position, Posting, posting_id_of};
use crate::store::tables::{operation, posting};
use crate::store::{in_time, postings};
use crate::tenancy::InLedger;
use crate::values::{Amount, Metadata, Time};

/// One change to one balance.
#[derive(Object, Serialize)]
#[oai(rename = "Operation", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct View {
    id: Uuid,
    transaction_id: Uuid,
    organization_id: Uuid,
    ledger_id: Uuid,
    account_id: Uuid,
    account_alias: String,
    balance_id: Uuid,
    balance_key: String,
    r#type: OperationType,
    direction: Direction,
    asset_code: String,
    amount: OperationAmount,
    balance: Figures,
    balance_after: Figures,
    balance_affected: bool,
    description: String,
    chart_of_accounts: String,
    route: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    route_id: Option<Uuid>,
    status: OperationStatus,
    #[oai(nullable)]
    metadata: Option<Metadata>,
    created_at: Time,
    updated_at: Time,
    #[oai(nullable)]
    deleted_at: Option<Time>,
}

#[derive(Object, Serialize)]
struct OperationAmount {
    value: Amount,
}

#[derive(Object, Serialize)]
#[oai(rename = "OperationBalance", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
struct Figures {
    available: Amount,
    on_hold: Amount,
    overdraft_used: Amount,
    version: i64,
}

impl From<Position> for Figures {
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

/// What an operation shows of its posting and its transaction.
struct Context<'a> {
    ledger: &'a InLedger,
    transaction_id: Uuid,
    asset: &'a str,
    description: &'a str,
    effective_at: Time,
    recorded_at: Time,
}

impl Context<'_> {
    fn view(&self, id: Uuid, balance: &Identity, operation: &Operation, labels: Labels) -> View {
        View {
            id,
            transaction_id: self.transaction_id,
            organization_id: self.ledger.organization_id,
            ledger_id: self.ledger.id,
            account_id: balance.account_id,
            account_alias: balance.address.alias.clone(),
            balance_id: balance.id,
            balance_key: balance.address.key.clone(),
            r#type: operation.kind,
            direction: operation.direction,
            asset_code: self.asset.into(),
            amount: OperationAmount { value: operation.amount },
            balance: operation.before.into(),
            balance_after: operation.after.into(),
            balance_affected: true,
            description: if labels.description.is_empty() { self.description.into() } else { labels.description },
            chart_of_accounts: labels.chart,
            route: labels.route,
            route_id: labels.route_id,
            status: OperationStatus::default(),
            metadata: labels.metadata,
            created_at: self.effective_at,
            updated_at: self.recorded_at,
            deleted_at: None,
        }
    }
}

/// The operations of one posting of the transaction that `opening` began.
pub fn views<'a>(ledger: &'a InLedger, opening: &'a Posting, posting: &'a Posting) -> impl Iterator<Item = View> + 'a {
    let (asset, description, Posting { effective_at, recorded_at, .. }) =
        (&opening.asset, &opening.labels.description, posting);
    let context = Context {
        ledger,
        transaction_id: opening.id,
        asset,
        description,
        effective_at: *effective_at,
        recorded_at: *recorded_at,
    };
    posting.moves().map(move |(id, leg, operation)| context.view(id, &leg.balance, operation, leg.labels.clone()))
}

impl Listed for View {
    const PAGING: Paging = Paging::Cursor;
    const DATE_COLUMN: &str = "effective_at";
    // The words are in the order of the numbers that are stored for them.
    const FILTERS: &[Filter] = &[
        Filter::choice("type", &["DEBIT", "CREDIT", "ON_HOLD", "RELEASE"], |number, _| {
            Expr::col("kind").eq(number as i16)
        }),
        Filter::choice("direction", &["debit", "credit"], |number, _| Expr::col("direction").eq(number as i16)),
        Filter::id("route_id"),
    ];
}

/// Reads the postings' own rows only, however many other legs they have.
async fn of_rows(ledger: &InLedger, balances: &[balance::Model], rows: Vec<operation::Model>) -> Result<Vec<View>> {
    let by_id =
        async |ids: Vec<Uuid>| postings::rows_by(ledger.reader(), ledger.number, posting::Column::Id, &ids).await;
    let mut found = by_id(rows.iter().map(|row| posting_id_of(row.id)).collect()).await?;
    found.extend(by_id(found.iter().filter(|row| row.kind.settles()).filter_map(|row| row.subject).collect()).await?);
    let found: HashMap<_, _> = found.iter().map(|row| (row.id, row)).collect();
    let view = |row: operation::Model| {
        let (id, posting) = (row.id, found.get(&posting_id_of(row.id))?);
        let opening = found.get(&posting.subject.filter(|_| posting.kind.settles()).unwrap_or(posting.id))?;
        let balance = balances.iter().find(|balance| balance.number == row.balance)?.identity();
        let (asset, description, posting::Model { effective_at, recorded_at, .. }) =
            (&opening.asset, &opening.description, posting);
        let context = Context {
            ledger,
            transaction_id: opening.id,
            asset,
            description,
            effective_at: *effective_at,
            recorded_at: *recorded_at,
        };
        let (operation, labels) = postings::from_operation_row(row);
        Some(context.view(id, &balance, &operation, labels))
    };
    rows.into_iter().map(view).collect::<Option<_>>().ok_or_else(|| Error::internal("an operation has no posting"))
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Operations")]
impl Routes {
    /// List an account's operations
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/operations",
        method = "get",
        operation_id = "listOperations"
    )]
    async fn list(&self, at: At, listing: Listing<View>) -> Result<Reply<Page<View>>> {
        let (ledger, account) = account::Model::at(&at).await?;
        let balances =
            in_time(balance::all(&ledger).filter(balance::Column::AccountId.eq(account.id)).all(ledger.reader()))
                .await?;
        let select =
            operation::Entity::find().filter(operation::Column::Balance.is_in(balances.iter().map(|row| row.number)));
        let rows = in_time(listing.narrow(select).all(ledger.reader())).await?;
        Ok(Reply::serialized(&listing.wrap(of_rows(&ledger, &balances, rows).await?, |view| view.id)))
    }

    /// Get an operation
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/operations/:operation_id",
        method = "get",
        operation_id = "getOperation"
    )]
    async fn get(&self, at: At) -> Result<Reply<View>> {
        let (account_id, id, ledger) = (at.id(2)?, at.id(3)?, at.ledger().await?);
        let missing = || Code::NotFound.because(format!("Account {account_id} has no operation {id}."));
        let about = transactions::About::read(&ledger, posting_id_of(id)).await?;
        let posting = about.all().find(|posting| posting.id == posting_id_of(id)).ok_or_else(missing)?;
        let opening = match posting.kind.settles() {
            true => transactions::read(&ledger, posting.transaction_id()).await?.0.opening,
            false => posting.clone(),
        };
        let found = views(&ledger, &opening, posting).find(|view| (view.id, view.account_id) == (id, account_id));
        Ok(Reply::serialized(&found.ok_or_else(missing)?))
    }
}
