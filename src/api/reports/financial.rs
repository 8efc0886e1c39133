//! The balance sheet and the income statement as CSV. Their JSON is their own serialization.

use futures_util::stream;

use super::csv::{Cell, Csv};
use super::output::Report;
use crate::reports::financial::{BalanceSheet, FinancialLine, IncomeStatement};
use crate::reports::heading::Heading;
use crate::values::Total;

const CSV_COLUMNS: &str = "line,asset,class,account_id,account_alias,account_name,depth,amount,total";

pub fn balance_sheet_csv(report: BalanceSheet) -> Report<BalanceSheet> {
    let totals = report.totals.iter().flat_map(|totals| {
        [
            ("asset", &totals.assets),
            ("liability", &totals.liabilities),
            ("equity", &totals.equity),
            ("earnings", &totals.earnings),
            ("unclassified", &totals.unclassified),
        ]
        .map(|(name, total)| total_cells(&totals.asset_code, name, total))
    });
    csv(&report.heading, &report.lines, totals)
}

pub fn income_statement_csv(report: IncomeStatement) -> Report<IncomeStatement> {
    let totals = report.totals.iter().flat_map(|totals| {
        [
            ("revenue", &totals.revenue),
            ("expense", &totals.expenses),
            ("net income", &totals.net_income),
            ("unclassified", &totals.unclassified),
        ]
        .map(|(name, total)| total_cells(&totals.asset_code, name, total))
    });
    csv(&report.heading, &report.lines, totals)
}

fn csv<T>(heading: &Heading, lines: &[FinancialLine], totals: impl Iterator<Item = [Cell; 9]>) -> Report<T> {
    let csv = Csv::new(heading);
    let rows = csv.rows(lines.iter().map(line_cells).chain(totals));
    Report::csv(&csv, CSV_COLUMNS, stream::iter([Ok(rows)]))
}

fn line_cells(line: &FinancialLine) -> [Cell; 9] {
    [
        Cell::text("account"),
        Cell::text(&line.asset_code),
        Cell::text(&line.class),
        Cell::text(line.account_id),
        Cell::text(&line.account_alias),
        Cell::text(&line.account_name),
        Cell::count(line.depth),
        Cell::figure(&line.amount),
        Cell::figure(&line.total),
    ]
}

fn total_cells(asset_code: &str, name: &str, total: &Total) -> [Cell; 9] {
    let mut cells = std::array::from_fn(|_| Cell::empty());
    [cells[0], cells[1], cells[2]] = ["total", asset_code, name].map(Cell::text);
    cells[8] = Cell::figure(total);
    cells
}
