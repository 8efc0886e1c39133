//! Creates an organization without making a duplicate when the form is submitted twice. The API has no idempotency key
//! for this and allows duplicates, so the console first looks for an organization with the same legal name and
//! registration number.

use std::sync::LazyLock;

use maud::html;
use moka::future::Cache;
use poem::Response;
use poem::http::StatusCode;
use serde_json::json;
use uuid::Uuid;

use super::confirmation::{self, Confirmation};
use super::failure::{Failure, Result};
use super::layout::{self, Heading};
use super::model::Organization;
use super::ui::{self, Tone};
use super::visit::Visit;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Wanted {
    /// The token is part of the key, so that one viewer never gets the result of another viewer's request.
    token: Option<String>,
    name: String,
    document: String,
}

#[derive(Clone, Copy)]
struct Outcome {
    id: Uuid,
    is_new: bool,
}

/// The creations that are in progress. Identical requests that overlap, as from a double click, share one attempt. An
/// entry is removed as soon as its attempt ends.
static UNDER_WAY: LazyLock<Cache<Wanted, Outcome>> = LazyLock::new(|| Cache::builder().build());

pub async fn create(visit: Visit) -> Result<Response> {
    let name = visit.required("name", "legal name")?;
    let document = visit.required("document", "registration number")?;
    let wanted = Wanted { token: visit.token.clone(), name: name.into(), document: document.into() };
    // On a double click the browser aborts the first request. A separate task lets the attempt finish anyway.
    let attempt = tokio::spawn(share_attempt(visit.clone(), wanted));
    let outcome = attempt.await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))??;

    let page = format!("organizations/{}", outcome.id);
    if outcome.is_new {
        let ledgers = format!("{page}/ledgers");
        let answer = ui::created("organization", name);
        return confirmation::show(&visit, Confirmation { page: &page, needs: &[&ledgers], answer }).await;
    }
    let words = format!("“{name}” exists with this registration number.");
    let content = html! {
        (ui::alert(Tone::Info, "No second one was made", &words))
        p { (ui::link_button("Open the organization", &visit.link(&page, &[]))) }
    };
    layout::page(&visit, Heading::new("Already created", ""), content)
}

async fn share_attempt(visit: Visit, wanted: Wanted) -> Result<Outcome> {
    let attempt = Box::pin(find_or_create(visit, wanted.clone()));
    let outcome = UNDER_WAY.try_get_with(wanted.clone(), attempt).await;
    UNDER_WAY.invalidate(&wanted).await;
    outcome.map_err(|failure| Failure::clone(&failure))
}

async fn find_or_create(visit: Visit, wanted: Wanted) -> Result<Outcome> {
    let filters = [("legal_name", &*wanted.name), ("legal_document", &*wanted.document)];
    let similar: Vec<Organization> = visit.get_all("organizations", &filters).await?;
    // The API's name filter matches by prefix, so the exact name is compared here.
    if let Some(existing) = similar.iter().find(|organization| organization.legal_name == wanted.name) {
        return Ok(Outcome { id: existing.id, is_new: false });
    }
    let body = json!({"legalName": wanted.name, "legalDocument": wanted.document});
    let created: Organization = visit.post("organizations", body).await?;
    Ok(Outcome { id: created.id, is_new: true })
}
