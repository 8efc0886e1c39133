//! The ledger that a benchmark posts to, as seen through the Midaz API.

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use crate::client::{Api, send, text};

/// What each payer starts with. Every leg moves 1.
pub const FUNDS: u64 = 1_000_000_000_000;
const SETUP_CONNECTIONS: usize = 16;

pub struct Ledger {
    api: Api,
    pairs: u32,
}

impl Ledger {
    pub async fn create(mut api: Api, pairs: u32) -> anyhow::Result<Self> {
        for (path, body) in [
            ("organizations", json!({"legalName": "Bench", "legalDocument": "0"})),
            ("ledgers", json!({"name": "Bench"})),
        ] {
            let created = api.post(path, body.to_string()).await?.json().await?;
            api = api.under(&format!("{path}/{}", text(&created, "id")?));
        }
        let ledger = Self { api, pairs };
        ledger.api.post("assets", json!({"name": "Dollar", "type": "currency", "code": "USD"}).to_string()).await?;
        stream::iter(0..pairs)
            .map(Ok)
            .try_for_each_concurrent(SETUP_CONNECTIONS, |number| ledger.open_pair(number))
            .await?;
        Ok(ledger)
    }

    async fn open_pair(&self, number: u32) -> anyhow::Result<()> {
        for role in ["payer", "payee"] {
            self.api
                .post(
                    "accounts",
                    json!({"alias": format!("{role}{number}"), "assetCode": "USD", "type": "deposit"}).to_string(),
                )
                .await?;
        }
        let to = leg("payer", number, FUNDS);
        let funding = format!(r#"{{"send":{{"asset":"USD","value":"{FUNDS}","distribute":{{"to":[{to}]}}}}}}"#);
        self.api.post("transactions/inflow", funding).await.map(drop)
    }

    /// The body is formatted as text, to leave the machine's time to the server.
    pub async fn pay(&self, payer: u32, payees: u32) -> anyhow::Result<()> {
        let from = leg("payer", payer, payees.into());
        let to = Vec::from_iter((0..payees).map(|_| leg("payee", fastrand::u32(..self.pairs), 1))).join(",");
        let send = format!(
            r#"{{"asset":"USD","value":"{payees}","source":{{"from":[{from}]}},"distribute":{{"to":[{to}]}}}}"#
        );
        let body = format!(r#"{{"description":"bench","metadata":{{"ref":"abc123"}},"send":{send}}}"#);
        self.api.post("transactions/json", body).await?.bytes().await?;
        Ok(())
    }

    /// The transactions that are recorded, those that funded it included.
    pub async fn count(&self) -> anyhow::Result<u64> {
        let path = "transactions/metrics/count?start_date=2020-01-01T00:00:00Z&end_date=2200-01-01T00:00:00Z";
        let response = send(self.api.request(Method::HEAD, path)).await?;
        Ok(response.headers().get("X-Total-Count").context("the answer has no count")?.to_str()?.parse()?)
    }

    /// What all accounts of a role have.
    pub async fn total(&self, role: &str) -> anyhow::Result<u64> {
        let available = async |number| {
            let page: Value = send(self.api.request(Method::GET, &format!("accounts/alias/{role}{number}/balances")))
                .await?
                .json()
                .await?;
            anyhow::Ok(text(&page["items"][0], "available")?.parse::<u64>()?)
        };
        let balances = stream::iter(0..self.pairs).map(available).buffer_unordered(SETUP_CONNECTIONS);
        balances.try_fold(0u64, async |total, one| Ok(total.saturating_add(one))).await
    }
}

fn leg(role: &str, number: u32, value: u64) -> String {
    format!(r#"{{"accountAlias":"{role}{number}","amount":{{"asset":"USD","value":"{value}"}}}}"#)
}
