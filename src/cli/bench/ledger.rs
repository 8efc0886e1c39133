//! The ledger that a benchmark posts to, as seen through the Midaz API.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use url::Url;
use uuid::Uuid;

/// What each payer starts with. Every leg moves 1.
pub const FUNDS: u64 = 1_000_000_000_000;
const SETUP_CONNECTIONS: usize = 16;
const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
const RECORDING_PATIENCE: Duration = Duration::from_secs(300);

pub struct Ledger {
    client: Client,
    url: String,
    pairs: u32,
}

impl Ledger {
    pub async fn create(server: &Url, token: Option<&str>, pairs: u32) -> anyhow::Result<Self> {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, "application/json".parse()?)]);
        if let Some(token) = token {
            headers.insert(
                AUTHORIZATION,
                format!("Bearer {token}").parse().context("the token cannot be sent in a header")?,
            );
        }
        let client = Client::builder().default_headers(headers).timeout(REQUEST_PATIENCE).build()?;
        let mut ledger = Self { client, url: format!("{}/v1", server.as_str().trim_end_matches('/')), pairs };
        for (path, body) in [
            ("organizations", json!({"legalName": "Bench", "legalDocument": "0"})),
            ("ledgers", json!({"name": "Bench"})),
        ] {
            let created: Value = ledger.post(path, body.to_string()).await?.json().await?;
            ledger.url = format!("{}/{path}/{}", ledger.url, created["id"].as_str().context("the answer has no id")?);
        }
        ledger.post("assets", json!({"name": "Dollar", "type": "currency", "code": "USD"}).to_string()).await?;
        stream::iter(0..pairs)
            .map(Ok)
            .try_for_each_concurrent(SETUP_CONNECTIONS, |number| ledger.open_pair(number))
            .await?;
        Ok(ledger)
    }

    async fn open_pair(&self, number: u32) -> anyhow::Result<()> {
        for role in ["payer", "payee"] {
            self.post(
                "accounts",
                json!({"alias": format!("{role}{number}"), "assetCode": "USD", "type": "deposit"}).to_string(),
            )
            .await?;
        }
        let to = leg("payer", number, FUNDS);
        let funding = format!(r#"{{"send":{{"asset":"USD","value":"{FUNDS}","distribute":{{"to":[{to}]}}}}}}"#);
        self.post("transactions/inflow", funding).await.map(drop)
    }

    /// The body is formatted as text, to leave the machine's time to the server.
    pub async fn pay(&self, payer: u32, payees: u32) -> anyhow::Result<()> {
        let from = leg("payer", payer, payees.into());
        let to = Vec::from_iter((0..payees).map(|_| leg("payee", fastrand::u32(..self.pairs), 1))).join(",");
        let send = format!(
            r#"{{"asset":"USD","value":"{payees}","source":{{"from":[{from}]}},"distribute":{{"to":[{to}]}}}}"#
        );
        let body = format!(r#"{{"description":"bench","metadata":{{"ref":"abc123"}},"send":{send}}}"#);
        self.post("transactions/json", body).await?.bytes().await?;
        Ok(())
    }

    /// How long it takes until the ledger counts this many postings beside those that funded it.
    pub async fn await_recorded(&self, postings: u64) -> anyhow::Result<Duration> {
        let url = format!(
            "{}/transactions/metrics/count?start_date=2020-01-01T00:00:00Z&end_date=2200-01-01T00:00:00Z",
            self.url
        );
        let start = Instant::now();
        loop {
            let (waited, response) = (start.elapsed(), send(self.client.head(&url)).await?);
            let count: u64 =
                response.headers().get("X-Total-Count").context("the answer has no count")?.to_str()?.parse()?;
            if count >= postings + u64::from(self.pairs) {
                return Ok(waited);
            }
            ensure!(waited < RECORDING_PATIENCE, "only {count} transactions were recorded after {waited:.0?}");
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// What all accounts of a role have.
    pub async fn total(&self, role: &str) -> anyhow::Result<u64> {
        let available = async |number| {
            let page: Value = send(self.client.get(format!("{}/accounts/alias/{role}{number}/balances", self.url)))
                .await?
                .json()
                .await?;
            anyhow::Ok(page["items"][0]["available"].as_str().context("the answer has no balance")?.parse::<u64>()?)
        };
        let balances = stream::iter(0..self.pairs).map(|number| available(number)).buffer_unordered(SETUP_CONNECTIONS);
        balances.try_fold(0u64, async |total, one| Ok(total.saturating_add(one))).await
    }

    async fn post(&self, path: &str, body: String) -> anyhow::Result<Response> {
        send(
            self.client
                .post(format!("{}/{path}", self.url))
                .header("X-Idempotency", Uuid::new_v4().to_string())
                .body(body),
        )
        .await
    }
}

fn leg(role: &str, number: u32, value: u64) -> String {
    format!(r#"{{"accountAlias":"{role}{number}","amount":{{"asset":"USD","value":"{value}"}}}}"#)
}

async fn send(request: RequestBuilder) -> anyhow::Result<Response> {
    let response = request.send().await?;
    if !response.status().is_success() {
        bail!("{} answered {}: {:.300}", response.url().path().to_owned(), response.status(), response.text().await?);
    }
    Ok(response)
}
