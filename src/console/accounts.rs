//! Finding accounts, and creating them and their assets.

use std::collections::BTreeMap;

use maud::{Markup, Render, html};
use poem::Response;
use serde_json::json;

use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Account, Asset, Balance, Created, Page};
use super::ui::Column::{Number, Text, WideNumber, WideText};
use super::ui::{self, Input};
use super::visit::Visit;
use crate::posting::DEFAULT_KEY;

const ASSET_TYPES: [(&str, &str); 4] =
    [("currency", "Currency"), ("crypto", "Crypto"), ("commodity", "Commodity"), ("others", "Other")];

pub async fn list(visit: Visit) -> Result<Response> {
    let content = html! {
        form.filters role="search" {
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
    for &filter in &filters[..if wanted.is_empty() { 1 } else { filters.len() }] {
        let page: Page<Account> = visit.get("accounts", &[filter, ui::LIMIT, ("page", visit.field("page"))]).await?;
        has_more |= page.items.len() == ui::PAGE_SIZE;
        accounts.extend(page.items.into_iter().map(|account| (account.id, account)));
    }
    let mut rows = Vec::new();
    for account in accounts.values() {
        let balances = balances(visit, account).await.unwrap_or_default();
        let main = balances.iter().find(|balance| balance.key == DEFAULT_KEY);
        let shown =
            |amount: Option<_>| amount.map_or_else(|| "—".render(), |amount| ui::money(amount, &account.asset_code));
        rows.push([
            html! {
                a href=(visit.link(&format!("accounts/{}", account.id), &[])) { (account.alias) }
                @if account.blocked { " " (ui::state("BLOCKED")) }
            },
            account.name.render(),
            html! { span.muted { (account.r#type) } },
            shown(main.map(|balance| balance.on_hold)),
            shown(main.map(|balance| balance.available)),
        ]);
    }
    let columns = [Text("Alias"), WideText("Name"), WideText("Type"), WideNumber("On hold"), Number("Available")];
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

pub async fn balances(visit: &Visit, account: &Account) -> Result<Vec<Balance>> {
    Ok(visit.get::<Page<_>>(&format!("accounts/{}/balances", account.id), &[ui::LIMIT]).await?.items)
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

pub async fn create_asset(visit: Visit) -> Result<Response> {
    let body = json!({"code": visit.field("code"), "name": visit.field("name"), "type": visit.field("type")});
    visit.post::<Created>("assets", body, None).await?;
    visit.redirect("", &[])
}

pub async fn account_form(visit: Visit) -> Result<Response> {
    let mut codes = Vec::new();
    for page in 1.. {
        let assets: Page<Asset> = visit.get("assets", &[ui::LIMIT, ("page", &page.to_string())]).await?;
        codes.extend(assets.items.into_iter().map(|asset| asset.code));
        if codes.len() < page * ui::PAGE_SIZE {
            break;
        }
    }
    let content = html! {
        @if codes.is_empty() {
            (ui::empty("This ledger has no asset", "An account holds one asset, so that comes first."))
            div.actions { (ui::link_button("New asset", &visit.link("assets/new", &[]))) }
        } @else {
            form.fields method="post" {
                (ui::input(&visit, "Alias", "alias", Input::Required, "@wallet"))
                (ui::input(&visit, "Name", "name", Input::Optional, "Optional"))
                (ui::input(&visit, "Type", "type", Input::Required, "deposit"))
                (ui::select(&visit, "Asset", "asset", &Vec::from_iter(codes.iter().map(|code| (&**code, &**code)))))
                (ui::button("Create account"))
            }
        }
    };
    layout::page(&visit, Heading::new("New account", "Transfers name it by its alias."), ui::card("", content))
}

pub async fn create_account(visit: Visit) -> Result<Response> {
    let [alias, name, kind, asset] = ["alias", "name", "type", "asset"].map(|name| visit.field(name));
    let body = json!({"alias": alias, "name": name, "type": kind, "assetCode": asset});
    let Created { id } = visit.post("accounts", body, None).await?;
    visit.redirect(&format!("accounts/{id}"), &[])
}
