//! The ledger that a benchmark posts to, and what its balances should be by now.

use std::cell::Cell;

use anyhow::{Context, ensure};
use clap::{Args, value_parser};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::client::{Api, send, text};

/// What each payer starts with. Every payee's leg moves 1.
const FUNDS: i64 = 1_000_000_000_000;
const FUNDED_AT_ONCE: usize = 100;
const SETUP_CONNECTIONS: usize = 16;
const HISTORY_CONNECTIONS: usize = 4;
const METADATA_VALUE_BYTES: usize = 100;

/// What each transfer looks like.
#[derive(Args, Clone, Copy)]
pub struct Pattern {
    /// Every posting is paid by the same account
    #[arg(long)]
    hot: bool,
    /// In each posting: one payer, and the rest payees
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(2..=1000))]
    legs: u32,
    /// Keys of 100 bytes each to add to every transfer's metadata
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u32).range(0..=99))]
    metadata: u32,
    /// Transfers in each batch
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u32).range(1..=1000))]
    pub batch: u32,
}

/// More JSON fields, each with its comma. Bodies are formatted as text, to leave the machine's time to the server.
#[derive(Default)]
pub struct ExtraFields {
    pub transaction: String,
    pub payer: String,
    pub payee: String,
}

pub struct Ledger {
    pub api: Api,
    pub pattern: Pattern,
    pairs: u32,
    metadata: String,
    /// That were acknowledged.
    transactions: Cell<u64>,
    /// To the payees, less what was reverted.
    paid: Cell<i64>,
    /// How much more than `paid` the payees may have, because a transfer that failed may still have been posted.
    excess_max: Cell<i64>,
    /// How much less than `paid` they may have, because the outcome of a revert or a commit is unknown.
    shortfall_max: Cell<i64>,
}

#[derive(Deserialize)]
struct Posted {
    id: Uuid,
}

impl Ledger {
    pub async fn create(mut api: Api, pairs: u32, pattern: Pattern) -> anyhow::Result<Self> {
        let organization = json!({"legalName": "Bench", "legalDocument": "0"});
        for (path, body) in [("organizations", organization), ("ledgers", json!({"name": "Bench"}))] {
            let id = api.create(path, &body).await?;
            api = api.under(&format!("{path}/{id}"));
        }
        api.create("assets", &json!({"name": "Dollar", "type": "currency", "code": "USD"})).await?;
        let more = (0..pattern.metadata).map(|key| format!(r#","key{key}":"{key:0METADATA_VALUE_BYTES$}""#));
        let metadata = format!(r#"{{"ref":"abc123"{}}}"#, String::from_iter(more));
        let ledger = Self {
            api,
            pattern,
            pairs,
            metadata,
            transactions: 0.into(),
            paid: 0.into(),
            excess_max: 0.into(),
            shortfall_max: 0.into(),
        };
        let aliases = (1..=pairs).flat_map(|number| [format!("@payer{number}"), format!("@payee{number}")]);
        for_each_concurrently(aliases, SETUP_CONNECTIONS, async |alias| ledger.create_account(&alias).await).await?;
        let payers = Vec::from_iter(1..=pairs);
        for_each_concurrently(payers.chunks(FUNDED_AT_ONCE), HISTORY_CONNECTIONS, async |payers| {
            ledger.fund(payers).await
        })
        .await?;
        Ok(ledger)
    }

    pub async fn create_account(&self, alias: &str) -> anyhow::Result<()> {
        self.api.create("accounts", &json!({"alias": alias, "assetCode": "USD", "type": "deposit"})).await.map(drop)
    }

    async fn fund(&self, payers: &[u32]) -> anyhow::Result<()> {
        let to = Vec::from_iter(payers.iter().map(|&number| leg("", "payer", number, FUNDS))).join(",");
        let value = FUNDS * payers.len() as i64;
        let body = format!(r#"{{"send":{{"asset":"USD","value":"{value}","distribute":{{"to":[{to}]}}}}}}"#);
        self.post("transactions/inflow", body, 1, 0).await.map(drop)
    }

    pub async fn post_history(&self, transfers: u32) -> anyhow::Result<()> {
        let Pattern { batch, .. } = self.pattern;
        let sizes = (0..transfers).step_by(batch as usize).map(|done| batch.min(transfers - done));
        for_each_concurrently(sizes, HISTORY_CONNECTIONS, async |size| self.pay_batch(size).await).await
    }

    /// Returns the answer.
    pub async fn pay(&self, fields: &ExtraFields) -> anyhow::Result<Vec<u8>> {
        self.post("transactions/json", self.transfer(fields), 1, 1).await
    }

    pub async fn pay_batch(&self, size: u32) -> anyhow::Result<()> {
        let keyed = || ExtraFields {
            transaction: format!(r#""idempotencyKey":"{}","#, Uuid::new_v4()),
            ..ExtraFields::default()
        };
        let transfers = Vec::from_iter((0..size).map(|_| self.transfer(&keyed()))).join(",");
        let body = format!(r#"{{"atomic":true,"transactions":[{transfers}]}}"#);
        self.post("transactions/batch", body, size, size.into()).await.map(drop)
    }

    /// The hold has been counted as paid already.
    pub async fn commit(&self, hold: &[u8]) -> anyhow::Result<()> {
        let Posted { id } = serde_json::from_slice(hold)?;
        let committed = self.post(&format!("transactions/{id}/commit"), String::new(), 0, 0).await;
        committed.map(drop).inspect_err(|_| self.shortfall_max.update(|sum| sum + self.value()))
    }

    pub async fn revert(&self, transfer: &[u8]) -> anyhow::Result<()> {
        let Posted { id } = serde_json::from_slice(transfer)?;
        self.post(&format!("transactions/{id}/revert"), String::new(), 1, -1).await.map(drop)
    }

    pub async fn read_any_balance(&self) -> anyhow::Result<()> {
        self.get(&format!("accounts/alias/@payer{}/balances", self.payer())).await.map(drop)
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        Ok(send(self.api.request(Method::GET, path)).await?.bytes().await?.into())
    }

    pub async fn is_recorded(&self) -> anyhow::Result<bool> {
        let path = "transactions/metrics/count?start_date=2020-01-01T00:00:00Z&end_date=2200-01-01T00:00:00Z";
        let response = send(self.api.request(Method::HEAD, path)).await?;
        let count = response.headers().get("X-Total-Count").context("the answer has no count")?;
        Ok(count.to_str()?.parse::<u64>()? >= self.transactions.get())
    }

    pub async fn check_balances(&self) -> anyhow::Result<()> {
        let (left, received, paid) = (self.total("payer").await?, self.total("payee").await?, self.paid.get());
        let is_conserved = left + received == i128::from(FUNDS) * i128::from(self.pairs);
        ensure!(is_conserved, "the balances are wrong: payers have {left} and payees {received}");
        let possible = i128::from(paid - self.shortfall_max.get())..=i128::from(paid + self.excess_max.get());
        let is_as_paid = possible.contains(&received);
        ensure!(is_as_paid, "the balances are wrong: payees have {received}, not {paid}");
        Ok(())
    }

    /// A request that makes some `transactions`, and pays the value of a transfer so many `times`.
    async fn post(&self, path: &str, body: String, transactions: u32, times: i64) -> anyhow::Result<Vec<u8>> {
        let answer: anyhow::Result<Vec<u8>> =
            async { Ok(self.api.post(path, body).await?.bytes().await?.into()) }.await;
        if answer.is_ok() {
            self.transactions.update(|count| count + u64::from(transactions));
            self.paid.update(|sum| sum + times * self.value());
        } else if times > 0 {
            self.excess_max.update(|sum| sum + times * self.value());
        } else {
            self.shortfall_max.update(|sum| sum + times.abs() * self.value());
        }
        answer
    }

    fn transfer(&self, ExtraFields { transaction, payer, payee }: &ExtraFields) -> String {
        let (value, metadata) = (self.value(), &self.metadata);
        let from = leg(payer, "payer", self.payer(), value);
        let to = Vec::from_iter((0..value).map(|_| leg(payee, "payee", fastrand::u32(1..=self.pairs), 1))).join(",");
        let sides = format!(r#""source":{{"from":[{from}]}},"distribute":{{"to":[{to}]}}"#);
        let send = format!(r#"{{"asset":"USD","value":"{value}",{sides}}}"#);
        format!(r#"{{{transaction}"description":"bench","metadata":{metadata},"send":{send}}}"#)
    }

    fn value(&self) -> i64 {
        i64::from(self.pattern.legs - 1)
    }

    fn payer(&self) -> u32 {
        if self.pattern.hot { 1 } else { fastrand::u32(1..=self.pairs) }
    }

    /// What all accounts of a role have, on hold or not.
    async fn total(&self, role: &str) -> anyhow::Result<i128> {
        let funds = async |number| {
            let page = self.get(&format!("accounts/alias/@{role}{number}/balances")).await?;
            let balance = &serde_json::from_slice::<Value>(&page)?["items"][0];
            anyhow::Ok(text(balance, "available")?.parse::<i64>()?.saturating_add(text(balance, "onHold")?.parse()?))
        };
        let balances = stream::iter(1..=self.pairs).map(funds).buffer_unordered(4 * SETUP_CONNECTIONS);
        balances.try_fold(0, async |total, one| Ok(total + i128::from(one))).await
    }
}

async fn for_each_concurrently<T>(
    items: impl Iterator<Item = T>,
    at_once: usize,
    work: impl AsyncFn(T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    stream::iter(items).map(Ok).try_for_each_concurrent(at_once, |item| work(item)).await
}

fn leg(fields: &str, role: &str, number: u32, value: i64) -> String {
    format!(r#"{{{fields}"accountAlias":"@{role}{number}","amount":{{"asset":"USD","value":"{value}"}}}}"#)
}
