//! Choosing an organization and a ledger, and creating them.

use maud::{Markup, html};
use poem::Response;
use serde_json::json;

use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Created, Named, Page};
use super::ui::{self, Input};
use super::visit::Visit;

pub async fn organizations(visit: Visit) -> Result<Response> {
    let empty = ui::empty("No organizations yet", "Create the first one here, or run “partida demo” for a sample.");
    let form = html! {
        (ui::input(&visit, "Legal name", "name", Input::Required, ""))
        (ui::input(&visit, "Registration number", "document", Input::Required, ""))
        (ui::button("Create organization"))
    };
    let content = beside(choices(&visit, "organizations", empty).await?, "New organization", form);
    layout::page(&visit, Heading::new("Organizations", "Choose whose books to open."), content)
}

pub async fn create_organization(visit: Visit) -> Result<Response> {
    let body = json!({"legalName": visit.field("name"), "legalDocument": visit.field("document")});
    let Created { id } = visit.post("organizations", body, None).await?;
    visit.redirect(&format!("organizations/{id}"), &[])
}

pub async fn ledgers(visit: Visit) -> Result<Response> {
    let empty = ui::empty("No ledgers yet", "A ledger is one set of books. Create the first one here.");
    let form = html! { (ui::input(&visit, "Name", "name", Input::Required, "")) (ui::button("Create ledger")) };
    let content = beside(choices(&visit, "ledgers", empty).await?, "New ledger", form);
    layout::page(&visit, Heading::new("Ledgers", "Choose a set of books."), content)
}

pub async fn create_ledger(visit: Visit) -> Result<Response> {
    let Created { id } = visit.post("ledgers", json!({"name": visit.field("name")}), None).await?;
    visit.redirect(&format!("ledgers/{id}"), &[])
}

async fn choices(visit: &Visit, path: &str, empty: Markup) -> Result<Markup> {
    let Page::<Named> { items, .. } = visit.get(path, &[ui::LIMIT, ("page", visit.field("page"))]).await?;
    Ok(html! {
        @if items.is_empty() { (empty) } @else {
            ul.choices {
                @for Named { id, name } in &items {
                    li { a.choice href=(visit.link(&format!("{path}/{id}"), &[])) { strong { (name) } small { (id) } } }
                }
            }
        }
        (ui::numbered_pager(visit, items.len() == ui::PAGE_SIZE))
    })
}

fn beside(choices: Markup, title: &str, fields: Markup) -> Markup {
    html! { div.split { (ui::card("", choices)) (ui::card(title, html! { form.fields method="post" { (fields) } })) } }
}
