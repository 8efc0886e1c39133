//! Searching transactions.

use maud::{Markup, html};
use poem::Response;
use uuid::Uuid;

use super::accounts;
use super::calls::LIMIT;
use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Page, Transaction};
use super::ui::Column::{Number, Text, WideText};
use super::ui::{self, Input, SelectOption};
use super::visit::Visit;
use crate::values::Time;

const STATUSES: [SelectOption; 5] = [
    SelectOption { value: "", label: "Any" },
    SelectOption { value: "APPROVED", label: "Posted" },
    SelectOption { value: "PENDING", label: "On hold" },
    SelectOption { value: "CANCELED", label: "Cancelled" },
    SelectOption { value: "NOTED", label: "Noted" },
];

pub async fn search(mut visit: Visit) -> Result<Response> {
    if let Ok(id) = visit.field("match").parse::<Uuid>() {
        return visit.redirect(&format!("transactions/{id}"), &[]);
    }
    let results = found(&mut visit).await;
    let content = html! {
        form.filters.many role="search" autocomplete="off" {
            (ui::input(&visit, "Account", "account", Input::Optional, "Its alias"))
            (ui::input(&visit, "Metadata or id", "match", Input::Optional, "key=value"))
            (ui::select(&visit, "Status", "status", &STATUSES))
            (ui::input(&visit, "At least", "min_amount", Input::Optional, "Amount"))
            (ui::input(&visit, "At most", "max_amount", Input::Optional, "Amount"))
            (ui::input(&visit, "From", "start_date", Input::Date, ""))
            (ui::input(&visit, "To", "end_date", Input::Date, ""))
            (ui::quiet_button("Search"))
        }
        (ui::or_failure(results))
    };
    layout::page(&visit, Heading::new("Transactions", "Last posted first. Times are UTC."), ui::card("", content))
}

async fn found(visit: &mut Visit) -> Result<Markup> {
    visit.date("start_date")?;
    visit.date("end_date")?;
    let account_id = match visit.field("account") {
        "" => String::new(),
        alias => accounts::by_alias(visit, alias).await?.id.to_string(),
    };
    let metadata_parameter;
    let mut query = visit.fields(&["status", "min_amount", "max_amount", "cursor"]);
    query.push(("account_id", &account_id));

    match visit.field("match").split_once('=') {
        Some((key, value)) if !key.is_empty() && !value.is_empty() => {
            metadata_parameter = format!("metadata.{}", key.trim());
            query.push((&metadata_parameter, value.trim()));
        }
        None if visit.field("match").is_empty() => {}
        _ => {
            let advice = "Write metadata as key=value, such as order=1042.";
            return Ok(ui::empty("That is neither metadata nor an id", advice));
        }
    }

    // The API takes both dates or neither, so a missing one becomes the earliest or the latest date there is.
    let start = visit.field("start_date");
    let end = visit.field("end_date");
    if !start.is_empty() || !end.is_empty() {
        query.push(("start_date", if start.is_empty() { "0001-01-01" } else { start }));
        query.push(("end_date", if end.is_empty() { "9999-12-31" } else { end }));
    }

    let is_filtered = query.iter().any(|(_, value)| !value.is_empty());
    query.extend([("sort_order", "desc"), LIMIT]);

    let page: Page<Transaction> = visit.get("transactions", &query).await?;
    Ok(html! {
        @if !page.items.is_empty() {
            (table(visit, &page.items))
        } @else if is_filtered {
            (ui::empty("No transaction matches", "Widen the search, or clear a filter."))
        } @else {
            (ui::empty("No transactions yet", "Post the first one under Transfer, from an external account."))
        }
        (ui::cursor_pager(visit, &page))
    })
}

pub fn table(visit: &Visit, transactions: &[Transaction]) -> Markup {
    let rows = transactions.iter().map(|transaction| {
        [
            ui::moment(transaction.created_at),
            dated_link(visit, transaction.id, &title(transaction), transaction.created_at),
            html! { span.muted { (side(&transaction.source)) " → " (side(&transaction.destination)) } },
            ui::state(&transaction.status.code),
            ui::money(transaction.amount, &transaction.asset_code),
        ]
    });
    ui::table([WideText("Date"), Text("Description"), WideText("Accounts"), Text("Status"), Number("Amount")], rows)
}

/// Links to a transaction. On a narrow screen, where tables hide their date column, the date is shown below the link.
pub fn dated_link(visit: &Visit, id: Uuid, title: &str, date: Time) -> Markup {
    html! {
        (ui::link(title, &visit.link(&format!("transactions/{id}"), &[])))
        small.for-narrow { (ui::moment(date)) }
    }
}

/// Shortens a list of aliases to the first one and a count of the others, such as `@alice +2`.
pub fn side(aliases: &[String]) -> String {
    match aliases {
        [] => String::new(),
        [only] => only.clone(),
        [first, more @ ..] => format!("{first} +{}", more.len()),
    }
}

pub fn title(transaction: &Transaction) -> String {
    match (&*transaction.description, transaction.parent_transaction_id) {
        ("", None) => "Transaction".into(),
        ("", Some(_)) => "Refund".into(),
        (description, None) => description.into(),
        (description, Some(_)) => format!("Refund: {description}"),
    }
}
