//! Proves the bank's balance from the ledger's, with what is open on each side.

use futures_util::future::try_join;
use poem_openapi::Object;
use sea_orm::ConnectionTrait;
use serde::Serialize;

use super::lines::{self, Line, LineView};
use super::operations::{self, Operation};
use super::{BankAccount, REACH_DAYS, statements};
use crate::error::{Code, Result};
use crate::ids::AccountId;
use crate::memory::usage;
use crate::posting::Direction;
use crate::reports::heading::Heading;
use crate::store::history::Moment;
use crate::store::tables::bank_statement::History;
use crate::values::{Day, Total};

/// Figures have the bank's sign: money that is at the bank, or comes in, is positive.
#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Reconciliation {
    #[oai(flatten)]
    #[serde(flatten)]
    pub heading: Heading,
    pub account_id: AccountId,
    pub account_alias: String,
    pub asset_code: String,
    pub ledger_balance: Total,
    /// What the bank has and the ledger lacks.
    pub open_lines_total: Total,
    /// What the ledger has and the bank lacks.
    pub open_operations_total: Total,
    /// `ledgerBalance` plus the open lines, less the open operations.
    pub expected_bank_balance: Total,
    /// What the statements say. Null if none has told a balance.
    #[oai(nullable)]
    pub bank_balance: Option<Total>,
    /// The last day that the statements cover.
    pub last_statement_day: Day,
    /// `bankBalance` less `expectedBankBalance`. Unless it is zero, the two sides differed before the first statement.
    #[oai(nullable)]
    pub difference: Option<Total>,
    pub is_proved: bool,
    /// These include what is matched with something of a later day.
    pub open_lines: Vec<LineView>,
    pub open_operations: Vec<Operation>,
}

/// As of the end of a day, which by default is the last that the statements cover.
pub async fn read(account: &BankAccount, day: Option<Day>) -> Result<Reconciliation> {
    let BankAccount { ledger, balance, calendar } = account;
    let _slot = ledger.tenant.slow_query_slot().await;
    let journal = ledger.tenant.journals.record_all(ledger.id).await?;
    let db = ledger.tenant.db().snapshot().await?;
    let latest = statements::require_latest(&db, account).await?;
    let History { first_day, last_day, opening, .. } = latest.history;
    let day = day.unwrap_or(last_day);
    if day < first_day {
        return Err(Code::InvalidParameter.field("date", format!("is before the first statement, of {first_day}")));
    }
    let reader = operations::Reader { db: &db, account, side: latest.side, head: journal.last_id };
    let is_open = |operation: &Operation| is_open(operation.settled_on, day);
    let mut open_operations = Vec::new();
    let days = [first_day.plus(-REACH_DAYS), day];
    let operations = reader.for_each(days, is_open, |operation| open_operations.push(operation));
    let ((open_lines, sum_of_lines), ()) = try_join(open_lines(&db, account, [first_day, day]), operations).await?;
    open_operations.sort_by_key(|operation| (operation.date, operation.id));
    drop(db);

    let end = calendar.end(day.into());
    let moment = Moment::of(ledger.reader(), &journal, end).await?;
    let credited = moment.positions(ledger.tenant.db(), &[balance.number]).await?[0].worth(balance.direction);
    let ledger_balance = if latest.side == Direction::Credit { credited } else { -credited };
    let bank_balance = opening.map(|opening| opening + sum_of_lines);
    let open_lines_total: Total = open_lines.iter().map(|line| line.amount).sum();
    let to_explain = bank_balance.as_ref().map(|bank| ledger_balance.clone() + &open_lines_total - bank);
    drop_brought_forward(&mut open_operations, first_day, to_explain);

    let open_operations_total: Total = open_operations.iter().map(|operation| operation.amount).sum();
    let expected_bank_balance = ledger_balance.clone() + &open_lines_total - &open_operations_total;
    let difference = bank_balance.clone().map(|bank| bank - &expected_bank_balance);
    Ok(Reconciliation {
        heading: Heading::new("reconciliation", calendar.clone(), Some(calendar.start(first_day.into())), end),
        account_id: balance.account_id,
        account_alias: balance.alias.clone(),
        asset_code: balance.asset_code.clone(),
        ledger_balance,
        open_lines_total,
        open_operations_total,
        expected_bank_balance,
        bank_balance,
        last_statement_day: last_day,
        is_proved: difference == Some(Total::ZERO),
        difference,
        open_lines,
        open_operations,
    })
}

fn is_open(settled_on: Option<Day>, day: Day) -> bool {
    settled_on.is_none_or(|settled_on| settled_on > day)
}

/// The lines of some days that are open at their end, and the sum of all their lines.
async fn open_lines(
    db: &impl ConnectionTrait,
    account: &BankAccount,
    [first, last]: [Day; 2],
) -> Result<(Vec<LineView>, Total)> {
    let mut pages = lines::Pages::from_day(account.balance.id, first);
    let mut open = Vec::new();
    let mut sum = Total::ZERO;
    while let Some(mut page) = pages.next(db).await?.filter(|page| page[0].row.day <= last) {
        page.retain(|line| line.row.day <= last);
        sum += page.iter().map(|line| line.row.amount).sum::<Total>();
        page.retain(|line| is_open(line.settled_on, last));
        usage::reserve(page.iter().map(Line::bytes).sum()).await?;
        open.extend(page.into_iter().map(Line::into_view));
    }
    Ok((open, sum))
}

/// Leaves out the operations that the bank's first balance already stands for, and that so have no lines.
///
/// Those are the ones before its first day. But a cheque of the day before may not have cleared, and an opening balance
/// may be posted on that very day. So if that does not leave a sum of `to_explain`, they end at the latest point that
/// does.
fn drop_brought_forward(operations: &mut Vec<Operation>, first_day: Day, to_explain: Option<Total>) {
    let is_early = |operation: &Operation| operation.date <= first_day && operation.settled_on.is_none();
    let early = Vec::from_iter(operations.iter().filter(|operation| is_early(operation)));
    let mut left: Total = operations.iter().map(|operation| operation.amount).sum();
    let mut explains = vec![Some(&left) == to_explain.as_ref()];
    for operation in &early {
        left += -operation.amount;
        explains.push(Some(&left) == to_explain.as_ref());
    }
    let usual = early.partition_point(|operation| operation.date < first_day);
    let count = if explains[usual] { usual } else { explains.iter().rposition(|&explains| explains).unwrap_or(usual) };
    let mut seen = 0;
    operations.retain(|operation| {
        seen += usize::from(is_early(operation));
        !is_early(operation) || seen > count
    });
}
