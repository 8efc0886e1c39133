//! Every balance on its side of the books, or the sums of groups of them. In each asset the two sides are equal.

use std::collections::BTreeMap;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use poem_openapi::{Enum, Object};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use serde::Serialize;
use uuid::Uuid;

use super::output::{Cell, Format, Report, csv_rows};
use crate::entities::balance::{self, Column};
use crate::error::{Error, Result};
use crate::posting::{BalanceNumber, Direction, MIRROR_KEY};
use crate::store::history::{DatedPosition, Moment};
use crate::store::{self, with_timeout};
use crate::tenancy::InLedger;
use crate::values::{Time, Total};

const CSV_COLUMNS: &str = "line,asset,account_id,account_alias,balance_key,group,debit,credit";
/// Balances in one statement.
const PAGE: u64 = 2000;

#[derive(Clone, Copy, Enum)]
#[oai(rename_all = "snake_case")]
pub enum Grouping {
    Type,
    Portfolio,
    Segment,
    /// Up to the first `:`.
    AliasPrefix,
}

#[derive(Object)]
pub struct TrialBalance {
    date: Time,
    /// Balances that are zero are left out.
    lines: Vec<Line>,
    /// One for each asset.
    totals: Vec<Line>,
}

/// Funds that are on hold count, and a debt is a debit.
#[derive(Default, Object, Serialize)]
#[oai(rename = "TrialBalanceLine", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
struct Line {
    asset_code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    account_id: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    account_alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    balance_key: Option<String>,
    /// A type, an id or a prefix. It is empty for accounts without a portfolio or a segment.
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<String>,
    debit: Total,
    credit: Total,
}

/// Its id, number, account, alias, key, asset, direction and type, and its account's portfolio or segment.
type Row = (Uuid, BalanceNumber, Uuid, String, String, String, Direction, String, Option<Uuid>);

/// A line of sums for each asset and group.
#[derive(Default)]
struct Sums(BTreeMap<(String, Option<String>), Line>);

pub async fn report(
    ledger: InLedger,
    date: Option<Time>,
    grouping: Option<Grouping>,
    format: Format,
) -> Result<Report<TrialBalance>> {
    let turn = ledger.tenant.slow_query_slot().await;
    let journal = ledger.tenant.journals.record_all(ledger.id).await?;
    let moment = Moment::of(ledger.reader(), &journal, date.unwrap_or(Time::now().max(journal.recorded_at))).await?;
    drop(turn);
    let mut pages = lines(ledger, moment, grouping);
    if grouping.is_some() {
        let mut groups = Sums::default();
        while let Some(lines) = pages.try_next().await? {
            lines.iter().for_each(|line| groups.add(line, line.group.clone()));
        }
        pages = stream::iter([Ok(groups.lines())]).boxed();
    }
    // The totals follow the last page.
    let (mut totals, mut is_first) = (Sums::default(), true);
    let chunks = pages.map_ok(Some).chain(stream::iter([Ok(None)])).map(move |page| {
        let (is_total, lines) = match page? {
            Some(lines) => {
                lines.iter().for_each(|line| totals.add(line, None));
                (false, lines)
            }
            None => (true, std::mem::take(&mut totals).lines()),
        };
        if format == Format::Csv {
            return Ok(csv_rows(lines.iter().map(|line| line.cells(is_total))));
        }
        let json = store::json(&lines);
        if is_total {
            return Ok(format!(r#"],"totals":{json}}}"#).into_bytes());
        }
        let comma = if lines.is_empty() || std::mem::take(&mut is_first) { "" } else { "," };
        let without_brackets = &json[1..json.len() - 1];
        Ok(format!("{comma}{without_brackets}").into_bytes())
    });
    Ok(match format {
        Format::Csv => Report::csv("trial-balance", CSV_COLUMNS, chunks),
        Format::Json => {
            let start = format!(r#"{{"date":"{}","lines":["#, moment.time);
            Report::json(stream::iter([Ok(start.into_bytes())]).chain(chunks))
        }
    })
}

/// Deleted balances are read too: they may have had funds then.
fn lines(ledger: InLedger, moment: Moment, grouping: Option<Grouping>) -> BoxStream<'static, Result<Vec<Line>>> {
    let pages = stream::try_unfold((ledger, None), move |(ledger, after)| async move {
        let rows = rows(&ledger, after, grouping).await?;
        Ok(rows.last().map(|last| last.0).map(|last| ((ledger.clone(), rows), (ledger, Some(last)))))
    });
    let pages = pages.map_ok(move |(ledger, rows): (InLedger, Vec<Row>)| async move {
        let _slot = ledger.tenant.slow_query_slot().await;
        let positions = moment.positions(ledger.reader(), &Vec::from_iter(rows.iter().map(|row| row.1))).await?;
        Ok(rows.into_iter().zip(positions).filter_map(|(row, position)| Line::of(row, position, grouping)).collect())
    });
    // Spawned, so that a client that stops reading keeps no connection and no turn.
    pages.map_ok(|page| async { tokio::spawn(page).await.map_err(Error::internal)? }).try_buffered(2).boxed()
}

async fn rows(ledger: &InLedger, after: Option<Uuid>, grouping: Option<Grouping>) -> Result<Vec<Row>> {
    use Column::{AccountId, AccountType, Alias, AssetCode, Direction, Id, Key, LedgerId, Number};
    let group_id = match grouping {
        Some(Grouping::Portfolio) => "(SELECT portfolio_id FROM accounts WHERE id = balances.account_id)",
        Some(Grouping::Segment) => "(SELECT segment_id FROM accounts WHERE id = balances.account_id)",
        _ => "account_id",
    };
    let select = balance::Entity::find()
        .select_only()
        .columns([Id, Number, AccountId, Alias, Key, AssetCode, Direction, AccountType])
        .expr(Expr::cust(group_id))
        .filter(LedgerId.eq(ledger.id))
        .apply_if(after, |select, id| select.filter(Id.gt(id)));
    let (select, ledger) = (select.order_by_asc(Id).limit(PAGE), ledger.clone());
    let read = async move {
        let _slot = ledger.tenant.slow_query_slot().await;
        with_timeout(select.into_tuple().all(ledger.reader())).await
    };
    tokio::spawn(read).await.map_err(Error::internal)?
}

impl Line {
    /// `None` for a balance that is zero, or only mirrors a debt.
    fn of(row: Row, position: DatedPosition, grouping: Option<Grouping>) -> Option<Self> {
        let (_, _, account_id, alias, key, asset_code, direction, kind, group_id) = row;
        let worth = position.worth(direction);
        if worth == Total::ZERO || key == MIRROR_KEY {
            return None;
        }
        let group = grouping.map(|grouping| match grouping {
            Grouping::Type => kind,
            Grouping::AliasPrefix => alias.split(':').next().unwrap_or_default().into(),
            Grouping::Portfolio | Grouping::Segment => group_id.map(|id| id.to_string()).unwrap_or_default(),
        });
        Some(Self {
            asset_code,
            account_id: Some(account_id),
            account_alias: Some(alias),
            balance_key: Some(key),
            group,
            debit: (-worth.clone()).max(Total::ZERO),
            credit: worth.max(Total::ZERO),
        })
    }

    fn cells(&self, is_total: bool) -> [Cell; 8] {
        let kind = if is_total { "total" } else { self.account_id.map_or("group", |_| "balance") };
        [
            Cell::text(kind),
            Cell::text(&self.asset_code),
            Cell::optional_text(self.account_id),
            Cell::optional_text(self.account_alias.as_ref()),
            Cell::optional_text(self.balance_key.as_ref()),
            Cell::optional_text(self.group.as_ref()),
            Cell::figure(&self.debit),
            Cell::figure(&self.credit),
        ]
    }
}

impl Sums {
    fn add(&mut self, line: &Line, group: Option<String>) {
        let key = (line.asset_code.clone(), group.clone());
        let sum =
            self.0.entry(key).or_insert_with(|| Line { asset_code: line.asset_code.clone(), group, ..Line::default() });
        sum.debit += &line.debit;
        sum.credit += &line.credit;
    }

    fn lines(self) -> Vec<Line> {
        self.0.into_values().collect()
    }
}
