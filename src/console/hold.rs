//! Capturing or cancelling a hold. The ledger settles a hold only once, so these forms need no idempotency key.

use maud::{Markup, html};
use poem::Response;
use poem::http::StatusCode;
use serde_json::json;

use super::failure::{Failure, Result};
use super::model::Transaction;
use super::transaction;
use super::ui::{self, Input};
use super::visit::Visit;
use crate::error::Code;

pub fn forms(visit: &Visit, hold: &Transaction) -> Markup {
    let all = format!("All {}", ui::figure(hold.amount, &hold.asset_code));
    html! {
        p.muted { "Capturing pays the destination, and releases what is not captured." }
        div.overview {
            form.filters method="post" {
                (ui::hidden("action", "commit"))
                (ui::input(visit, "Amount to capture", "amount", Input::Optional, &all))
                (ui::button("Capture"))
            }
            form method="post" {
                (ui::hidden("action", "cancel"))
                (ui::quiet_button("Cancel the hold"))
            }
        }
    }
}

pub async fn settle(visit: Visit) -> Result<Response> {
    let action = visit.field("action");
    let body = match (action, visit.field("amount")) {
        ("commit", "") | ("cancel", _) => json!({}),
        ("commit", amount) => json!({"amount": amount}),
        _ => return Err(Failure::new(StatusCode::BAD_REQUEST, "Choose whether to capture the hold or to cancel it.")),
    };
    match visit.post(&format!("transactions/{}/{action}", visit.id), body).await {
        Ok(settled) => transaction::confirm(&visit, &settled).await,
        Err(failure) if failure.is(Code::WrongStatus) => {
            let message = "A hold is captured or cancelled only once, so nothing more was done.";
            Err(Failure::new(failure.status, message).with_title("Already settled"))
        }
        Err(failure) => Err(failure),
    }
}

pub fn undone(visit: &Visit) -> &'static str {
    if visit.field("action") == "cancel" { "The hold was not cancelled" } else { "Nothing was captured" }
}
