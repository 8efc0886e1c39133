//! The page of one account: its balances, a chart, its open holds and its statement.

use maud::{Html, html};
use poem::Response;

use super::download::{self, CsvDownload};
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{Account, Balance, ListPage, Transaction};
use super::request::PageRequest;
use super::ui::Column::{Number, Text};
use super::ui::{self, InputKind, SelectOption};
use super::{accounts, chart, history, statement, transactions};
use crate::posting::DEFAULT_KEY;

pub async fn show(mut request: PageRequest) -> Result<Response> {
    statement::normalize_filters(&mut request)?;
    let starts_download = CsvDownload::take_start_flag(&mut request);
    let csv = statement::csv_download(&request);

    let account: Account = request.get(&format!("accounts/{}", request.entity_id), &[]).await?;
    let balances = accounts::balances(&request, &account).await?;
    let asset = &account.asset_code;
    let key = request.field("balance_key");
    let overview = html! {
        div.overview {
            @if let Some(balance) = balances.iter().find(|balance| balance.key == key) {
                (balance_summary(balance, asset))
            }
            (period_form(&request, &balances))
        }
        (ui::or_error(chart(&request, asset).await))
    };
    let open_holds = ui::or_error(open_holds(&request, &account).await);
    let statement = ui::or_error(statement::table(&request, asset).await);
    let content = html! {
        (ui::card("", overview))
        @if balances.len() > 1 { (ui::card("Balances now", balances_table(&request, &balances, asset))) }
        (ui::card("Open holds", open_holds))
        (ui::card_with_action("Statement", csv.button(&request), statement))
        (ui::metadata_card(&account.metadata))
    };
    let named_key = if key == DEFAULT_KEY { "" } else { key };
    let source = [("from", &*account.alias), ("from_balance", named_key)];
    let heading = Heading {
        title: &account.name,
        subtitle: html! {
            (account.alias) " · " (account.r#type)
            @if key != DEFAULT_KEY { " · balance “" (key) "”" }
            @if account.blocked { " " (ui::status_badge("BLOCKED")) }
        },
        actions: html! {
            (ui::link_button("Its transactions", &request.url("transactions", &[("account", &account.alias)])))
            (ui::link_button("Transfer from it", &request.url("transfer", &source)))
        },
    };
    let page = layout::page(&request, heading, content)?;
    Ok(if starts_download { csv.start_after_load(&request, page) } else { page })
}

fn balance_summary(balance: &Balance, asset: &str) -> Html {
    html! {
        dl.balance-summary {
            div {
                dt { @if balance.is_overdrawn() { "Overdrawn now" } @else { "Available now" } }
                dd { (ui::money(balance.net(), asset)) }
            }
            div { dt { "On hold now" } dd { (ui::money(balance.on_hold, asset)) } }
        }
    }
}

fn period_form(request: &PageRequest, balances: &[Balance]) -> Html {
    let mut keys: Vec<&str> = balances.iter().map(|balance| balance.key.as_str()).collect();
    // A deleted balance still has a statement, so the selected key is offered even if the account no longer has it.
    if !keys.contains(&request.field("balance_key")) {
        keys.push(request.field("balance_key"));
    }
    let options: Vec<_> = keys.iter().map(|key| SelectOption::plain(key)).collect();
    html! {
        form.filters id=(download::FORM_ID) autocomplete="off" {
            @if keys != [DEFAULT_KEY] { (ui::select(request, "Balance", "balance_key", &options)) }
            (ui::input(request, "From", "start_date", InputKind::Date, ""))
            (ui::input(request, "To", "end_date", InputKind::Date, ""))
            (ui::secondary_button("Show"))
        }
    }
}

fn balances_table(request: &PageRequest, balances: &[Balance], asset: &str) -> Html {
    let rows = balances.iter().map(|balance| {
        let mut query = request.field_pairs(&["start_date", "end_date"]);
        query.push(("balance_key", &balance.key));
        [
            html! {
                (ui::link(&balance.key, &request.url(&format!("accounts/{}", request.entity_id), &query)))
                @if balance.is_overdrawn() { " " (ui::status_badge("OVERDRAWN")) }
            },
            ui::money(balance.on_hold, asset),
            ui::money(balance.net(), asset),
        ]
    });
    ui::table([Text("Key"), Number("On hold"), Number("Balance")], rows)
}

async fn chart(request: &PageRequest, asset: &str) -> Result<Html> {
    let full_chart_url = request.current_url_with("chart", "wait");
    let wants_every_operation = request.field("chart") == "wait";
    let Some(history) = history::read(request, wants_every_operation).await? else {
        return Ok(html! {
            (ui::empty_state("This chart takes a while", "Choose a shorter period, or wait for it."))
            div.actions { (ui::link_button("Wait for the chart", &full_chart_url)) }
        });
    };
    Ok(html! {
        (chart::render(&history, asset, &request.calendar())?)
        @if let Some(time) = history.daily_after {
            div.overview {
                p.muted {
                    "This period is very busy. After " (ui::timestamp(request, time))
                    ", only the end of each day is drawn."
                }
                (ui::link_button("Draw every operation", &full_chart_url))
            }
        }
    })
}

async fn open_holds(request: &PageRequest, account: &Account) -> Result<Html> {
    let id = account.id.to_string();
    let query = [("account_id", &*id), ("status", "PENDING"), ("sort_order", "desc"), ("limit", "5")];
    let page: ListPage<Transaction> = request.get("transactions", &query).await?;
    let all_holds_url = request.url("transactions", &[("account", &account.alias), ("status", "PENDING")]);
    Ok(html! {
        @if page.items.is_empty() {
            p.muted { "No hold involves this account." }
        } @else {
            (transactions::table(request, &page.items))
        }
        @if page.next_cursor.is_some() { div.actions { (ui::link_button("All open holds", &all_holds_url)) } }
    })
}
