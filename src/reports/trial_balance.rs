//! Every balance on its side of the books, or the sums of groups of them. In each asset the two sides are equal.

use std::collections::BTreeMap;

use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use poem_openapi::{Enum, Object};
use sea_orm::sea_query::Expr;
use sea_orm::{ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect, QueryTrait};
use serde::Serialize;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::ids::{AccountId, BalanceId};
use crate::posting::{BalanceNumber, Direction, MIRROR_KEY};
use crate::store::history::{DatedPosition, Moment};
use crate::store::tables::balance::{self, Column};
use crate::store::with_timeout;
use crate::tenancy::InLedger;
use crate::values::{Time, Total};

/// The number of balances that one query reads.
const PAGE: u64 = 2000;
/// The number of pages whose figures are read at the same time.
const PAGES_AT_ONCE: usize = 2;

#[derive(Clone, Copy, Enum)]
#[oai(rename_all = "snake_case")]
pub enum Grouping {
    Type,
    Portfolio,
    Segment,
    /// Up to the first `:`.
    AliasPrefix,
}

/// Funds that are on hold count, and a debt is a debit.
#[derive(Default, Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct TrialBalanceLine {
    pub asset_code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_id: Option<AccountId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_alias: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub balance_key: Option<String>,
    /// A type, an id or a prefix. It is empty for accounts without a portfolio or a segment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub debit: Total,
    pub credit: Total,
}

/// A trial balance that is read as it is sent, so that it never has to fit in memory.
pub struct TrialBalanceStream {
    pub date: Time,
    pub parts: BoxStream<'static, Result<Part>>,
}

pub enum Part {
    /// Some lines, or none. Balances that are zero are left out.
    Lines(Vec<TrialBalanceLine>),
    /// One line for each asset. This is always the last part.
    Totals(Vec<TrialBalanceLine>),
}

#[derive(FromQueryResult)]
struct BalanceRow {
    id: BalanceId,
    number: BalanceNumber,
    account_id: AccountId,
    alias: String,
    key: String,
    asset_code: String,
    direction: Direction,
    account_type: String,
    /// The portfolio or the segment of the account, if the report is grouped by that.
    group_id: Option<Uuid>,
}

/// A line of sums for each asset and group.
#[derive(Default)]
struct Sums(BTreeMap<(String, Option<String>), TrialBalanceLine>);

/// Reads the trial balance as of `date`, or as it is now if there is no date.
pub async fn read(ledger: InLedger, date: Option<Time>, grouping: Option<Grouping>) -> Result<TrialBalanceStream> {
    let slot = ledger.tenant.slow_query_slot().await;
    let journal = ledger.tenant.journals.record_all(ledger.id).await?;
    let moment = Moment::of(ledger.reader(), &journal, date.unwrap_or(Time::now().max(journal.recorded_at))).await?;
    drop(slot);

    let mut pages = pages_of_lines(ledger, moment, grouping).boxed();
    if grouping.is_some() {
        let mut groups = Sums::default();
        while let Some(lines) = pages.try_next().await? {
            for line in &lines {
                groups.add(line, line.group.clone());
            }
        }
        pages = stream::iter([Ok(groups.into_lines())]).boxed();
    }
    Ok(TrialBalanceStream { date: moment.time, parts: with_totals(pages).boxed() })
}

/// Passes the pages on, and follows them with the totals of each asset.
fn with_totals(pages: impl Stream<Item = Result<Vec<TrialBalanceLine>>>) -> impl Stream<Item = Result<Part>> {
    let mut totals = Sums::default();
    let end = stream::iter([Ok(None)]);
    pages.map_ok(Some).chain(end).map_ok(move |page| match page {
        Some(lines) => {
            for line in &lines {
                totals.add(line, None);
            }
            Part::Lines(lines)
        }
        None => Part::Totals(std::mem::take(&mut totals).into_lines()),
    })
}

fn pages_of_lines(
    ledger: InLedger,
    moment: Moment,
    grouping: Option<Grouping>,
) -> impl Stream<Item = Result<Vec<TrialBalanceLine>>> {
    let rows = stream::try_unfold((ledger.clone(), None), move |(ledger, after)| async move {
        let rows = spawned(balances_after(ledger.clone(), after, grouping)).await?;
        let Some(last_id) = rows.last().map(|row| row.id) else { return Ok(None) };
        Ok(Some((rows, (ledger, Some(last_id)))))
    });
    rows.map_ok(move |rows| spawned(lines_of(ledger.clone(), rows, moment, grouping))).try_buffered(PAGES_AT_ONCE)
}

/// Runs a read as a task of its own, so that a client that stops reading keeps no database connection and no slot.
async fn spawned<T: Send + 'static>(read: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(read).await.map_err(Error::internal)?
}

/// Reads the next page of balances. Deleted ones are included, since they may have had funds at the report's date.
async fn balances_after(
    ledger: InLedger,
    after: Option<BalanceId>,
    grouping: Option<Grouping>,
) -> Result<Vec<BalanceRow>> {
    use Column::{AccountId, AccountType, Alias, AssetCode, Direction, Id, Key, LedgerId, Number};
    let group_id = match grouping {
        Some(Grouping::Portfolio) => "(SELECT portfolio_id FROM accounts WHERE id = balances.account_id)",
        Some(Grouping::Segment) => "(SELECT segment_id FROM accounts WHERE id = balances.account_id)",
        _ => "account_id",
    };
    let select = balance::Entity::find()
        .select_only()
        .columns([Id, Number, AccountId, Alias, Key, AssetCode, Direction, AccountType])
        .expr_as(Expr::cust(group_id), "group_id")
        .filter(LedgerId.eq(ledger.id))
        .apply_if(after, |select, id| select.filter(Id.gt(id)));
    let _slot = ledger.tenant.slow_query_slot().await;
    with_timeout(select.order_by_asc(Id).limit(PAGE).into_model().all(ledger.reader())).await
}

async fn lines_of(
    ledger: InLedger,
    rows: Vec<BalanceRow>,
    moment: Moment,
    grouping: Option<Grouping>,
) -> Result<Vec<TrialBalanceLine>> {
    let _slot = ledger.tenant.slow_query_slot().await;
    let positions = moment.positions(ledger.tenant.db(), &Vec::from_iter(rows.iter().map(|row| row.number))).await?;
    Ok(rows.into_iter().zip(positions).filter_map(|(row, position)| row.into_line(position, grouping)).collect())
}

impl BalanceRow {
    /// `None` for a balance that is zero, or only mirrors a debt.
    fn into_line(self, position: DatedPosition, grouping: Option<Grouping>) -> Option<TrialBalanceLine> {
        let worth = position.worth(self.direction);
        if worth == Total::ZERO || self.key == MIRROR_KEY {
            return None;
        }
        let group = grouping.map(|grouping| match grouping {
            Grouping::Type => self.account_type,
            Grouping::AliasPrefix => self.alias.split(':').next().unwrap_or_default().into(),
            Grouping::Portfolio | Grouping::Segment => self.group_id.map(|id| id.to_string()).unwrap_or_default(),
        });
        Some(TrialBalanceLine {
            asset_code: self.asset_code,
            account_id: Some(self.account_id),
            account_alias: Some(self.alias),
            balance_key: Some(self.key),
            group,
            debit: (-worth.clone()).max(Total::ZERO),
            credit: worth.max(Total::ZERO),
        })
    }
}

impl Sums {
    fn add(&mut self, line: &TrialBalanceLine, group: Option<String>) {
        let key = (line.asset_code.clone(), group.clone());
        let sum = self.0.entry(key).or_insert_with(|| TrialBalanceLine {
            asset_code: line.asset_code.clone(),
            group,
            ..TrialBalanceLine::default()
        });
        sum.debit += &line.debit;
        sum.credit += &line.credit;
    }

    fn into_lines(self) -> Vec<TrialBalanceLine> {
        self.0.into_values().collect()
    }
}
