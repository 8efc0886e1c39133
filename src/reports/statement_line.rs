//! What a statement shows of one operation, and of its balance at the period's ends.

use poem_openapi::Object;
use serde::Serialize;

use super::counterparty::Counterparty;
use crate::ids::{OperationId, PostingId};
use crate::posting::{Direction, OperationType};
use crate::store::history::DatedPosition;
use crate::store::tables::operation;
use crate::values::{Time, Total};
use crate::views::OperationView;

#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct StatementBalance {
    /// What is available, less the overdraft used.
    pub balance: Total,
    pub on_hold: Total,
}

#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct StatementLine {
    pub date: Time,
    pub transaction_id: PostingId,
    pub operation_id: OperationId,
    pub r#type: OperationType,
    pub direction: Direction,
    /// As it was posted.
    pub description: String,
    /// The alias of the account on the transaction's other side. Of several, it is the one with the largest leg.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counterparty: Option<String>,
    /// How many legs the other side has.
    pub counterparty_count: u32,
    /// What the operation moved, whether of available funds, funds on hold or an overdraft. It is never negative.
    pub amount: Total,
    /// To `balance`.
    pub change: Total,
    pub balance: Total,
    pub on_hold: Total,
}

impl StatementBalance {
    pub fn of(position: &DatedPosition) -> Self {
        Self { balance: position.net(), on_hold: position.on_hold.clone() }
    }
}

impl StatementLine {
    /// `running` is the balance just after the operation.
    pub(super) fn of(
        row: &operation::Model,
        view: OperationView,
        counterparty: Counterparty,
        running: &DatedPosition,
    ) -> Self {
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
            counterparty: counterparty.alias,
            counterparty_count: counterparty.legs as u32,
            amount: debt_change + row.amount,
            change: Total::from(after.net()) - before.net(),
            balance,
            on_hold,
        }
    }
}
