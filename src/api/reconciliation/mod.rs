//! The routes of reconciliation. Their work is done in [`crate::reconciliation`].

mod csv;
mod extractors;

use poem_openapi::param::Query;
use poem_openapi::{Object, OpenApi};
use uuid::Uuid;

use self::extractors::File;
use super::reports::output::{Format, Report};
use super::reports::paging::Paging;
use super::transactions::view_of_receipt;
use crate::error::Result;
use crate::http::page::write_cursor;
use crate::http::reply::CreatedOrNot;
use crate::http::{Body, Created, Listing, NoContent, Page, Reply, RequestPath, Tag, dates};
use crate::ids::AccountId;
use crate::reconciliation::BankAccount;
use crate::reconciliation::lines::{self, LineView, Status};
use crate::reconciliation::matches::{self, BankMatch, NewBankMatch};
use crate::reconciliation::missing::{self, BankLinePosting};
use crate::reconciliation::options::UploadOptions;
use crate::reconciliation::report::{self, Reconciliation};
use crate::reconciliation::statements::{self, BankStatement};
use crate::reconciliation::upload::{self, Uploaded};
use crate::values::{Day, Time};
use crate::views::TransactionView;

#[derive(Object)]
struct BankLines {
    /// In the order of their days.
    items: Vec<LineView>,
    /// Absent on the last page.
    #[oai(skip_serializing_if_is_none)]
    next_cursor: Option<String>,
}

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations")]
impl Routes {
    /// Reconcile a bank's statement
    ///
    /// The body is the file: CSV, XLSX, OFX or camt.053. Its new lines are stored, and open lines are matched with the
    /// account's operations. Messages name these parameters as flags, such as `--date-order` for `date_order`.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/bank-statements",
        method = "post",
        operation_id = "uploadBankStatement",
        tag = "Tag::Reconciliation"
    )]
    async fn upload(&self, path: RequestPath, options: UploadOptions, file: File) -> Result<CreatedOrNot<Uploaded>> {
        let account = bank_account(&path, options.run.balance_key.as_deref()).await?;
        let uploaded = Box::pin(upload::upload(&account, file.0, options)).await?;
        Ok(CreatedOrNot { has_created: uploaded.statement_id.is_some(), reply: Reply::of(&uploaded) })
    }

    /// List an account's bank statements
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/bank-statements",
        method = "get",
        operation_id = "listBankStatements",
        tag = "Tag::Reconciliation"
    )]
    async fn statements(
        &self,
        path: RequestPath,
        listing: Listing<BankStatement>,
    ) -> Result<Reply<Page<BankStatement>>> {
        Ok(Reply::of(&statements::list(&bank_account(&path, None).await?, listing).await?))
    }

    /// Delete a bank statement
    ///
    /// It must be the latest. The lines that it added go with it, and their matches are undone.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/bank-statements/:bank_statement_id",
        method = "delete",
        operation_id = "deleteBankStatement",
        tag = "Tag::Reconciliation"
    )]
    async fn delete_statement(&self, path: RequestPath) -> Result<NoContent> {
        let id = path.id("bank_statement_id")?;
        statements::delete(&bank_account(&path, None).await?, id).await?;
        Ok(NoContent::Done)
    }

    /// List an account's bank lines
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/bank-lines",
        method = "get",
        operation_id = "listBankLines",
        tag = "Tag::Reconciliation"
    )]
    #[allow(clippy::too_many_arguments, reason = "they are the query's parameters")]
    async fn lines(
        &self,
        path: RequestPath,
        balance_key: Query<Option<String>>,
        status: Query<Option<Status>>,
        start_date: Query<Option<String>>,
        end_date: Query<Option<String>>,
        limit: Query<Option<u64>>,
        cursor: Query<Option<String>>,
    ) -> Result<Reply<BankLines>> {
        let Paging { limit, resumed } = Paging::parse(*limit, cursor.as_deref(), None)?;
        let first_day = dates::parse("start_date", start_date.as_deref())?.unwrap_or(Day(Time::FIRST.0.date_naive()));
        let after = Ord::max(resumed, Some((first_day, Uuid::nil()))).unwrap_or_default();
        let last_day = dates::parse("end_date", end_date.as_deref())?;
        let account = bank_account(&path, balance_key.as_deref()).await?;
        let (items, has_more) = lines::list(&account, after, last_day, *status, limit as usize).await?;
        let next_cursor = items.last().filter(|_| has_more).map(|last| write_cursor(&(last.date, last.id)));
        Ok(Reply::of(&BankLines { items, next_cursor }))
    }

    /// Post a bank line that the books lack
    ///
    /// The transaction is matched with the line. Sending it again posts nothing more.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/bank-lines/:bank_line_id/post",
        method = "post",
        operation_id = "postBankLine",
        tag = "Tag::Transactions"
    )]
    async fn post_line(
        &self,
        path: RequestPath,
        balance_key: Query<Option<String>>,
        body: Body<BankLinePosting>,
    ) -> Result<Created<TransactionView>> {
        let id = path.id("bank_line_id")?;
        let account = bank_account(&path, balance_key.as_deref()).await?;
        let receipt = missing::post(&account, id, body.0).await?;
        Ok(Reply::serialized(&view_of_receipt(account.ledger.ids(), &receipt)))
    }

    /// Match bank lines and operations by hand
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/accounts/:account_id/bank-matches",
        method = "post",
        operation_id = "createBankMatch",
        tag = "Tag::Reconciliation"
    )]
    async fn create_match(
        &self,
        path: RequestPath,
        balance_key: Query<Option<String>>,
        body: Body<NewBankMatch>,
    ) -> Result<Created<BankMatch>> {
        Ok(Reply::of(&matches::create(&bank_account(&path, balance_key.as_deref()).await?, body.0).await?))
    }

    /// Get a match
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/bank-matches/:bank_match_id",
        method = "get",
        operation_id = "getBankMatch",
        tag = "Tag::Reconciliation"
    )]
    async fn get_match(&self, path: RequestPath) -> Result<Reply<BankMatch>> {
        let id = path.id("bank_match_id")?;
        let ledger = path.ledger().await?;
        Ok(Reply::of(&matches::read(ledger.reader(), &ledger, id).await?))
    }

    /// Undo a match
    ///
    /// Its lines are from then on matched only by hand.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/bank-matches/:bank_match_id",
        method = "delete",
        operation_id = "deleteBankMatch",
        tag = "Tag::Reconciliation"
    )]
    async fn delete_match(&self, path: RequestPath) -> Result<NoContent> {
        let id = path.id("bank_match_id")?;
        matches::delete(&path.ledger().await?, id).await?;
        Ok(NoContent::Done)
    }

    /// Get the reconciliation of an account
    ///
    /// It proves the bank's balance from the ledger's, as of the end of `date`. By default that is the last day of the
    /// statements.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/reports/reconciliation",
        method = "get",
        operation_id = "getReconciliation",
        tag = "Tag::Reconciliation"
    )]
    async fn report(
        &self,
        path: RequestPath,
        account_id: Query<AccountId>,
        balance_key: Query<Option<String>>,
        date: Query<Option<String>>,
        format: Query<Option<Format>>,
    ) -> Result<Report<Reconciliation>> {
        let day = dates::parse("date", date.as_deref())?;
        let account = BankAccount::open(path.ledger().await?, *account_id, balance_key.as_deref()).await?;
        let report = Box::pin(report::read(&account, day)).await?;
        Ok(match format.unwrap_or_default() {
            Format::Json => Report::whole(&report),
            Format::Csv => csv::of(&report),
        })
    }
}

async fn bank_account(path: &RequestPath, balance_key: Option<&str>) -> Result<BankAccount> {
    let account_id = path.id("account_id")?;
    BankAccount::open(path.ledger().await?, account_id, balance_key).await
}
