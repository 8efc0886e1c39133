//! How pages call the API. Calls are made in-process and carry the viewer's token.

use std::sync::Arc;

use poem::endpoint::BoxEndpoint;
use poem::http::{Method, StatusCode, header};
use poem::{Endpoint, Request, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

use super::error::{PageError, Result};
use super::model::ListPage;
use super::query::{self, QueryPairs};
use super::request::PageRequest;

pub type ApiEndpoint = Arc<BoxEndpoint<'static>>;

/// How many items to request per page of a list. It is below any sensible `MAX_PAGINATION_LIMIT`.
pub const PAGE_SIZE: usize = 20;
/// The query parameter that asks for [`PAGE_SIZE`] items.
pub const PAGE_LIMIT: (&str, &str) = ("limit", "20");

/// The API's response to a request with an idempotency key.
pub struct IdempotentResponse<T> {
    pub body: T,
    /// Whether an earlier request with the same key was posted already, so that `body` repeats its response.
    pub is_replay: bool,
}

impl PageRequest {
    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &QueryPairs<'_>) -> Result<T> {
        let request = self.api_request(Method::GET, path, query)?.finish();
        let response = self.call(request).await?;
        read_json(response).await
    }

    /// Reads every page of a list. Each response shows whether the list is paged by number or by cursor.
    pub async fn get_all<T: DeserializeOwned>(&self, path: &str, query: &QueryPairs<'_>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        let mut page_number = String::new();
        let mut cursor = String::new();
        loop {
            let paged_query = [query, &[PAGE_LIMIT, ("page", &page_number), ("cursor", &cursor)]].concat();
            let page: ListPage<T> = self.get(path, &paged_query).await?;
            let is_full = page.items.len() == PAGE_SIZE;
            items.extend(page.items);
            if let Some(next_cursor) = page.next_cursor {
                cursor = next_cursor;
            } else if is_full && let Some(current_number) = page.page {
                page_number = (current_number + 1).to_string();
            } else {
                return Ok(items);
            }
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: Value) -> Result<T> {
        let request = self.api_request(Method::POST, path, &[])?.content_type("application/json");
        let response = self.call(request.body(body.to_string())).await?;
        read_json(response).await
    }

    pub async fn post_idempotent<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Value,
        key: Uuid,
    ) -> Result<IdempotentResponse<T>> {
        let request = self
            .api_request(Method::POST, path, &[])?
            .content_type("application/json")
            .header("X-Idempotency", key.to_string());
        let response = self.call(request.body(body.to_string())).await?;
        let is_replay = response.header("X-Idempotency-Replayed") == Some("true");
        Ok(IdempotentResponse { body: read_json(response).await?, is_replay })
    }

    /// Streams a report from the API to the browser, as a CSV file called `name`.
    pub async fn download_csv(&self, path: &str, query: &QueryPairs<'_>, name: &str) -> Result<Response> {
        let request = self.api_request(Method::GET, path, &[query, &[("format", "csv")]].concat())?;
        let report = self.call(request.finish()).await?;
        Ok(Response::builder()
            .content_type("text/csv; charset=utf-8")
            .header(header::CONTENT_DISPOSITION, format!("attachment; filename={name}.csv"))
            .body(report.into_body()))
    }

    /// Starts a request to the API. It passes on the viewer's `Host` header, because without authentication the API
    /// answers only if that is a loopback address.
    fn api_request(&self, method: Method, path: &str, query: &QueryPairs) -> Result<RequestBuilder> {
        let uri = query::api_uri(&method, &format!("/v1{}", self.absolute_path(path)), query)?;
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
            status => Err(read_json::<PageError>(response).await?.with_status(status)),
        }
    }
}

async fn read_json<T: DeserializeOwned>(response: Response) -> Result<T> {
    response.into_body().into_json().await.map_err(|error| PageError::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
