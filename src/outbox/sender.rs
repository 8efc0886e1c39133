//! Sends one event to one webhook, signed as Standard Webhooks says.

use std::time::{Duration, SystemTime};

use anyhow::{anyhow, bail};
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
    /// Made on first use: that fails on a machine without certificates, which may well have no webhooks.
    client: OnceCell<Client>,
    targets: Targets,
    timeout: Duration,
}

impl WebhookSender {
    pub fn new(targets: Targets, timeout: Duration) -> Self {
        Self { client: OnceCell::new(), targets, timeout }
    }

    /// A redirect or a proxy would lead past the check of the address.
    async fn connect(&self) -> reqwest::Result<Client> {
        let client = Client::builder().redirect(redirect::Policy::none()).no_proxy().dns_resolver(self.targets.clone());
        client.timeout(self.timeout).user_agent(concat!("Partida/", env!("CARGO_PKG_VERSION"))).build()
    }

    pub async fn send(&self, webhook: &Webhook, event: &Event) -> anyhow::Result<()> {
        let (id, now, body) = (event.id.to_string(), Time::now().0.timestamp(), event.json());
        let signature = standardwebhooks::Webhook::new(&webhook.secret)?.sign(&id, now, &body)?;
        let client = self.client.get_or_try_init(|| self.connect()).await?;
        let request = client.post(self.targets.parse(&webhook.url)?).header(CONTENT_TYPE, "application/json");
        let request =
            request.header("webhook-id", id).header("webhook-timestamp", now).header("webhook-signature", signature);
        // The URL may have a secret in it.
        let response = request.body(body).send().await.map_err(|error| match error.is_timeout() {
            true => anyhow!("the request timed out"),
            false => error.without_url().into(),
        })?;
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
