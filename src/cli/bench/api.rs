//! Requests below one URL, with one token.

use std::time::Duration;

use anyhow::{Context, bail};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};
use url::Url;
use uuid::Uuid;

const REQUEST_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Api {
    pub fn new(server: &Url, token: Option<&str>) -> anyhow::Result<Self> {
        let client = Client::builder().timeout(REQUEST_PATIENCE).build()?;
        Ok(Self {
            client,
            url: format!("{}/v1", server.as_str().trim_end_matches('/')),
            token: token.map(String::from),
        })
    }

    pub fn under(self, path: &str) -> Self {
        Self { url: format!("{}/{path}", self.url), ..self }
    }

    /// Creates a tenant through the admin API, and logs in as its client.
    pub async fn new_tenant(&self) -> anyhow::Result<Self> {
        let tenant = json!({"name": format!("bench {}", Uuid::new_v4())});
        let client: Value = self.post("admin/tenants", tenant.to_string()).await?.json().await?;
        let login = json!({"grantType": "client_credentials", "clientId": client["clientId"], "clientSecret": client["clientSecret"]});
        let token = self.post("login/oauth/access_token", login.to_string()).await?.json().await?;
        Ok(Self { token: Some(text(&token, "accessToken")?.into()), ..self.clone() })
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
    let response = request.send().await?;
    if !response.status().is_success() {
        bail!("{} answered {}: {:.300}", response.url().path().to_owned(), response.status(), response.text().await?);
    }
    Ok(response)
}

pub fn text<'a>(answer: &'a Value, field: &str) -> anyhow::Result<&'a str> {
    answer[field].as_str().with_context(|| format!("the answer has no `{field}`"))
}
