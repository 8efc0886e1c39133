//! Choosing an organization and a ledger, and creating a ledger.

use maud::{Html, html};
use poem::Response;
use serde_json::json;

use super::api_client::{PAGE_LIMIT, PAGE_SIZE};
use super::confirmation::{self, Confirmation};
use super::error::Result;
use super::layout::{self, Heading};
use super::model::{ListPage, NamedEntity};
use super::request::PageRequest;
use super::ui::{self, InputKind};

pub async fn organizations(request: PageRequest) -> Result<Response> {
    let empty =
        ui::empty_state("No organizations yet", "Create the first one here, or run “partida demo” for a sample.");
    let form = html! {
        (ui::input(&request, "Legal name", "name", InputKind::Required, ""))
        (ui::input(&request, "Registration number", "document", InputKind::Required, ""))
        (ui::primary_button("Create organization"))
    };
    let content = list_with_form(entity_list(&request, "organizations", empty).await?, "New organization", form);
    layout::page(&request, Heading::new("Organizations", "Choose whose books to open."), content)
}

pub async fn ledgers(request: PageRequest) -> Result<Response> {
    let empty = ui::empty_state("No ledgers yet", "A ledger is one set of books. Create the first one here.");
    let form = html! {
        (ui::input(&request, "Name", "name", InputKind::Required, ""))
        (ui::primary_button("Create ledger"))
    };
    let content = list_with_form(entity_list(&request, "ledgers", empty).await?, "New ledger", form);
    layout::page(&request, Heading::new("Ledgers", "Choose a set of books."), content)
}

/// The API rejects a second ledger with the same name, so submitting the form twice cannot create two.
pub async fn create_ledger(request: PageRequest) -> Result<Response> {
    let ledger: NamedEntity = request.post("ledgers", json!({"name": request.field("name")})).await?;
    let page = format!("ledgers/{}", ledger.id);
    let accounts = format!("{page}/accounts");
    let fallback = ui::created_alert("ledger", &ledger.name);
    confirmation::show(&request, Confirmation { page: &page, required_api_paths: &[&accounts], fallback }).await
}

async fn entity_list(request: &PageRequest, path: &str, empty: Html) -> Result<Html> {
    let page_number = ui::page_number(request).to_string();
    let ListPage::<NamedEntity> { items, .. } = request.get(path, &[PAGE_LIMIT, ("page", &page_number)]).await?;
    Ok(html! {
        @if items.is_empty() {
            (empty)
        } @else {
            ul.entity-list {
                @for NamedEntity { id, name, .. } in &items {
                    @let href = request.url(&format!("{path}/{id}"), &[]);
                    li { a.entity href=(href) { strong { (name) } small { (id) } } }
                }
            }
        }
        (ui::numbered_pager(request, items.len() == PAGE_SIZE))
    })
}

fn list_with_form(list: Html, title: &str, fields: Html) -> Html {
    let form = html! { form.fields method="post" { (fields) } };
    html! {
        div.split {
            (ui::card("", list))
            (ui::card(title, form))
        }
    }
}
