//! The report of a reconciliation as CSV: the proof from top to bottom, with each open item in its place.

use futures_util::stream;

use crate::api::reports::csv::{Cell, Csv};
use crate::api::reports::output::Report;
use crate::reconciliation::report::Reconciliation;
use crate::values::{Amount, Day, Total};

const COLUMNS: &str = "line,account_alias,asset,date,id,reference,description,amount";

pub fn of(report: &Reconciliation) -> Report<Reconciliation> {
    let row = |line: &str, [date, id, reference, description]: [Cell; 4], amount| {
        let [line, alias, asset] = [line, &report.account_alias, &report.asset_code].map(Cell::text);
        [line, alias, asset, date, id, reference, description, amount]
    };
    let figure =
        |line, figure: Option<&Total>| row(line, [(); 4].map(|()| Cell::empty()), Cell::optional_figure(figure));
    let item = |line, date: Day, id: String, [reference, description]: [&str; 2], amount: Amount| {
        row(line, [&date.to_string(), &id, reference, description].map(Cell::text), Cell::figure(amount))
    };
    let lines = report.open_lines.iter().map(|line| {
        item("open line", line.date, line.id.to_string(), [&line.reference, &line.description], line.amount)
    });
    let operations = report.open_operations.iter().map(|open| {
        item("open operation", open.date, open.id.to_string(), [&open.reference, &open.description], open.amount)
    });
    let rows =
        [figure("ledger balance", Some(&report.ledger_balance))].into_iter().chain(lines).chain(operations).chain([
            figure("expected bank balance", Some(&report.expected_bank_balance)),
            figure("bank balance", report.bank_balance.as_ref()),
            figure("difference", report.difference.as_ref()),
        ]);
    let csv = Csv::new(&report.heading);
    Report::csv(&csv, COLUMNS, stream::iter([Ok(csv.rows(rows))]))
}
