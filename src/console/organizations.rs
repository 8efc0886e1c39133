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
use super::error::{PageError, Result};
use super::layout::{self, Heading};
use super::model::Organization;
use super::request::PageRequest;
use super::ui::{self, Tone};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Creation {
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
static IN_PROGRESS: LazyLock<Cache<Creation, Outcome>> = LazyLock::new(|| Cache::builder().build());

pub async fn create(request: PageRequest) -> Result<Response> {
    let name = request.required_field("name", "legal name")?;
    let document = request.required_field("document", "registration number")?;
    let creation = Creation { token: request.token.clone(), name: name.into(), document: document.into() };
    // On a double click the browser aborts the first request. A separate task lets the attempt finish anyway.
    let attempt = tokio::spawn(find_or_create_once(request.clone(), creation));
    let outcome = attempt.await.map_err(|error| PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error))??;

    let page = format!("organizations/{}", outcome.id);
    if outcome.is_new {
        let ledgers = format!("{page}/ledgers");
        let fallback = ui::created_alert("organization", name);
        return confirmation::show(&request, Confirmation { page: &page, required_api_paths: &[&ledgers], fallback })
            .await;
    }
    let message = format!("“{name}” exists with this registration number.");
    let content = html! {
        (ui::alert(Tone::Info, "No second one was made", &message))
        p { (ui::link_button("Open the organization", &request.url(&page, &[]))) }
    };
    layout::page(&request, Heading::new("Already created", ""), content)
}

async fn find_or_create_once(request: PageRequest, creation: Creation) -> Result<Outcome> {
    let attempt = Box::pin(find_or_create(request, creation.clone()));
    let outcome = IN_PROGRESS.try_get_with(creation.clone(), attempt).await;
    IN_PROGRESS.invalidate(&creation).await;
    outcome.map_err(|error| PageError::clone(&error))
}

async fn find_or_create(request: PageRequest, creation: Creation) -> Result<Outcome> {
    let filters = [("legal_name", &*creation.name), ("legal_document", &*creation.document)];
    let similar: Vec<Organization> = request.get_all("organizations", &filters).await?;
    // The API's name filter matches by prefix, so the exact name is compared here.
    if let Some(existing) = similar.iter().find(|organization| organization.legal_name == creation.name) {
        return Ok(Outcome { id: existing.id, is_new: false });
    }
    let body = json!({"legalName": creation.name, "legalDocument": creation.document});
    let created: Organization = request.post("organizations", body).await?;
    Ok(Outcome { id: created.id, is_new: true })
}
