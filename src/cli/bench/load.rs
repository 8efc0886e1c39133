//! What a benchmark's clients do, over and over.

use std::fmt::{self, Display};

use clap::ValueEnum;
use reqwest::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::ledger::{ExtraFields, Ledger};
use crate::client::{send, text};

/// This many transfers are posted before a load that reads, so that it has something to find.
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

/// A load that is ready to run against one ledger.
pub struct PreparedLoad<'a> {
    load: Load,
    ledger: &'a Ledger,
    fields: ExtraFields,
    /// A load that reads picks one of these at random for each request.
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
                let transaction = serde_json::from_slice(&ledger.pay(&fields).await?)?;
                paths.push(self.read_path(&transaction)?);
            }
        }
        Ok(PreparedLoad { load: self, ledger, fields, paths })
    }

    fn read_path(self, transaction: &Value) -> anyhow::Result<String> {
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
    /// Runs one step of the load, and returns how many postings or requests that counts as.
    pub async fn perform(&self) -> anyhow::Result<u32> {
        let Self { ledger, fields, paths, .. } = self;
        match self.load {
            Load::Batches => {
                ledger.pay_batch(ledger.pattern.batch).await?;
                return Ok(ledger.pattern.batch);
            }
            Load::Holds => {
                let hold = ledger.pay(fields).await?;
                ledger.commit(&hold).await?;
                return Ok(2);
            }
            Load::Reverts => {
                let transfer = ledger.pay(fields).await?;
                ledger.revert(&transfer).await?;
                return Ok(2);
            }
            Load::Transfers | Load::Routed => {
                ledger.pay(fields).await?;
            }
            Load::Mixed if fastrand::u8(..5) == 0 => {
                ledger.pay(fields).await?;
            }
            Load::Balances | Load::Mixed => ledger.read_any_balance().await?,
            Load::Accounts => ledger.create_account(&Uuid::new_v4().to_string()).await?,
            Load::Transactions | Load::Pages | Load::Operations | Load::Statements | Load::Events => {
                ledger.get(&paths[fastrand::usize(..paths.len())]).await?;
            }
        }
        Ok(1)
    }

    /// Undoes the settings that the load needed, so that the next load is not affected.
    pub async fn finish(&self) -> anyhow::Result<()> {
        if self.load == Load::Routed {
            patch_settings(self.ledger, json!({"accounting": {"validateRoutes": false}})).await?;
        }
        Ok(())
    }
}

/// Creates a route and turns its validation on. Returns the fields with which a transfer names that route.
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
    patch_settings(ledger, json!({"accounting": {"validateRoutes": true}})).await?;
    let field = |id| format!(r#""routeId":"{id}","#);
    let [payer, payee] = sides.map(field);
    Ok(ExtraFields { transaction: field(route), payer, payee })
}

async fn patch_settings(ledger: &Ledger, settings: Value) -> anyhow::Result<()> {
    send(ledger.api.request(Method::PATCH, "settings").json(&settings)).await?;
    Ok(())
}
