//! Capturing or cancelling a hold. The ledger settles a hold only once, so these forms need no idempotency key.

use maud::{Html, html};
use poem::Response;
use poem::http::StatusCode;
use serde_json::json;

use super::error::{PageError, Result};
use super::model::Transaction;
use super::request::PageRequest;
use super::transaction;
use super::ui::{self, InputKind};
use crate::error::Code;

pub fn forms(request: &PageRequest, hold: &Transaction) -> Html {
    let all = format!("All {}", ui::format_amount(hold.amount, &hold.asset_code));
    html! {
        p.muted { "Capturing pays the destination, and releases what is not captured." }
        div.overview {
            form.filters method="post" {
                (ui::hidden_input("action", "commit"))
                (ui::input(request, "Amount to capture", "amount", InputKind::Optional, &all))
                (ui::primary_button("Capture"))
            }
            form method="post" {
                (ui::hidden_input("action", "cancel"))
                (ui::secondary_button("Cancel the hold"))
            }
        }
    }
}

pub async fn settle(request: PageRequest) -> Result<Response> {
    let action = request.field("action");
    let body = match (action, request.field("amount")) {
        ("commit", "") | ("cancel", _) => json!({}),
        ("commit", amount) => json!({"amount": amount}),
        _ => {
            return Err(PageError::new(StatusCode::BAD_REQUEST, "Choose whether to capture the hold or to cancel it."));
        }
    };
    match request.post(&format!("transactions/{}/{action}", request.entity_id), body).await {
        Ok(settled) => transaction::confirm(&request, &settled).await,
        Err(error) if error.is(Code::WrongStatus) => {
            let message = "A hold is captured or cancelled only once, so nothing more was done.";
            Err(PageError::new(error.status, message).with_title("Already settled"))
        }
        Err(error) => Err(error),
    }
}

pub fn not_done_message(request: &PageRequest) -> &'static str {
    if request.field("action") == "cancel" { "The hold was not cancelled" } else { "Nothing was captured" }
}
