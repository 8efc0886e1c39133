//! One transaction: its legs, its hold and its refunds.

use maud::{Markup, Render, html};
use maud_ui::primitives::alert::Variant;
use poem::Response;
use serde_json::json;

use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Created, Page, Transaction};
use super::transactions;
use super::ui::Column::{Number, Text, WideNumber};
use super::ui::{self, Input};
use super::visit::Visit;
use crate::posting::DEFAULT_KEY;

pub async fn show(visit: Visit) -> Result<Response> {
    let transaction: Transaction = visit.get(&format!("transactions/{}", visit.id), &[]).await?;
    let status = &*transaction.status.code;
    let money = |amount| ui::money(amount, &transaction.asset_code);
    let was_held = transaction.operations.iter().any(|operation| operation.r#type == "ON_HOLD");
    let original = |id| ui::link("The original transaction", &visit.link(&format!("transactions/{id}"), &[]));
    let facts = [
        ("Amount", Some(money(transaction.amount))),
        ("Status", Some(ui::state(status))),
        (if was_held { "Held" } else { "Date" }, Some(ui::moment(transaction.created_at))),
        // It has no leg until the hold is captured.
        ("For", matches!(status, "PENDING" | "CANCELED").then(|| transaction.destination.join(", ").render())),
        ("Settled", (was_held && status != "PENDING").then(|| ui::moment(transaction.updated_at))),
        ("Expires", transaction.expires_at.filter(|_| status == "PENDING").map(ui::moment)),
        ("Refunded", transaction.refunded_amount.map(money)),
        ("Refund of", transaction.parent_transaction_id.map(original)),
    ];
    let content = html! {
        @if !visit.field("done").is_empty() && visit.failure.is_none() {
            (ui::alert(Variant::Success, "Done", "The ledger has it. Reloading this page posts nothing more."))
        }
        (ui::card("", ui::facts(facts.into_iter().filter_map(|(label, value)| Some((label, value?))))))
        @if status == "PENDING" { (ui::card("Settle this hold", settlement(&visit, &transaction))) }
        (ui::card("Legs", legs(&visit, &transaction)))
        @if transaction.refunded_amount.is_some() { (ui::card("Refunds", ui::or_failure(refunds(&visit).await))) }
        (ui::metadata(&transaction.metadata))
    };
    let title = transactions::title(&transaction);
    layout::page(&visit, Heading::new(&title, &transaction.id.to_string()), content)
}

pub async fn settle(visit: Visit) -> Result<Response> {
    let (action, body) = match (visit.field("action"), visit.field("amount")) {
        ("commit", "") => ("commit", json!({})),
        ("commit", amount) => ("commit", json!({"amount": amount})),
        _ => ("cancel", json!({})),
    };
    let path = format!("transactions/{}", visit.id);
    visit.post::<Created>(&format!("{path}/{action}"), body, Some(&visit.key())).await?;
    visit.redirect(&path, &[("done", "1")])
}

fn settlement(visit: &Visit, hold: &Transaction) -> Markup {
    let all = format!("All {}", ui::figure(hold.amount, &hold.asset_code));
    html! {
        p.muted { "Capturing pays the destination, and releases what is not captured." }
        div.overview {
            form.filters method="post" {
                (ui::hidden("action", "commit")) (ui::hidden("key", visit.key()))
                (ui::input(visit, "Amount to capture", "amount", Input::Optional, &all))
                (ui::button("Capture"))
            }
            form method="post" {
                (ui::hidden("action", "cancel")) (ui::hidden("key", visit.key()))
                (ui::quiet_button("Cancel the hold"))
            }
        }
    }
}

pub fn legs(visit: &Visit, transaction: &Transaction) -> Markup {
    let figure = |amount| ui::figure(amount, &transaction.asset_code).render();
    let rows = transaction.operations.iter().map(|operation| {
        [
            html! {
                (ui::link(&operation.account_alias, &visit.link(&format!("accounts/{}", operation.account_id), &[])))
                @if operation.balance_key != DEFAULT_KEY { " " small { (operation.balance_key) } }
            },
            ui::state(&operation.r#type),
            figure(operation.amount.value),
            figure(operation.balance.available),
            figure(operation.balance_after.available),
            figure(operation.balance_after.on_hold),
        ]
    });
    let columns = [
        Text("Account"),
        Text("Type"),
        Number("Amount"),
        WideNumber("Available before"),
        Number("Available after"),
        WideNumber("On hold after"),
    ];
    ui::table(columns, rows)
}

async fn refunds(visit: &Visit) -> Result<Markup> {
    let id = visit.id.to_string();
    let query = [("parent_transaction_id", &*id), ("cursor", visit.field("cursor")), ui::LIMIT];
    let page: Page<Transaction> = visit.get("transactions", &query).await?;
    Ok(html! { (transactions::table(visit, &page.items)) (ui::cursor_pager(visit, &page)) })
}
