//! What a statement shows of one operation, and of its balance at the period's ends.

use poem_openapi::Object;
use serde::Serialize;
use uuid::Uuid;

use super::output::Cell;
use crate::api::operations;
use crate::posting::{Direction, OperationType};
use crate::store;
use crate::store::history::DatedPosition;
use crate::store::tables::operation;
use crate::values::{Time, Total};

/// A new column goes last, since programs may read them by position.
pub const CSV_COLUMNS: &str =
    "date,transaction_id,operation_id,type,direction,description,change,balance,on_hold,amount";

#[derive(Object, Serialize)]
#[oai(rename = "StatementBalance", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct StatementBalance {
    /// What is available, less the overdraft used.
    balance: Total,
    on_hold: Total,
}

#[derive(Object, Serialize)]
#[oai(rename = "StatementLine", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Line {
    date: Time,
    transaction_id: Uuid,
    operation_id: Uuid,
    r#type: OperationType,
    direction: Direction,
    /// As it was posted.
    description: String,
    /// What the operation moved, whether of available funds, funds on hold or an overdraft. It is never negative.
    amount: Total,
    /// To `balance`.
    change: Total,
    balance: Total,
    on_hold: Total,
}

impl StatementBalance {
    pub fn of(position: &DatedPosition) -> Self {
        Self { balance: position.net(), on_hold: position.on_hold.clone() }
    }

    pub fn cells(&self, date: Option<Time>, name: &str) -> [Cell; 10] {
        [
            Cell::optional_text(date),
            Cell::empty(),
            Cell::empty(),
            Cell::text(name),
            Cell::empty(),
            Cell::empty(),
            Cell::empty(),
            Cell::figure(&self.balance),
            Cell::figure(&self.on_hold),
            Cell::empty(),
        ]
    }
}

impl Line {
    /// `running` is the balance just after the operation.
    pub fn of(row: &operation::Model, view: operations::OperationView, running: &DatedPosition) -> Self {
        let [before, after] = row.positions();
        // An operation's own amount leaves out the part that drew on an overdraft or repaid one.
        let debt_change = (Total::from(after.overdraft_used) - before.overdraft_used).abs();
        let StatementBalance { balance, on_hold } = StatementBalance::of(running);
        Self {
            date: row.effective_at,
            transaction_id: view.transaction_id,
            operation_id: view.id,
            r#type: view.r#type,
            direction: view.direction,
            description: view.description,
            amount: debt_change + row.amount,
            change: Total::from(after.net()) - before.net(),
            balance,
            on_hold,
        }
    }

    pub fn cells(&self) -> [Cell; 10] {
        [
            Cell::text(self.date),
            Cell::text(self.transaction_id),
            Cell::text(self.operation_id),
            Cell::text(word(&self.r#type)),
            Cell::text(word(&self.direction)),
            Cell::text(&self.description),
            Cell::figure(&self.change),
            Cell::figure(&self.balance),
            Cell::figure(&self.on_hold),
            Cell::figure(&self.amount),
        ]
    }
}

fn word(value: &impl Serialize) -> String {
    store::json(value).replace('"', "")
}
