//! A parsed request to the console, with its query and form fields, and helpers that build URLs relative to it.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use poem::http::{HeaderMap, StatusCode, Uri};
use poem::web::Redirect;
use poem::{IntoResponse, Request, Response};
use uuid::Uuid;

use super::api_client::ApiEndpoint;
use super::error::{PageError, Result};
use super::model::NamedEntity;
use super::query::{self, QueryPairs};
use super::{PATH, session};
use crate::error::Code;
use crate::http::upload;
use crate::posting::LedgerSettings;
use crate::values::{Calendar, Time};

const FORM_BYTES_MAX: usize = 64 << 10;

/// What a page's handler knows about the request.
///
/// Methods that take a `path` treat it as relative to the request's ledger or, outside a ledger, to its organization. A
/// path that starts with a slash is relative to the root of the console or of the API.
#[derive(Clone)]
pub struct PageRequest {
    pub api: ApiEndpoint,
    pub headers: HeaderMap,
    pub uri: Uri,
    pub token: Option<String>,
    /// The query parameters and the form's fields. If both have a name, the form's value wins.
    fields: BTreeMap<String, String>,
    /// The id of the account or the transaction in the URL's path. It is nil on other pages.
    pub entity_id: Uuid,
    pub organization: Option<NamedEntity>,
    pub ledger: Option<NamedEntity>,
    /// The error to show at the top of the page, if the page is shown again because its form failed.
    pub error: Option<PageError>,
}

impl PageRequest {
    pub async fn parse(mut http_request: Request) -> Result<Self> {
        let form = http_request.take_body();
        let form = upload::read(&http_request, form, FORM_BYTES_MAX).await.map_err(poem::Error::from)?;
        let query = http_request.uri().query().unwrap_or_default().as_bytes();
        let fields = [query, &form].into_iter().flat_map(url::form_urlencoded::parse);
        let path_id = |name| match http_request.raw_path_param(name).map(Uuid::parse_str) {
            None => Ok(None),
            Some(Ok(id)) => Ok(Some(id)),
            Some(Err(_)) => Err(PageError::from(poem::Error::from_status(StatusCode::NOT_FOUND))),
        };
        Ok(Self {
            api: http_request.data::<ApiEndpoint>().expect("the console's routes have the API").clone(),
            token: session::token(http_request.headers()),
            headers: http_request.headers().clone(),
            uri: http_request.uri().clone(),
            fields: fields.map(|(name, value)| (name.into(), value.trim().into())).collect(),
            entity_id: path_id("id")?.unwrap_or_default(),
            organization: path_id("organization")?.map(|id| NamedEntity {
                id,
                name: "Organization".into(),
                settings: None,
            }),
            ledger: path_id("ledger")?.map(|id| NamedEntity { id, name: "Ledger".into(), settings: None }),
            error: None,
        })
    }

    /// Reads the names of the organization and the ledger, for the breadcrumbs. If the token may not read them, the
    /// placeholders "Organization" and "Ledger" remain.
    pub async fn load_names(mut self) -> Result<Self> {
        let Some(organization) = &self.organization else { return Ok(self) };
        if let Some(organization) = self.read_if_allowed(&format!("/organizations/{}", organization.id)).await? {
            self.organization = Some(organization);
        }
        if self.ledger.is_some()
            && let Some(ledger) = self.read_if_allowed("").await?
        {
            self.ledger = Some(ledger);
        }
        Ok(self)
    }

    async fn read_if_allowed(&self, path: &str) -> Result<Option<NamedEntity>> {
        match self.get(path, &[]).await {
            Err(error) if error.is(Code::TooLittleScope) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Times are shown in UTC outside a ledger, and to a viewer who may not read the ledger.
    pub fn calendar(&self) -> Calendar {
        let settings = self.ledger.as_ref().and_then(|ledger| ledger.settings.as_ref());
        settings.map(LedgerSettings::calendar).unwrap_or_default()
    }

    pub fn with_error(self, error: PageError) -> Self {
        Self { error: Some(error), ..self }
    }

    /// Returns a field's value, or an empty string if the request has no such field.
    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// Returns a field that must not be empty. The browser's own check is not enough, since it lets spaces pass.
    pub fn required_field(&self, name: &str, label: &str) -> Result<&str> {
        match self.field(name) {
            "" => Err(PageError::missing(label)),
            text => Ok(text),
        }
    }

    pub fn set_field(&mut self, name: &str, value: impl ToString) {
        self.fields.insert(name.into(), value.to_string());
    }

    /// Parses a date field, and rewrites it in the format that a date input needs. A value with a time of day is
    /// rejected: the input could not show it, and would be empty above a report that is filtered by it.
    pub fn date_field(&mut self, name: &str) -> Result<Option<NaiveDate>> {
        let text = self.field(name);
        if text.is_empty() {
            return Ok(None);
        }
        let invalid = || PageError::new(StatusCode::BAD_REQUEST, "A date must be like 2024-05-06. Choose it again.");
        let date: NaiveDate = text.parse().map_err(|_| invalid())?;
        // The API reads it as a `Time`, which accepts fewer dates.
        text.parse::<Time>().map_err(|_| invalid())?;
        self.set_field(name, date);
        Ok(Some(date))
    }

    pub fn field_pairs<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        names.iter().map(|&name| (name, self.field(name))).collect()
    }

    pub fn url(&self, path: &str, query: &QueryPairs) -> String {
        query::append(&format!("{PATH}{}", self.absolute_path(path)), query)
    }

    /// Returns this page's URL with all fields in its query, including those of a form that was posted.
    pub fn current_url(&self) -> String {
        query::append(self.uri.path(), &self.all_fields())
    }

    /// Returns this page's URL with one field changed.
    pub fn current_url_with(&self, name: &str, value: &str) -> String {
        let mut fields = self.all_fields();
        fields.push((name, value));
        query::append(self.uri.path(), &fields)
    }

    fn all_fields(&self) -> Vec<(&str, &str)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    /// Redirects with 303 See Other, so that reloading the next page does not submit a form again.
    pub fn redirect(&self, path: &str, query: &QueryPairs) -> Result<Response> {
        Ok(Redirect::see_other(self.url(path, query)).into_response())
    }

    pub fn absolute_path(&self, path: &str) -> String {
        if path.starts_with('/') {
            return path.into();
        }
        let mut absolute = String::new();
        if let Some(organization) = &self.organization {
            absolute += &format!("/organizations/{}", organization.id);
        }
        if let Some(ledger) = &self.ledger {
            absolute += &format!("/ledgers/{}", ledger.id);
        }
        if !path.is_empty() {
            absolute += &format!("/{path}");
        }
        absolute
    }
}
