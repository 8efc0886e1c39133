//! The page of one account: its balances, a chart, its open holds and its statement.

use maud::{Markup, html};
use poem::Response;

use super::download::{self, Download};
use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Account, Balance, Page, Transaction};
use super::ui::Column::{Number, Text};
use super::ui::{self, Input, SelectOption};
use super::visit::Visit;
use super::{accounts, chart, history, statement, transactions};
use crate::posting::DEFAULT_KEY;

pub async fn show(mut visit: Visit) -> Result<Response> {
    statement::choose(&mut visit)?;
    let starts_download = Download::take_start(&mut visit);
    let file = statement::file(&visit);

    let account: Account = visit.get(&format!("accounts/{}", visit.id), &[]).await?;
    let balances = accounts::balances(&visit, &account).await?;
    let asset = &account.asset_code;
    let key = visit.field("balance_key");
    let overview = html! {
        div.overview {
            @if let Some(balance) = balances.iter().find(|balance| balance.key == key) { (headline(balance, asset)) }
            (period_form(&visit, &balances))
        }
        (ui::or_failure(chart(&visit, asset).await))
    };
    let holds = ui::or_failure(holds(&visit, &account).await);
    let statement = ui::or_failure(statement::table(&visit, asset).await);
    let content = html! {
        (ui::card("", overview))
        @if balances.len() > 1 { (ui::card("Balances now", every_balance(&visit, &balances, asset))) }
        (ui::card("Open holds", holds))
        (ui::card_with("Statement", file.button(&visit), statement))
        (ui::metadata(&account.metadata))
    };
    let named_key = if key == DEFAULT_KEY { "" } else { key };
    let source = [("from", &*account.alias), ("from_balance", named_key)];
    let heading = Heading {
        title: &account.name,
        subtitle: html! {
            (account.alias) " · " (account.r#type)
            @if key != DEFAULT_KEY { " · balance “" (key) "”" }
            @if account.blocked { " " (ui::state("BLOCKED")) }
        },
        actions: html! {
            (ui::link_button("Its transactions", &visit.link("transactions", &[("account", &account.alias)])))
            (ui::link_button("Transfer from it", &visit.link("transfer", &source)))
        },
    };
    let page = layout::page(&visit, heading, content)?;
    Ok(if starts_download { file.start_from(&visit, page) } else { page })
}

fn headline(balance: &Balance, asset: &str) -> Markup {
    html! {
        dl.figures {
            div {
                dt { @if balance.is_overdrawn() { "Overdrawn now" } @else { "Available now" } }
                dd { (ui::money(balance.net(), asset)) }
            }
            div { dt { "On hold now" } dd { (ui::money(balance.on_hold, asset)) } }
        }
    }
}

fn period_form(visit: &Visit, balances: &[Balance]) -> Markup {
    let mut keys: Vec<&str> = balances.iter().map(|balance| balance.key.as_str()).collect();
    // A deleted balance still has a statement, so the selected key is offered even if the account no longer has it.
    if !keys.contains(&visit.field("balance_key")) {
        keys.push(visit.field("balance_key"));
    }
    let options: Vec<_> = keys.iter().map(|key| SelectOption::plain(key)).collect();
    html! {
        form.filters id=(download::FORM) autocomplete="off" {
            @if keys != [DEFAULT_KEY] { (ui::select(visit, "Balance", "balance_key", &options)) }
            (ui::input(visit, "From", "start_date", Input::Date, ""))
            (ui::input(visit, "To", "end_date", Input::Date, ""))
            (ui::quiet_button("Show"))
        }
    }
}

fn every_balance(visit: &Visit, balances: &[Balance], asset: &str) -> Markup {
    let rows = balances.iter().map(|balance| {
        let mut query = visit.fields(&["start_date", "end_date"]);
        query.push(("balance_key", &balance.key));
        [
            html! {
                (ui::link(&balance.key, &visit.link(&format!("accounts/{}", visit.id), &query)))
                @if balance.is_overdrawn() { " " (ui::state("OVERDRAWN")) }
            },
            ui::money(balance.on_hold, asset),
            ui::money(balance.net(), asset),
        ]
    });
    ui::table([Text("Key"), Number("On hold"), Number("Balance")], rows)
}

async fn chart(visit: &Visit, asset: &str) -> Result<Markup> {
    let every_operation = visit.link_with("chart", "wait");
    let wants_every_operation = visit.field("chart") == "wait";
    let Some(history) = history::read(visit, wants_every_operation).await? else {
        return Ok(html! {
            (ui::empty("This chart takes a while", "Choose a shorter period, or wait for it."))
            div.actions { (ui::link_button("Wait for the chart", &every_operation)) }
        });
    };
    Ok(html! {
        (chart::balances(&history, asset)?)
        @if let Some(time) = history.daily_after {
            div.overview {
                p.muted { "This period is very busy. After " (ui::moment(time)) ", only the end of each day is drawn." }
                (ui::link_button("Draw every operation", &every_operation))
            }
        }
    })
}

async fn holds(visit: &Visit, account: &Account) -> Result<Markup> {
    let id = account.id.to_string();
    let query = [("account_id", &*id), ("status", "PENDING"), ("sort_order", "desc"), ("limit", "5")];
    let page: Page<Transaction> = visit.get("transactions", &query).await?;
    let all = visit.link("transactions", &[("account", &account.alias), ("status", "PENDING")]);
    Ok(html! {
        @if page.items.is_empty() {
            p.muted { "No hold involves this account." }
        } @else {
            (transactions::table(visit, &page.items))
        }
        @if page.next_cursor.is_some() { div.actions { (ui::link_button("All open holds", &all)) } }
    })
}
