//! How pages call the API. Calls are made in-process and carry the viewer's token.

use std::sync::Arc;

use poem::endpoint::BoxEndpoint;
use poem::http::{Method, StatusCode, header};
use poem::{Endpoint, Request, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

use super::failure::{Failure, Result};
use super::model::Page;
use super::query::{self, Pairs};
use super::visit::Visit;

pub type Api = Arc<BoxEndpoint<'static>>;

/// How many items to request per page of a list. It is below any sensible `MAX_PAGINATION_LIMIT`.
pub const PAGE_SIZE: usize = 20;
/// The query parameter that asks for [`PAGE_SIZE`] items.
pub const LIMIT: (&str, &str) = ("limit", "20");

/// The API's response to a request with an idempotency key.
pub struct Answer<T> {
    pub body: T,
    /// Whether an earlier request with the same key was posted already, so that `body` repeats its response.
    pub is_replay: bool,
}

impl Visit {
    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &Pairs<'_>) -> Result<T> {
        let request = self.request(Method::GET, path, query)?.finish();
        let response = self.call(request).await?;
        read(response).await
    }

    /// Reads every page of a list. Each response shows whether the list is paged by number or by cursor.
    pub async fn get_all<T: DeserializeOwned>(&self, path: &str, query: &Pairs<'_>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut number = String::new();
        let mut cursor = String::new();
        loop {
            let paged_query = [query, &[LIMIT, ("page", &number), ("cursor", &cursor)]].concat();
            let page: Page<T> = self.get(path, &paged_query).await?;
            let is_full = page.items.len() == PAGE_SIZE;
            items.extend(page.items);
            if let Some(next_cursor) = page.next_cursor {
                cursor = next_cursor;
            } else if is_full && let Some(current_number) = page.page {
                number = (current_number + 1).to_string();
            } else {
                return Ok(items);
            }
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let request = self.request(Method::POST, path, &[])?.content_type("application/json");
        let response = self.call(request.body(body.to_string())).await?;
        read(response).await
    }

    pub async fn post_once<T: DeserializeOwned>(&self, path: &str, body: Value, key: Uuid) -> Result<Answer<T>> {
        let request = self
            .request(Method::POST, path, &[])?
            .content_type("application/json")
            .header("X-Idempotency", key.to_string());
        let response = self.call(request.body(body.to_string())).await?;
        let is_replay = response.header("X-Idempotency-Replayed") == Some("true");
        Ok(Answer { body: read(response).await?, is_replay })
    }

    /// Streams a report from the API to the browser, as a CSV file called `name`.
    pub async fn download(&self, path: &str, query: &Pairs<'_>, name: &str) -> Result<Response> {
        let request = self.request(Method::GET, path, &[query, &[("format", "csv")]].concat())?;
        let report = self.call(request.finish()).await?;
        Ok(Response::builder()
            .content_type("text/csv; charset=utf-8")
            .header(header::CONTENT_DISPOSITION, format!("attachment; filename={name}.csv"))
            .body(report.into_body()))
    }

    /// Starts a request to the API. It passes on the viewer's `Host` header, because without authentication the API
    /// answers only if that is a loopback address.
    fn request(&self, method: Method, path: &str, query: &Pairs) -> Result<RequestBuilder> {
        let uri = query::for_api(&method, &format!("/v1{}", self.resolve(path)), query)?;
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
