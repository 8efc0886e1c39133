//! A trial balance as JSON or as CSV, sent as it is read.

use futures_util::{StreamExt, TryStreamExt, stream};
use poem_openapi::Object;

use super::output::{Cell, Report, csv_rows};
use crate::reports::trial_balance::{Part, TrialBalanceLine, TrialBalanceStream};
use crate::store;
use crate::values::Time;

const CSV_COLUMNS: &str = "line,asset,account_id,account_alias,balance_key,group,debit,credit";

#[derive(Object)]
pub struct TrialBalance {
    date: Time,
    /// Balances that are zero are left out.
    lines: Vec<TrialBalanceLine>,
    /// One for each asset.
    totals: Vec<TrialBalanceLine>,
}

pub fn json(report: TrialBalanceStream) -> Report<TrialBalance> {
    let start = format!(r#"{{"date":"{}","lines":["#, report.date);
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
    let rows = report.parts.map_ok(|part| match part {
        Part::Lines(lines) => {
            let kind = |line: &TrialBalanceLine| if line.account_id.is_some() { "balance" } else { "group" };
            csv_rows(lines.iter().map(|line| cells(kind(line), line)))
        }
        Part::Totals(totals) => csv_rows(totals.iter().map(|line| cells("total", line))),
    });
    Report::csv("trial-balance", CSV_COLUMNS, rows)
}

fn cells(kind: &str, line: &TrialBalanceLine) -> [Cell; 8] {
    [
        Cell::text(kind),
        Cell::text(&line.asset_code),
        Cell::optional_text(line.account_id),
        Cell::optional_text(line.account_alias.as_ref()),
        Cell::optional_text(line.balance_key.as_ref()),
        Cell::optional_text(line.group.as_ref()),
        Cell::figure(&line.debit),
        Cell::figure(&line.credit),
    ]
}
