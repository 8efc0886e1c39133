//! Posting a transfer: a form, its dry run, and the posting. One idempotency key goes through all three.

use maud::{Markup, html};
use poem::Response;
use serde_json::{Value, json};

use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Created, Transaction};
use super::ui::{self, Input};
use super::visit::Visit;
use super::{accounts, transaction};

const FIELDS: [&str; 5] = ["from", "to", "amount", "description", "timing"];
const TIMINGS: [(&str, &str); 2] = [("", "Pay now"), ("hold", "Hold the funds, and settle later")];

pub async fn form(visit: Visit) -> Result<Response> {
    let form = html! {
        form.fields action=(visit.link("transfer/preview", &[])) {
            (ui::hidden("key", visit.key()))
            (ui::input(&visit, "From", "from", Input::Required, "An alias, or @external/USD for money coming in"))
            (ui::input(&visit, "To", "to", Input::Required, "An alias"))
            (ui::input(&visit, "Amount", "amount", Input::Required, "12.50"))
            (ui::input(&visit, "Description", "description", Input::Optional, "Optional"))
            (ui::select(&visit, "When", "timing", &TIMINGS))
            (ui::button("Preview"))
        }
    };
    let heading = Heading::new("New transfer", "You will see its effect before it is posted.");
    layout::page(&visit, heading, ui::card("", form))
}

/// A refusal, of the dry run or of the posting, leads back to the form.
pub async fn preview(visit: Visit) -> Result<Response> {
    if visit.failure.is_some() {
        return form(visit).await;
    }
    if visit.field("key") != visit.key() {
        return visit.redirect("transfer/preview", &with_key(&visit, &visit.key()));
    }
    match dry_run(&visit).await {
        Ok(content) => layout::page(&visit, Heading::new("Preview", "A dry run: this page changes nothing."), content),
        Err(failure) => form(visit.after(failure)).await,
    }
}

async fn dry_run(visit: &Visit) -> Result<Markup> {
    let mut body = body(visit).await?;
    body["dryRun"] = true.into();
    let transfer: Transaction = visit.post("transactions/json", body, Some(&visit.key())).await?;
    let mut facts = vec![("Amount", ui::money(transfer.amount, &transfer.asset_code))];
    let given = [("From", "from"), ("To", "to"), ("Description", "description")]
        .map(|(label, name)| (label, visit.field(name)));
    facts.extend(given.into_iter().filter(|(_, text)| !text.is_empty()).map(|(label, text)| (label, html! { (text) })));
    let content = html! {
        (ui::facts(facts))
        (transaction::legs(visit, &transfer))
        form.actions method="post" {
            (ui::link_button("Change it", &visit.link("transfer", &with_key(visit, &visit.key()))))
            (ui::button(if is_hold(visit) { "Place the hold" } else { "Post the transfer" }))
        }
    };
    Ok(ui::card("", content))
}

pub async fn post(visit: Visit) -> Result<Response> {
    let Created { id } = visit.post("transactions/json", body(&visit).await?, Some(&visit.key())).await?;
    visit.redirect(&format!("transactions/{id}"), &[("done", "1")])
}

async fn body(visit: &Visit) -> Result<Value> {
    let asset = accounts::by_alias(visit, visit.field("from")).await?.asset_code;
    let value = visit.field("amount");
    let legs = |side| json!([{"accountAlias": visit.field(side), "amount": {"asset": asset, "value": value}}]);
    Ok(json!({
        "description": visit.field("description"),
        "pending": is_hold(visit),
        "send": {"asset": asset, "value": value, "source": {"from": legs("from")}, "distribute": {"to": legs("to")}},
    }))
}

fn is_hold(visit: &Visit) -> bool {
    visit.field("timing") == "hold"
}

fn with_key<'a>(visit: &'a Visit, key: &'a str) -> Vec<(&'a str, &'a str)> {
    [visit.fields(&FIELDS), vec![("key", key)]].concat()
}
