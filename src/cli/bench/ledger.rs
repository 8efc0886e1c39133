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

/// Each payer starts with this much. A transfer pays 1 to each of its payees.
const FUNDS: i64 = 1_000_000_000_000;
const FUNDED_AT_ONCE: usize = 100;
const CREATED_AT_ONCE: usize = 500;
const CHECK_CONNECTIONS: usize = 64;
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

/// JSON fields to add to a transfer and to its legs, each followed by a comma.
///
/// Bodies are formatted as text, which is cheap and leaves the machine's processors to the server.
#[derive(Default)]
pub struct ExtraFields {
    pub transaction: String,
    pub payer: String,
    pub payee: String,
}

pub struct Ledger {
    pub api: Api,
    pub pattern: Pattern,
    /// The ledger has this many payers, and as many payees.
    pairs: u32,
    metadata: String,
    /// How many transactions the server has acknowledged.
    transactions: Cell<u64>,
    /// How much the payees have been paid, less what was reverted.
    paid: Cell<i64>,
    /// How much more than `paid` the payees may have, because a transfer that failed may still have been posted.
    excess_max: Cell<i64>,
    /// How much less than `paid` they may have, because the outcome of a revert or a commit is unknown.
    shortfall_max: Cell<i64>,
}

/// What a request does to the ledger if it succeeds.
struct Effect {
    new_transactions: u32,
    /// This is negative for a revert.
    paid: i64,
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
        let extra_keys = (0..pattern.metadata).map(|key| format!(r#","key{key}":"{key:0METADATA_VALUE_BYTES$}""#));
        let metadata = format!(r#"{{"ref":"abc123"{}}}"#, String::from_iter(extra_keys));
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
        for aliases in Vec::from_iter(aliases).chunks(CREATED_AT_ONCE) {
            let accounts = Vec::from_iter(aliases.iter().map(|alias| account(alias)));
            ledger.api.post("accounts/batch", json!({"atomic": true, "accounts": accounts}).to_string()).await?;
        }
        let payers = Vec::from_iter(1..=pairs);
        for_each_concurrently(payers.chunks(FUNDED_AT_ONCE), HISTORY_CONNECTIONS, async |payers| {
            ledger.fund(payers).await
        })
        .await?;
        Ok(ledger)
    }

    pub async fn create_account(&self, alias: &str) -> anyhow::Result<()> {
        self.api.create("accounts", &account(alias)).await?;
        Ok(())
    }

    async fn fund(&self, payers: &[u32]) -> anyhow::Result<()> {
        let to = Vec::from_iter(payers.iter().map(|&number| leg("", "payer", number, FUNDS))).join(",");
        let value = FUNDS * payers.len() as i64;
        let body = format!(r#"{{"send":{{"asset":"USD","value":"{value}","distribute":{{"to":[{to}]}}}}}}"#);
        self.post("transactions/inflow", body, Effect { new_transactions: 1, paid: 0 }).await?;
        Ok(())
    }

    pub async fn post_history(&self, transfers: u32) -> anyhow::Result<()> {
        let Pattern { batch, .. } = self.pattern;
        let sizes = (0..transfers).step_by(batch as usize).map(|done| batch.min(transfers - done));
        for_each_concurrently(sizes, HISTORY_CONNECTIONS, async |size| self.pay_batch(size).await).await
    }

    /// Posts one transfer, and returns the body of the answer.
    pub async fn pay(&self, fields: &ExtraFields) -> anyhow::Result<Vec<u8>> {
        let effect = Effect { new_transactions: 1, paid: self.transfer_value() };
        self.post("transactions/json", self.transfer(fields), effect).await
    }

    pub async fn pay_batch(&self, size: u32) -> anyhow::Result<()> {
        let keyed = || ExtraFields {
            transaction: format!(r#""idempotencyKey":"{}","#, Uuid::new_v4()),
            ..ExtraFields::default()
        };
        let transfers = Vec::from_iter((0..size).map(|_| self.transfer(&keyed()))).join(",");
        let body = format!(r#"{{"atomic":true,"transactions":[{transfers}]}}"#);
        let effect = Effect { new_transactions: size, paid: i64::from(size) * self.transfer_value() };
        self.post("transactions/batch", body, effect).await?;
        Ok(())
    }

    /// Commits a hold, given the answer that created it. `pay` has already counted the hold as paid.
    pub async fn commit(&self, hold: &[u8]) -> anyhow::Result<()> {
        let Posted { id } = serde_json::from_slice(hold)?;
        let effect = Effect { new_transactions: 0, paid: 0 };
        if let Err(error) = self.post(&format!("transactions/{id}/commit"), String::new(), effect).await {
            self.shortfall_max.update(|sum| sum + self.transfer_value());
            return Err(error);
        }
        Ok(())
    }

    pub async fn revert(&self, transfer: &[u8]) -> anyhow::Result<()> {
        let Posted { id } = serde_json::from_slice(transfer)?;
        let effect = Effect { new_transactions: 1, paid: -self.transfer_value() };
        self.post(&format!("transactions/{id}/revert"), String::new(), effect).await?;
        Ok(())
    }

    pub async fn read_any_balance(&self) -> anyhow::Result<()> {
        self.get(&format!("accounts/alias/@payer{}/balances", self.payer())).await?;
        Ok(())
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        Ok(send(self.api.request(Method::GET, path)).await?.bytes().await?.into())
    }

    /// Whether the ledger lists as many transactions as it has acknowledged.
    pub async fn is_recorded(&self) -> anyhow::Result<bool> {
        let path = "transactions/metrics/count?start_date=2020-01-01T00:00:00Z&end_date=2200-01-01T00:00:00Z";
        let response = send(self.api.request(Method::HEAD, path)).await?;
        let count = response.headers().get("X-Total-Count").context("the answer has no count")?;
        Ok(count.to_str()?.parse::<u64>()? >= self.transactions.get())
    }

    /// Checks that no money was made or lost, and that the payees have what was acknowledged.
    pub async fn check_balances(&self) -> anyhow::Result<()> {
        let left = self.total("payer").await?;
        let received = self.total("payee").await?;
        let paid = self.paid.get();
        let is_conserved = left + received == i128::from(FUNDS) * i128::from(self.pairs);
        ensure!(is_conserved, "the balances are wrong: payers have {left} and payees {received}");
        let possible = i128::from(paid - self.shortfall_max.get())..=i128::from(paid + self.excess_max.get());
        let is_as_paid = possible.contains(&received);
        ensure!(is_as_paid, "the balances are wrong: payees have {received}, not {paid}");
        Ok(())
    }

    /// Sends a request, and counts its effect: as certain if it succeeds, and as possible if it fails.
    async fn post(&self, path: &str, body: String, effect: Effect) -> anyhow::Result<Vec<u8>> {
        let answer: anyhow::Result<Vec<u8>> =
            async { Ok(self.api.post(path, body).await?.bytes().await?.into()) }.await;
        if answer.is_ok() {
            self.transactions.update(|count| count + u64::from(effect.new_transactions));
            self.paid.update(|sum| sum + effect.paid);
        } else if effect.paid > 0 {
            self.excess_max.update(|sum| sum + effect.paid);
        } else {
            self.shortfall_max.update(|sum| sum + effect.paid.abs());
        }
        answer
    }

    fn transfer(&self, ExtraFields { transaction, payer, payee }: &ExtraFields) -> String {
        let value = self.transfer_value();
        let metadata = &self.metadata;
        let from = leg(payer, "payer", self.payer(), value);
        let to = Vec::from_iter((0..value).map(|_| leg(payee, "payee", fastrand::u32(1..=self.pairs), 1))).join(",");
        let sides = format!(r#""source":{{"from":[{from}]}},"distribute":{{"to":[{to}]}}"#);
        let send = format!(r#"{{"asset":"USD","value":"{value}",{sides}}}"#);
        format!(r#"{{{transaction}"description":"bench","metadata":{metadata},"send":{send}}}"#)
    }

    fn transfer_value(&self) -> i64 {
        i64::from(self.pattern.legs - 1)
    }

    fn payer(&self) -> u32 {
        if self.pattern.hot { 1 } else { fastrand::u32(1..=self.pairs) }
    }

    /// Adds up what all payers or all payees have, on hold or not.
    async fn total(&self, role: &str) -> anyhow::Result<i128> {
        let funds = async |number| {
            let page = self.get(&format!("accounts/alias/@{role}{number}/balances")).await?;
            let balance = &serde_json::from_slice::<Value>(&page)?["items"][0];
            let available: i64 = text(balance, "available")?.parse()?;
            let on_hold: i64 = text(balance, "onHold")?.parse()?;
            anyhow::Ok(available.saturating_add(on_hold))
        };
        let balances = stream::iter(1..=self.pairs).map(funds).buffer_unordered(CHECK_CONNECTIONS);
        balances.try_fold(0, async |total, funds| Ok(total + i128::from(funds))).await
    }
}

async fn for_each_concurrently<T>(
    items: impl Iterator<Item = T>,
    at_once: usize,
    work: impl AsyncFn(T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    stream::iter(items).map(Ok).try_for_each_concurrent(at_once, |item| work(item)).await
}

fn account(alias: &str) -> Value {
    json!({"alias": alias, "assetCode": "USD", "type": "deposit"})
}

fn leg(fields: &str, role: &str, number: u32, value: i64) -> String {
    format!(r#"{{{fields}"accountAlias":"@{role}{number}","amount":{{"asset":"USD","value":"{value}"}}}}"#)
}
