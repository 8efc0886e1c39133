//! What a benchmark's clients do, over and over.

use std::fmt::{self, Display};

use clap::ValueEnum;
use reqwest::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::ledger::{ExtraFields, Ledger};
use crate::client::{send, text};

/// Transfers that are posted for a read to find.
const SAMPLES: usize = 100;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Load {
    /// One transfer in each request
    Transfers,
    /// `--batch` transfers in each request
    Batches,
    /// A hold, and then its commit
    Holds,
    /// A transfer, and then its revert
    Reverts,
    /// Transfers, with routes validated
    Routed,
    /// Create an account
    Accounts,
    /// Read a balance by its alias
    Balances,
    /// Four balance reads to each transfer
    Mixed,
    /// Read a transaction by its id
    Transactions,
    /// List the last ten transactions
    Pages,
    /// List an account's last ten operations
    Operations,
    /// Read the first page of an account's statement
    Statements,
    /// Read a hundred events from the feed
    Events,
}

pub struct PreparedLoad<'a> {
    load: Load,
    ledger: &'a Ledger,
    fields: ExtraFields,
    /// For a read.
    paths: Vec<String>,
}

impl Load {
    pub fn posts(self) -> bool {
        matches!(self, Self::Transfers | Self::Batches | Self::Holds | Self::Reverts | Self::Routed)
    }

    pub fn unit(self) -> &'static str {
        if self.posts() { "postings" } else { "requests" }
    }

    pub async fn prepare(self, ledger: &Ledger) -> anyhow::Result<PreparedLoad<'_>> {
        let fields = match self {
            Self::Holds => ExtraFields { transaction: r#""pending":true,"#.into(), ..ExtraFields::default() },
            Self::Routed => enforce_route(ledger).await?,
            _ => ExtraFields::default(),
        };
        let mut paths = Vec::new();
        if matches!(self, Self::Transactions | Self::Pages | Self::Operations | Self::Statements | Self::Events) {
            for _ in 0..SAMPLES {
                paths.push(self.path(&serde_json::from_slice(&ledger.pay(&fields).await?)?)?);
            }
        }
        Ok(PreparedLoad { load: self, ledger, fields, paths })
    }

    fn path(self, transaction: &Value) -> anyhow::Result<String> {
        let account = text(&transaction["operations"][0], "accountId")?;
        Ok(match self {
            Self::Pages => "transactions?sort_order=desc".into(),
            Self::Operations => format!("accounts/{account}/operations?sort_order=desc"),
            Self::Statements => format!("reports/statement?account_id={account}"),
            Self::Events => "events?limit=100".into(),
            _ => format!("transactions/{}", text(transaction, "id")?),
        })
    }
}

impl Display for Load {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

impl PreparedLoad<'_> {
    /// Returns how many of the load's unit that was.
    pub async fn perform(&self) -> anyhow::Result<u32> {
        let Self { ledger, fields, paths, .. } = self;
        match self.load {
            Load::Transfers | Load::Routed => ledger.pay(fields).await.map(|_| 1),
            Load::Batches => ledger.pay_batch(ledger.pattern.batch).await.map(|()| ledger.pattern.batch),
            Load::Holds => ledger.commit(&ledger.pay(fields).await?).await.map(|()| 2),
            Load::Reverts => ledger.revert(&ledger.pay(fields).await?).await.map(|()| 2),
            Load::Accounts => ledger.create_account(&Uuid::new_v4().to_string()).await.map(|()| 1),
            Load::Mixed if fastrand::u8(..5) == 0 => ledger.pay(fields).await.map(|_| 1),
            Load::Balances | Load::Mixed => ledger.read_any_balance().await.map(|()| 1),
            _ => ledger.get(&paths[fastrand::usize(..paths.len())]).await.map(|_| 1),
        }
    }

    pub async fn finish(&self) -> anyhow::Result<()> {
        if self.load == Load::Routed { validate_routes(self.ledger, false).await } else { Ok(()) }
    }
}

async fn enforce_route(ledger: &Ledger) -> anyhow::Result<ExtraFields> {
    let rubric = json!({"code": "1", "description": "Bench"});
    let side = async |kind| {
        let account = json!({"ruleType": "account_type", "validIf": ["deposit"]});
        let entries = json!({"direct": {"debit": rubric, "credit": rubric}});
        let route = json!({"title": kind, "operationType": kind, "account": account, "accountingEntries": entries});
        ledger.api.create("operation-routes", &route).await
    };
    let sides = [side("source").await?, side("destination").await?];
    let route = ledger.api.create("transaction-routes", &json!({"title": "Bench", "operationRoutes": sides})).await?;
    validate_routes(ledger, true).await?;
    let field = |id| format!(r#""routeId":"{id}","#);
    let [payer, payee] = sides.map(field);
    Ok(ExtraFields { transaction: field(route), payer, payee })
}

async fn validate_routes(ledger: &Ledger, is_on: bool) -> anyhow::Result<()> {
    let settings = json!({"accounting": {"validateRoutes": is_on}});
    send(ledger.api.request(Method::PATCH, "settings").json(&settings)).await.map(drop)
}
