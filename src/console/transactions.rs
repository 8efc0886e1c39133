//! Searching transactions.

use maud::{Html, html};
use poem::Response;
use uuid::Uuid;

use super::accounts;
use super::api_client::PAGE_LIMIT;
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{ListPage, Transaction};
use super::request::PageRequest;
use super::ui::Column::{Number, Text, WideText};
use super::ui::{self, InputKind, SelectOption};
use crate::values::Time;

const STATUSES: [SelectOption; 5] = [
    SelectOption { value: "", label: "Any" },
    SelectOption { value: "APPROVED", label: "Posted" },
    SelectOption { value: "PENDING", label: "On hold" },
    SelectOption { value: "CANCELED", label: "Cancelled" },
    SelectOption { value: "NOTED", label: "Noted" },
];

pub async fn search(mut request: PageRequest) -> Result<Response> {
    if let Ok(id) = request.field("match").parse::<Uuid>() {
        return request.redirect(&format!("transactions/{id}"), &[]);
    }
    let results = search_results(&mut request).await;
    let content = html! {
        form.filters.many role="search" autocomplete="off" {
            (ui::input(&request, "Account", "account", InputKind::Optional, "Its alias"))
            (ui::input(&request, "Metadata or id", "match", InputKind::Optional, "key=value"))
            (ui::select(&request, "Status", "status", &STATUSES))
            (ui::input(&request, "At least", "min_amount", InputKind::Optional, "Amount"))
            (ui::input(&request, "At most", "max_amount", InputKind::Optional, "Amount"))
            (ui::input(&request, "From", "start_date", InputKind::Date, ""))
            (ui::input(&request, "To", "end_date", InputKind::Date, ""))
            (ui::secondary_button("Search"))
        }
        (ui::or_error(results))
    };
    let subtitle = format!("Last posted first. Times are {}.", request.calendar().zone);
    layout::page(&request, Heading::new("Transactions", &subtitle), ui::card("", content))
}

async fn search_results(request: &mut PageRequest) -> Result<Html> {
    request.date_field("start_date")?;
    request.date_field("end_date")?;
    let account_id = match request.field("account") {
        "" => String::new(),
        alias => accounts::by_alias(request, alias).await?.id.to_string(),
    };
    let metadata_parameter;
    let mut query = request.field_pairs(&["status", "min_amount", "max_amount", "cursor"]);
    query.push(("account_id", &account_id));

    match request.field("match").split_once('=') {
        Some((key, value)) if !key.is_empty() && !value.is_empty() => {
            metadata_parameter = format!("metadata.{}", key.trim());
            query.push((&metadata_parameter, value.trim()));
        }
        None if request.field("match").is_empty() => {}
        _ => {
            let advice = "Write metadata as key=value, such as order=1042.";
            return Ok(ui::empty_state("That is neither metadata nor an id", advice));
        }
    }

    // The API takes both dates or neither, so a missing one becomes the earliest or the latest date there is.
    let start = request.field("start_date");
    let end = request.field("end_date");
    if !start.is_empty() || !end.is_empty() {
        query.push(("start_date", if start.is_empty() { "0001-01-01" } else { start }));
        query.push(("end_date", if end.is_empty() { "9999-12-31" } else { end }));
    }

    let is_filtered = query.iter().any(|(_, value)| !value.is_empty());
    query.extend([("sort_order", "desc"), PAGE_LIMIT]);

    let page: ListPage<Transaction> = request.get("transactions", &query).await?;
    Ok(html! {
        @if !page.items.is_empty() {
            (table(request, &page.items))
        } @else if is_filtered {
            (ui::empty_state("No transaction matches", "Widen the search, or clear a filter."))
        } @else {
            (ui::empty_state("No transactions yet", "Post the first one under Transfer, from an external account."))
        }
        (ui::cursor_pager(request, &page))
    })
}

pub fn table(request: &PageRequest, transactions: &[Transaction]) -> Html {
    let rows = transactions.iter().map(|transaction| {
        let source = summarize_aliases(&transaction.source);
        let destination = summarize_aliases(&transaction.destination);
        [
            ui::timestamp(request, transaction.created_at),
            link_with_date(request, transaction.id, &title(transaction), transaction.created_at),
            html! { span.muted { (source) " → " (destination) } },
            ui::status_badge(&transaction.status.code),
            ui::money(transaction.amount, &transaction.asset_code),
        ]
    });
    ui::table([WideText("Date"), Text("Description"), WideText("Accounts"), Text("Status"), Number("Amount")], rows)
}

/// Links to a transaction. On a narrow screen, where tables hide their date column, the date is shown below the link.
pub fn link_with_date(request: &PageRequest, id: Uuid, title: &str, date: Time) -> Html {
    html! {
        (ui::link(title, &request.url(&format!("transactions/{id}"), &[])))
        small.for-narrow { (ui::timestamp(request, date)) }
    }
}

/// Shortens a list of aliases to the first one and a count of the others, such as `@alice +2`.
pub fn summarize_aliases(aliases: &[String]) -> String {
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
