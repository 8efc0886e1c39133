//! One balance over a period: where it began, each operation in the order of its date, and where it ended.

use futures_util::{StreamExt, stream};
use poem_openapi::Object;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::output::{Report, csv_rows};
use super::statement_line::{CSV_COLUMNS, Line, StatementBalance};
use crate::api::operations;
use crate::api::page::{foreign_cursor, read_cursor, write_cursor};
use crate::entities::balance;
use crate::error::{Code, Error, Result};
use crate::posting::{ids_at, last_operation_id};
use crate::store::history::{DatedPosition, Moment};
use crate::store::tables::operation::{self, Column};
use crate::store::with_timeout;
use crate::tenancy::{InLedger, Permit};
use crate::values::Time;

/// Lines read at a time.
const CSV_PAGE: u64 = 2000;

#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Statement {
    account_id: Uuid,
    account_alias: String,
    balance_key: String,
    asset_code: String,
    #[oai(nullable)]
    start_date: Option<Time>,
    end_date: Time,
    /// Of the period, on every page.
    opening: StatementBalance,
    closing: StatementBalance,
    lines: Vec<Line>,
    /// Absent on the last page. Later pages have the period and the postings of the first.
    #[oai(rename = "next_cursor")]
    #[serde(rename = "next_cursor", skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
}

/// All that a statement knows between two pages. It is also the cursor.
#[derive(Serialize, Deserialize)]
struct Place {
    balance_id: Uuid,
    start: Option<Time>,
    end: Time,
    head: Uuid,
    opening: DatedPosition,
    closing: DatedPosition,
    running: DatedPosition,
    after: (Time, Uuid),
}

pub struct Period {
    ledger: InLedger,
    balance: balance::Model,
    place: Place,
    /// The one that it was opened in, which a page of JSON goes on to use.
    turn: Permit,
}

impl Period {
    pub async fn open(
        ledger: InLedger,
        account_id: Uuid,
        key: &str,
        dates: [Option<Time>; 2],
        cursor: Option<&str>,
    ) -> Result<Self> {
        let turn = ledger.tenant.slow_query_slot().await;
        let balances = operations::balances_of(&ledger, account_id).await?.into_iter().filter(|row| row.key == key);
        let missing =
            || Code::NotFound.because(format!("This ledger has no account {account_id} with a balance `{key:.100}`."));
        let balance = balances.max_by_key(|row| row.number).ok_or_else(missing)?;
        let place = match cursor {
            Some(cursor) => read_cursor(cursor)?,
            None => Place::first(&ledger, &balance, dates).await?,
        };
        if place.balance_id != balance.id {
            return Err(foreign_cursor());
        }
        let [start, end] = dates;
        if start.is_some_and(|start| Some(start) != place.start) || end.is_some_and(|end| end != place.end) {
            return Err(Code::InvalidParameter.field("cursor", "is from a statement of another period"));
        }
        Ok(Self { ledger, balance, place, turn })
    }

    pub async fn page(mut self, limit: u64) -> Result<Report<Statement>> {
        let (lines, has_more) = self.next(limit).await?;
        let Self { balance, place, .. } = self;
        let statement = Statement {
            account_id: balance.account_id,
            account_alias: balance.alias,
            balance_key: balance.key,
            asset_code: balance.asset_code,
            start_date: place.start,
            end_date: place.end,
            opening: StatementBalance::of(&place.opening),
            closing: StatementBalance::of(&place.closing),
            lines,
            next_cursor: has_more.then(|| write_cursor(&place)),
        };
        Ok(Report::whole(&statement))
    }

    pub async fn csv(mut self) -> Result<Report<Statement>> {
        self.turn = None;
        let opening = csv_rows([StatementBalance::of(&self.place.opening).cells(self.place.start, "OPENING")]);
        let closing = csv_rows([StatementBalance::of(&self.place.closing).cells(Some(self.place.end), "CLOSING")]);
        let pages = stream::try_unfold(Some(self), async |period| {
            let Some(mut period) = period else { return Ok(None) };
            // Spawned, so that a client that stops reading keeps no connection and no turn.
            let (page, period) =
                tokio::spawn(async move { (period.next(CSV_PAGE).await, period) }).await.map_err(Error::internal)?;
            let (lines, has_more) = page?;
            Ok(Some((csv_rows(lines.iter().map(Line::cells)), has_more.then_some(period))))
        });
        let rows = stream::iter([Ok(opening)]).chain(pages).chain(stream::iter([Ok(closing)]));
        Ok(Report::csv("statement", CSV_COLUMNS, rows))
    }

    /// Moves on by up to `limit` lines. Returns them, and whether more follow.
    async fn next(&mut self, limit: u64) -> Result<(Vec<Line>, bool)> {
        let _slot = if self.turn.is_some() { self.turn.take() } else { self.ledger.tenant.slow_query_slot().await };
        let mut rows = self.rows(limit + 1).await?;
        let has_more = rows.len() as u64 > limit;
        rows.truncate(limit as usize);

        let views = operations::of_rows(&self.ledger, std::slice::from_ref(&self.balance), rows.clone()).await?;
        let lines = rows.iter().zip(views).map(|(row, view)| self.place.advance(row, view));
        Ok((lines.collect(), has_more))
    }

    /// The next operations in the order of their dates: up to `limit` that are on time, and as many that are backdated.
    async fn rows(&self, limit: u64) -> Result<Vec<operation::Model>> {
        let Place { after: (time, id), end, head, .. } = self.place;
        let follows =
            Expr::tuple([Column::EffectiveAt, Column::Id].map(Expr::col)).gt(Expr::tuple([time.into(), id.into()]));
        // No line shows it, and a page's worth could take hundreds of megabytes.
        let without_metadata = operation::Entity::find().select_except([Column::Metadata]);
        let within = without_metadata.filter(Column::Balance.eq(self.balance.number)).filter(follows);
        let within = within.filter(Column::EffectiveAt.lte(end)).filter(Column::Noted.eq(false)).limit(limit);
        // Those that are not backdated have their dates in their ids.
        let ids = Column::Id.between(ids_at(time)[0], Ord::min(ids_at(end)[1], head));
        let on_time = within.clone().filter(Column::Backdated.eq(false)).filter(ids).order_by_asc(Column::Id);
        let backdated = within.filter(Expr::cust("backdated")).filter(Column::Id.lte(head));
        let backdated = backdated.order_by_asc(Column::EffectiveAt).order_by_asc(Column::Id);
        let mut rows = with_timeout(on_time.all(self.ledger.reader())).await?;
        rows.extend(with_timeout(backdated.all(self.ledger.reader())).await?);
        rows.sort_by_key(|row| (row.effective_at, row.id));
        Ok(rows)
    }
}

impl Place {
    async fn first(ledger: &InLedger, balance: &balance::Model, [start, end]: [Option<Time>; 2]) -> Result<Self> {
        let journal = ledger.tenant.journals.record_all(ledger.id).await?;
        let position_at = async |time| -> Result<DatedPosition> {
            let moment = Moment::of(ledger.reader(), &journal, time).await?;
            Ok(moment.positions(ledger.reader(), &[balance.number]).await?.remove(0))
        };
        let end = end.unwrap_or(Ord::max(Ord::max(Time::now(), journal.recorded_at), start.unwrap_or_default()));
        let opening = match start.and_then(|start| Time::from_micros(start.micros() - 1)) {
            Some(just_before) => position_at(just_before).await?,
            None => DatedPosition::default(),
        };
        Ok(Self {
            balance_id: balance.id,
            start,
            end,
            head: last_operation_id(journal.last_id),
            opening: opening.clone(),
            closing: position_at(end).await?,
            running: opening,
            after: (start.unwrap_or(Time::FIRST), Uuid::nil()),
        })
    }

    /// Moves past an operation, and returns its line.
    fn advance(&mut self, row: &operation::Model, view: operations::OperationView) -> Line {
        let [before, after] = row.positions();
        self.running.apply(before, after);
        self.after = (row.effective_at, row.id);
        Line::of(row, view, &self.running)
    }
}
