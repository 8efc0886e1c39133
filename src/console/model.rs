//! The API's responses, with only the fields that the pages use.

use serde::Deserialize;
use uuid::Uuid;

use crate::posting::LedgerSettings;
use crate::values::json::Exact;
use crate::values::{Amount, Time, Total};

pub type Metadata = Option<Exact>;

#[derive(Deserialize)]
pub struct ListPage<T> {
    pub items: Vec<T>,
    /// The page number, which is absent if the list is paged by cursor.
    pub page: Option<u64>,
    pub next_cursor: Option<String>,
    pub prev_cursor: Option<String>,
}

/// An organization, a ledger, a portfolio or a segment.
#[derive(Clone, Deserialize)]
pub struct NamedEntity {
    pub id: Uuid,
    #[serde(alias = "legalName")]
    pub name: String,
    /// Only a ledger has these.
    pub settings: Option<LedgerSettings>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Organization {
    pub id: Uuid,
    pub legal_name: String,
}

#[derive(Deserialize)]
pub struct EntityId {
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

impl Balance {
    pub fn is_overdrawn(&self) -> bool {
        self.overdraft_used > Amount::ZERO
    }

    /// Returns the available amount or, if overdrawn, the debt as a negative amount. This equals a statement's
    /// `balance`.
    pub fn net(&self) -> Amount {
        if self.is_overdrawn() { -self.overdraft_used } else { self.available }
    }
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
    pub amount: OperationAmount,
    pub balance: Balance,
    pub balance_after: Balance,
    /// This is false for an annotation, which moves no money and has zeros in `balance` and `balance_after`.
    pub balance_affected: bool,
}

impl Operation {
    /// Returns the operation's full amount. The API's `amount` leaves out the part that drew on an overdraft or repaid
    /// one.
    pub fn amount_with_overdraft(&self) -> Amount {
        let amount = self.amount.value;
        let Some(overdraft_change) = self.balance_after.overdraft_used.checked_sub(self.balance.overdraft_used) else {
            return amount;
        };
        amount.checked_add(overdraft_change.abs()).unwrap_or(amount)
    }
}

#[derive(Deserialize)]
pub struct OperationAmount {
    pub value: Amount,
}

#[derive(Deserialize)]
pub struct Statement {
    #[serde(rename = "startDate")]
    pub start_date: Time,
    #[serde(rename = "endDate")]
    pub end_date: Time,
    pub opening: StatementBalance,
    pub closing: StatementBalance,
    pub lines: Vec<StatementLine>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize)]
pub struct StatementBalance {
    pub balance: Total,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatementLine {
    pub date: Time,
    pub transaction_id: Uuid,
    pub r#type: String,
    pub description: String,
    pub amount: Total,
    pub change: Total,
    pub balance: Total,
}

#[derive(Deserialize)]
pub struct TrialBalance {
    pub lines: Vec<TrialBalanceLine>,
    pub totals: Vec<TrialBalanceLine>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TrialBalanceLine {
    pub asset_code: String,
    pub account_id: Option<Uuid>,
    pub account_alias: Option<String>,
    pub balance_key: Option<String>,
    pub group: Option<String>,
    pub debit: Total,
    pub credit: Total,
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
    pub unrouted: Vec<UnroutedEvents>,
}

#[derive(Deserialize)]
pub struct UnroutedEvents {
    pub r#type: String,
    pub count: u64,
}

#[derive(Deserialize)]
pub struct Webhook {
    pub id: Uuid,
    pub url: String,
}
