//! Reads a bank account's stored lines, each with its match.

use poem_openapi::{Enum, Object};
use sea_orm::sea_query::{Expr, ExprTrait, SelectStatement};
use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QueryResult, QuerySelect, QueryTrait, Select,
};
use serde::Serialize;
use uuid::Uuid;

use super::{BankAccount, let_other_reads_start};
use crate::error::{Code, Result};
use crate::ids::{BalanceId, LedgerId};
use crate::store::tables::bank_line::{self, Column, Entity};
use crate::store::{sql, with_timeout};
use crate::values::{Amount, Day};

const PAGE: u64 = 4000;
/// The memory that a line takes while it is matched or shown, without its texts.
const LINE_BYTES: usize = 512;

pub struct Line {
    pub row: bank_line::Model,
    pub match_id: Option<Uuid>,
    /// The day of its match's latest member.
    pub settled_on: Option<Day>,
}

/// A line of a bank's statement.
#[derive(Object, Serialize)]
#[oai(rename = "BankLine", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct LineView {
    pub id: Uuid,
    pub statement_id: Uuid,
    pub date: Day,
    /// Money that comes in is positive.
    pub amount: Amount,
    /// The bank's own name for the line.
    pub reference: String,
    /// What the payer called the payment, such as a cheque's number.
    pub payment_reference: String,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_id: Option<Uuid>,
}

#[derive(Clone, Copy, PartialEq, Enum)]
#[oai(rename = "BankLineStatus", rename_all = "lowercase")]
pub enum Status {
    Open,
    Matched,
}

impl Line {
    /// Columns are read by their places, which is much quicker than by their names.
    fn of_row(row: &QueryResult) -> Result<Self> {
        let (
            ledger_id,
            id,
            balance_id,
            statement_id,
            was_unmatched,
            day,
            amount,
            reference,
            payment_reference,
            description,
            match_id,
            settled_on,
        ) = row.try_get_many_by_index()?;
        let row = bank_line::Model {
            ledger_id,
            id,
            balance_id,
            statement_id,
            was_unmatched,
            day,
            amount,
            reference,
            payment_reference,
            description,
        };
        Ok(Self { row, match_id, settled_on })
    }

    pub fn bytes(&self) -> usize {
        LINE_BYTES + 2 * (self.row.reference.len() + self.row.payment_reference.len() + self.row.description.len())
    }

    pub fn into_view(self) -> LineView {
        let bank_line::Model { id, statement_id, day, amount, reference, payment_reference, description, .. } =
            self.row;
        LineView {
            id,
            statement_id,
            date: day,
            amount,
            reference,
            payment_reference,
            description,
            match_id: self.match_id,
        }
    }
}

/// Where a line stands in the order of days.
pub type Place = (Day, Uuid);

/// Reads any number of lines in the order of their days, a page at a time.
pub struct Pages {
    balance_id: BalanceId,
    after: Place,
}

impl Pages {
    pub fn from_day(balance_id: BalanceId, day: Day) -> Self {
        Self { balance_id, after: (day, Uuid::nil()) }
    }

    pub async fn next(&mut self, db: &impl ConnectionTrait) -> Result<Option<Vec<Line>>> {
        let (day, id) = self.after;
        let follows = Expr::tuple([Column::Day, Column::Id].map(Expr::col)).gt(Expr::tuple([day.into(), id.into()]));
        let select = with_matches().filter(Column::BalanceId.eq(self.balance_id)).filter(follows);
        let page =
            read(db, &select.order_by_asc(Column::Day).order_by_asc(Column::Id).limit(PAGE).into_query()).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.after = (last.row.day, last.row.id);
        Ok(Some(page))
    }
}

/// Up to `limit` lines that follow a place and are not after `last_day`, and whether more follow.
pub async fn list(
    account: &BankAccount,
    after: Place,
    last_day: Option<Day>,
    status: Option<Status>,
    limit: usize,
) -> Result<(Vec<LineView>, bool)> {
    let _slot = account.ledger.tenant.slow_query_slot().await;
    let is_in_time = |line: &Line| last_day.is_none_or(|last_day| line.row.day <= last_day);
    let has_status = |line: &Line| status.is_none_or(|status| line.match_id.is_some() == (status == Status::Matched));
    let mut pages = Pages { balance_id: account.balance.id, after };
    let mut found = Vec::new();
    while found.len() <= limit
        && let Some(page) = pages.next(account.ledger.reader()).await?.filter(|page| is_in_time(&page[0]))
    {
        found.extend(page.into_iter().filter(is_in_time).filter(has_status).map(Line::into_view));
    }
    let has_more = found.len() > limit;
    found.truncate(limit);
    Ok((found, has_more))
}

/// Fails unless each id names a line of this account. There may be up to [`sql::LIST_MAX`].
pub async fn by_ids(db: &impl ConnectionTrait, account: &BankAccount, ids: &[Uuid]) -> Result<Vec<Line>> {
    let select = with_matches().filter(Column::LedgerId.eq(account.ledger.id));
    let mut lines = read(db, &sql::with_ids(db.get_database_backend(), select, "id", ids.to_vec())).await?;
    lines.retain(|line| line.row.balance_id == account.balance.id);
    match ids.iter().find(|&&id| lines.iter().all(|line| line.row.id != id)) {
        Some(id) => Err(Code::NotFound.because(format!("This account has no bank line {id}."))),
        None => Ok(lines),
    }
}

pub async fn mark_unmatched(db: &impl ConnectionTrait, ledger_id: LedgerId, ids: &[Uuid]) -> Result<()> {
    for ids in ids.chunks(sql::LIST_MAX) {
        let update = Entity::update_many().col_expr(Column::WasUnmatched, true.into());
        let these = sql::any_of(db.get_database_backend(), Column::Id, ids.iter().copied());
        with_timeout(update.filter(Column::LedgerId.eq(ledger_id)).filter(these).exec(db)).await?;
    }
    Ok(())
}

fn with_matches() -> Select<Entity> {
    let of_match = |column| {
        let is_member = "member.ledger_id = bank_lines.ledger_id AND member.id = bank_lines.id";
        Expr::cust(format!("(SELECT {column} FROM bank_matches AS member WHERE {is_member})"))
    };
    Entity::find().expr_as(of_match("match_id"), "match_id").expr_as(of_match("last_day"), "settled_on")
}

async fn read(db: &impl ConnectionTrait, select: &SelectStatement) -> Result<Vec<Line>> {
    let rows = with_timeout(db.query_all(select)).await?;
    let_other_reads_start().await;
    rows.iter().map(Line::of_row).collect()
}
