//! The routes of reports. Their figures come from [`crate::reports`].

pub(super) mod csv;
mod financial;
mod journal;
pub(super) mod output;
pub(super) mod paging;
mod statement;
mod trial_balance;

use poem_openapi::OpenApi;
use poem_openapi::param::Query;

use self::journal::Journal;
use self::output::{Format, Report};
use self::paging::{Paging, check_dates};
use self::statement::Statement;
use self::trial_balance::TrialBalance;
use crate::error::{Code, Result};
use crate::http::dates::{self, DateRange};
use crate::http::page::invalid_cursor;
use crate::http::{RequestPath, Tag};
use crate::ids::AccountId;
use crate::reports;
use crate::reports::financial::{BalanceSheet, IncomeStatement};
use crate::reports::heading::Heading;
use crate::reports::journal::JournalReader;
use crate::reports::statement::StatementReader;
use crate::reports::trial_balance::Grouping;

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Reports")]
impl Routes {
    /// Get the trial balance
    ///
    /// Now, or as of `date`. With `start_date` or `end_date` instead, it is over that period, and each line has its
    /// opening balance, debits, credits and closing balance. Dates are in the ledger's time zone.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/reports/trial-balance",
        method = "get",
        operation_id = "getTrialBalance"
    )]
    async fn trial_balance(
        &self,
        path: RequestPath,
        date: Query<Option<String>>,
        group_by: Query<Option<Grouping>>,
        format: Query<Option<Format>>,
        start_date: Query<Option<String>>,
        end_date: Query<Option<String>>,
    ) -> Result<Report<TrialBalance>> {
        let is_of_period = start_date.is_some() || end_date.is_some();
        let dates = match dates::parse("date", date.as_deref())? {
            Some(_) if is_of_period => {
                return Err(Code::InvalidParameter.field("date", "cannot go with `start_date` or `end_date`"));
            }
            Some(date) => DateRange { start: None, end: Some(date) },
            None => DateRange::parse(start_date.as_deref(), end_date.as_deref())?,
        };
        let report = reports::trial_balance::read(path.ledger().await?, dates, is_of_period, group_by.0).await?;
        Ok(match format.unwrap_or_default() {
            Format::Json => trial_balance::json(report),
            Format::Csv => trial_balance::csv(report),
        })
    }

    /// Get the balance sheet
    ///
    /// Now, or as of `date`. With `depth`, accounts are shown only that many levels down.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/reports/balance-sheet",
        method = "get",
        operation_id = "getBalanceSheet"
    )]
    async fn balance_sheet(
        &self,
        path: RequestPath,
        date: Query<Option<String>>,
        depth: Query<Option<u32>>,
        format: Query<Option<Format>>,
    ) -> Result<Report<BalanceSheet>> {
        let date = dates::parse("date", date.as_deref())?;
        let report = reports::financial::balance_sheet(path.ledger().await?, date, depth.unwrap_or(u32::MAX)).await?;
        Ok(match format.unwrap_or_default() {
            Format::Json => Report::whole(&report),
            Format::Csv => financial::balance_sheet_csv(report),
        })
    }

    /// Get the income statement
    ///
    /// With `depth`, accounts are shown only that many levels down.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/reports/income-statement",
        method = "get",
        operation_id = "getIncomeStatement"
    )]
    async fn income_statement(
        &self,
        path: RequestPath,
        start_date: Query<Option<String>>,
        end_date: Query<Option<String>>,
        depth: Query<Option<u32>>,
        format: Query<Option<Format>>,
    ) -> Result<Report<IncomeStatement>> {
        let dates = DateRange::parse(start_date.as_deref(), end_date.as_deref())?;
        let depth = depth.unwrap_or(u32::MAX);
        let report = reports::financial::income_statement(path.ledger().await?, dates, depth).await?;
        Ok(match format.unwrap_or_default() {
            Format::Json => Report::whole(&report),
            Format::Csv => financial::income_statement_csv(report),
        })
    }

    /// Get the journal
    ///
    /// It has a line for each leg that was paid, in the order of dates. `limit` counts transactions. CSV has the whole
    /// period.
    #[oai(path = "/:organization_id/ledgers/:ledger_id/reports/journal", method = "get", operation_id = "getJournal")]
    async fn journal(
        &self,
        path: RequestPath,
        start_date: Query<Option<String>>,
        end_date: Query<Option<String>>,
        limit: Query<Option<u64>>,
        cursor: Query<Option<String>>,
        format: Query<Option<Format>>,
    ) -> Result<Report<Journal>> {
        let Paging { limit, resumed } = Paging::parse(*limit, cursor.as_deref(), *format)?;
        let dates = DateRange::parse(start_date.as_deref(), end_date.as_deref())?;
        let ledger = path.ledger().await?;
        let _slot = ledger.tenant.slow_query_slot().await;
        let calendar = ledger.calendar().await?;
        let dates = dates.resolve(&calendar)?;
        let reader = JournalReader::open(ledger, dates, resumed).await?;
        let progress = &reader.progress;
        if progress.ledger_id != reader.ledger.id {
            return Err(invalid_cursor());
        }
        check_dates(dates, progress.start, progress.end)?;
        let heading = Heading::new("journal", calendar, progress.start, progress.end);
        match format.unwrap_or_default() {
            Format::Json => journal::json(heading, reader, limit).await,
            Format::Csv => Ok(journal::csv(&heading, reader)),
        }
    }

    /// Get the statement of an account
    ///
    /// Its lines are in the order of their dates, so a backdated one stands where it belongs. CSV has the whole period.
    #[oai(
        path = "/:organization_id/ledgers/:ledger_id/reports/statement",
        method = "get",
        operation_id = "getStatement"
    )]
    #[allow(clippy::too_many_arguments, reason = "they are the query's parameters")]
    async fn statement(
        &self,
        path: RequestPath,
        account_id: Query<AccountId>,
        balance_key: Query<Option<String>>,
        start_date: Query<Option<String>>,
        end_date: Query<Option<String>>,
        limit: Query<Option<u64>>,
        cursor: Query<Option<String>>,
        format: Query<Option<Format>>,
    ) -> Result<Report<Statement>> {
        let Paging { limit, resumed } = Paging::parse(*limit, cursor.as_deref(), *format)?;
        let dates = DateRange::parse(start_date.as_deref(), end_date.as_deref())?;
        let ledger = path.ledger().await?;

        // This slot is given back when the handler returns. The pages of a CSV file then take slots of their own.
        let _slot = ledger.tenant.slow_query_slot().await;
        let calendar = ledger.calendar().await?;
        let dates = dates.resolve(&calendar)?;
        let reader = StatementReader::open(ledger, *account_id, balance_key.as_deref(), dates, resumed).await?;
        let progress = &reader.progress;
        if progress.balance_id != reader.balance.id {
            return Err(invalid_cursor());
        }
        check_dates(dates, progress.start, progress.end)?;
        let heading = Heading::new("statement", calendar, progress.start, progress.end);
        match format.unwrap_or_default() {
            Format::Json => statement::json(heading, reader, limit).await,
            Format::Csv => Ok(statement::csv(&heading, reader)),
        }
    }
}
