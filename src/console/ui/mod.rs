//! The components that pages are built from. Their styles are in `console.css`.

mod fields;
mod paging;
mod table;

use maud::{Html, ToHtml, html};

pub use self::fields::{InputKind, SelectOption, hidden_input, input, select};
pub use self::paging::{PagerLink, cursor_pager, numbered_pager, page_number, pager};
pub use self::table::{Column, table, table_with_totals};
use super::error::Result;
use super::model::Metadata;
use super::request::PageRequest;
use crate::values::{Time, Total, currency};

const DATE_FORMAT: &str = "%-d %b %Y";
/// A longer amount may wrap across lines, since no layout has room for the largest amounts.
const UNBROKEN_CHARACTERS_MAX: usize = 14;

/// What the colour of an alert or a badge conveys.
#[derive(Clone, Copy)]
pub enum Tone {
    Neutral,
    Info,
    Success,
    Warning,
    Danger,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Neutral => "neutral",
            Self::Info => "info",
            Self::Success => "success",
            Self::Warning => "warning",
            Self::Danger => "danger",
        }
    }
}

/// With an empty `title`, the card has no heading.
pub fn card(title: &str, content: Html) -> Html {
    card_with_action(title, html! {}, content)
}

pub fn card_with_action(title: &str, action: Html, content: Html) -> Html {
    html! {
        div.card {
            @if !title.is_empty() { header.heading { h2 { (title) } div.actions { (action) } } }
            (content)
        }
    }
}

/// Renders one section of a page, or its error in its place. A missing scope or an invalid filter then affects only
/// that section, and the rest of the page still shows.
pub fn or_error(part: Result<Html>) -> Html {
    part.unwrap_or_else(|error| error.to_html())
}

pub fn alert(tone: Tone, title: &str, text: &str) -> Html {
    html! { div.alert.(tone.class()) role="alert" { strong { (title) } p { (text) } } }
}

pub fn created_alert(noun: &str, name: &str) -> Html {
    alert(Tone::Success, "Created", &format!("The {noun} “{name}” was created."))
}

pub fn empty_state(title: &str, advice: &str) -> Html {
    html! { div.empty-state { h2 { (title) } p { (advice) } } }
}

/// One labelled value in a description list.
pub struct Detail<'a> {
    label: &'a str,
    value: Html,
}

impl<'a> Detail<'a> {
    pub fn new(label: &'a str, value: impl ToHtml) -> Self {
        Self { label, value: value.to_html() }
    }
}

pub fn description_list<'a>(details: impl IntoIterator<Item = Detail<'a>>) -> Html {
    html! {
        dl.description-list {
            @for detail in details {
                div { dt { (detail.label) } dd { (detail.value) } }
            }
        }
    }
}

/// Renders nothing if there is no metadata.
pub fn metadata_card(metadata: &Metadata) -> Html {
    let entries = metadata.as_ref().and_then(|metadata| metadata.0.as_object());
    let Some(entries) = entries.filter(|entries| !entries.is_empty()) else { return html! {} };
    let details = entries.iter().map(|(key, value)| match value.as_str() {
        Some(text) => Detail::new(key, text),
        None => Detail::new(key, value.to_string()),
    });
    card("Metadata", description_list(details))
}

/// Renders the API's code for the status of a transaction, an account or a delivery, or for an operation's type.
pub fn status_badge(code: &str) -> Html {
    use Tone::{Danger, Neutral, Success, Warning};
    match code {
        "APPROVED" | "CREATED" => badge(Success, "Posted"),
        "PENDING" => badge(Warning, "On hold"),
        "CANCELED" => badge(Neutral, "Cancelled"),
        "NOTED" => badge(Neutral, "Noted"),
        "DEBIT" => badge(Neutral, "Debit"),
        "CREDIT" => badge(Neutral, "Credit"),
        "ON_HOLD" => badge(Warning, "Hold"),
        "RELEASE" => badge(Neutral, "Release"),
        "BLOCKED" => badge(Danger, "Blocked"),
        "OVERDRAWN" => badge(Danger, "Overdrawn"),
        "idle" => badge(Success, "Up to date"),
        "pending" => badge(Warning, "Sending"),
        "failing" => badge(Danger, "Failing"),
        "disabled" => badge(Danger, "Disabled"),
        other => badge(Neutral, other),
    }
}

fn badge(tone: Tone, label: &str) -> Html {
    html! { span.badge.(tone.class()) { (label) } }
}

/// Formats an amount with thousands separators and at least its currency's number of decimals. It never rounds.
pub fn format_amount(amount: impl Into<Total>, asset: &str) -> String {
    let amount = amount.into();
    let sign = if amount < Total::ZERO { "−" } else { "" };
    let text = amount.abs().to_string();
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let decimals = currency::decimals(asset).unwrap_or_default() as usize;
    let whole = groups.join(",");
    let fraction = format!("{fraction:0<decimals$}");
    if fraction.is_empty() { format!("{sign}{whole}") } else { format!("{sign}{whole}.{fraction}") }
}

/// Renders an amount without its asset code, on one line unless it is very long.
pub fn number(amount: impl Into<Total>, asset: &str) -> Html {
    let text = format_amount(amount, asset);
    html! { span.number.long[text.chars().count() > UNBROKEN_CHARACTERS_MAX] { (text) } }
}

/// Renders an amount followed by its asset code.
pub fn money(amount: impl Into<Total>, asset: &str) -> Html {
    html! { span.money { (number(amount, asset)) " " small { (asset) } } }
}

pub fn format_date(request: &PageRequest, time: Time) -> String {
    request.calendar().local(time).format(DATE_FORMAT).to_string()
}

pub fn timestamp(request: &PageRequest, time: Time) -> Html {
    let local = request.calendar().local(time);
    html! {
        time datetime=(time) title=(local.to_rfc3339()) {
            (local.format(DATE_FORMAT)) " " small { (local.format("%H:%M")) }
        }
    }
}

pub fn link(text: impl ToHtml, href: &str) -> Html {
    html! { a href=(href) { (text) } }
}

pub fn link_button(label: &str, href: &str) -> Html {
    html! { a.button href=(href) { (label) } }
}

pub fn primary_button(label: &str) -> Html {
    html! { button.button.primary type="submit" { (label) } }
}

pub fn secondary_button(label: &str) -> Html {
    html! { button.button type="submit" { (label) } }
}

#[cfg(test)]
#[test]
fn amounts_keep_every_digit() {
    for (amount, asset, shown) in [
        ("0", "USD", "0.00"),
        ("-1234.5", "USD", "−1,234.50"),
        ("100000", "JPY", "100,000"),
        ("0.00000001", "BTC", "0.00000001"),
        ("9007199254740993.001", "USD", "9,007,199,254,740,993.001"),
    ] {
        assert_eq!(format_amount(amount.parse::<Total>().unwrap(), asset), shown);
    }
}
