//! Sends one event to one webhook, signed as Standard Webhooks says.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, redirect};
use tokio::sync::OnceCell;

use super::{Event, Targets};
use crate::entities::webhook::Model as Webhook;
use crate::values::Time;

pub struct Sender {
    /// Made on first use: that fails on a machine without certificates, which may well have no webhooks.
    client: OnceCell<Client>,
    targets: Targets,
    timeout: Duration,
}

impl Sender {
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
        ensure!(response.status().is_success(), "the answer was {}", response.status());
        Ok(())
    }
}
