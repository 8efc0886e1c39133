//! One account: what it has, how that came about, and what is held.

use std::time::Duration;

use chrono::{Days, NaiveDate};
use maud::{Markup, Render, html};
use poem::Response;
use poem::http::StatusCode;

use super::failure::{Failure, Result};
use super::layout::{self, Heading};
use super::model::{Account, Page, Statement, Transaction};
use super::ui::Column::{Number, Text, WideText};
use super::ui::{self, Input};
use super::visit::{Pairs, Visit};
use super::{accounts, chart, transactions};
use crate::posting::DEFAULT_KEY;
use crate::values::{Amount, Time};

const PERIOD: [&str; 3] = ["start_date", "end_date", "balance_key"];
const DAYS_SHOWN: Days = Days::new(31);
/// The chart takes a sample of days, so that its cost does not grow with the account's traffic.
const CHART_STEPS_MAX: u64 = 31;
/// A past balance is slow if very many postings were dated back across it, as by a large import.
const CHART_PATIENCE: Duration = Duration::from_secs(3);

pub async fn show(mut visit: Visit) -> Result<Response> {
    let today = Time::now().0.date_naive();
    visit.default("end_date", today);
    visit.default("start_date", day(&visit, "end_date")? - DAYS_SHOWN);
    visit.default("balance_key", DEFAULT_KEY);

    let account: Account = visit.get(&format!("accounts/{}", visit.id), &[]).await?;
    let balances = accounts::balances(&visit, &account).await?;
    let balance = balances.iter().find(|balance| balance.key == visit.field("balance_key"));
    let keys: Vec<_> = balances.iter().map(|balance| (&*balance.key, &*balance.key)).collect();
    let money = |amount| ui::money(amount, &account.asset_code);
    let overview = html! {
        div.overview {
            @if let Some(balance) = balance {
                dl.figures {
                    div { dt { "Available" } dd { (money(balance.available)) } }
                    div { dt { "On hold" } dd { (money(balance.on_hold)) } }
                    @if balance.overdraft_used != Amount::ZERO {
                        div { dt { "Overdraft used" } dd { (money(balance.overdraft_used)) } }
                    }
                }
            }
            form.filters {
                @if keys.len() > 1 { (ui::select(&visit, "Balance", "balance_key", &keys)) }
                (ui::input(&visit, "From", "start_date", Input::Date, ""))
                (ui::input(&visit, "To", "end_date", Input::Date, ""))
                (ui::quiet_button("Show"))
            }
        }
        (ui::or_failure(history_in_time(&visit).await))
    };
    let csv = visit.link(&format!("accounts/{}/statement.csv", account.id), &visit.fields(&PERIOD));
    let content = html! {
        (ui::card("", overview))
        (ui::card("Open holds", ui::or_failure(holds(&visit, &account).await)))
        (ui::card_with(
            "Statement",
            ui::download_button(&csv),
            ui::or_failure(statement(&visit, &account.asset_code).await),
        ))
        (ui::metadata(&account.metadata))
    };
    let heading = Heading {
        title: &account.name,
        subtitle: html! {
            (account.alias) " · " (account.r#type) @if account.blocked { " " (ui::state("BLOCKED")) }
        },
        actions: html! {
            (ui::link_button("Its transactions", &visit.link("transactions", &[("account", &account.alias)])))
            (ui::link_button("Transfer from it", &visit.link("transfer", &[("from", &account.alias)])))
        },
    };
    layout::page(&visit, heading, content)
}

pub async fn download(visit: Visit) -> Result<Response> {
    let id = visit.id.to_string();
    let query = [visit.fields(&PERIOD), vec![("account_id", &id)]].concat();
    visit.download("reports/statement", &query, "statement").await
}

fn day(visit: &Visit, field: &str) -> Result<NaiveDate> {
    let time = visit.field(field).parse::<Time>();
    let wrong = |_| Failure::new(StatusCode::BAD_REQUEST, "A date must be like 2024-05-06. Choose it again.");
    Ok(time.map_err(wrong)?.0.date_naive())
}

async fn report(visit: &Visit, query: &Pairs<'_>) -> Result<Statement> {
    let id = visit.id.to_string();
    let balance = [("account_id", &*id), ("balance_key", visit.field("balance_key"))];
    visit.get("reports/statement", &[query, &balance].concat()).await
}

async fn history_in_time(visit: &Visit) -> Result<Markup> {
    let patience = if visit.field("chart") == "wait" { Duration::MAX } else { CHART_PATIENCE };
    tokio::time::timeout(patience, history(visit)).await.unwrap_or_else(|_| {
        Ok(html! {
            (ui::empty("This chart takes a while", "Choose a shorter period, or wait for it."))
            div.actions { (ui::link_button("Wait for the chart", &visit.link_with("chart", "wait"))) }
        })
    })
}

/// One statement tells the balance at the end of two days: the one before its start, and its last.
async fn history(visit: &Visit) -> Result<Markup> {
    let (start, end) = (day(visit, "start_date")?, day(visit, "end_date")?);
    let days = (end - start).num_days().try_into().unwrap_or(0).max(1);
    let steps = CHART_STEPS_MAX.min(days);
    let sample: Vec<_> = (0..=steps).rev().map(|step| end - Days::new(days * step / steps)).collect();
    let mut points = Vec::new();
    for pair in sample.chunks(2) {
        let last = pair[pair.len() - 1];
        let first = last.min(pair[0] + Days::new(1));
        let period = [("start_date", &*first.to_string()), ("end_date", &*last.to_string()), ("limit", "1")];
        let Statement { opening, closing, .. } = report(visit, &period).await?;
        points.extend((pair.len() == 2).then_some((pair[0], opening.balance)));
        points.push((last, closing.balance));
    }
    chart::balances(&points)
}

async fn holds(visit: &Visit, account: &Account) -> Result<Markup> {
    let id = account.id.to_string();
    let query = [("account_id", &*id), ("status", "PENDING"), ("sort_order", "desc"), ("limit", "5")];
    let page: Page<Transaction> = visit.get("transactions", &query).await?;
    let all = visit.link("transactions", &[("account", &account.alias), ("status", "PENDING")]);
    Ok(html! {
        @if page.items.is_empty() { p.muted { "No hold involves this account." } }
        @else { (transactions::table(visit, &page.items)) }
        @if page.next_cursor.is_some() { div.actions { (ui::link_button("All open holds", &all)) } }
    })
}

async fn statement(visit: &Visit, asset: &str) -> Result<Markup> {
    let query = [visit.fields(&["start_date", "end_date", "cursor"]), vec![("limit", "50")]].concat();
    let Statement { opening, closing, lines, next_cursor } = report(visit, &query).await?;
    let rows = lines.iter().map(|line| {
        let title = if line.description.is_empty() { "Transaction" } else { &line.description };
        let is_gain = line.change > Amount::ZERO;
        [
            ui::moment(line.date),
            ui::link(title, &visit.link(&format!("transactions/{}", line.transaction_id), &[])),
            ui::state(&line.r#type),
            html! { span.gain[is_gain] { @if is_gain { "+" } (ui::figure(line.change, asset)) } },
            ui::figure(line.balance, asset).render(),
        ]
    });
    let columns = [Text("Date"), Text("Description"), WideText("Type"), Number("Change"), Number("Balance")];
    let first = (!visit.field("cursor").is_empty()).then(String::new);
    Ok(html! {
        (ui::facts([
            ("Opening balance", ui::money(opening.balance, asset)),
            ("Closing balance", ui::money(closing.balance, asset)),
        ]))
        @if lines.is_empty() { (ui::empty("Nothing moved in this period", "Choose other dates above.")) }
        @else { (ui::table(columns, rows)) }
        (ui::pager(visit, "cursor", [("First page", first), ("Next", next_cursor)]))
    })
}
