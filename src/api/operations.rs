//! An account's operations.

use poem_openapi::OpenApi;
use poem_openapi::types::ParseFromParameter;

use super::transactions;
use super::transactions::amend::{self, AmendmentPatch};
use crate::entities::account;
use crate::error::{Code, Result};
use crate::http::filter::Filters;
use crate::http::{Body, Filter, Listed, Listing, Page, PagingStyle, Reply, RequestPath, Tag};
use crate::ids::{AccountId, OperationId};
use crate::posting::{Direction, OperationType};
use crate::store::search::operations::OperationSearch;
use crate::store::{amendments, balances};
use crate::tenancy::InLedger;
use crate::views::{self, OperationView};

impl Listed for OperationView {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const DATE_COLUMN: &str = "effective_at";
    const FILTERS: &[Filter] = &[
        Filter::choice("type", &["DEBIT", "CREDIT", "ON_HOLD", "RELEASE", "BLOCK", "UNBLOCK", "OVERDRAFT"]),
        Filter::choice("direction", &["debit", "credit"]),
        Filter::id("route_id"),
        Filter::exact("route_code"),
    ];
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
    async fn list(&self, path: RequestPath, listing: Listing<OperationView>) -> Result<Reply<Page<OperationView>>> {
        let account_id = path.id("account_id")?;
        let ledger = path.ledger().await?;
        let balances = balances::all_of_account(&ledger.shared_reads(), ledger.id, account_id).await?;
        // An account is deleted with its balances, so one that is left shows that it is there.
        if balances.iter().all(|balance| balance.deleted_at.is_some()) {
            account::Model::of_path(&path).await?;
        }
        let search = search(&listing.filters);
        let ranges = balances.iter().map(|balance| search.candidates(balance.number));
        let db = ledger.shared_reads_if(listing.is_plain_page(&[]));
        let rows = listing.merged_rows(&db, ranges.collect()).await?;
        let views =
            views::operation::of_rows(&ledger.shared_reads(), ledger.ids(), ledger.number, &balances, rows).await?;
        let views = amended(&ledger, views).await?;
        Ok(Reply::serialized(&listing.page(views, |view| view.id.0)))
    }

    /// Get an operation
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/operations/:operation_id",
        method = "get",
        operation_id = "getOperation"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<OperationView>> {
        let (ledger, view) = find(&path).await?;
        Ok(Reply::serialized(&amended(&ledger, vec![view]).await?[0]))
    }

    /// Change an operation's description or metadata
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/transactions/:transaction_id/operations/:operation_id",
        method = "patch",
        operation_id = "updateOperation"
    )]
    async fn update(&self, path: RequestPath, body: Body<AmendmentPatch>) -> Result<Reply<OperationView>> {
        let ledger = path.ledger().await?;
        let view = amend::operation(&ledger, path.id("transaction_id")?, path.id("operation_id")?, body.0).await?;
        Ok(Reply::serialized(&view))
    }

    /// Change an account's operation
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/operations/:operation_id",
        method = "patch",
        operation_id = "updateAccountOperation"
    )]
    async fn update_of_account(&self, path: RequestPath, body: Body<AmendmentPatch>) -> Result<Reply<OperationView>> {
        let (ledger, view) = find(&path).await?;
        Ok(Reply::serialized(&amend::operation(&ledger, view.transaction_id, view.id, body.0).await?))
    }
}

fn search(filters: &Filters) -> OperationSearch {
    let sent = |name| filters.get::<String>(name);
    OperationSearch {
        kind: sent("type").and_then(|text| OperationType::parse_from_parameter(&text.to_uppercase()).ok()),
        direction: sent("direction").and_then(|text| Direction::parse_from_parameter(&text.to_lowercase()).ok()),
        dates: filters.dates,
        names_a_route: sent("route_id").is_some() || sent("route_code").is_some(),
    }
}

/// Finds the operation that the path names, as it was posted.
async fn find(path: &RequestPath) -> Result<(InLedger, OperationView)> {
    let account_id: AccountId = path.id("account_id")?;
    let id: OperationId = path.id("operation_id")?;
    let ledger = path.ledger().await?;
    let missing = || Code::NotFound.because(format!("Account {account_id} has no operation {id}."));
    let related = transactions::RelatedPostings::read(&ledger, id.posting()).await?;
    let posting = related.all().find(|posting| posting.id == id.posting()).ok_or_else(missing)?;
    let opening = if posting.kind.settles() {
        transactions::read(&ledger, posting.transaction_id()).await?.transaction.opening
    } else {
        posting.clone()
    };
    let found = views::operation::of_posting(ledger.ids(), &opening, posting)
        .find(|view| view.id == id && view.account_id == account_id);
    Ok((ledger, found.ok_or_else(missing)?))
}

/// Gives operations the descriptions and metadata that PATCH has set since they were posted.
async fn amended(ledger: &InLedger, mut views: Vec<OperationView>) -> Result<Vec<OperationView>> {
    let ids = Vec::from_iter(views.iter().map(|view| view.id.0));
    let amendments = amendments::read(&ledger.shared_reads(), ledger.number, &ids).await?;
    for view in &mut views {
        view.amend(&amendments);
    }
    Ok(views)
}
