//! A statement as pages of JSON, or as one CSV file.

use futures_util::{StreamExt, stream};
use poem_openapi::Object;
use serde::Serialize;

use super::output::{Cell, Report, csv_rows};
use crate::error::{Code, Error, Result};
use crate::http::page::{invalid_cursor, write_cursor};
use crate::ids::AccountId;
use crate::reports::statement::StatementReader;
use crate::reports::statement_line::{StatementBalance, StatementLine};
use crate::store;
use crate::values::Time;

/// A new column goes last, since programs may read them by position.
const CSV_COLUMNS: &str = "date,transaction_id,operation_id,type,direction,description,change,balance,on_hold,amount";
/// The number of lines that are read at a time for CSV.
const CSV_PAGE: u64 = 2000;

#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    account_id: AccountId,
    account_alias: String,
    balance_key: String,
    asset_code: String,
    #[oai(nullable)]
    start_date: Option<Time>,
    end_date: Time,
    /// Of the period, on every page.
    opening: StatementBalance,
    closing: StatementBalance,
    lines: Vec<StatementLine>,
    /// Absent on the last page. Later pages have the period and the postings of the first.
    #[oai(rename = "next_cursor")]
    #[serde(rename = "next_cursor", skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// Refuses a reader that was resumed from the cursor of another statement.
pub fn check_cursor(reader: &StatementReader, [start, end]: [Option<Time>; 2]) -> Result<()> {
    let progress = &reader.progress;
    if progress.balance_id != reader.balance.id {
        return Err(invalid_cursor());
    }
    if start.is_some_and(|start| Some(start) != progress.start) || end.is_some_and(|end| end != progress.end) {
        return Err(Code::InvalidParameter.field("cursor", "is from a statement of another period"));
    }
    Ok(())
}

pub async fn json(mut reader: StatementReader, limit: u64) -> Result<Report<Statement>> {
    let page = reader.next_page(limit).await?;
    let StatementReader { balance, progress, .. } = reader;
    Ok(Report::whole(&Statement {
        account_id: balance.account_id,
        account_alias: balance.alias,
        balance_key: balance.key,
        asset_code: balance.asset_code,
        start_date: progress.start,
        end_date: progress.end,
        opening: StatementBalance::of(&progress.opening),
        closing: StatementBalance::of(&progress.closing),
        lines: page.lines,
        next_cursor: page.has_more.then(|| write_cursor(&progress)),
    }))
}

pub fn csv(reader: StatementReader) -> Report<Statement> {
    let progress = &reader.progress;
    let opening = csv_rows([balance_cells(StatementBalance::of(&progress.opening), progress.start, "OPENING")]);
    let closing = csv_rows([balance_cells(StatementBalance::of(&progress.closing), Some(progress.end), "CLOSING")]);
    let lines = stream::try_unfold(Some(reader), async |reader| match reader {
        // The read is spawned, so that a client that stops reading keeps no database connection and no slot.
        Some(reader) => tokio::spawn(next_csv_rows(reader)).await.map_err(Error::internal)?.map(Some),
        None => Ok(None),
    });
    Report::csv("statement", CSV_COLUMNS, stream::iter([Ok(opening)]).chain(lines).chain(stream::iter([Ok(closing)])))
}

/// Reads the next page as CSV, and gives the reader back if more lines follow.
async fn next_csv_rows(mut reader: StatementReader) -> Result<(Vec<u8>, Option<StatementReader>)> {
    let _slot = reader.ledger.tenant.slow_query_slot().await;
    let page = reader.next_page(CSV_PAGE).await?;
    Ok((csv_rows(page.lines.iter().map(line_cells)), page.has_more.then_some(reader)))
}

fn balance_cells(balance: StatementBalance, date: Option<Time>, name: &str) -> [Cell; 10] {
    [
        Cell::optional_text(date),
        Cell::empty(),
        Cell::empty(),
        Cell::text(name),
        Cell::empty(),
        Cell::empty(),
        Cell::empty(),
        Cell::figure(&balance.balance),
        Cell::figure(&balance.on_hold),
        Cell::empty(),
    ]
}

fn line_cells(line: &StatementLine) -> [Cell; 10] {
    [
        Cell::text(line.date),
        Cell::text(line.transaction_id),
        Cell::text(line.operation_id),
        Cell::text(json_name(&line.r#type)),
        Cell::text(json_name(&line.direction)),
        Cell::text(&line.description),
        Cell::figure(&line.change),
        Cell::figure(&line.balance),
        Cell::figure(&line.on_hold),
        Cell::figure(&line.amount),
    ]
}

/// Returns the name that an enum's variant has in JSON.
fn json_name(value: &impl Serialize) -> String {
    store::json(value).replace('"', "")
}
