//! Posting a transfer takes three steps: the form, a preview made by a dry run, and the posting itself.
//!
//! All three use the same idempotency key. The key is in each step's URL, so Back, Forward and a reload keep it,
//! whether or not the browser fetches the page again.

use maud::{Html, html};
use poem::http::StatusCode;
use poem::web::Redirect;
use poem::{IntoResponse, Response};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use super::api_client::IdempotentResponse;
use super::error::{PageError, Result};
use super::layout::{self, Heading};
use super::model::Transaction;
use super::request::PageRequest;
use super::ui::{self, Detail, InputKind, SelectOption, Tone};
use super::{accounts, query, transaction};
use crate::error::Code;

const FIELDS: [&str; 7] = ["from", "from_balance", "to", "amount", "asset", "description", "timing"];
const TIMINGS: [SelectOption; 2] = [
    SelectOption { value: "", label: "Pay now" },
    SelectOption { value: "hold", label: "Hold the funds, and settle later" },
];

pub async fn form(request: PageRequest) -> Result<Response> {
    let Some(key) = idempotency_key(&request) else { return redirect_with_key(&request, "transfer", Uuid::new_v4()) };
    let asks_for_asset = !request.field("asset").is_empty() || !may_read_accounts(&request).await;
    let form = html! {
        form.fields action=(request.url("transfer/preview", &[])) {
            (ui::hidden_input("key", key))
            (ui::input(&request, "From", "from", InputKind::Required, "An alias, or @external/USD for money coming in"))
            @if !request.field("from_balance").is_empty() {
                (ui::input(&request, "From its balance", "from_balance", InputKind::Optional, "default"))
            }
            (ui::input(&request, "To", "to", InputKind::Required, "An alias"))
            (ui::input(&request, "Amount", "amount", InputKind::Required, "12.50"))
            @if asks_for_asset { (ui::input(&request, "Asset", "asset", InputKind::Required, "USD")) }
            (ui::input(&request, "Description", "description", InputKind::Optional, "Optional"))
            (ui::select(&request, "When", "timing", &TIMINGS))
            (ui::primary_button("Preview"))
        }
    };
    let heading = Heading::new("New transfer", "You will see its effect before it is posted.");
    layout::page(&request, heading, ui::card("", form))
}

/// Shows what the transfer would do. The dry run uses the form's idempotency key, so the API also reports whether this
/// form was posted already. If the dry run or the posting fails, the form is shown again with the error.
pub async fn preview(request: PageRequest) -> Result<Response> {
    let Some(key) = idempotency_key(&request) else {
        return redirect_with_key(&request, "transfer/preview", Uuid::new_v4());
    };
    if request.error.is_some() {
        return form(request).await;
    }
    match send(&request, key, true).await {
        Ok(IdempotentResponse { body, is_replay: false }) => preview_page(&request, key, &body),
        Ok(IdempotentResponse { body, is_replay: true }) => {
            let message = "This form has posted this transfer, and does not post it again.";
            already_posted_page(&request, key, body.id, message, ui::card("", details(&request, &body)))
        }
        Err(error) => match error.transaction_id {
            Some(id) if error.is(Code::Repeated) => {
                let message = "This form has posted another transfer. What you have entered now is not posted.";
                already_posted_page(&request, key, id, message, html! {})
            }
            _ if error.status == StatusCode::UNAUTHORIZED => Err(error),
            _ => form(request.with_error(error)).await,
        },
    }
}

pub async fn post(request: PageRequest) -> Result<Response> {
    let Some(key) = idempotency_key(&request) else {
        return redirect_with_key(&request, "transfer/preview", Uuid::new_v4());
    };
    match send(&request, key, false).await {
        Ok(IdempotentResponse { body, is_replay: false }) => transaction::confirm(&request, &body).await,
        Err(error) if !error.is(Code::Repeated) => Err(error),
        // This idempotency key was used before. The preview page shows what was posted with it.
        _ => redirect_with_key(&request, "transfer/preview", key),
    }
}

fn preview_page(request: &PageRequest, key: Uuid, transfer: &Transaction) -> Result<Response> {
    let content = html! {
        (details(request, transfer))
        (transaction::legs_table(request, transfer))
        form.actions method="post" {
            (ui::link_button("Change it", &url_with_key(request, "transfer", key)))
            (ui::primary_button(if is_hold(request) { "Place the hold" } else { "Post the transfer" }))
        }
    };
    layout::page(request, Heading::new("Preview", "Nothing is posted yet."), ui::card("", content))
}

fn already_posted_page(request: &PageRequest, key: Uuid, id: Uuid, message: &str, details: Html) -> Result<Response> {
    let second = url_with_key(request, "transfer/preview", key_of_second_payment(request, key));
    let content = html! {
        (ui::alert(Tone::Info, "Nothing more was posted", message))
        (details)
        div.actions.leading {
            (ui::link_button("See what was posted", &request.url(&format!("transactions/{id}"), &[])))
            (ui::link_button("Preview a second payment", &second))
        }
    };
    layout::page(request, Heading::new("Already posted", &format!("Transaction {id}")), content)
}

fn details(request: &PageRequest, transfer: &Transaction) -> Html {
    let mut details = vec![Detail::new("Amount", ui::money(transfer.amount, &transfer.asset_code))];
    let mut add_if_given = |label, field_name| {
        let value = request.field(field_name);
        if !value.is_empty() {
            details.push(Detail::new(label, value));
        }
    };
    add_if_given("From", "from");
    add_if_given("From its balance", "from_balance");
    add_if_given("To", "to");
    add_if_given("Description", "description");
    ui::description_list(details)
}

async fn send(request: &PageRequest, key: Uuid, is_dry_run: bool) -> Result<IdempotentResponse<Transaction>> {
    let mut body = transaction_body(request).await?;
    body["dryRun"] = is_dry_run.into();
    request.post_idempotent("transactions/json", body, key).await
}

async fn transaction_body(request: &PageRequest) -> Result<Value> {
    let asset = asset(request).await?;
    let value = request.field("amount");
    let leg = |side| json!({"accountAlias": request.field(side), "amount": {"asset": asset, "value": value}});
    let mut source = leg("from");
    if !request.field("from_balance").is_empty() {
        source["balanceKey"] = request.field("from_balance").into();
    }
    Ok(json!({
        "description": request.field("description"),
        "pending": is_hold(request),
        "send": {
            "asset": asset,
            "value": value,
            "source": {"from": [source]},
            "distribute": {"to": [leg("to")]},
        },
    }))
}

/// Returns the asset from the form, or else that of the source account. The form asks for it only if the viewer may not
/// read accounts.
async fn asset(request: &PageRequest) -> Result<String> {
    if !request.field("asset").is_empty() {
        return Ok(request.field("asset").into());
    }
    match accounts::by_alias(request, request.field("from")).await {
        Ok(source) => Ok(source.asset_code),
        Err(error) if error.is(Code::TooLittleScope) => Err(PageError::missing("asset")),
        Err(error) => Err(error),
    }
}

async fn may_read_accounts(request: &PageRequest) -> bool {
    let result = request.get::<IgnoredAny>("accounts", &[("limit", "1")]).await;
    !result.is_err_and(|error| error.is(Code::TooLittleScope))
}

fn is_hold(request: &PageRequest) -> bool {
    request.field("timing") == "hold"
}

fn idempotency_key(request: &PageRequest) -> Option<Uuid> {
    request.field("key").parse().ok()
}

/// Derives a new idempotency key from the used key and the form's fields. A random key would change each time that Back
/// reloaded the page with the offer, and the second payment could then be posted twice.
fn key_of_second_payment(request: &PageRequest, used_key: Uuid) -> Uuid {
    let key_and_fields = query::append(&used_key.to_string(), &request.field_pairs(&FIELDS));
    let mut bytes = [0; 16];
    blake3::Hasher::new().update(key_and_fields.as_bytes()).finalize_xof().fill(&mut bytes);
    Uuid::from_bytes(bytes)
}

fn url_with_key(request: &PageRequest, page: &str, key: Uuid) -> String {
    let key = key.to_string();
    let mut query = request.field_pairs(&FIELDS);
    query.push(("key", &key));
    request.url(page, &query)
}

fn redirect_with_key(request: &PageRequest, page: &str, key: Uuid) -> Result<Response> {
    Ok(Redirect::see_other(url_with_key(request, page, key)).into_response())
}
