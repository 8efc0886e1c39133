//! What every balance of a ledger had before a period, and was paid in it. The summary reports are all made of these.
//!
//! Money counts once, when it is paid. So funds on hold are still their owner's, and a debt is a debit of its balance.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};

use super::chart::{Accounts, Chart};
use super::heading::{Heading, end_or_present};
use super::spawned;
use crate::entities::account_type::AccountClass;
use crate::error::Result;
use crate::http::dates::DateRange;
use crate::ids::{AccountId, BalanceId};
use crate::posting::{BalanceNumber, Direction, MIRROR_KEY};
use crate::store::tables::balance::{self, Column};
use crate::store::turnover::{LegSums, Turnover};
use crate::store::{history, with_timeout};
use crate::tenancy::InLedger;
use crate::values::{Time, Total};

/// The number of balances that one query reads.
const PAGE: u64 = 2000;
/// The number of pages whose figures are read at the same time.
const PAGES_AT_ONCE: usize = 3;

/// Which figures a report needs. Each one less saves time.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    /// Everything counts as being before the period.
    Closing,
    /// `opening` is left at zero.
    Turnover,
    All,
}

pub struct BalanceRow {
    id: BalanceId,
    number: BalanceNumber,
    direction: Direction,
    pub account_id: AccountId,
    pub alias: String,
    pub key: String,
    pub asset_code: String,
    pub account_type: String,
    pub class: Option<AccountClass>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Figures {
    /// The debits less the credits before the period.
    pub opening: Total,
    pub debits: Total,
    pub credits: Total,
}

impl Figures {
    pub fn closing(&self) -> Total {
        self.opening.clone() + &self.debits - &self.credits
    }
}

/// Chooses among balances.
pub type Selector = fn(&BalanceRow) -> bool;

/// Some balances, without those whose figures are all zero.
pub struct Page {
    pub balances: Vec<(BalanceRow, Figures)>,
    /// Those of their accounts that were asked for.
    pub accounts: Accounts,
}

/// A ledger's books for one period.
pub struct Books {
    ledger: InLedger,
    pub heading: Heading,
    pub chart: Chart,
    turnover: Turnover,
    wanted: Wanted,
}

impl Books {
    pub async fn open(ledger: InLedger, report: &str, dates: DateRange, wanted: Wanted) -> Result<Arc<Self>> {
        let _slot = ledger.tenant.slow_query_slot().await;
        let calendar = ledger.calendar().await?;
        let dates = dates.resolve(&calendar)?;
        let journal = ledger.tenant.journals.record_all(ledger.id).await?;
        let heading = Heading::new(report, calendar, dates[0], end_or_present(dates, &journal));
        let start = (wanted != Wanted::Closing).then_some(heading.start_date.unwrap_or(Time::FIRST));
        let turnover = Turnover::read(ledger.tenant.db(), &journal, start, heading.end_date).await?;
        let chart = Chart::at(ledger.clone(), heading.end_date).await?;
        Ok(Arc::new(Self { ledger, heading, chart, turnover, wanted }))
    }

    /// Reads the figures of the balances that `is_shown` selects, in the order in which those were created.
    pub fn pages(self: Arc<Self>, is_shown: Selector, needs_account: Selector) -> BoxStream<'static, Result<Page>> {
        let rows = stream::try_unfold((self.clone(), BalanceId::default()), async |(books, after)| {
            let rows = spawned(books.clone().balances_after(after)).await?;
            Ok(rows.last().map(|row| row.id).map(|last_id| (rows, (books, last_id))))
        });
        let pages = rows.map_ok(move |mut rows| {
            rows.retain(|row| row.key != MIRROR_KEY && is_shown(row));
            spawned(self.clone().page(rows, needs_account))
        });
        pages.try_buffered(PAGES_AT_ONCE).boxed()
    }

    /// Deleted balances are included, since they may have had funds in the period.
    async fn balances_after(self: Arc<Self>, after: BalanceId) -> Result<Vec<BalanceRow>> {
        use Column::{AccountId, AccountType, Alias, AssetCode, Direction, Id, Key, LedgerId, Number};
        let columns = [Id, Number, AccountId, Alias, Key, AssetCode, Direction, AccountType];
        let select = balance::Entity::find().select_only().columns(columns);
        let select = select.filter(LedgerId.eq(self.ledger.id)).filter(Id.gt(after)).order_by_asc(Id);
        let _slot = self.ledger.tenant.slow_query_slot().await;
        // Columns are read by their places, which is much quicker than by their names.
        let rows = with_timeout(select.limit(PAGE).into_tuple().all(self.ledger.reader())).await?.into_iter();
        let rows = rows.map(|(id, number, account_id, alias, key, asset_code, direction, account_type)| {
            let account_type: String = account_type;
            let class = self.chart.classes.of(&account_type);
            BalanceRow { id, number, account_id, alias, key, asset_code, direction, account_type, class }
        });
        Ok(rows.collect())
    }

    async fn page(self: Arc<Self>, rows: Vec<BalanceRow>, needs_account: Selector) -> Result<Page> {
        let _slot = self.ledger.tenant.slow_query_slot().await;
        let needs_opening = self.wanted != Wanted::Turnover;
        let mut bases = Default::default();
        if let Some(base) = self.turnover.base.filter(|_| needs_opening) {
            let numbers = rows.iter().map(|row| row.number).collect();
            bases = history::positions_after(self.ledger.reader(), base.last_operation(), numbers).await?;
        }
        let figures_of = |row: &BalanceRow| {
            let LegSums { earlier, debits, credits } = self.turnover.of(row.number);
            let worth = bases.get(&row.number).map(|position| position.worth(row.direction)).unwrap_or_default();
            Figures { opening: if needs_opening { earlier - worth } else { Total::ZERO }, debits, credits }
        };
        let figures = Vec::from_iter(rows.iter().map(figures_of));
        let balances =
            Vec::from_iter(rows.into_iter().zip(figures).filter(|(_, figures)| *figures != Figures::default()));
        let account_ids =
            balances.iter().filter(|(row, _)| needs_account(row)).map(|(row, _)| row.account_id).collect();
        Ok(Page { accounts: self.chart.accounts(account_ids).await?, balances })
    }
}
