//! The list of accounts with its search, and the forms that create assets and accounts.

use std::collections::BTreeMap;

use maud::{Html, ToHtml, html};
use poem::Response;
use serde_json::json;
use uuid::Uuid;

use super::api_client::{PAGE_LIMIT, PAGE_SIZE};
use super::confirmation::{self, Confirmation};
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{Account, Asset, Balance, EntityId, ListPage};
use super::query::QueryPairs;
use super::request::PageRequest;
use super::ui::Column::{Number, Text, WideNumber, WideText};
use super::ui::{self, InputKind, SelectOption};
use crate::error::Code;
use crate::posting::{DEFAULT_KEY, MIRROR_KEY};
use crate::values::{Amount, currency};

const ASSET_TYPES: [SelectOption; 4] = [
    SelectOption { value: "currency", label: "Currency" },
    SelectOption { value: "crypto", label: "Crypto" },
    SelectOption { value: "commodity", label: "Commodity" },
    SelectOption { value: "others", label: "Other" },
];

pub async fn list(request: PageRequest) -> Result<Response> {
    let content = html! {
        form.filters role="search" autocomplete="off" {
            (ui::input(&request, "Find an account", "q", InputKind::Optional, "Alias or name"))
            (ui::secondary_button("Search"))
        }
        (search_results(&request).await?)
    };
    let actions = html! {
        (ui::link_button("New asset", &request.url("assets/new", &[])))
        (ui::link_button("New account", &request.url("accounts/new", &[])))
    };
    let heading = Heading { actions, ..Heading::new("Accounts", "What each one has now.") };
    layout::page(&request, heading, ui::card("", content))
}

async fn search_results(request: &PageRequest) -> Result<Html> {
    let search_text = request.field("q");
    let Matches { accounts, has_more } = find_matches(request, search_text).await?;
    let mut rows = Vec::new();
    for account in accounts.values() {
        match balances(request, account).await {
            Ok(balances) => {
                let shown = balances.iter().filter(|balance| balance.key == DEFAULT_KEY || !is_empty(balance));
                rows.extend(shown.map(|balance| row(request, account, Some(balance))));
            }
            // A viewer who may not read balances still gets the accounts.
            Err(error) if error.is(Code::TooLittleScope) => rows.push(row(request, account, None)),
            Err(error) => return Err(error),
        }
    }
    let columns = [Text("Alias"), WideText("Name"), WideText("Type"), WideNumber("On hold"), Number("Balance")];
    Ok(html! {
        @if !rows.is_empty() {
            (ui::table(columns, rows))
        } @else if ui::page_number(request) > 1 {
            (ui::empty_state("No more accounts", "The list ends on an earlier page."))
        } @else if search_text.is_empty() {
            (ui::empty_state(
                "No accounts yet",
                "Start with a new asset, such as USD. Then create accounts that hold it.",
            ))
        } @else {
            (ui::empty_state("No account matches", "Try fewer letters, from the start of its alias or its name."))
        }
        (ui::numbered_pager(request, has_more))
    })
}

/// One page of the accounts that match a search.
#[derive(Default)]
struct Matches {
    accounts: BTreeMap<Uuid, Account>,
    has_more: bool,
}

/// Finds accounts by alias, with or without its `@`, or by name. The API can only combine filters with "and", so this
/// makes one call for each filter and merges the results.
async fn find_matches(request: &PageRequest, search_text: &str) -> Result<Matches> {
    let with_at_sign = format!("@{search_text}");
    let mut filters = vec![("alias", search_text)];
    if !search_text.is_empty() {
        filters.push(("alias", &with_at_sign));
        filters.push(("name", search_text));
    }
    let page_number = ui::page_number(request).to_string();
    let mut matches = Matches::default();
    for filter in filters {
        let page: ListPage<Account> = request.get("accounts", &[filter, PAGE_LIMIT, ("page", &page_number)]).await?;
        matches.has_more |= page.items.len() == PAGE_SIZE;
        matches.accounts.extend(page.items.into_iter().map(|account| (account.id, account)));
    }
    Ok(matches)
}

fn is_empty(balance: &Balance) -> bool {
    balance.net() == Amount::ZERO && balance.on_hold == Amount::ZERO
}

fn row(request: &PageRequest, account: &Account, balance: Option<&Balance>) -> [Html; 5] {
    let key = balance.map_or(DEFAULT_KEY, |balance| &balance.key);
    let money_or_dash = |amount: Option<Amount>| match amount {
        Some(amount) => ui::money(amount, &account.asset_code),
        None => "—".to_html(),
    };
    [
        html! {
            (link(request, account.id, &account.alias, key, &[]))
            @if account.blocked { " " (ui::status_badge("BLOCKED")) }
            @if balance.is_some_and(Balance::is_overdrawn) { " " (ui::status_badge("OVERDRAWN")) }
        },
        account.name.to_html(),
        html! { span.muted { (account.r#type) } },
        money_or_dash(balance.map(|balance| balance.on_hold)),
        money_or_dash(balance.map(Balance::net)),
    ]
}

/// Links to one balance of an account. The text is the alias, plus the balance's key unless that is the default.
pub fn link(request: &PageRequest, id: Uuid, alias: &str, key: &str, query: &QueryPairs) -> Html {
    let named_key = if key == DEFAULT_KEY { "" } else { key };
    let href = request.url(&format!("accounts/{id}"), &[query, &[("balance_key", named_key)]].concat());
    html! {
        a href=(href) {
            (alias)
            @if !named_key.is_empty() { " " small { (named_key) } }
        }
    }
}

/// Reads an account's balances, except the `overdraft` balance. That one only mirrors what the others owe, as a
/// positive amount that a viewer would mistake for funds.
pub async fn balances(request: &PageRequest, account: &Account) -> Result<Vec<Balance>> {
    let mut balances: Vec<Balance> = request.get_all(&format!("accounts/{}/balances", account.id), &[]).await?;
    balances.retain(|balance| balance.key != MIRROR_KEY);
    Ok(balances)
}

pub async fn by_alias(request: &PageRequest, alias: &str) -> Result<Account> {
    let segment = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let path = match alias.strip_prefix("@external/") {
        Some(code) => format!("accounts/external/{}", segment(code)),
        None => format!("accounts/alias/{}", segment(alias)),
    };
    request.get(&path, &[]).await
}

pub async fn asset_form(request: PageRequest) -> Result<Response> {
    let form = html! {
        form.fields method="post" {
            (ui::input(&request, "Code", "code", InputKind::Required, "USD"))
            (ui::input(&request, "Name", "name", InputKind::Required, "US dollar"))
            (ui::select(&request, "Type", "type", &ASSET_TYPES))
            (ui::primary_button("Create asset"))
        }
    };
    let heading = Heading::new("New asset", "A unit to count in. Money enters through its external account.");
    layout::page(&request, heading, ui::card("", form))
}

/// A currency gets its ISO 4217 number of decimals as its scale. The API rejects a second asset with the same code, so
/// submitting the form twice cannot create two.
pub async fn create_asset(request: PageRequest) -> Result<Response> {
    let code = request.field("code");
    let asset_type = request.field("type");
    let mut body = json!({"code": code, "name": request.field("name"), "type": asset_type});
    if asset_type == "currency"
        && let Some(decimals) = currency::decimals(code)
    {
        body["scale"] = decimals.into();
    }
    let asset: Asset = request.post("assets", body).await?;
    let fallback = ui::created_alert("asset", &asset.code);
    confirmation::show(&request, Confirmation { page: "", required_api_paths: &["accounts"], fallback }).await
}

pub async fn account_form(request: PageRequest) -> Result<Response> {
    let assets: Vec<Asset> = request.get_all("assets", &[]).await?;
    let codes: Vec<_> = assets.iter().map(|asset| SelectOption::plain(&asset.code)).collect();
    let content = html! {
        @if codes.is_empty() {
            (ui::empty_state("This ledger has no asset", "An account holds one asset, so that comes first."))
            div.actions { (ui::link_button("New asset", &request.url("assets/new", &[]))) }
        } @else {
            form.fields method="post" {
                (ui::input(&request, "Alias", "alias", InputKind::Required, "@wallet"))
                (ui::input(&request, "Name", "name", InputKind::Optional, "Optional"))
                (ui::input(&request, "Type", "type", InputKind::Required, "deposit"))
                (ui::select(&request, "Asset", "asset", &codes))
                (ui::primary_button("Create account"))
            }
        }
    };
    layout::page(&request, Heading::new("New account", "Transfers name it by its alias."), ui::card("", content))
}

/// The API allows an account without an alias, but the form requires one: aliases are unique, so submitting the form
/// twice cannot create two accounts.
pub async fn create_account(request: PageRequest) -> Result<Response> {
    let alias = request.required_field("alias", "alias")?;
    let body = json!({
        "alias": alias,
        "name": request.field("name"),
        "type": request.field("type"),
        "assetCode": request.field("asset"),
    });
    let EntityId { id } = request.post("accounts", body).await?;
    let page = format!("accounts/{id}");
    let balances = format!("{page}/balances");
    let fallback = ui::created_alert("account", alias);
    confirmation::show(&request, Confirmation { page: &page, required_api_paths: &[&page, &balances], fallback }).await
}
