//! The HTML around every page's content: the document's head, the breadcrumbs, the tabs and the page's heading.

use maud::{DOCTYPE, Html, html};
use poem::http::StatusCode;
use poem::{IntoResponse, Response};

use super::error::{PageError, Result};
use super::request::PageRequest;
use super::{PATH, ui};

struct Tab {
    label: &'static str,
    /// The path below the ledger, or below the console's root for a page outside any ledger.
    path: &'static str,
}

const LEDGER_TABS: [Tab; 5] = [
    Tab { label: "Accounts", path: "" },
    Tab { label: "Transactions", path: "transactions" },
    Tab { label: "Transfer", path: "transfer" },
    Tab { label: "Trial balance", path: "trial-balance" },
    Tab { label: "Deliveries", path: "deliveries" },
];
const HOME_TABS: [Tab; 2] = [Tab { label: "Organizations", path: "" }, Tab { label: "Deliveries", path: "deliveries" }];
const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E\
                    %3Crect width='16' height='16' rx='4' fill='%230f766e'/%3E\
                    %3Cpath d='M4 6h8M4 10h8' stroke='white' stroke-width='1.6'/%3E%3C/svg%3E";

pub struct Heading<'a> {
    pub title: &'a str,
    pub subtitle: Html,
    pub actions: Html,
}

impl<'a> Heading<'a> {
    pub fn new(title: &'a str, subtitle: &str) -> Self {
        Self { title, subtitle: html! { (subtitle) }, actions: html! {} }
    }
}

pub fn page(request: &PageRequest, heading: Heading, content: Html) -> Result<Response> {
    let main = html! {
        header.heading {
            div { h1 { (heading.title) } p { (heading.subtitle) } }
            div.actions { (heading.actions) }
        }
        @if let Some(error) = &request.error { (error) }
        (content)
    };
    Ok(document(status(request), heading.title, navigation(request), main))
}

/// Renders a page without navigation, for a viewer who is not signed in.
pub fn signed_out_page(request: &PageRequest, title: &str, content: Html) -> Response {
    let main = html! {
        div.centered-column {
            h1 { (title) }
            @if let Some(error) = &request.error { (error) }
            (content)
        }
    };
    document(status(request), title, html! { div.bar { (brand()) } }, main)
}

pub fn error_page(error: &PageError) -> Response {
    document(error.status, &error.title, html! { div.bar { (brand()) } }, error_content(error))
}

pub fn error_page_with_navigation(request: &PageRequest, error: &PageError) -> Response {
    document(error.status, &error.title, navigation(request), error_content(error))
}

fn error_content(error: &PageError) -> Html {
    let title = if error.leaves_outcome_unknown() { "The outcome is not known yet" } else { "That did not work" };
    html! {
        div.centered-column {
            h1 { (title) }
            (error)
            p { (ui::link_button("Back to the start", PATH)) }
        }
    }
}

fn status(request: &PageRequest) -> StatusCode {
    request.error.as_ref().map_or(StatusCode::OK, |error| error.status)
}

fn document(status: StatusCode, title: &str, navigation: Html, main: Html) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Partida" }
                link rel="icon" href=(ICON);
                link rel="stylesheet" href={ (PATH) "/static/console.css" };
                script type="module" src={ (PATH) "/static/console.js" } {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.masthead { (navigation) }
                div #loading role="status" {}
                main #main tabindex="-1" { (main) }
            }
        }
    };
    poem::web::Html(page.into_string()).with_status(status).into_response()
}

fn brand() -> Html {
    html! { a.brand href=(PATH) { img src=(ICON) alt="" width="22" height="22"; "Partida" } }
}

fn navigation(request: &PageRequest) -> Html {
    let is_in_ledger = request.ledger.is_some();
    let tabs: &[Tab] = if is_in_ledger { &LEDGER_TABS } else { &HOME_TABS };
    let base = if is_in_ledger { request.url("", &[]) } else { PATH.into() };
    let section = request.uri.path().strip_prefix(&base).and_then(|rest| rest.split('/').nth(1));
    // A page that is below none of the tabs' paths belongs to the first tab.
    let current = tabs.iter().position(|tab| Some(tab.path) == section).unwrap_or(0);
    html! {
        div.bar {
            (brand())
            nav.breadcrumbs aria-label="Where you are" {
                @if let Some(organization) = &request.organization {
                    a href=(request.url(&format!("/organizations/{}", organization.id), &[])) { (organization.name) }
                }
                @if let Some(ledger) = &request.ledger { a href=(base) { (ledger.name) } }
            }
            @if request.token.is_some() {
                form method="post" action={ (PATH) "/sign-out" } { (ui::secondary_button("Sign out")) }
            }
        }
        nav.tabs aria-label="Sections" {
            @for (index, tab) in tabs.iter().enumerate() {
                @let href = format!("{base}/{}", tab.path);
                @let aria_current = (index == current).then_some("page");
                a href=(href.trim_end_matches('/')) aria-current=[aria_current] { (tab.label) }
            }
        }
    }
}
