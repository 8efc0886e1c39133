//! The balance sheet and the income statement. Both show accounts by their class, under their parents.

mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::TryStreamExt;
use poem_openapi::Object;
use serde::Serialize;

pub use self::tree::FinancialLine;
use self::tree::Tree;
use super::chart::ACCOUNT_BYTES;
use super::figures::{Books, Page, Selector, Wanted};
use super::heading::Heading;
use crate::entities::account_type::AccountClass::{self, Asset, Equity, Expense, Liability, Revenue};
use crate::error::Result;
use crate::http::dates::DateRange;
use crate::memory::usage;
use crate::posting::Direction;
use crate::store::json_name;
use crate::tenancy::InLedger;
use crate::values::{Time, Total, WrittenTime};

#[derive(Object, Serialize)]
pub struct BalanceSheet {
    #[oai(flatten)]
    #[serde(flatten)]
    pub heading: Heading,
    /// The same as `endDate`.
    pub date: Time,
    /// By asset and class. Each account comes before those below it.
    pub lines: Vec<FinancialLine>,
    /// One for each asset.
    pub totals: Vec<BalanceSheetTotals>,
}

/// `assets` equals the sum of the other figures.
#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct BalanceSheetTotals {
    pub asset_code: String,
    pub assets: Total,
    pub liabilities: Total,
    pub equity: Total,
    /// All revenue less all expenses, as far as they have not been moved to an account of equity.
    pub earnings: Total,
    /// The credits less the debits of the accounts that have no class.
    pub unclassified: Total,
}

#[derive(Object, Serialize)]
pub struct IncomeStatement {
    #[oai(flatten)]
    #[serde(flatten)]
    pub heading: Heading,
    /// By asset and class. Each account comes before those below it.
    pub lines: Vec<FinancialLine>,
    /// One for each asset.
    pub totals: Vec<IncomeStatementTotals>,
}

#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct IncomeStatementTotals {
    pub asset_code: String,
    pub revenue: Total,
    pub expenses: Total,
    /// `revenue` less `expenses`.
    pub net_income: Total,
    /// The period's credits less its debits on the accounts that have no class. It is not part of `netIncome`.
    pub unclassified: Total,
}

/// Lines that are more than `depth` levels down are left out. They still count in the totals above them.
pub async fn balance_sheet(ledger: InLedger, end: Option<WrittenTime>, depth: u32) -> Result<BalanceSheet> {
    let books = Books::open(ledger, "balance-sheet", DateRange { start: None, end }, Wanted::Closing).await?;
    let has_line: Selector = |row| !matches!(row.class, Some(Revenue | Expense));
    let Summary { heading, lines, totals } = Summary::read(books, |_| true, has_line, depth).await?;
    let totals = totals.into_iter().map(|(asset_code, totals)| BalanceSheetTotals {
        asset_code,
        assets: totals.of(Some(Asset)),
        liabilities: totals.of(Some(Liability)),
        equity: totals.of(Some(Equity)),
        earnings: totals.net_income(),
        unclassified: totals.of(None),
    });
    Ok(BalanceSheet { date: heading.end_date, heading, lines, totals: totals.collect() })
}

pub async fn income_statement(ledger: InLedger, dates: DateRange, depth: u32) -> Result<IncomeStatement> {
    let books = Books::open(ledger, "income-statement", dates, Wanted::Turnover).await?;
    let counts: Selector = |row| matches!(row.class, Some(Revenue | Expense) | None);
    let has_line: Selector = |row| row.class.is_some();
    let Summary { heading, lines, totals } = Summary::read(books, counts, has_line, depth).await?;
    let totals = totals.into_iter().map(|(asset_code, totals)| IncomeStatementTotals {
        asset_code,
        revenue: totals.of(Some(Revenue)),
        expenses: totals.of(Some(Expense)),
        net_income: totals.net_income(),
        unclassified: totals.of(None),
    });
    Ok(IncomeStatement { heading, lines, totals: totals.collect() })
}

pub fn class_name(class: Option<AccountClass>) -> String {
    class.map_or_else(|| "unclassified".into(), |class| json_name(&class))
}

/// What the two statements have in common.
struct Summary {
    heading: Heading,
    lines: Vec<FinancialLine>,
    /// By the code of their asset.
    totals: BTreeMap<String, ClassTotals>,
}

#[derive(Default)]
struct ClassTotals(BTreeMap<Option<AccountClass>, Total>);

impl ClassTotals {
    fn of(&self, class: Option<AccountClass>) -> Total {
        self.0.get(&class).cloned().unwrap_or_default()
    }

    fn net_income(&self) -> Total {
        self.of(Some(Revenue)) - self.of(Some(Expense))
    }
}

impl Summary {
    /// The balances for which `counts` holds are in the totals, and some of them also have lines.
    async fn read(books: Arc<Books>, counts: Selector, has_line: Selector, depth: u32) -> Result<Self> {
        let mut pages = books.clone().pages(counts, has_line);
        let mut tree = Tree::new(&books.chart.classes, books.chart.parents().await?);
        let mut totals = BTreeMap::<_, ClassTotals>::new();
        while let Some(Page { balances, mut accounts }) = pages.try_next().await? {
            usage::reserve(ACCOUNT_BYTES * accounts.len()).await?;
            for (row, figures) in balances {
                let class = row.class;
                let is_debit_natured = class.map(AccountClass::natural_side) == Some(Direction::Debit);
                let amount = if is_debit_natured { figures.closing() } else { -figures.closing() };
                *totals.entry(row.asset_code.clone()).or_default().0.entry(class).or_default() += &amount;
                if has_line(&row) {
                    tree.add(row.account_id, accounts.remove(&row.account_id), row.asset_code, amount);
                }
            }
        }
        Ok(Self { heading: books.heading.clone(), lines: tree.into_lines(depth), totals })
    }
}
