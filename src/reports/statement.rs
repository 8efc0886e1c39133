//! One balance over a period: where it began, each operation in the order of its date, and where it ended.

use futures_util::future::try_join;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect, QueryTrait,
    Select,
};
use serde::{Deserialize, Serialize};

use super::counterparty;
use super::heading::end_or_present;
use super::statement_line::StatementLine;
use crate::entities::period;
use crate::error::{Code, Result};
use crate::ids::{AccountId, BalanceId, OperationId};
use crate::posting::{DEFAULT_KEY, ids_at};
use crate::store::history::{DatedPosition, Moment};
use crate::store::tables::balance;
use crate::store::tables::operation::{self, Column};
use crate::store::{balances, with_timeout};
use crate::tenancy::InLedger;
use crate::values::Time;
use crate::views;

/// Reads a statement's lines, a page at a time.
pub struct StatementReader {
    pub ledger: InLedger,
    pub balance: balance::Model,
    pub progress: Progress,
}

/// All that a statement knows between two pages. Clients get it as their cursor.
#[derive(Serialize, Deserialize)]
pub struct Progress {
    pub balance_id: BalanceId,
    pub start: Option<Time>,
    pub end: Time,
    /// The last operation that the journal had when the statement began.
    head: OperationId,
    pub opening: DatedPosition,
    pub closing: DatedPosition,
    running: DatedPosition,
    /// The date and the id of the last operation that has been read.
    after: (Time, OperationId),
}

pub struct StatementPage {
    pub lines: Vec<StatementLine>,
    pub has_more: bool,
}

impl StatementReader {
    /// Starts at the beginning of the period, unless `resumed` has the progress of an earlier reader.
    pub async fn open(
        ledger: InLedger,
        account_id: AccountId,
        key: Option<&str>,
        dates: [Option<Time>; 2],
        resumed: Option<Progress>,
    ) -> Result<Self> {
        let balance =
            balance_at(&ledger, account_id, key, resumed.as_ref().map_or(dates[1], |first| Some(first.end))).await?;
        let progress = match resumed {
            Some(progress) => progress,
            None => Progress::at_start(&ledger, &balance, dates).await?,
        };
        Ok(Self { ledger, balance, progress })
    }

    pub async fn next_page(&mut self, limit: u64) -> Result<StatementPage> {
        let mut rows = self.next_operations(limit + 1).await?;
        let has_more = rows.len() as u64 > limit;
        rows.truncate(limit as usize);

        let Self { ledger, balance, progress } = self;
        let balances = std::slice::from_ref(balance);
        let db = ledger.shared_reads();
        let views = views::operation::of_rows(&db, ledger.ids(), ledger.number, balances, rows.clone());
        let (views, counterparties) = try_join(views, counterparty::of_operations(ledger, &rows)).await?;
        let mut lines = Vec::with_capacity(rows.len());
        for ((row, view), counterparty) in rows.iter().zip(views).zip(counterparties) {
            progress.advance_past(row);
            lines.push(StatementLine::of(row, view, counterparty, &progress.running));
        }
        Ok(StatementPage { lines, has_more })
    }

    /// Reads the next operations in the order of their dates: up to `limit` that are not backdated, and as many that
    /// are.
    async fn next_operations(&self, limit: u64) -> Result<Vec<operation::Model>> {
        let Progress { after: (time, id), end, head, .. } = self.progress;
        let follows =
            Expr::tuple([Column::EffectiveAt, Column::Id].map(Expr::col)).gt(Expr::tuple([time.into(), id.into()]));
        // No line shows metadata, and a page's worth of it could take hundreds of megabytes.
        let without_metadata = operation::Entity::find().select_except([Column::Metadata]);
        let of_balance = without_metadata.filter(Column::Balance.eq(self.balance.number));
        let is_within = follows.and(Column::EffectiveAt.lte(end));
        let is_shown = Column::Noted.eq(false).and(Column::Id.lte(head));
        // An operation that is not backdated has its date in its id, so a range of ids finds it.
        let [first_id, _] = ids_at(time);
        let [_, last_id] = ids_at(end);
        let ids = Column::Id.between(first_id, Ord::min(last_id, head.0));
        let by_id = of_balance.clone().filter(ids).order_by_asc(Column::Id);
        let is_on_time = Column::Backdated.eq(false).and(is_within.clone()).and(is_shown.clone());
        let backdated = of_balance.filter(Expr::cust("backdated")).filter(is_within);
        let backdated = backdated.order_by_asc(Column::EffectiveAt).order_by_asc(Column::Id);
        let (mut rows, backdated) =
            try_join(self.first_matches(by_id, is_on_time, limit), self.first_matches(backdated, is_shown, limit))
                .await?;
        rows.extend(backdated);
        rows.sort_by_key(|row| (row.effective_at, row.id));
        Ok(rows)
    }

    /// The first rows of a range of an index that meet a condition. Any number of others may lie between them, so only
    /// the range's start is read with a shared statement. That is usually enough.
    async fn first_matches(
        &self,
        range: Select<operation::Entity>,
        condition: Expr,
        limit: u64,
    ) -> Result<Vec<operation::Model>> {
        let start = range.clone().expr_as(condition.clone(), "is_match").limit(limit).into_query();
        let start = with_timeout(self.ledger.shared_reads().query_all(&start)).await?;
        let mut matches = Vec::with_capacity(start.len());
        for row in &start {
            if row.try_get("", "is_match")? {
                matches.push(operation::Model::from_query_result(row, "")?);
            }
        }
        let found = matches.len() as u64;
        if start.len() as u64 == limit && found < limit {
            let rest = range.filter(condition).offset(found).limit(limit - found);
            matches.extend(with_timeout(rest.all(self.ledger.reader())).await?);
        }
        Ok(matches)
    }
}

/// Finds an account's balance by its key. A key may have been deleted and used again, and then means the latest balance
/// or, for a closed period, the one that it meant at the closing.
pub async fn balance_at(
    ledger: &InLedger,
    account_id: AccountId,
    key: Option<&str>,
    end: Option<Time>,
) -> Result<balance::Model> {
    let key = key.unwrap_or(DEFAULT_KEY).to_lowercase();
    let mut rows = balances::all_of_account(&ledger.shared_reads(), ledger.id, account_id).await?;
    rows.retain(|row| row.key == key);
    rows.sort_by_key(|row| row.number);
    if let Some(end) = end.filter(|_| rows.len() > 1)
        && let Some(period) = period::Model::covering(ledger, end).await?
    {
        rows.truncate(Ord::max(1, rows.partition_point(|row| row.created_at <= period.created_at)));
    }
    let missing = || format!("This ledger has no account {account_id} with a balance `{key:.100}`.");
    rows.pop().ok_or_else(|| Code::NotFound.because(missing()))
}

impl Progress {
    async fn at_start(ledger: &InLedger, balance: &balance::Model, [start, end]: [Option<Time>; 2]) -> Result<Self> {
        let journal = ledger.tenant.journals.record_all(ledger.id).await?;
        let position_at = async |time| -> Result<DatedPosition> {
            let moment = Moment::of(&ledger.shared_reads(), &journal, time).await?;
            Ok(moment.positions(ledger.tenant.db(), &[balance.number]).await?.remove(0))
        };
        let end = end_or_present([start, end], &journal);
        let opening = match start.and_then(Time::previous) {
            Some(just_before) => position_at(just_before).await?,
            None => DatedPosition::default(),
        };
        Ok(Self {
            balance_id: balance.id,
            start,
            end,
            head: journal.last_id.last_operation(),
            opening: opening.clone(),
            closing: position_at(end).await?,
            running: opening,
            after: (start.unwrap_or(Time::FIRST), OperationId::default()),
        })
    }

    fn advance_past(&mut self, row: &operation::Model) {
        let [before, after] = row.positions();
        self.running.apply(before, after);
        self.after = (row.effective_at, row.id);
    }
}
