//! Sends a bank's statement to a running server, and prints how the account then stands.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Args;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use crate::client::{Api, ApiError, LedgerOptions, send_with_retries};
use crate::reconciliation::options::UploadOptions;
use crate::reconciliation::upload::Uploaded;
use crate::terminal::printable;
use crate::values::{Amount, Day, Total};

const TIMEOUT: Duration = Duration::from_mins(10);
const ITEMS_SHOWN_MAX: usize = 20;

#[derive(Args)]
#[group(skip)]
pub struct Options {
    /// The statement, as CSV, XLSX, OFX or camt.053
    file: PathBuf,
    #[command(flatten)]
    ledger: LedgerOptions,
    /// The ledger's account for this bank account
    #[arg(long, value_name = "ALIAS")]
    account: String,
    #[command(flatten)]
    upload: UploadOptions,
}

#[derive(Deserialize)]
struct Account {
    id: Uuid,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    ledger_balance: Total,
    open_lines_total: Total,
    open_operations_total: Total,
    expected_bank_balance: Total,
    bank_balance: Option<Total>,
    difference: Option<Total>,
    open_lines: Vec<OpenItem>,
    open_operations: Vec<OpenItem>,
}

#[derive(Deserialize)]
struct OpenItem {
    date: Day,
    amount: Amount,
    description: String,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let bytes = std::fs::read(&options.file).with_context(|| options.file.display().to_string())?;
    let api = options.ledger.api()?;
    let alias = utf8_percent_encode(&options.account, NON_ALPHANUMERIC);
    let Account { id } = call(api.request(Method::GET, &format!("accounts/alias/{alias}"))).await?;

    let upload = api.request(Method::POST, &format!("accounts/{id}/bank-statements?{}", options.upload.to_query()));
    let uploaded: Uploaded = call(upload.header(CONTENT_TYPE, "application/octet-stream").body(bytes)).await?;
    print_upload(&uploaded);
    if options.upload.run.dry_run {
        println!("Nothing was stored.");
        return Ok(());
    }
    print_report(&report(&api, id, uploaded.last_day, options.upload.run.balance_key.as_deref()).await?);
    Ok(())
}

async fn report(api: &Api, account_id: Uuid, day: Day, balance_key: Option<&str>) -> anyhow::Result<Report> {
    let query = serde_urlencoded::to_string((("account_id", account_id), ("date", day), ("balance_key", balance_key)))?;
    call(api.request(Method::GET, &format!("reports/reconciliation?{query}"))).await
}

/// A refusal is printed whole, since it may list several faults of the file.
async fn call<T: DeserializeOwned>(request: RequestBuilder) -> anyhow::Result<T> {
    let response = send_with_retries(request.timeout(TIMEOUT)).await?;
    if response.status().is_success() {
        return Ok(response.json().await?);
    }
    let status = response.status();
    let refusal: ApiError = response.json().await.with_context(|| format!("the server answered {status}"))?;
    for line in refusal.message.lines() {
        eprintln!("{}", printable(line));
    }
    bail!("the server refused with {}", refusal.code)
}

fn print_upload(uploaded: &Uploaded) {
    let Uploaded { first_day, last_day, lines, new_lines, matched_lines, skipped_rows, .. } = uploaded;
    println!("{lines} lines from {first_day} to {last_day}: {new_lines} new, {matched_lines} matched now.");
    if *skipped_rows > 0 {
        println!("Rows left out as balances, notes or not booked: {skipped_rows}.");
    }
}

fn print_report(report: &Report) {
    let figure = |label: &str, figure: &Total| println!("{label:<28}{:>16}", figure.to_string());
    figure("Ledger balance", &report.ledger_balance);
    figure("+ open at the bank", &report.open_lines_total);
    print_items(&report.open_lines);
    figure("- open in the ledger", &report.open_operations_total);
    print_items(&report.open_operations);
    figure("= expected at the bank", &report.expected_bank_balance);
    let Some((bank_balance, difference)) = report.bank_balance.as_ref().zip(report.difference.as_ref()) else {
        return println!("The bank's balance is not known. Give it with --closing-balance.");
    };
    figure("Bank balance", bank_balance);
    if *difference == Total::ZERO {
        println!("The bank's balance is proved.");
    } else {
        println!("It is off by {difference}, by which the two sides differed before the first statement.");
    }
}

fn print_items(items: &[OpenItem]) {
    for OpenItem { date, amount, description } in items.iter().take(ITEMS_SHOWN_MAX) {
        println!("    {date} {:>14}  {:.60}", amount.to_string(), printable(description));
    }
    if items.len() > ITEMS_SHOWN_MAX {
        println!("    and {} more, which reports/reconciliation lists", items.len() - ITEMS_SHOWN_MAX);
    }
}
