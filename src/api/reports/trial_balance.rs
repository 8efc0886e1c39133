//! A trial balance as JSON or as CSV, sent as it is read.

use futures_util::{StreamExt, TryStreamExt, stream};
use poem_openapi::Object;

use super::csv::{Cell, Csv};
use super::output::Report;
use crate::reports::heading::Heading;
use crate::reports::trial_balance::{Part, TrialBalanceLine, TrialBalanceStream};
use crate::store;
use crate::values::Time;

const CSV_COLUMNS: &str =
    "line,asset,account_id,account_alias,balance_key,group,debit,credit,opening,debits,credits,closing";

#[derive(Object)]
pub struct TrialBalance {
    #[oai(flatten)]
    heading: Heading,
    /// The same as `endDate`.
    date: Time,
    /// Those whose figures are all zero are left out.
    lines: Vec<TrialBalanceLine>,
    /// One for each asset.
    totals: Vec<TrialBalanceLine>,
}

pub fn json(report: TrialBalanceStream) -> Report<TrialBalance> {
    let heading = store::json(&report.heading);
    let start = format!(r#"{},"date":"{}","lines":["#, heading.trim_end_matches('}'), report.heading.end_date);
    let mut separator = "";
    let rest = report.parts.map_ok(move |part| match part {
        Part::Lines(lines) if lines.is_empty() => String::new(),
        Part::Lines(lines) => {
            let array = store::json(&lines);
            let without_brackets = &array[1..array.len() - 1];
            [std::mem::replace(&mut separator, ","), without_brackets].concat()
        }
        Part::Totals(totals) => format!(r#"],"totals":{}}}"#, store::json(&totals)),
    });
    Report::json(stream::iter([Ok(start)]).chain(rest).map_ok(String::into_bytes))
}

pub fn csv(report: TrialBalanceStream) -> Report<TrialBalance> {
    let csv = Csv::new(&report.heading);
    let writer = csv.clone();
    let rows = report.parts.map_ok(move |part| match part {
        Part::Lines(lines) => {
            let kind = |line: &TrialBalanceLine| if line.account_id.is_some() { "balance" } else { "group" };
            writer.rows(lines.iter().map(|line| cells(kind(line), line)))
        }
        Part::Totals(totals) => writer.rows(totals.iter().map(|line| cells("total", line))),
    });
    Report::csv(&csv, CSV_COLUMNS, rows)
}

fn cells(kind: &str, line: &TrialBalanceLine) -> [Cell; 12] {
    [
        Cell::text(kind),
        Cell::text(&line.asset_code),
        Cell::optional_text(line.account_id),
        Cell::optional_text(line.account_alias.as_ref()),
        Cell::optional_text(line.balance_key.as_ref()),
        Cell::optional_text(line.group.as_ref()),
        Cell::figure(&line.debit),
        Cell::figure(&line.credit),
        Cell::optional_figure(line.opening.as_ref()),
        Cell::optional_figure(line.debits.as_ref()),
        Cell::optional_figure(line.credits.as_ref()),
        Cell::optional_figure(line.closing.as_ref()),
    ]
}
