//! One request to the console: where it is, what its fields say, and links from there.

use std::collections::BTreeMap;

use chrono::NaiveDate;
use poem::http::{HeaderMap, StatusCode, Uri};
use poem::web::Redirect;
use poem::{IntoResponse, Request, Response};
use uuid::Uuid;

use super::calls::Api;
use super::failure::{Failure, Result};
use super::model::Named;
use super::query::{self, Pairs};
use super::{PATH, session};
use crate::api::upload;
use crate::error::Code;
use crate::values::Time;

const FORM_BYTES_MAX: usize = 64 << 10;

/// Paths are relative to the organization or the ledger that the visit is in, unless they start with a slash.
#[derive(Clone)]
pub struct Visit {
    pub api: Api,
    pub headers: HeaderMap,
    pub uri: Uri,
    pub token: Option<String>,
    /// The query's and the form's.
    fields: BTreeMap<String, String>,
    /// From the path.
    pub id: Uuid,
    pub organization: Option<Named>,
    pub ledger: Option<Named>,
    /// Of the action that this page follows.
    pub failure: Option<Failure>,
}

impl Visit {
    pub async fn of(mut request: Request) -> Result<Self> {
        let form = request.take_body();
        let form = upload::read(&request, form, FORM_BYTES_MAX).await.map_err(poem::Error::from)?;
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let fields = [query, &form].into_iter().flat_map(url::form_urlencoded::parse);
        let path_id = |name| match request.raw_path_param(name).map(Uuid::parse_str) {
            None => Ok(None),
            Some(Ok(id)) => Ok(Some(id)),
            Some(Err(_)) => Err(Failure::from(poem::Error::from_status(StatusCode::NOT_FOUND))),
        };
        Ok(Self {
            api: request.data::<Api>().expect("the console's routes have the API").clone(),
            token: session::token(request.headers()),
            headers: request.headers().clone(),
            uri: request.uri().clone(),
            fields: fields.map(|(name, value)| (name.into(), value.trim().into())).collect(),
            id: path_id("id")?.unwrap_or_default(),
            organization: path_id("organization")?.map(|id| Named { id, name: "Organization".into() }),
            ledger: path_id("ledger")?.map(|id| Named { id, name: "Ledger".into() }),
            failure: None,
        })
    }

    /// Learns the names of the organization and the ledger. A token that may not read them does without.
    pub async fn enter(mut self) -> Result<Self> {
        let Some(organization) = &self.organization else { return Ok(self) };
        if let Some(organization) = self.named(&format!("/organizations/{}", organization.id)).await? {
            self.organization = Some(organization);
        }
        if self.ledger.is_some()
            && let Some(ledger) = self.named("").await?
        {
            self.ledger = Some(ledger);
        }
        Ok(self)
    }

    async fn named(&self, path: &str) -> Result<Option<Named>> {
        match self.get(path, &[]).await {
            Err(failure) if failure.is(Code::TooLittleScope) => Ok(None),
            named => named.map(Some),
        }
    }

    pub fn after(self, failure: Failure) -> Self {
        Self { failure: Some(failure), ..self }
    }

    pub fn field(&self, name: &str) -> &str {
        self.fields.get(name).map_or("", String::as_str)
    }

    /// A browser lets a required field through if it has only spaces.
    pub fn required(&self, name: &str, label: &str) -> Result<&str> {
        match self.field(name) {
            "" => Err(Failure::missing(label)),
            text => Ok(text),
        }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.fields.insert(name.into(), value.to_string());
    }

    /// Reads a date, and spells the field so that a date input shows it. A time of day is refused, because the input
    /// would stand empty above figures that depend on it.
    pub fn date(&mut self, name: &str) -> Result<Option<NaiveDate>> {
        let text = self.field(name);
        if text.is_empty() {
            return Ok(None);
        }
        let invalid = || Failure::new(StatusCode::BAD_REQUEST, "A date must be like 2024-05-06. Choose it again.");
        let date: NaiveDate = text.parse().map_err(|_| invalid())?;
        // The API reads it as a `Time`, which accepts fewer dates.
        text.parse::<Time>().map_err(|_| invalid())?;
        self.set(name, date);
        Ok(Some(date))
    }

    pub fn fields<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        names.iter().map(|&name| (name, self.field(name))).collect()
    }

    pub fn link(&self, path: &str, query: &Pairs) -> String {
        query::append(&format!("{PATH}{}", self.resolve(path)), query)
    }

    /// This page with all its fields, also those of a form that was sent to it.
    pub fn link_here(&self) -> String {
        query::append(self.uri.path(), &self.all_fields())
    }

    /// This page, with one field changed.
    pub fn link_with(&self, name: &str, value: &str) -> String {
        let mut fields = self.all_fields();
        fields.push((name, value));
        query::append(self.uri.path(), &fields)
    }

    fn all_fields(&self) -> Vec<(&str, &str)> {
        self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    /// Follows an action, so that a reload does not repeat it.
    pub fn redirect(&self, path: &str, query: &Pairs) -> Result<Response> {
        Ok(Redirect::see_other(self.link(path, query)).into_response())
    }

    pub fn resolve(&self, path: &str) -> String {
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
