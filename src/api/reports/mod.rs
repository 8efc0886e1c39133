//! The routes of reports. Their figures come from [`crate::reports`].

mod output;
mod statement;
mod trial_balance;

use poem_openapi::OpenApi;
use poem_openapi::param::Query;

use self::output::{Format, Report};
use self::statement::Statement;
use self::trial_balance::TrialBalance;
use crate::error::{Code, Result};
use crate::http::page::read_cursor;
use crate::http::{RequestPath, Tag, filter, pagination};
use crate::ids::AccountId;
use crate::posting::DEFAULT_KEY;
use crate::reports;
use crate::reports::statement::StatementReader;
use crate::reports::trial_balance::Grouping;
use crate::values::Time;

const LINES_DEFAULT: u64 = 100;
const LINES_MAX: u64 = 1000;

pub struct Routes;

#[OpenApi(prefix_path = "/v1/organizations", tag = "Tag::Reports")]
impl Routes {
    /// Get the trial balance
    ///
    /// Now, or as of `date`. A date alone means the end of that day in UTC.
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
    ) -> Result<Report<TrialBalance>> {
        let date = date.as_deref().map(Time::parse_end).transpose();
        let date = date.map_err(|error| Code::InvalidDate.field("date", error))?;
        let report = reports::trial_balance::read(path.ledger().await?, date, group_by.0).await?;
        Ok(match format.unwrap_or_default() {
            Format::Json => trial_balance::json(report),
            Format::Csv => trial_balance::csv(report),
        })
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
        let cursor = cursor.as_deref().filter(|cursor| !cursor.is_empty());
        if *format == Some(Format::Csv) && (limit.is_some() || cursor.is_some()) {
            let name = if limit.is_some() { "limit" } else { "cursor" };
            return Err(Code::InvalidParameter.field(name, "cannot go with CSV, which has the whole period"));
        }
        let limit = pagination::limit(limit.map(|limit| limit.to_string()).as_deref(), LINES_DEFAULT, LINES_MAX)?;
        let dates = filter::period(start_date.as_deref(), end_date.as_deref())?;
        let key = balance_key.as_deref().unwrap_or(DEFAULT_KEY).to_lowercase();
        let ledger = path.ledger().await?;

        // This slot is given back when the handler returns. The pages of a CSV file then take slots of their own.
        let _slot = ledger.tenant.slow_query_slot().await;
        let resumed = cursor.map(read_cursor).transpose()?;
        let reader = StatementReader::open(ledger, *account_id, &key, dates, resumed).await?;
        statement::check_cursor(&reader, dates)?;
        match format.unwrap_or_default() {
            Format::Json => statement::json(reader, limit).await,
            Format::Csv => Ok(statement::csv(reader)),
        }
    }
}
