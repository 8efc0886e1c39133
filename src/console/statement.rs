//! The statement of one balance of an account, over a period.

use chrono::{Days, NaiveDate};
use maud::{Html, html};
use poem::Response;

use super::download::CsvDownload;
use super::error::Result;
use super::model::Statement;
use super::query::QueryPairs;
use super::request::PageRequest;
use super::ui::Column::{Number, Text, WideText};
use super::ui::{Detail, PagerLink};
use super::{transactions, ui};
use crate::posting::{DEFAULT_KEY, MIRROR_KEY};
use crate::values::{Time, Total};

const FILTERS: [&str; 3] = ["start_date", "end_date", "balance_key"];
const DEFAULT_PERIOD: Days = Days::new(31);

/// Writes the default period and balance into the request's fields, so that the form, the page and the CSV file all use
/// the same values.
pub fn normalize_filters(request: &mut PageRequest) -> Result<()> {
    let end = request.date_field("end_date")?.unwrap_or_else(|| request.calendar().day_of(Time::now()).0);
    let month_before = NaiveDate::max(end - DEFAULT_PERIOD, Time::FIRST.0.date_naive());
    let start = request.date_field("start_date")?.unwrap_or(month_before);
    request.set_field("start_date", start);
    request.set_field("end_date", end);

    // The `overdraft` balance shows a debt as a positive amount, which looks like funds. The default balance is shown
    // in its place, where a debt is negative.
    let key = request.field("balance_key").to_lowercase();
    request.set_field("balance_key", if key.is_empty() || key == MIRROR_KEY { DEFAULT_KEY } else { &key });
    Ok(())
}

/// Reads a page of the statement for the request's filters. Parameters in `query` override them.
pub async fn read(request: &PageRequest, query: &QueryPairs<'_>) -> Result<Statement> {
    let id = request.entity_id.to_string();
    let mut full_query = request.field_pairs(&FILTERS);
    full_query.push(("account_id", &id));
    full_query.extend_from_slice(query);
    request.get("reports/statement", &full_query).await
}

pub fn csv_download(request: &PageRequest) -> CsvDownload {
    let page = format!("accounts/{}", request.entity_id);
    CsvDownload { file: format!("{page}/statement.csv"), page, fields: &FILTERS }
}

pub async fn download(mut request: PageRequest) -> Result<Response> {
    normalize_filters(&mut request)?;
    let csv = csv_download(&request);
    if csv.is_page_stale(&request) {
        return csv.redirect_via_page(&request);
    }
    let id = request.entity_id.to_string();
    let mut query = request.field_pairs(&FILTERS);
    query.push(("account_id", &id));
    request.download_csv("reports/statement", &query, "statement").await
}

pub async fn table(request: &PageRequest, asset: &str) -> Result<Html> {
    let statement = read(request, &[("cursor", request.field("cursor")), ("limit", "50")]).await?;
    let rows = statement.lines.iter().map(|line| {
        let title = if line.description.is_empty() { "Transaction" } else { &line.description };
        let is_increase = line.change > Total::ZERO;
        [
            ui::timestamp(request, line.date),
            transactions::link_with_date(request, line.transaction_id, title, line.date),
            ui::status_badge(&line.r#type),
            ui::number(&line.amount, asset),
            html! { span.increase[is_increase] { @if is_increase { "+" } (ui::number(&line.change, asset)) } },
            ui::number(&line.balance, asset),
        ]
    });
    let columns =
        [WideText("Date"), Text("Description"), Text("Type"), Number("Amount"), Number("Change"), Number("Balance")];
    let period = format!(
        "{} to {}",
        ui::format_date(request, statement.start_date),
        ui::format_date(request, statement.end_date)
    );
    // A statement can only be paged forwards. An empty cursor leads back to its first page.
    let is_first_page = request.field("cursor").is_empty();
    let first = PagerLink { label: "First page", value: if is_first_page { None } else { Some(String::new()) } };
    let next = PagerLink { label: "Next", value: statement.next_cursor.clone() };
    Ok(html! {
        (ui::description_list([
            Detail::new("Period", period),
            Detail::new("Opening balance", ui::money(&statement.opening.balance, asset)),
            Detail::new("Closing balance", ui::money(&statement.closing.balance, asset)),
        ]))
        @if statement.lines.is_empty() {
            (ui::empty_state("Nothing moved in this period", "Choose other dates above."))
        } @else {
            (ui::table(columns, rows))
        }
        (ui::pager(request, "cursor", [first, next]))
    })
}
