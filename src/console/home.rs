//! Choosing an organization and a ledger, and creating a ledger.

use maud::{Markup, html};
use poem::Response;
use serde_json::json;

use super::calls::{LIMIT, PAGE_SIZE};
use super::confirmation::{self, Confirmation};
use super::failure::Result;
use super::layout::{self, Heading};
use super::model::{Named, Page};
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

pub async fn ledgers(visit: Visit) -> Result<Response> {
    let empty = ui::empty("No ledgers yet", "A ledger is one set of books. Create the first one here.");
    let form = html! {
        (ui::input(&visit, "Name", "name", Input::Required, ""))
        (ui::button("Create ledger"))
    };
    let content = beside(choices(&visit, "ledgers", empty).await?, "New ledger", form);
    layout::page(&visit, Heading::new("Ledgers", "Choose a set of books."), content)
}

/// The API rejects a second ledger with the same name, so submitting the form twice cannot create two.
pub async fn create_ledger(visit: Visit) -> Result<Response> {
    let ledger: Named = visit.post("ledgers", json!({"name": visit.field("name")})).await?;
    let page = format!("ledgers/{}", ledger.id);
    let accounts = format!("{page}/accounts");
    let answer = ui::created("ledger", &ledger.name);
    confirmation::show(&visit, Confirmation { page: &page, needs: &[&accounts], answer }).await
}

async fn choices(visit: &Visit, path: &str, empty: Markup) -> Result<Markup> {
    let number = ui::page_number(visit).to_string();
    let Page::<Named> { items, .. } = visit.get(path, &[LIMIT, ("page", &number)]).await?;
    Ok(html! {
        @if items.is_empty() {
            (empty)
        } @else {
            ul.choices {
                @for Named { id, name } in &items {
                    @let href = visit.link(&format!("{path}/{id}"), &[]);
                    li { a.choice href=(href) { strong { (name) } small { (id) } } }
                }
            }
        }
        (ui::numbered_pager(visit, items.len() == PAGE_SIZE))
    })
}

fn beside(choices: Markup, title: &str, fields: Markup) -> Markup {
    let form = html! { form.fields method="post" { (fields) } };
    html! {
        div.split {
            (ui::card("", choices))
            (ui::card(title, form))
        }
    }
}
