//! The client of the HTTP API that the commands share: requests below one URL, with one token.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use backon::{ExponentialBuilder, Retryable};
use clap::Args;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

use crate::error::Code;
use crate::terminal::printable;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// The retries take about six seconds in all, which outlasts a rate limit or a restart.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_times(6);

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Api {
    /// Makes a client for the paths below the server's `/v1`.
    pub fn new(server: &Url, token: Option<&str>) -> anyhow::Result<Self> {
        Ok(Self::at(server, token)?.under("v1"))
    }

    /// Makes a client for the paths below this URL.
    pub fn at(url: &Url, token: Option<&str>) -> anyhow::Result<Self> {
        let client = Client::builder().timeout(REQUEST_TIMEOUT).build()?;
        Ok(Self { client, url: url.as_str().trim_end_matches('/').into(), token: token.map(String::from) })
    }

    /// Narrows the client to the paths below `path`.
    pub fn under(self, path: &str) -> Self {
        Self { url: format!("{}/{path}", self.url), ..self }
    }

    /// Creates a tenant through the admin API, and logs in as its client.
    pub async fn new_tenant(&self) -> anyhow::Result<Self> {
        let tenant = json!({"name": format!("bench {}", Uuid::new_v4())});
        let client: Value = self.post("admin/tenants", tenant.to_string()).await?.json().await?;
        let login = json!({
            "grantType": "client_credentials",
            "clientId": client["clientId"],
            "clientSecret": client["clientSecret"],
        });
        let token = self.post("login/oauth/access_token", login.to_string()).await?.json().await?;
        Ok(Self { token: Some(text(&token, "accessToken")?.into()), ..self.clone() })
    }

    /// Creates an entity, and returns its id.
    pub async fn create(&self, path: &str, body: &Value) -> anyhow::Result<String> {
        let entity = self.post(path, body.to_string()).await?.json().await?;
        Ok(text(&entity, "id")?.into())
    }

    /// Posts JSON with a fresh idempotency key, and fails unless the answer is a success.
    pub async fn post(&self, path: &str, body: String) -> anyhow::Result<Response> {
        let request = self.request(Method::POST, path).header(CONTENT_TYPE, "application/json");
        send(request.header("X-Idempotency", Uuid::new_v4().to_string()).body(body)).await
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}/{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }
}

/// The flags of a command that works on one ledger of a running server.
#[derive(Args)]
pub struct LedgerOptions {
    /// The ledger, as http://HOST/v1/organizations/ID/ledgers/ID
    #[arg(long, value_name = "LEDGER_URL", value_parser = parse_ledger_url)]
    url: Url,
    /// Sent as a bearer token
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

impl LedgerOptions {
    pub fn api(&self) -> anyhow::Result<Api> {
        Api::at(&self.url, self.token.as_deref())
    }
}

fn parse_ledger_url(text: &str) -> anyhow::Result<Url> {
    let url: Url = text.parse()?;
    let segments_from_end: Vec<_> = url.path().trim_end_matches('/').rsplit('/').collect();
    let is_ledger =
        matches!(segments_from_end[..], [_, "ledgers", _, "organizations", "v1", ..]) && url.query().is_none();
    ensure!(is_ledger, "must end in /v1/organizations/ID/ledgers/ID");
    Ok(url)
}

/// The API's error body.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApiError {
    pub code: String,
    pub message: String,
    pub transaction_id: Option<Uuid>,
}

impl ApiError {
    pub fn is(&self, code: Code) -> bool {
        self.code == code.describe().1
    }
}

/// Sends a request once, and fails unless the answer is a success.
pub async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    ensure_success(request.send().await?).await
}

/// Sends a request that is safe to repeat, and retries while the server is busy or unreachable. A 4xx other than 429 is
/// returned as a response, not as an error.
pub async fn send_with_retries(request: RequestBuilder) -> anyhow::Result<Response> {
    let attempt = || async {
        let response = request.try_clone().context("the request is malformed")?.send().await?;
        let is_transient = response.status().is_server_error() || response.status() == StatusCode::TOO_MANY_REQUESTS;
        if is_transient { ensure_success(response).await } else { Ok(response) }
    };
    attempt.retry(RETRIES).await
}

/// Turns any answer but a 2xx into an error that quotes its body.
pub async fn ensure_success(response: Response) -> anyhow::Result<Response> {
    if !response.status().is_success() {
        let path = response.url().path().to_owned();
        let status = response.status();
        bail!("{path} answered {status}: {:.300}", printable(&response.text().await?));
    }
    Ok(response)
}

/// Returns a string field of a JSON answer.
pub fn text<'a>(answer: &'a Value, field: &str) -> anyhow::Result<&'a str> {
    answer[field].as_str().with_context(|| format!("the answer has no `{field}`"))
}
