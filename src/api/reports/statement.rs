//! A statement as pages of JSON, or as one CSV file.

use futures_util::{StreamExt, stream};
use poem_openapi::Object;
use serde::Serialize;

use super::csv::{Cell, Csv};
use super::output::Report;
use super::paging::csv_pages;
use crate::error::Result;
use crate::http::page::write_cursor;
use crate::ids::AccountId;
use crate::reports::heading::Heading;
use crate::reports::statement::StatementReader;
use crate::reports::statement_line::{StatementBalance, StatementLine};
use crate::store::json_name;
use crate::values::Time;

/// A new column goes last, since programs may read them by position.
const CSV_COLUMNS: &str =
    "date,transaction_id,operation_id,type,direction,description,change,balance,on_hold,amount,counterparty";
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
    #[oai(flatten)]
    #[serde(flatten)]
    heading: Heading,
    /// Of the period, on every page.
    opening: StatementBalance,
    closing: StatementBalance,
    lines: Vec<StatementLine>,
    /// Absent on the last page. Later pages have the period and the postings of the first.
    #[oai(rename = "next_cursor")]
    #[serde(rename = "next_cursor", skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

pub async fn json(heading: Heading, mut reader: StatementReader, limit: u64) -> Result<Report<Statement>> {
    let page = reader.next_page(limit).await?;
    let StatementReader { balance, progress, .. } = reader;
    Ok(Report::whole(&Statement {
        account_id: balance.account_id,
        account_alias: balance.alias,
        balance_key: balance.key,
        asset_code: balance.asset_code,
        heading,
        opening: StatementBalance::of(&progress.opening),
        closing: StatementBalance::of(&progress.closing),
        lines: page.lines,
        next_cursor: page.has_more.then(|| write_cursor(&progress)),
    }))
}

pub fn csv(heading: &Heading, reader: StatementReader) -> Report<Statement> {
    let csv = Csv::new(heading);
    let balance_row = |position, date: Option<Time>, name| {
        let date = date.map_or_else(Cell::empty, |date| csv.time(date));
        stream::iter([Ok(csv.rows([balance_cells(StatementBalance::of(position), date, name)]))])
    };
    let opening = balance_row(&reader.progress.opening, heading.start_date, "OPENING");
    let closing = balance_row(&reader.progress.closing, Some(heading.end_date), "CLOSING");
    let lines = csv_pages((csv.clone(), reader), |(csv, reader)| next_csv_rows(csv, reader));
    Report::csv(&csv, CSV_COLUMNS, opening.chain(lines).chain(closing))
}

/// Reads the next page as CSV, and gives the reader back if more lines follow.
async fn next_csv_rows(csv: Csv, mut reader: StatementReader) -> Result<(Vec<u8>, Option<(Csv, StatementReader)>)> {
    let _slot = reader.ledger.tenant.slow_query_slot().await;
    let page = reader.next_page(CSV_PAGE).await?;
    Ok((csv.rows(page.lines.iter().map(|line| line_cells(&csv, line))), page.has_more.then_some((csv, reader))))
}

fn balance_cells(balance: StatementBalance, date: Cell, name: &str) -> [Cell; 11] {
    [
        date,
        Cell::empty(),
        Cell::empty(),
        Cell::text(name),
        Cell::empty(),
        Cell::empty(),
        Cell::empty(),
        Cell::figure(&balance.balance),
        Cell::figure(&balance.on_hold),
        Cell::empty(),
        Cell::empty(),
    ]
}

fn line_cells(csv: &Csv, line: &StatementLine) -> [Cell; 11] {
    [
        csv.time(line.date),
        Cell::text(line.transaction_id),
        Cell::text(line.operation_id),
        Cell::text(json_name(&line.r#type)),
        Cell::text(json_name(&line.direction)),
        Cell::text(&line.description),
        Cell::figure(&line.change),
        Cell::figure(&line.balance),
        Cell::figure(&line.on_hold),
        Cell::figure(&line.amount),
        Cell::optional_text(line.counterparty.as_ref()),
    ]
}
