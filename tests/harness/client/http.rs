//! A thin JSON client. Awaiting a request sends it: `client.post(path, body).key("a").await`.

use std::fmt;
use std::sync::{Arc, RwLock};
use std::time::Duration;

use anyhow::Context;
use futures_util::future::BoxFuture;
use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::PATIENCE;
use crate::server::Server;

/// Where a server listens now. It is empty while the server is down, because its old port may be someone else's.
#[derive(Clone, Default)]
pub struct Address(Arc<RwLock<Option<String>>>);

impl Address {
    pub fn get(&self) -> Option<String> {
        self.0.read().expect("no holder panics").clone()
    }

    pub fn set(&self, url: Option<String>) {
        *self.0.write().expect("no holder panics") = url;
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    address: Address,
    prefix: String,
    token: Option<String>,
}

impl Client {
    pub fn new(address: Address) -> Self {
        // An error only says that an earlier client has installed it.
        #[allow(deprecated, reason = "ring is the one TLS stack of this workspace")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("an HTTP client");
        Self { http, address, prefix: String::new(), token: None }
    }

    /// A client whose paths start with `prefix`.
    pub fn under(&self, prefix: &str) -> Self {
        Self { prefix: prefix.into(), ..self.clone() }
    }

    /// A client that sends `token` with every request.
    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    /// The same prefix and token, through another server.
    pub fn via(&self, server: &Server) -> Self {
        Self { prefix: self.prefix.clone(), token: self.token.clone(), ..server.client() }
    }

    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    pub fn get(&self, path: &str) -> Request {
        self.request(Method::GET, path)
    }

    /// `body` is a JSON value, or text that is sent as it is.
    pub fn post(&self, path: &str, body: impl ToString) -> Request {
        self.request(Method::POST, path).body(body.to_string())
    }

    pub fn patch(&self, path: &str, body: impl ToString) -> Request {
        self.request(Method::PATCH, path).body(body.to_string())
    }

    pub fn put(&self, path: &str, body: impl ToString) -> Request {
        self.request(Method::PUT, path).body(body.to_string())
    }

    pub fn delete(&self, path: &str) -> Request {
        self.request(Method::DELETE, path)
    }

    pub fn request(&self, method: Method, path: &str) -> Request {
        let path = format!("{}{path}", self.prefix);
        Request { client: self.clone(), method, path, headers: Vec::new(), body: None, timeout: PATIENCE }
    }
}

#[derive(Clone)]
#[must_use = "a request is sent when it is awaited"]
pub struct Request {
    client: Client,
    method: Method,
    path: String,
    headers: Vec<(String, String)>,
    body: Option<Vec<u8>>,
    timeout: Duration,
}

impl Request {
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// Sets the idempotency key.
    pub fn key(self, key: impl ToString) -> Self {
        self.header("X-Idempotency", key)
    }

    pub fn body(mut self, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self.header("Content-Type", "application/json")
    }

    /// `fields` is already encoded.
    pub fn form(mut self, fields: &str) -> Self {
        self.body = Some(fields.into());
        self.header("Content-Type", "application/x-www-form-urlencoded")
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The server's host and port, and the request as HTTP/1.1 has it.
    pub(super) fn on_the_wire(&self) -> (String, Vec<u8>) {
        let address = self.client.address.get().expect("the server runs").replace("http://", "");
        let body = self.body.as_deref().unwrap_or_default();
        let mut head = format!("{} {} HTTP/1.1\r\nHost: {address}\r\n", self.method, self.path);
        if !self.headers.iter().any(|(name, _)| name == "Connection") {
            head += "Connection: close\r\n";
        }
        let token = self.client.token.iter().map(|token| ("Authorization".into(), format!("Bearer {token}")));
        for (name, value) in token.chain(self.headers.clone()) {
            head += &format!("{name}: {value}\r\n");
        }
        head += &format!("Content-Length: {}\r\n\r\n", body.len());
        (address, [head.as_bytes(), body].concat())
    }

    /// Sends the request to a server that may be down, or may never answer.
    pub async fn attempt(self) -> anyhow::Result<Reply> {
        let url = self.client.address.get().context("the server is down")?;
        let request = format!("{} {}", self.method, self.path);
        let mut builder = self.client.http.request(self.method, url + &self.path).timeout(self.timeout);
        if let Some(token) = self.client.token {
            builder = builder.bearer_auth(token);
        }
        for (name, value) in self.headers {
            builder = builder.header(name, value);
        }
        if let Some(body) = self.body {
            builder = builder.body(body);
        }
        let response = builder.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        Ok(Reply { request, status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text })
    }
}

impl IntoFuture for Request {
    type Output = Reply;
    type IntoFuture = BoxFuture<'static, Reply>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.attempt().await.expect("the server answers") })
    }
}

#[derive(Clone, Debug)]
pub struct Reply {
    request: String,
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the text is not JSON.
    pub body: Value,
    pub text: String,
}

impl Reply {
    /// Asserts the status and returns the body.
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert!(self.status == status, "expected {status}: {self}");
        self.body
    }

    /// Asserts 201 and returns the id of what was created.
    #[track_caller]
    pub fn created(self) -> String {
        self.expect(201)["id"].as_str().expect("what is created has an id").to_owned()
    }

    /// Asserts the status, the code and the shape that all errors have, and returns the body.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert!(self.is_error() && (self.status, self.code()) == (status, code), "expected {status} {code}: {self}");
        self.body
    }

    pub fn is_error(&self) -> bool {
        ["code", "title", "message"].iter().all(|field| self.body[field].as_str().is_some_and(|text| !text.is_empty()))
    }

    /// The error code, or `""`.
    pub fn code(&self) -> &str {
        self.body["code"].as_str().unwrap_or_default()
    }

    /// A header's value, or `""`.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn replayed(&self) -> bool {
        self.header("X-Idempotency-Replayed") == "true"
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:.300} gave {} {:.2000}", self.request, self.status, self.text)
    }
}
