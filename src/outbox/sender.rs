//! Sends one event to one webhook, signed as Standard Webhooks says.

use std::time::{Duration, SystemTime};

use anyhow::bail;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, StatusCode, redirect};
use tokio::sync::OnceCell;

use super::webhook::Model as Webhook;
use super::{Event, Targets};
use crate::values::Time;

/// A longer `Retry-After` counts as this.
const RETRY_AFTER_MAX: Duration = Duration::from_hours(24);

/// A failure that calls for more than the usual pause.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the answer was {0}, with Retry-After")]
    RetryAfter(StatusCode, Duration),
    #[error("the answer was 410 Gone")]
    Gone,
    #[error("its client was revoked")]
    Revoked,
}

pub struct WebhookSender {
    /// It is built on first use, because that fails on a machine without certificates, which may have no webhooks.
    client: OnceCell<Client>,
    targets: Targets,
    timeout: Duration,
}

impl WebhookSender {
    pub fn new(targets: Targets, timeout: Duration) -> Self {
        Self { client: OnceCell::new(), targets, timeout }
    }

    /// The client follows no redirect and uses no proxy, since either would bypass the check of the address.
    async fn build_client(&self) -> reqwest::Result<Client> {
        let client = Client::builder().redirect(redirect::Policy::none()).no_proxy().dns_resolver(self.targets.clone());
        client.timeout(self.timeout).user_agent(concat!("Partida/", env!("CARGO_PKG_VERSION"))).build()
    }

    pub async fn send(&self, webhook: &Webhook, event: &Event) -> anyhow::Result<()> {
        let id = event.id.to_string();
        let now = Time::now().0.timestamp();
        let body = event.json();
        let signature = standardwebhooks::Webhook::new(&webhook.secret)?.sign(&id, now, &body)?;
        let client = self.client.get_or_try_init(|| self.build_client()).await?;
        let request = client
            .post(self.targets.parse(&webhook.url)?)
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", signature);
        let response = match request.body(body).send().await {
            Ok(response) => response,
            Err(error) if error.is_timeout() => bail!("the request timed out"),
            // The URL may have a secret in it.
            Err(error) => return Err(error.without_url().into()),
        };
        match (response.status(), retry_after(&response)) {
            (status, _) if status.is_success() => Ok(()),
            (StatusCode::GONE, _) => bail!(Refusal::Gone),
            (status, Some(pause)) => bail!(Refusal::RetryAfter(status, pause.min(RETRY_AFTER_MAX))),
            (status, None) => bail!("the answer was {status}"),
        }
    }
}

/// The header has seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok(),
    }
}
