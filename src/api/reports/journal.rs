//! The journal as pages of JSON, or as one CSV file.

use poem_openapi::Object;
use serde::Serialize;

use super::csv::{Cell, Csv};
use super::output::Report;
use super::paging::csv_pages;
use crate::error::Result;
use crate::http::page::write_cursor;
use crate::reports::heading::Heading;
use crate::reports::journal::{JournalLine, JournalReader};

const CSV_COLUMNS: &str = "date,transaction_id,account_id,account_alias,balance_key,asset,debit,credit,description";
/// The number of transactions that are read at a time for CSV.
const CSV_PAGE: u64 = 1000;

#[derive(Object, Serialize)]
#[oai(rename = "JournalReport")]
pub struct Journal {
    #[oai(flatten)]
    #[serde(flatten)]
    heading: Heading,
    /// A transaction's legs are all on one page, its debits first.
    lines: Vec<JournalLine>,
    /// Absent on the last page. Later pages have the period and the postings of the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

pub async fn json(heading: Heading, mut reader: JournalReader, limit: u64) -> Result<Report<Journal>> {
    let page = reader.next_page(limit).await?;
    let next_cursor = page.has_more.then(|| write_cursor(&reader.progress));
    Ok(Report::whole(&Journal { heading, lines: page.lines, next_cursor }))
}

pub fn csv(heading: &Heading, reader: JournalReader) -> Report<Journal> {
    let csv = Csv::new(heading);
    Report::csv(&csv, CSV_COLUMNS, csv_pages((csv.clone(), reader), |(csv, reader)| next_csv_rows(csv, reader)))
}

/// Reads the next page as CSV, and gives the reader back if more lines follow.
async fn next_csv_rows(csv: Csv, mut reader: JournalReader) -> Result<(Vec<u8>, Option<(Csv, JournalReader)>)> {
    let _slot = reader.ledger.tenant.slow_query_slot().await;
    let page = reader.next_page(CSV_PAGE).await?;
    Ok((csv.rows(page.lines.iter().map(|line| cells(&csv, line))), page.has_more.then_some((csv, reader))))
}

fn cells(csv: &Csv, line: &JournalLine) -> [Cell; 9] {
    [
        csv.time(line.date),
        Cell::text(line.transaction_id),
        Cell::text(line.account_id),
        Cell::text(&line.account_alias),
        Cell::text(&line.balance_key),
        Cell::text(&line.asset_code),
        Cell::figure(line.debit),
        Cell::figure(line.credit),
        Cell::text(&line.description),
    ]
}
