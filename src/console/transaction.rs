//! The page of one transaction: its outcome, its legs and its refunds.

use maud::{Markup, Render, html};
use poem::Response;

use super::calls::LIMIT;
use super::confirmation::{self, Confirmation};
use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Page, Transaction};
use super::ui::Column::{Number, Text, WideNumber};
use super::ui::{Detail, Tone};
use super::visit::Visit;
use super::{accounts, hold, transactions, ui};
use crate::posting::MIRROR_KEY;

pub async fn show(visit: Visit) -> Result<Response> {
    let transaction: Transaction = visit.get(&format!("transactions/{}", visit.id), &[]).await?;
    let is_pending = transaction.status.code == "PENDING";
    let content = html! {
        (outcome(&transaction))
        (ui::card("", details(&visit, &transaction)))
        @if is_pending { (ui::card("Settle this hold", hold::forms(&visit, &transaction))) }
        (ui::card("Legs", legs(&visit, &transaction)))
        @if transaction.refunded_amount.is_some() { (ui::card("Refunds", ui::or_failure(refunds(&visit).await))) }
        (ui::metadata(&transaction.metadata))
    };
    let title = transactions::title(&transaction);
    layout::page(&visit, Heading::new(&title, &transaction.id.to_string()), content)
}

fn details(visit: &Visit, transaction: &Transaction) -> Markup {
    let status = transaction.status.code.as_str();
    let asset = &transaction.asset_code;
    let was_held = transaction.operations.iter().any(|operation| operation.r#type == "ON_HOLD");
    let date_label = if was_held { "Held" } else { "Date" };
    let mut details = vec![
        Detail::new("Amount", ui::money(transaction.amount, asset)),
        Detail::new("Status", ui::state(status)),
        Detail::new(date_label, ui::moment(transaction.created_at)),
    ];
    // The destination of a hold has no leg until the hold is captured, so it is named here.
    if matches!(status, "PENDING" | "CANCELED") {
        details.push(Detail::new("For", transaction.destination.join(", ")));
    }
    if was_held && status != "PENDING" {
        details.push(Detail::new("Settled", ui::moment(transaction.updated_at)));
    }
    if status == "PENDING"
        && let Some(expires_at) = transaction.expires_at
    {
        details.push(Detail::new("Expires", ui::moment(expires_at)));
    }
    if let Some(refunded) = transaction.refunded_amount {
        details.push(Detail::new("Refunded", ui::money(refunded, asset)));
    }
    if let Some(parent_id) = transaction.parent_transaction_id {
        let href = visit.link(&format!("transactions/{parent_id}"), &[]);
        details.push(Detail::new("Refund of", ui::link("The original transaction", &href)));
    }
    ui::facts(details)
}

/// Responds to a form that has posted, captured or cancelled the transaction.
pub async fn confirm(visit: &Visit, transaction: &Transaction) -> Result<Response> {
    let page = format!("transactions/{}", transaction.id);
    let details = [
        Detail::new("Transaction", transaction.id.to_string()),
        Detail::new("Date", ui::moment(transaction.updated_at)),
    ];
    let answer = html! { (outcome(transaction)) (ui::card("", ui::facts(details))) };
    confirmation::show(visit, Confirmation { page: &page, needs: &[&page], answer }).await
}

/// Says what has happened to the money. It depends only on the transaction and not on the form that led here, so it is
/// also true after Back or a reload.
fn outcome(transaction: &Transaction) -> Markup {
    let money = format!("{} {}", ui::figure(transaction.amount, &transaction.asset_code), transaction.asset_code);
    let source = transactions::side(&transaction.source);
    let destination = transactions::side(&transaction.destination);
    match &*transaction.status.code {
        "PENDING" => {
            let words = format!("Nothing was captured so far. {money} of {source} is held for {destination}.");
            ui::alert(Tone::Info, "On hold", &words)
        }
        "CANCELED" => ui::alert(Tone::Info, "Cancelled", &format!("Nothing was paid. {source} got back {money}.")),
        "NOTED" => ui::alert(Tone::Info, "Noted", "No money moved."),
        _ => ui::alert(Tone::Success, "Posted", &format!("{money} went from {source} to {destination}.")),
    }
}

/// Lists the transaction's operations. Those on the `overdraft` balance are left out, because they only mirror a debt
/// that the table already shows as a negative balance.
pub fn legs(visit: &Visit, transaction: &Transaction) -> Markup {
    let number = |amount| ui::number(amount, &transaction.asset_code);
    let operations = transaction.operations.iter().filter(|operation| operation.balance_key != MIRROR_KEY);
    let rows = operations.map(|operation| {
        let if_moved = |amount| if operation.balance_affected { number(amount) } else { "—".render() };
        [
            html! {
                (accounts::link(visit, operation.account_id, &operation.account_alias, &operation.balance_key, &[]))
                @if operation.balance_after.is_overdrawn() { " " (ui::state("OVERDRAWN")) }
            },
            ui::state(&operation.r#type),
            number(operation.whole_amount()),
            if_moved(operation.balance.net()),
            if_moved(operation.balance_after.net()),
            if_moved(operation.balance_after.on_hold),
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

async fn refunds(visit: &Visit) -> Result<Markup> {
    let id = visit.id.to_string();
    let query = [("parent_transaction_id", &*id), ("cursor", visit.field("cursor")), LIMIT];
    let page: Page<Transaction> = visit.get("transactions", &query).await?;
    Ok(html! { (transactions::table(visit, &page.items)) (ui::cursor_pager(visit, &page)) })
}
