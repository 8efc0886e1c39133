//! One request to the console, and the calls to the API that are made for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use poem::endpoint::BoxEndpoint;
use poem::http::{HeaderMap, Method, StatusCode, Uri, header};
use poem::web::Redirect;
use poem::{Endpoint, IntoResponse, Request, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

use super::failure::{Failure, Result};
use super::model::Named;
use super::{PATH, session};
use crate::error::Code;

pub type Api = Arc<BoxEndpoint<'static>>;
/// Those that are empty are left out.
pub type Pairs<'a> = [(&'a str, &'a str)];

const FORM_BYTES_MAX: usize = 64 << 10;

/// Paths are relative to the organization or the ledger that the visit is in, unless they start with a slash.
#[derive(Clone)]
pub struct Visit {
    api: Api,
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
        let form = request.take_body().into_bytes_limit(FORM_BYTES_MAX).await.map_err(poem::Error::from)?;
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let fields = [query, &form].into_iter().flat_map(url::form_urlencoded::parse);
        let id = |name| {
            let id = request.raw_path_param(name).map(Uuid::parse_str).transpose();
            id.map_err(|_| Failure::from(poem::Error::from_status(StatusCode::NOT_FOUND)))
        };
        let unnamed = |id, noun: &str| Named { id, name: noun.into() };
        Ok(Self {
            api: request.data::<Api>().expect("the console's routes have the API").clone(),
            token: session::token(request.headers()),
            headers: request.headers().clone(),
            uri: request.uri().clone(),
            fields: fields.map(|(name, value)| (name.into(), value.trim().into())).collect(),
            id: id("id")?.unwrap_or_default(),
            organization: id("organization")?.map(|id| unnamed(id, "Organization")),
            ledger: id("ledger")?.map(|id| unnamed(id, "Ledger")),
            failure: None,
        })
    }

    /// Learns the names of the organization and the ledger. A token that may not read them does without.
    pub async fn enter(mut self) -> Result<Self> {
        let Some(organization) = &self.organization else { return Ok(self) };
        self.organization = self.named(&format!("/organizations/{}", organization.id)).await?.or(self.organization);
        if self.ledger.is_some() {
            self.ledger = self.named("").await?.or(self.ledger);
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

    /// Fills in a field that is empty.
    pub fn default(&mut self, name: &str, value: impl ToString) {
        if self.field(name).is_empty() {
            self.fields.insert(name.into(), value.to_string());
        }
    }

    pub fn fields<'a>(&'a self, names: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        names.iter().map(|&name| (name, self.field(name))).collect()
    }

    /// The idempotency key for a form. It stays through previews and failures, unless another request has used it.
    pub fn key(&self) -> String {
        let is_spent = self.failure.as_ref().is_some_and(|failure| failure.is(Code::Repeated));
        self.field("key").parse().ok().filter(|_| !is_spent).unwrap_or_else(Uuid::new_v4).to_string()
    }

    pub fn link(&self, path: &str, query: &Pairs) -> String {
        with_query(format!("{PATH}{}", self.resolve(path)), query)
    }

    /// This page, with one field changed.
    pub fn link_with(&self, name: &str, value: &str) -> String {
        let others = self.fields.iter().filter(|(other, _)| *other != name);
        let query: Vec<_> = others.map(|(name, value)| (&**name, &**value)).chain([(name, value)]).collect();
        with_query(self.uri.path().into(), &query)
    }

    /// Follows an action, so that a reload does not repeat it.
    pub fn redirect(&self, path: &str, query: &Pairs) -> Result<Response> {
        Ok(Redirect::see_other(self.link(path, query)).into_response())
    }

    fn resolve(&self, path: &str) -> String {
        if path.starts_with('/') {
            return path.into();
        }
        let places = [("organizations", &self.organization), ("ledgers", &self.ledger)];
        let base = places.into_iter().filter_map(|(noun, place)| Some(format!("/{noun}/{}", place.as_ref()?.id)));
        base.chain((!path.is_empty()).then(|| format!("/{path}"))).collect()
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &Pairs<'_>) -> Result<T> {
        read(self.call(self.request(Method::GET, path, query)?.finish()).await?).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: Value, key: Option<&str>) -> Result<T> {
        let request = self.request(Method::POST, path, &[])?.content_type("application/json");
        let request = key.into_iter().fold(request, |request, key| request.header("X-Idempotency", key));
        read(self.call(request.body(body.to_string())).await?).await
    }

    /// Passes a report on as the API streams it.
    pub async fn download(&self, path: &str, query: &Pairs<'_>, name: &str) -> Result<Response> {
        let request = self.request(Method::GET, path, &[query, &[("format", "csv")]].concat())?;
        let report = self.call(request.finish()).await?;
        let file = Response::builder().content_type("text/csv; charset=utf-8");
        let file = file.header(header::CONTENT_DISPOSITION, format!("attachment; filename={name}.csv"));
        Ok(file.body(report.into_body()))
    }

    /// The API sees the viewer's `Host`, which without authentication must be a loopback address.
    fn request(&self, method: Method, path: &str, query: &Pairs) -> Result<RequestBuilder> {
        let uri = with_query(format!("/v1{}", self.resolve(path)), query).parse();
        let uri = uri.map_err(|error| Failure::new(StatusCode::BAD_REQUEST, error))?;
        let mut request = Request::builder().method(method).uri(uri);
        if let Some(host) = self.headers.get(header::HOST) {
            request = request.header(header::HOST, host);
        }
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        Ok(request)
    }

    async fn call(&self, request: Request) -> Result<Response> {
        let response = self.api.call(request).await?;
        match response.status() {
            status if status.is_success() => Ok(response),
            status => Err(read::<Failure>(response).await?.with_status(status)),
        }
    }
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T> {
    response.into_body().into_json().await.map_err(|error| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}

fn with_query(path: String, query: &Pairs) -> String {
    let given = query.iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path } else { format!("{path}?{query}") }
}
