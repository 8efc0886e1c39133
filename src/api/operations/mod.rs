//! An account's operations.

mod view;

use poem_openapi::OpenApi;
use poem_openapi::types::ParseFromParameter;
use sea_orm::sea_query::{Expr, ExprTrait, Func, Query};
use sea_orm::{ColumnTrait, EntityTrait, Order, QueryFilter};
use uuid::Uuid;

pub use self::view::{OperationView, of_rows, views};
use super::filter::Filters;
use super::transactions::amend::{self, WordsPatch};
use super::{Body, Candidates, Filter, Listed, Listing, Page, Paging, Reply, RequestPath, Tag, transactions};
use crate::entities::{account, balance};
use crate::error::{Code, Result};
use crate::posting::{BalanceNumber, Direction, posting_id_of};
use crate::store::search::{AccessPath, IdSource};
use crate::store::tables::operation::{Column, Entity};
use crate::store::tags::TagScope;
use crate::store::{amendments, with_timeout};
use crate::tenancy::InLedger;

impl Listed for OperationView {
    const PAGING: Paging = Paging::Cursor;
    const DATE_COLUMN: &str = "effective_at";
    // The words are in the order of the numbers that are stored for them.
    const FILTERS: &[Filter] = &[
        Filter::choice("type", &["DEBIT", "CREDIT", "ON_HOLD", "RELEASE", "BLOCK", "UNBLOCK", "OVERDRAFT"], has_type),
        Filter::choice("direction", &["debit", "credit"], |number, _| Expr::col("direction").eq(number as i16)),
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
        let (ledger, account) = account::Model::path(&path).await?;
        let balances = balances_of(&ledger, account.id).await?;
        let ranges = balances.iter().map(|balance| Candidates {
            select: Entity::find().filter(Column::Balance.eq(balance.number)),
            tag_scope: Some(TagScope::of_operations(balance.number)),
            access_paths: access_paths(balance.number, &listing.filters),
        });
        let rows = listing.merged_rows(ledger.reader(), ranges.collect()).await?;
        let views = amended(&ledger, of_rows(&ledger, &balances, rows).await?).await?;
        Ok(Reply::serialized(&listing.wrap(views, |view| view.id)))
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
    async fn update(&self, path: RequestPath, body: Body<WordsPatch>) -> Result<Reply<OperationView>> {
        Ok(Reply::serialized(&amend::operation(&path.ledger().await?, path.id(2)?, path.id(3)?, body.0).await?))
    }

    /// Change an account's operation
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/operations/:operation_id",
        method = "patch",
        operation_id = "updateAccountOperation"
    )]
    async fn update_of_account(&self, path: RequestPath, body: Body<WordsPatch>) -> Result<Reply<OperationView>> {
        let (ledger, view) = find(&path).await?;
        Ok(Reply::serialized(&amend::operation(&ledger, view.transaction_id, view.id, body.0).await?))
    }
}

fn has_type(number: usize, _: &str) -> Expr {
    // The partial index of the types beyond debit and credit is used only if its condition is spelled out.
    let is_indexed = if number > 1 { "kind > 1" } else { "true" };
    Expr::col("kind").eq(number as i16).and(Expr::cust(is_indexed))
}

fn access_paths(balance: BalanceNumber, filters: &Filters) -> Vec<AccessPath> {
    /// Spelled as in the partial index.
    const IS_LATE: &str = "version > 1000";
    let all = || Query::select().from(Entity).and_where(Column::Balance.eq(balance)).take();
    let has_own_index = ["route_id", "route_code"].iter().any(|name| filters.get::<String>(name).is_some());
    // The types `DEBIT` and `CREDIT` have the direction of their name.
    let word = filters.get::<String>("type").or_else(|| filters.get("direction")).filter(|_| !has_own_index);
    let direction = word.and_then(|word| Direction::parse_from_parameter(&word.to_lowercase()).ok());
    // Only a balance's later operations are indexed by direction. The first are few enough to read.
    let by_direction = direction.map(|direction| {
        let first_late =
            all().column(Column::Id).and_where(Expr::cust(IS_LATE)).order_by(Column::Id, Order::Asc).limit(1).take();
        let early = Expr::col(Column::Id).lt(Func::coalesce([first_late.into(), Expr::value(Uuid::max())]));
        let rows = |part: Expr| IdSource::Rows(all().and_where(Column::Direction.eq(direction)).and_where(part).take());
        AccessPath(vec![rows(early), rows(Expr::cust(IS_LATE))])
    });
    filters.dates.map(|dates| AccessPath::of_dates(all(), "backdated", dates)).into_iter().chain(by_direction).collect()
}

/// Deleted ones too: their operations remain.
pub async fn balances_of(ledger: &InLedger, account_id: Uuid) -> Result<Vec<balance::Model>> {
    let mut rows =
        with_timeout(balance::Entity::find().filter(balance::Column::AccountId.eq(account_id)).all(ledger.reader()))
            .await?;
    rows.retain(|row| row.ledger_id == ledger.id);
    Ok(rows)
}

async fn find(path: &RequestPath) -> Result<(InLedger, OperationView)> {
    let (account_id, id, ledger) = (path.id(2)?, path.id(3)?, path.ledger().await?);
    let missing = || Code::NotFound.because(format!("Account {account_id} has no operation {id}."));
    let about = transactions::About::read(&ledger, posting_id_of(id)).await?;
    let posting = about.all().find(|posting| posting.id == posting_id_of(id)).ok_or_else(missing)?;
    let opening = match posting.kind.settles() {
        true => transactions::read(&ledger, posting.transaction_id()).await?.0.opening,
        false => posting.clone(),
    };
    let found = views(ledger.ids(), &opening, posting).find(|view| (view.id, view.account_id) == (id, account_id));
    Ok((ledger, found.ok_or_else(missing)?))
}

async fn amended(ledger: &InLedger, mut views: Vec<OperationView>) -> Result<Vec<OperationView>> {
    let ids = Vec::from_iter(views.iter().map(|view| view.id));
    let amendments = amendments::read(ledger.point_reads(), ledger.number, &ids).await?;
    views.iter_mut().for_each(|view| view.amend(&amendments));
    Ok(views)
}
