//! The page of one transaction: its outcome, its legs and its refunds.

use maud::{Html, ToHtml, html};
use poem::Response;

use super::api_client::PAGE_LIMIT;
use super::confirmation::{self, Confirmation};
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{ListPage, Transaction};
use super::request::PageRequest;
use super::ui::Column::{Number, Text, WideNumber};
use super::ui::{Detail, Tone};
use super::{accounts, hold, transactions, ui};
use crate::posting::MIRROR_KEY;

pub async fn show(request: PageRequest) -> Result<Response> {
    let transaction: Transaction = request.get(&format!("transactions/{}", request.entity_id), &[]).await?;
    let is_pending = transaction.status.code == "PENDING";
    let content = html! {
        (outcome_alert(&transaction))
        (ui::card("", details(&request, &transaction)))
        @if is_pending { (ui::card("Settle this hold", hold::forms(&request, &transaction))) }
        (ui::card("Legs", legs_table(&request, &transaction)))
        @if transaction.refunded_amount.is_some() { (ui::card("Refunds", ui::or_error(refunds(&request).await))) }
        (ui::metadata_card(&transaction.metadata))
    };
    let title = transactions::title(&transaction);
    layout::page(&request, Heading::new(&title, &transaction.id.to_string()), content)
}

fn details(request: &PageRequest, transaction: &Transaction) -> Html {
    let status = transaction.status.code.as_str();
    let asset = &transaction.asset_code;
    let was_held = transaction.operations.iter().any(|operation| operation.r#type == "ON_HOLD");
    let date_label = if was_held { "Held" } else { "Date" };
    let mut details = vec![
        Detail::new("Amount", ui::money(transaction.amount, asset)),
        Detail::new("Status", ui::status_badge(status)),
        Detail::new(date_label, ui::timestamp(request, transaction.created_at)),
    ];
    // The destination of a hold has no leg until the hold is captured, so it is named here.
    if matches!(status, "PENDING" | "CANCELED") {
        details.push(Detail::new("For", transaction.destination.join(", ")));
    }
    if was_held && status != "PENDING" {
        details.push(Detail::new("Settled", ui::timestamp(request, transaction.updated_at)));
    }
    if status == "PENDING"
        && let Some(expires_at) = transaction.expires_at
    {
        details.push(Detail::new("Expires", ui::timestamp(request, expires_at)));
    }
    if let Some(refunded) = transaction.refunded_amount {
        details.push(Detail::new("Refunded", ui::money(refunded, asset)));
    }
    if let Some(parent_id) = transaction.parent_transaction_id {
        let href = request.url(&format!("transactions/{parent_id}"), &[]);
        details.push(Detail::new("Refund of", ui::link("The original transaction", &href)));
    }
    ui::description_list(details)
}

/// Responds to a form that has posted, captured or cancelled the transaction.
pub async fn confirm(request: &PageRequest, transaction: &Transaction) -> Result<Response> {
    let page = format!("transactions/{}", transaction.id);
    let details = [
        Detail::new("Transaction", transaction.id.to_string()),
        Detail::new("Date", ui::timestamp(request, transaction.updated_at)),
    ];
    let fallback = html! { (outcome_alert(transaction)) (ui::card("", ui::description_list(details))) };
    confirmation::show(request, Confirmation { page: &page, required_api_paths: &[&page], fallback }).await
}

/// Says what has happened to the money. It depends only on the transaction and not on the form that led here, so it is
/// also true after Back or a reload.
fn outcome_alert(transaction: &Transaction) -> Html {
    let money =
        format!("{} {}", ui::format_amount(transaction.amount, &transaction.asset_code), transaction.asset_code);
    let source = transactions::summarize_aliases(&transaction.source);
    let destination = transactions::summarize_aliases(&transaction.destination);
    match &*transaction.status.code {
        "PENDING" => {
            let message = format!("Nothing was captured so far. {money} of {source} is held for {destination}.");
            ui::alert(Tone::Info, "On hold", &message)
        }
        "CANCELED" => ui::alert(Tone::Info, "Cancelled", &format!("Nothing was paid. {source} got back {money}.")),
        "NOTED" => ui::alert(Tone::Info, "Noted", "No money moved."),
        _ => ui::alert(Tone::Success, "Posted", &format!("{money} went from {source} to {destination}.")),
    }
}

/// Lists the transaction's operations. Those on the `overdraft` balance are left out, because they only mirror a debt
/// that the table already shows as a negative balance.
pub fn legs_table(request: &PageRequest, transaction: &Transaction) -> Html {
    let number = |amount| ui::number(amount, &transaction.asset_code);
    let operations = transaction.operations.iter().filter(|operation| operation.balance_key != MIRROR_KEY);
    let rows = operations.map(|operation| {
        let number_or_dash = |amount| if operation.balance_affected { number(amount) } else { "—".to_html() };
        [
            html! {
                (accounts::link(request, operation.account_id, &operation.account_alias, &operation.balance_key, &[]))
                @if operation.balance_after.is_overdrawn() { " " (ui::status_badge("OVERDRAWN")) }
            },
            ui::status_badge(&operation.r#type),
            number(operation.amount_with_overdraft()),
            number_or_dash(operation.balance.net()),
            number_or_dash(operation.balance_after.net()),
            number_or_dash(operation.balance_after.on_hold),
        ]
    });
    let columns = [
        Text("Account"),
        Text("Type"),
        Number("Amount"),
        WideNumber("Balance before"),
        Number("Balance after"),
        WideNumber("On hold after"),
    ];
    ui::table(columns, rows)
}

async fn refunds(request: &PageRequest) -> Result<Html> {
    let id = request.entity_id.to_string();
    let query = [("parent_transaction_id", &*id), ("cursor", request.field("cursor")), PAGE_LIMIT];
    let page: ListPage<Transaction> = request.get("transactions", &query).await?;
    Ok(html! { (transactions::table(request, &page.items)) (ui::cursor_pager(request, &page)) })
}
