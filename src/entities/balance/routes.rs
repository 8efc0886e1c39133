//! The routes of balances, as they are now and as they were at an earlier time.

use poem_openapi::param::Query;
use sea_orm::QueryOrder;

use super::changes::{self, BalancePatch, NewBalance};
use super::view::BalanceView;
use crate::entities::account::{self, external_alias};
use crate::entities::prelude::*;
use crate::http::dates;
use crate::posting::MIRROR_KEY;
use crate::store::balance_finder::BalanceFilter;
use crate::store::balances::BalanceWithPosition;
use crate::store::history::Moment;
use crate::store::tables::balance::{Column, Entity, Model, of_account, of_ledger};
use crate::values::WrittenTime;

/// These three stand for the lists of balances, which differ in the query parameters that they take.
struct OfLedger;
struct OfAccount;
struct OfAlias;

impl Listed for OfLedger {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const HAS_METADATA: bool = false;
    const HAS_DATED_IDS: bool = true;
    const FILTERS: &[Filter] = &[Filter::text("account", |alias| Ok(Column::Alias.eq(alias)))];
}

impl Listed for OfAccount {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const HAS_METADATA: bool = false;
}

impl Listed for OfAlias {
    const PAGING: PagingStyle = PagingStyle::Optional;
    const HAS_METADATA: bool = false;
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Balances")]
impl Routes {
    /// List a ledger's balances
    ///
    /// `account` is an alias.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/balances", method = "get", operation_id = "listBalances")]
    async fn list(&self, path: RequestPath, listing: Listing<OfLedger>) -> Result<Reply<Page<BalanceView>>> {
        let ledger = path.ledger().await?;
        let found = ledger.tenant.journals.select_balances(ledger.id, listing.page_query(of_ledger(ledger.id))).await?;
        Ok(Reply::serialized(&listing.page(views(&ledger, found), |view| view.id.0)))
    }

    /// Get a balance
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/balances/:balance_id",
        method = "get",
        operation_id = "getBalance"
    )]
    async fn get(&self, path: RequestPath) -> Result<Reply<BalanceView>> {
        let id = path.id("balance_id")?;
        let ledger = path.ledger().await?;
        let found = read(&ledger, BalanceFilter::Id(id)).await?.pop();
        Ok(Reply::serialized(&found.ok_or_else(|| missing(id))?))
    }

    /// Change a balance's flags or settings
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/balances/:balance_id",
        method = "patch",
        operation_id = "updateBalance"
    )]
    async fn update(&self, path: RequestPath, body: Body<BalancePatch>) -> Result<Reply<BalanceView>> {
        let (mut change, ledger, row) = begin_change(&path, Code::InternalUpdate).await?;
        let view = changes::update(&mut change, &ledger, row, body.0).await?;
        change.commit().await?;
        Ok(Reply::serialized(&view))
    }

    /// Delete a balance
    ///
    /// It must have no funds, no hold and no debt.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/balances/:balance_id",
        method = "delete",
        operation_id = "deleteBalance"
    )]
    async fn delete(&self, path: RequestPath) -> Result<NoContent> {
        let (mut change, ledger, row) = begin_change(&path, Code::InternalDelete).await?;
        crud::by_id::<account::Model>(&change.db, &ledger, row.account_id).await?.refuse_external()?;
        changes::remove(&mut change, &ledger, Entity::find_by_id(row.number), Code::BalanceNotEmpty).await?;
        change.commit().await?;
        Ok(NoContent::Done)
    }

    /// Get a balance as it was
    ///
    /// A backdated transaction counts from its date.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/balances/:balance_id/history",
        method = "get",
        operation_id = "getBalanceHistory"
    )]
    async fn history(&self, path: RequestPath, date: Query<Option<String>>) -> Result<Reply<BalanceView>> {
        let id = path.id("balance_id")?;
        let date = parse_moment(date.0)?;
        let ledger = path.ledger().await?;
        let row = with_timeout(of_ledger(ledger.id).filter(Column::Id.eq(id)).one(ledger.reader())).await?;
        let row = row.ok_or_else(|| missing(id))?;
        let views = history(&ledger, vec![row], date).await?;
        Ok(Reply::serialized(&views[0]))
    }

    /// Get an account's balances as they were
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/balances/history",
        method = "get",
        operation_id = "getAccountBalanceHistory"
    )]
    async fn history_of_account(
        &self,
        path: RequestPath,
        date: Query<Option<String>>,
    ) -> Result<Reply<Vec<BalanceView>>> {
        let date = parse_moment(date.0)?;
        let (ledger, account) = account::Model::of_path(&path).await?;
        let rows =
            with_timeout(of_account(ledger.id, account.id).order_by_asc(Column::Number).all(ledger.reader())).await?;
        Ok(Reply::serialized(&history(&ledger, rows, date).await?))
    }

    /// Give an account another balance
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/balances",
        method = "post",
        operation_id = "createBalance"
    )]
    async fn create(&self, path: RequestPath, body: Body<NewBalance>) -> Result<Created<BalanceView>> {
        let account_id = path.id("account_id")?;
        let ledger = path.ledger().await?;
        let mut change = Change::begin(&ledger, LockMode::Exclusive).await?;
        let view = changes::create(&mut change, &ledger, account_id, body.0).await?;
        change.commit().await?;
        Ok(Reply::serialized(&view))
    }

    /// List an account's balances
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/balances",
        method = "get",
        operation_id = "listAccountBalances"
    )]
    async fn list_of_account(
        &self,
        path: RequestPath,
        listing: Listing<OfAccount>,
    ) -> Result<Reply<Page<BalanceView>>> {
        let account_id = path.id("account_id")?;
        let ledger = path.ledger().await?;
        let views = read(&ledger, BalanceFilter::Account(account_id)).await?;
        // An account that does not exist gets a 404 instead of an empty list.
        if views.is_empty() {
            crud::by_id::<account::Model>(ledger.reader(), &ledger, account_id).await?;
        }
        Ok(Reply::serialized(&listing.page_from_all(views, |view| view.id.0, |view| view.created_at)))
    }

    /// Get all balances of an alias
    ///
    /// An unknown alias has none.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/alias/:alias/balances",
        method = "get",
        operation_id = "listBalancesByAlias"
    )]
    async fn list_by_alias(&self, path: RequestPath, listing: Listing<OfAlias>) -> Result<Reply<Page<BalanceView>>> {
        by_alias(&path, path.text("alias"), &listing).await
    }

    /// Get the balances of an asset's external account
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/external/:code/balances",
        method = "get",
        operation_id = "listExternalBalances"
    )]
    async fn list_external(&self, path: RequestPath, listing: Listing<OfAlias>) -> Result<Reply<Page<BalanceView>>> {
        by_alias(&path, &external_alias(path.text("code")), &listing).await
    }
}

async fn read(ledger: &InLedger, wanted: BalanceFilter) -> Result<Vec<BalanceView>> {
    Ok(views(ledger, ledger.tenant.journals.find_balances(ledger.id, wanted).await?))
}

fn views(ledger: &InLedger, found: Vec<BalanceWithPosition>) -> Vec<BalanceView> {
    found.into_iter().map(|balance| BalanceView::new(ledger, balance.row, balance.position)).collect()
}

async fn by_alias(path: &RequestPath, alias: &str, listing: &Listing<OfAlias>) -> Result<Reply<Page<BalanceView>>> {
    let ledger = path.ledger().await?;
    let views = read(&ledger, BalanceFilter::Alias(alias.into())).await?;
    Ok(Reply::serialized(&listing.page_from_all(views, |view| view.id.0, |view| view.created_at)))
}

fn missing(id: BalanceId) -> crate::error::Error {
    Code::NotFound.because(format!("There is no balance {id} here."))
}

/// Begins a change to the balance that the path names, which must not be a mirror.
async fn begin_change(path: &RequestPath, mirror_refusal: Code) -> Result<(Change, InLedger, Model)> {
    let id = path.id("balance_id")?;
    let ledger = path.ledger().await?;
    let change = Change::begin(&ledger, LockMode::Exclusive).await?;
    let found = of_ledger(ledger.id).filter(Column::Id.eq(id)).one(&change.db).await?;
    let row = found.ok_or_else(|| missing(id))?;
    if row.key == MIRROR_KEY {
        return Err(mirror_refusal.because("This balance only mirrors the account's debt."));
    }
    Ok((change, ledger, row))
}

fn parse_moment(date: Option<String>) -> Result<WrittenTime> {
    match dates::parse("date", date.as_deref())? {
        None => Err(Code::MissingDate.field("date", "is required")),
        Some(WrittenTime::Day(_)) => Err(Code::InvalidDate.field("date", "must have a time of day")),
        Some(moment) => Ok(moment),
    }
}

/// Returns balances as they were at `date`. One that was created later is left out, unless it has an operation that is
/// backdated to then.
async fn history(ledger: &InLedger, rows: Vec<Model>, date: WrittenTime) -> Result<Vec<BalanceView>> {
    let date = ledger.calendar().await?.end(date);
    if date > Time::now() {
        return Err(Code::FutureHistory.field("date", "is in the future"));
    }
    let _slot = ledger.tenant.slow_query_slot().await;
    let moment = Moment::of(ledger.reader(), &ledger.tenant.journals.record_all(ledger.id).await?, date).await?;
    let positions = moment.positions(ledger.tenant.db(), &Vec::from_iter(rows.iter().map(|row| row.number))).await?;
    let mut views = Vec::new();
    for (row, position) in rows.into_iter().zip(positions) {
        if row.created_at <= date || position.version > 0 {
            views.push(BalanceView::new(ledger, Model { updated_at: date, ..row }, position));
        }
    }
    if views.is_empty() {
        return Err(Code::NoBalanceThen.because(format!("There was no balance yet at {date}.")));
    }
    Ok(views)
}
