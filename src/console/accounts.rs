//! Finding accounts, and creating them and their assets.

use std::collections::BTreeMap;

use maud::{Markup, Render, html};
use poem::Response;
use serde_json::json;
use uuid::Uuid;

use super::calls::{LIMIT, PAGE_SIZE};
use super::confirmation::{self, Confirmation};
use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Account, Asset, Balance, Created, Page};
use super::query::Pairs;
use super::ui::Column::{Number, Text, WideNumber, WideText};
use super::ui::{self, Input};
use super::visit::Visit;
use crate::error::Code;
use crate::posting::{DEFAULT_KEY, MIRROR_KEY};
use crate::values::{Amount, currency};

const ASSET_TYPES: [(&str, &str); 4] =
    [("currency", "Currency"), ("crypto", "Crypto"), ("commodity", "Commodity"), ("others", "Other")];

pub async fn list(visit: Visit) -> Result<Response> {
    let content = html! {
        form.filters role="search" autocomplete="off" {
            (ui::input(&visit, "Find an account", "q", Input::Optional, "Alias or name"))
            (ui::quiet_button("Search"))
        }
        (found(&visit).await?)
    };
    let actions = html! {
        (ui::link_button("New asset", &visit.link("assets/new", &[])))
        (ui::link_button("New account", &visit.link("accounts/new", &[])))
    };
    let heading = Heading { actions, ..Heading::new("Accounts", "What each one has now.") };
    layout::page(&visit, heading, ui::card("", content))
}

/// The API's filters must all match, so each way to match is a list of its own.
async fn found(visit: &Visit) -> Result<Markup> {
    let (wanted, with_at) = (visit.field("q"), format!("@{}", visit.field("q")));
    let filters = [("alias", wanted), ("alias", &with_at), ("name", wanted)];
    let (mut accounts, mut has_more) = (BTreeMap::new(), false);
    let number = ui::page_number(visit).to_string();
    for &filter in &filters[..if wanted.is_empty() { 1 } else { filters.len() }] {
        let page: Page<Account> = visit.get("accounts", &[filter, LIMIT, ("page", &number)]).await?;
        has_more |= page.items.len() == PAGE_SIZE;
        accounts.extend(page.items.into_iter().map(|account| (account.id, account)));
    }
    let mut rows = Vec::new();
    for account in accounts.values() {
        match balances(visit, account).await {
            Ok(balances) => {
                let shown = balances.iter().filter(|balance| balance.key == DEFAULT_KEY || !is_empty(balance));
                rows.extend(shown.map(|balance| row(visit, account, Some(balance))));
            }
            // A viewer who may not read balances still gets the accounts.
            Err(failure) if failure.is(Code::TooLittleScope) => rows.push(row(visit, account, None)),
            Err(failure) => return Err(failure),
        }
    }
    let columns = [Text("Alias"), WideText("Name"), WideText("Type"), WideNumber("On hold"), Number("Balance")];
    Ok(html! {
        @if !rows.is_empty() {
            (ui::table(columns, rows))
        } @else if ui::page_number(visit) > 1 {
            (ui::empty("No more accounts", "The list ends on an earlier page."))
        } @else if wanted.is_empty() {
            (ui::empty("No accounts yet", "Start with a new asset, such as USD. Then create accounts that hold it."))
        } @else {
            (ui::empty("No account matches", "Try fewer letters, from the start of its alias or its name."))
        }
        (ui::numbered_pager(visit, has_more))
    })
}

fn is_empty(balance: &Balance) -> bool {
    balance.net() == Amount::ZERO && balance.on_hold == Amount::ZERO
}

fn row(visit: &Visit, account: &Account, balance: Option<&Balance>) -> [Markup; 5] {
    let key = balance.map_or(DEFAULT_KEY, |balance| &balance.key);
    let shown =
        |amount: Option<_>| amount.map_or_else(|| "—".render(), |amount| ui::money(amount, &account.asset_code));
    [
        html! {
            (link(visit, account.id, &account.alias, key, &[]))
            @if account.blocked { " " (ui::state("BLOCKED")) }
            @if balance.is_some_and(Balance::is_overdrawn) { " " (ui::state("OVERDRAWN")) }
        },
        account.name.render(),
        html! { span.muted { (account.r#type) } },
        shown(balance.map(|balance| balance.on_hold)),
        shown(balance.map(Balance::net)),
    ]
}

/// Names one balance of an account, and leads to that balance.
pub fn link(visit: &Visit, id: Uuid, alias: &str, key: &str, query: &Pairs) -> Markup {
    let named_key = if key == DEFAULT_KEY { "" } else { key };
    let href = visit.link(&format!("accounts/{id}"), &[query, &[("balance_key", named_key)]].concat());
    html! { a href=(href) { (alias) @if !named_key.is_empty() { " " small { (named_key) } } } }
}

/// Leaves out the mirror, which repeats what the other balances owe and would read as funds.
pub async fn balances(visit: &Visit, account: &Account) -> Result<Vec<Balance>> {
    let mut balances: Vec<Balance> = visit.get_all(&format!("accounts/{}/balances", account.id), &[]).await?;
    balances.retain(|balance| balance.key != MIRROR_KEY);
    Ok(balances)
}

pub async fn by_alias(visit: &Visit, alias: &str) -> Result<Account> {
    let segment = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let path = match alias.strip_prefix("@external/") {
        Some(code) => format!("accounts/external/{}", segment(code)),
        None => format!("accounts/alias/{}", segment(alias)),
    };
    visit.get(&path, &[]).await
}

pub async fn asset_form(visit: Visit) -> Result<Response> {
    let form = html! {
        form.fields method="post" {
            (ui::input(&visit, "Code", "code", Input::Required, "USD"))
            (ui::input(&visit, "Name", "name", Input::Required, "US dollar"))
            (ui::select(&visit, "Type", "type", &ASSET_TYPES))
            (ui::button("Create asset"))
        }
    };
    let heading = Heading::new("New asset", "A unit to count in. Money enters through its external account.");
    layout::page(&visit, heading, ui::card("", form))
}

/// A currency is counted in its minor unit. The API refuses a second asset of a code, so the form cannot make two.
pub async fn create_asset(visit: Visit) -> Result<Response> {
    let [code, name, kind] = ["code", "name", "type"].map(|name| visit.field(name));
    let mut body = json!({"code": code, "name": name, "type": kind});
    if kind == "currency"
        && let Some(decimals) = currency::decimals(code)
    {
        body["scale"] = decimals.into();
    }
    let asset: Asset = visit.post("assets", body).await?;
    let answer = ui::created("asset", &asset.code);
    confirmation::show(&visit, Confirmation { page: "", needs: &["accounts"], answer }).await
}

pub async fn account_form(visit: Visit) -> Result<Response> {
    let assets: Vec<Asset> = visit.get_all("assets", &[]).await?;
    let codes = Vec::from_iter(assets.iter().map(|asset| (&*asset.code, &*asset.code)));
    let content = html! {
        @if codes.is_empty() {
            (ui::empty("This ledger has no asset", "An account holds one asset, so that comes first."))
            div.actions { (ui::link_button("New asset", &visit.link("assets/new", &[]))) }
        } @else {
            form.fields method="post" {
                (ui::input(&visit, "Alias", "alias", Input::Required, "@wallet"))
                (ui::input(&visit, "Name", "name", Input::Optional, "Optional"))
                (ui::input(&visit, "Type", "type", Input::Required, "deposit"))
                (ui::select(&visit, "Asset", "asset", &codes))
                (ui::button("Create account"))
            }
        }
    };
    layout::page(&visit, Heading::new("New account", "Transfers name it by its alias."), ui::card("", content))
}

/// The API refuses a second account of an alias, so with one the form cannot make two.
pub async fn create_account(visit: Visit) -> Result<Response> {
    let alias = visit.required("alias", "alias")?;
    let [name, kind, asset] = ["name", "type", "asset"].map(|name| visit.field(name));
    let body = json!({"alias": alias, "name": name, "type": kind, "assetCode": asset});
    let Created { id } = visit.post("accounts", body).await?;
    let page = format!("accounts/{id}");
    let needs = [&*page, &format!("{page}/balances")];
    confirmation::show(&visit, Confirmation { page: &page, needs: &needs, answer: ui::created("account", alias) }).await
}
