//! The parts of the API's answers that the pages show.

use serde::Deserialize;
use serde_json::{Map, Value};
use uuid::Uuid;

use crate::values::{Amount, Time};

pub type Metadata = Option<Map<String, Value>>;

#[derive(Deserialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<String>,
    pub prev_cursor: Option<String>,
}

/// An organization, a ledger, a portfolio or a segment.
#[derive(Clone, Deserialize)]
pub struct Named {
    pub id: Uuid,
    #[serde(alias = "legalName")]
    pub name: String,
}

#[derive(Deserialize)]
pub struct Created {
    pub id: Uuid,
}

#[derive(Deserialize)]
pub struct Asset {
    pub code: String,
}

#[derive(Deserialize)]
pub struct Status {
    pub code: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub id: Uuid,
    pub alias: String,
    pub name: String,
    pub r#type: String,
    pub asset_code: String,
    pub blocked: bool,
    pub metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Balance {
    #[serde(default)]
    pub key: String,
    pub available: Amount,
    pub on_hold: Amount,
    #[serde(default)]
    pub overdraft_used: Amount,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Transaction {
    pub id: Uuid,
    pub parent_transaction_id: Option<Uuid>,
    pub status: Status,
    pub amount: Amount,
    pub asset_code: String,
    pub source: Vec<String>,
    pub destination: Vec<String>,
    pub description: String,
    pub metadata: Metadata,
    pub created_at: Time,
    pub updated_at: Time,
    pub expires_at: Option<Time>,
    pub refunded_amount: Option<Amount>,
    pub operations: Vec<Operation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub account_id: Uuid,
    pub account_alias: String,
    pub balance_key: String,
    pub r#type: String,
    pub amount: Figure,
    pub balance: Balance,
    pub balance_after: Balance,
}

#[derive(Deserialize)]
pub struct Figure {
    pub value: Amount,
}

#[derive(Deserialize)]
pub struct Statement {
    pub opening: Standing,
    pub closing: Standing,
    pub lines: Vec<StatementLine>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct Standing {
    pub balance: Amount,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatementLine {
    pub date: Time,
    pub transaction_id: Uuid,
    pub r#type: String,
    pub description: String,
    pub change: Amount,
    pub balance: Amount,
}

#[derive(Deserialize)]
pub struct TrialBalance {
    pub lines: Vec<TrialLine>,
    pub totals: Vec<TrialLine>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialLine {
    pub asset_code: String,
    pub account_id: Option<Uuid>,
    pub account_alias: Option<String>,
    pub balance_key: Option<String>,
    pub group: Option<String>,
    pub debit: Amount,
    pub credit: Amount,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delivery {
    pub id: Uuid,
    pub webhook_id: Option<Uuid>,
    pub ledger_id: Option<Uuid>,
    pub state: String,
    pub failures: u64,
    pub last_error: Option<String>,
    pub next_attempt_at: Option<Time>,
    pub delivered_at: Option<Time>,
}

#[derive(Deserialize)]
pub struct Webhook {
    pub id: Uuid,
    pub url: String,
}
