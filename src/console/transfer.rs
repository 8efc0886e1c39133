//! Posting a transfer takes three steps: the form, a preview made by a dry run, and the posting itself.
//!
//! All three use the same idempotency key. The key is in each step's URL, so Back, Forward and a reload keep it,
//! whether or not the browser fetches the page again.

use maud::{Markup, html};
use poem::http::StatusCode;
use poem::web::Redirect;
use poem::{IntoResponse, Response};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;

use super::calls::Answer;
use super::failure::{Failure, Result};
use super::layout::{self, Heading};
use super::model::Transaction;
use super::ui::{self, Detail, Input, SelectOption, Tone};
use super::visit::Visit;
use super::{accounts, query, transaction};
use crate::error::Code;

const FIELDS: [&str; 7] = ["from", "from_balance", "to", "amount", "asset", "description", "timing"];
const TIMINGS: [SelectOption; 2] = [
    SelectOption { value: "", label: "Pay now" },
    SelectOption { value: "hold", label: "Hold the funds, and settle later" },
];

pub async fn form(visit: Visit) -> Result<Response> {
    let Some(key) = key(&visit) else { return go_to(&visit, "transfer", Uuid::new_v4()) };
    let asks_for_asset = !visit.field("asset").is_empty() || !may_read_accounts(&visit).await;
    let form = html! {
        form.fields action=(visit.link("transfer/preview", &[])) {
            (ui::hidden("key", key))
            (ui::input(&visit, "From", "from", Input::Required, "An alias, or @external/USD for money coming in"))
            @if !visit.field("from_balance").is_empty() {
                (ui::input(&visit, "From its balance", "from_balance", Input::Optional, "default"))
            }
            (ui::input(&visit, "To", "to", Input::Required, "An alias"))
            (ui::input(&visit, "Amount", "amount", Input::Required, "12.50"))
            @if asks_for_asset { (ui::input(&visit, "Asset", "asset", Input::Required, "USD")) }
            (ui::input(&visit, "Description", "description", Input::Optional, "Optional"))
            (ui::select(&visit, "When", "timing", &TIMINGS))
            (ui::button("Preview"))
        }
    };
    let heading = Heading::new("New transfer", "You will see its effect before it is posted.");
    layout::page(&visit, heading, ui::card("", form))
}

/// Shows what the transfer would do. The dry run uses the form's idempotency key, so the API also reports whether this
/// form was posted already. If the dry run or the posting fails, the form is shown again with the error.
pub async fn preview(visit: Visit) -> Result<Response> {
    let Some(key) = key(&visit) else { return go_to(&visit, "transfer/preview", Uuid::new_v4()) };
    if visit.failure.is_some() {
        return form(visit).await;
    }
    match send(&visit, key, true).await {
        Ok(Answer { body, is_replay: false }) => proposal(&visit, key, &body),
        Ok(Answer { body, is_replay: true }) => {
            let words = "This form has posted this transfer, and does not post it again.";
            already_posted(&visit, key, body.id, words, ui::card("", facts(&visit, &body)))
        }
        Err(failure) => match failure.transaction_id {
            Some(id) if failure.is(Code::Repeated) => {
                let words = "This form has posted another transfer. What you have entered now is not posted.";
                already_posted(&visit, key, id, words, html! {})
            }
            _ if failure.status == StatusCode::UNAUTHORIZED => Err(failure),
            _ => form(visit.after(failure)).await,
        },
    }
}

pub async fn post(visit: Visit) -> Result<Response> {
    let Some(key) = key(&visit) else { return go_to(&visit, "transfer/preview", Uuid::new_v4()) };
    match send(&visit, key, false).await {
        Ok(Answer { body, is_replay: false }) => transaction::confirm(&visit, &body).await,
        Err(failure) if !failure.is(Code::Repeated) => Err(failure),
        // This idempotency key was used before. The preview page shows what was posted with it.
        _ => go_to(&visit, "transfer/preview", key),
    }
}

fn proposal(visit: &Visit, key: Uuid, transfer: &Transaction) -> Result<Response> {
    let content = html! {
        (facts(visit, transfer))
        (transaction::legs(visit, transfer))
        form.actions method="post" {
            (ui::link_button("Change it", &address(visit, "transfer", key)))
            (ui::button(if is_hold(visit) { "Place the hold" } else { "Post the transfer" }))
        }
    };
    layout::page(visit, Heading::new("Preview", "Nothing is posted yet."), ui::card("", content))
}

fn already_posted(visit: &Visit, key: Uuid, id: Uuid, words: &str, details: Markup) -> Result<Response> {
    let second = address(visit, "transfer/preview", key_of_second_payment(visit, key));
    let content = html! {
        (ui::alert(Tone::Info, "Nothing more was posted", words))
        (details)
        div.actions.leading {
            (ui::link_button("See what was posted", &visit.link(&format!("transactions/{id}"), &[])))
            (ui::link_button("Preview a second payment", &second))
        }
    };
    layout::page(visit, Heading::new("Already posted", &format!("Transaction {id}")), content)
}

fn facts(visit: &Visit, transfer: &Transaction) -> Markup {
    let mut details = vec![Detail::new("Amount", ui::money(transfer.amount, &transfer.asset_code))];
    let mut add_if_given = |label, field_name| {
        let value = visit.field(field_name);
        if !value.is_empty() {
            details.push(Detail::new(label, value));
        }
    };
    add_if_given("From", "from");
    add_if_given("From its balance", "from_balance");
    add_if_given("To", "to");
    add_if_given("Description", "description");
    ui::facts(details)
}

async fn send(visit: &Visit, key: Uuid, is_dry_run: bool) -> Result<Answer<Transaction>> {
    let mut body = body(visit).await?;
    body["dryRun"] = is_dry_run.into();
    visit.post_once("transactions/json", body, key).await
}

async fn body(visit: &Visit) -> Result<Value> {
    let asset = asset(visit).await?;
    let value = visit.field("amount");
    let leg = |side| json!({"accountAlias": visit.field(side), "amount": {"asset": asset, "value": value}});
    let mut source = leg("from");
    if !visit.field("from_balance").is_empty() {
        source["balanceKey"] = visit.field("from_balance").into();
    }
    Ok(json!({
        "description": visit.field("description"),
        "pending": is_hold(visit),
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
async fn asset(visit: &Visit) -> Result<String> {
    if !visit.field("asset").is_empty() {
        return Ok(visit.field("asset").into());
    }
    match accounts::by_alias(visit, visit.field("from")).await {
        Ok(source) => Ok(source.asset_code),
        Err(failure) if failure.is(Code::TooLittleScope) => Err(Failure::missing("asset")),
        Err(failure) => Err(failure),
    }
}

async fn may_read_accounts(visit: &Visit) -> bool {
    let answer = visit.get::<IgnoredAny>("accounts", &[("limit", "1")]).await;
    !answer.is_err_and(|failure| failure.is(Code::TooLittleScope))
}

fn is_hold(visit: &Visit) -> bool {
    visit.field("timing") == "hold"
}

fn key(visit: &Visit) -> Option<Uuid> {
    visit.field("key").parse().ok()
}

/// Derives a new idempotency key from the used key and the form's fields. A random key would change each time that Back
/// reloaded the page with the offer, and the second payment could then be posted twice.
fn key_of_second_payment(visit: &Visit, spent: Uuid) -> Uuid {
    let request = query::append(&spent.to_string(), &visit.fields(&FIELDS));
    let mut bytes = [0; 16];
    blake3::Hasher::new().update(request.as_bytes()).finalize_xof().fill(&mut bytes);
    Uuid::from_bytes(bytes)
}

fn address(visit: &Visit, page: &str, key: Uuid) -> String {
    let key = key.to_string();
    let mut query = visit.fields(&FIELDS);
    query.push(("key", &key));
    visit.link(page, &query)
}

fn go_to(visit: &Visit, page: &str, key: Uuid) -> Result<Response> {
    Ok(Redirect::see_other(address(visit, page, key)).into_response())
}
