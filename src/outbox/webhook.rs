//! Sends one event to one webhook, signed as Standard Webhooks says.

use std::time::Duration;

use anyhow::{anyhow, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, redirect};

use super::{Event, Targets};
use crate::entities::webhook::Model as Webhook;
use crate::values::Time;

pub struct Sender {
    client: Client,
    targets: Targets,
}

impl Sender {
    /// A redirect or a proxy would lead past the check of the address.
    pub fn new(targets: Targets, timeout: Duration) -> anyhow::Result<Self> {
        let client = Client::builder().redirect(redirect::Policy::none()).no_proxy().dns_resolver(targets.clone());
        let client = client.timeout(timeout).user_agent(concat!("Partida/", env!("CARGO_PKG_VERSION")));
        Ok(Self { client: client.build()?, targets })
    }

    pub async fn send(&self, webhook: &Webhook, event: &Event) -> anyhow::Result<()> {
        let (id, now, body) = (event.id.to_string(), Time::now().0.timestamp(), event.json());
        let signature = standardwebhooks::Webhook::new(&webhook.secret)?.sign(&id, now, &body)?;
        let request = self.client.post(self.targets.parse(&webhook.url)?).header(CONTENT_TYPE, "application/json");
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
