//! The client of the HTTP API that the commands share: requests below one URL, with one token.

use std::time::Duration;

use anyhow::{Context, bail};
use backon::{ExponentialBuilder, Retryable};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use crate::terminal::printable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// About six seconds in all, which outlasts a quota's second or a restart.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(6);

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Api {
    pub fn new(server: &Url, token: Option<&str>) -> anyhow::Result<Self> {
        Ok(Self::at(server, token)?.under("v1"))
    }

    pub fn at(url: &Url, token: Option<&str>) -> anyhow::Result<Self> {
        let client = Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { client, url: url.as_str().trim_end_matches('/').into(), token: token.map(String::from) })
    }

    pub fn under(self, path: &str) -> Self {
        Self { url: format!("{}/{path}", self.url), ..self }
    }

    /// Creates a tenant through the admin API, and logs in as its client.
    pub async fn new_tenant(&self) -> anyhow::Result<Self> {
        let tenant = json!({"name": format!("bench {}", Uuid::new_v4())});
        let client: Value = self.post("admin/tenants", tenant.to_string()).await?.json().await?;
        let (id, secret) = (&client["clientId"], &client["clientSecret"]);
        let login = json!({"grantType": "client_credentials", "clientId": id, "clientSecret": secret});
        let token = self.post("login/oauth/access_token", login.to_string()).await?.json().await?;
        Ok(Self { token: Some(text(&token, "accessToken")?.into()), ..self.clone() })
    }

    /// Returns the new entity's id.
    pub async fn create(&self, path: &str, body: &Value) -> anyhow::Result<String> {
        Ok(text(&self.post(path, body.to_string()).await?.json().await?, "id")?.into())
    }

    pub async fn post(&self, path: &str, body: String) -> anyhow::Result<Response> {
        let request = self.request(Method::POST, path).header(CONTENT_TYPE, "application/json");
        send(request.header("X-Idempotency", Uuid::new_v4().to_string()).body(body)).await
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.token.iter().fold(self.client.request(method, format!("{}/{path}", self.url)), RequestBuilder::bearer_auth)
    }
}

pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    ensure_success(request.send().await?).await
}

/// Sends a request that is safe to repeat, and again while the server is busy or away. A refusal is an answer too.
pub async fn send_with_retries(request: RequestBuilder) -> anyhow::Result<Response> {
    let attempt = || async {
        let response = request.try_clone().context("the request is malformed")?.send().await?;
        let is_transient = response.status().is_server_error() || response.status() == StatusCode::TOO_MANY_REQUESTS;
        if is_transient { ensure_success(response).await } else { Ok(response) }
    };
    attempt.retry(RETRIES).await
}

pub async fn ensure_success(response: Response) -> anyhow::Result<Response> {
    if !response.status().is_success() {
        let (path, status) = (response.url().path().to_owned(), response.status());
        bail!("{path} answered {status}: {:.300}", printable(&response.text().await?));
    }
    Ok(response)
}

pub fn text<'a>(answer: &'a Value, field: &str) -> anyhow::Result<&'a str> {
    answer[field].as_str().with_context(|| format!("the answer has no `{field}`"))
}
