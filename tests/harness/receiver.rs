//! A loopback HTTP server that keeps what it is sent, as the target of a webhook.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::{LOCATION, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use crate::client::until;

#[derive(Clone)]
pub enum Answer {
    Status(u16),
    /// A status, and the URL that it points to.
    Redirect(u16, String),
    /// A status, and the value of `Retry-After`.
    RetryAfter(u16, String),
    /// The connection stays open, and nothing is said.
    Silence,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Call {
    pub fn event_id(&self) -> String {
        self.headers["webhook-id"].to_str().expect("an id is text").to_owned()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the body is JSON")
    }
}

struct State {
    answer: Answer,
    calls: Vec<Call>,
}

pub struct Receiver {
    url: String,
    state: Arc<Mutex<State>>,
    listener: JoinHandle<()>,
}

impl Receiver {
    /// It answers 204 until it is told otherwise.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = format!("http://{}/", listener.local_addr().expect("a bound address"));
        let state = Arc::new(Mutex::new(State { answer: Answer::Status(204), calls: Vec::new() }));
        Self { url, listener: tokio::spawn(accept(listener, state.clone())), state }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Sets the answer to the calls that are still to come.
    pub fn answer(&self, answer: Answer) {
        lock(&self.state).answer = answer;
    }

    /// Every call so far, however it was answered.
    pub fn calls(&self) -> Vec<Call> {
        lock(&self.state).calls.clone()
    }

    /// Waits until there are at least `count` calls, and returns them all.
    pub async fn called(&self, count: usize) -> Vec<Call> {
        until(&format!("the receiver has {count} calls"), async || lock(&self.state).calls.len() >= count).await;
        self.calls()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn accept(listener: TcpListener, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let state = state.clone();
        let service = service_fn(move |request| receive(request, state.clone()));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

async fn receive(request: Request<Incoming>, state: Arc<Mutex<State>>) -> anyhow::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let call = Call { body: body.collect().await?.to_bytes(), headers: head.headers, at: Instant::now() };
    let answer = {
        let mut state = lock(&state);
        state.calls.push(call);
        state.answer.clone()
    };
    let response = match answer {
        Answer::Status(status) => Response::builder().status(status),
        Answer::Redirect(status, url) => Response::builder().status(status).header(LOCATION, url),
        Answer::RetryAfter(status, value) => Response::builder().status(status).header(RETRY_AFTER, value),
        Answer::Silence => std::future::pending().await,
    };
    Ok(response.body(String::new())?)
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("no holder panics")
}
