//! The statement of one balance of an account, over a period.

use chrono::{Days, NaiveDate};
use maud::{Markup, html};
use poem::Response;

use super::download::Download;
use super::failure::Result;
use super::model::Statement;
use super::query::Pairs;
use super::ui::Column::{Number, Text, WideText};
use super::ui::{Detail, PagerLink};
use super::visit::Visit;
use super::{transactions, ui};
use crate::posting::{DEFAULT_KEY, MIRROR_KEY};
use crate::values::{Time, Total};

const FIELDS: [&str; 3] = ["start_date", "end_date", "balance_key"];
const DAYS_SHOWN: Days = Days::new(31);

/// Writes the default period and balance into the request's fields, so that the form, the page and the CSV file all use
/// the same values.
pub fn choose(visit: &mut Visit) -> Result<()> {
    let end = visit.date("end_date")?.unwrap_or_else(|| Time::now().0.date_naive());
    let month_before = NaiveDate::max(end - DAYS_SHOWN, Time::FIRST.0.date_naive());
    let start = visit.date("start_date")?.unwrap_or(month_before);
    visit.set("start_date", start);
    visit.set("end_date", end);

    // The `overdraft` balance shows a debt as a positive amount, which looks like funds. The default balance is shown
    // in its place, where a debt is negative.
    let key = visit.field("balance_key").to_lowercase();
    visit.set("balance_key", if key.is_empty() || key == MIRROR_KEY { DEFAULT_KEY } else { &key });
    Ok(())
}

/// Reads a page of the statement for the request's filters. Parameters in `query` override them.
pub async fn read(visit: &Visit, query: &Pairs<'_>) -> Result<Statement> {
    let id = visit.id.to_string();
    let mut full_query = visit.fields(&FIELDS);
    full_query.push(("account_id", &id));
    full_query.extend_from_slice(query);
    visit.get("reports/statement", &full_query).await
}

pub fn file(visit: &Visit) -> Download {
    let page = format!("accounts/{}", visit.id);
    Download { file: format!("{page}/statement.csv"), page, fields: &FIELDS }
}

pub async fn download(mut visit: Visit) -> Result<Response> {
    choose(&mut visit)?;
    let file = file(&visit);
    if file.is_page_behind(&visit) {
        return file.by_way_of_page(&visit);
    }
    let id = visit.id.to_string();
    let mut query = visit.fields(&FIELDS);
    query.push(("account_id", &id));
    visit.download("reports/statement", &query, "statement").await
}

pub async fn table(visit: &Visit, asset: &str) -> Result<Markup> {
    let statement = read(visit, &[("cursor", visit.field("cursor")), ("limit", "50")]).await?;
    let rows = statement.lines.iter().map(|line| {
        let title = if line.description.is_empty() { "Transaction" } else { &line.description };
        let is_gain = line.change > Total::ZERO;
        [
            ui::moment(line.date),
            transactions::dated_link(visit, line.transaction_id, title, line.date),
            ui::state(&line.r#type),
            ui::number(&line.amount, asset),
            html! { span.gain[is_gain] { @if is_gain { "+" } (ui::number(&line.change, asset)) } },
            ui::number(&line.balance, asset),
        ]
    });
    let columns =
        [WideText("Date"), Text("Description"), Text("Type"), Number("Amount"), Number("Change"), Number("Balance")];
    let period = format!("{} to {}", ui::day(statement.start_date), ui::day(statement.end_date));
    // A statement can only be paged forwards. An empty cursor leads back to its first page.
    let is_first_page = visit.field("cursor").is_empty();
    let first = PagerLink { label: "First page", value: if is_first_page { None } else { Some(String::new()) } };
    let next = PagerLink { label: "Next", value: statement.next_cursor.clone() };
    Ok(html! {
        (ui::facts([
            Detail::new("Period", period),
            Detail::new("Opening balance", ui::money(&statement.opening.balance, asset)),
            Detail::new("Closing balance", ui::money(&statement.closing.balance, asset)),
        ]))
        @if statement.lines.is_empty() {
            (ui::empty("Nothing moved in this period", "Choose other dates above."))
        } @else {
            (ui::table(columns, rows))
        }
        (ui::pager(visit, "cursor", [first, next]))
    })
}
