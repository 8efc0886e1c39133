//! Every balance on its side of the books, or the sums of groups of them. In each asset the two sides are equal.

use std::collections::BTreeMap;

use foldhash::HashMap;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use poem_openapi::{Enum, Object};
use serde::Serialize;

use super::chart::{Accounts, Chart};
use super::figures::{BalanceRow, Books, Figures, Page, Selector, Wanted};
use super::financial::class_name;
use super::heading::Heading;
use crate::error::Result;
use crate::http::dates::DateRange;
use crate::ids::AccountId;
use crate::tenancy::InLedger;
use crate::values::Total;

#[derive(Clone, Copy, PartialEq, Enum)]
#[oai(rename_all = "snake_case")]
pub enum Grouping {
    Type,
    Portfolio,
    Segment,
    /// Up to the first `:`.
    AliasPrefix,
    Class,
    /// The alias of the account's highest ancestor, or its own if it has no parent.
    TopAccount,
}

/// Funds that are on hold count, and a debt is a debit. Only a report over a period has the last four figures.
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
    /// What its accounts have in common. It is empty for accounts without a portfolio or a segment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The balance at the end, if it is on this side.
    pub debit: Total,
    pub credit: Total,
    /// The balance before the period. One on the credit side is negative.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening: Option<Total>,
    /// What was paid in the period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debits: Option<Total>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credits: Option<Total>,
    /// `opening` plus `debits`, less `credits`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing: Option<Total>,
}

/// A trial balance that is read as it is sent, so that its lines never have to fit in memory.
pub struct TrialBalanceStream {
    pub heading: Heading,
    pub parts: BoxStream<'static, Result<Part>>,
}

pub enum Part {
    /// Some lines, or none. Those whose figures are all zero are left out.
    Lines(Vec<TrialBalanceLine>),
    /// One line for each asset. This is always the last part.
    Totals(Vec<TrialBalanceLine>),
}

/// With `is_of_period` the lines have their turnover. Otherwise they are as of the end of `dates`.
pub async fn read(
    ledger: InLedger,
    dates: DateRange,
    is_of_period: bool,
    grouping: Option<Grouping>,
) -> Result<TrialBalanceStream> {
    let books = Books::open(ledger, "trial-balance", dates, if is_of_period { Wanted::All } else { Wanted::Closing });
    let books = books.await?;
    let needs_account: Selector = match grouping {
        Some(Grouping::Portfolio | Grouping::Segment | Grouping::TopAccount) => |_| true,
        _ => |_| false,
    };
    let mut pages = books.clone().pages(|_| true, needs_account);
    let line_of = move |(row, figures)| TrialBalanceLine::of_balance(row, figures, is_of_period);

    let lines = if let Some(grouping) = grouping {
        let groups = Groups::read(&books.chart, grouping).await?;
        let mut sums = Sums::default();
        while let Some(Page { balances, accounts }) = pages.try_next().await? {
            for balance in balances {
                let group = groups.of(&balance.0, &accounts);
                sums.add(&line_of(balance), Some(group));
            }
        }
        stream::iter([Ok(sums.into_lines())]).boxed()
    } else {
        pages.map_ok(move |page| page.balances.into_iter().map(line_of).collect()).boxed()
    };
    Ok(TrialBalanceStream { heading: books.heading.clone(), parts: with_totals(lines).boxed() })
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

impl TrialBalanceLine {
    fn of_balance(row: BalanceRow, figures: Figures, is_of_period: bool) -> Self {
        let closing = figures.closing();
        Self {
            asset_code: row.asset_code,
            account_id: Some(row.account_id),
            account_alias: Some(row.alias),
            balance_key: Some(row.key),
            group: None,
            debit: closing.clone().max(Total::ZERO),
            credit: (-closing.clone()).max(Total::ZERO),
            opening: is_of_period.then_some(figures.opening),
            debits: is_of_period.then_some(figures.debits),
            credits: is_of_period.then_some(figures.credits),
            closing: is_of_period.then_some(closing),
        }
    }
}

/// Says which group a balance is in.
struct Groups {
    grouping: Grouping,
    /// The alias of the highest ancestor of each parent, if the report is grouped by that.
    top_aliases: HashMap<AccountId, String>,
}

impl Groups {
    async fn read(chart: &Chart, grouping: Grouping) -> Result<Self> {
        let parents = if grouping == Grouping::TopAccount { chart.parents().await? } else { Accounts::default() };
        let mut top_aliases = HashMap::<_, String>::default();
        for parent in parents.values() {
            // Climbing only to the first ancestor that is known already visits each account once.
            let ancestors = std::iter::successors(Some(parent), |account| parents.get(&account.parent_account_id?));
            let unknown = Vec::from_iter(ancestors.take_while(|account| !top_aliases.contains_key(&account.id)));
            let Some(highest) = unknown.last() else { continue };
            let alias = highest.parent_account_id.and_then(|id| top_aliases.get(&id)).unwrap_or(&highest.alias).clone();
            top_aliases.extend(unknown.iter().map(|account| (account.id, alias.clone())));
        }
        Ok(Self { grouping, top_aliases })
    }

    fn of(&self, row: &BalanceRow, accounts: &Accounts) -> String {
        let account = || &accounts[&row.account_id];
        match self.grouping {
            Grouping::Type => row.account_type.clone(),
            Grouping::AliasPrefix => row.alias.split(':').next().unwrap_or_default().into(),
            Grouping::Class => class_name(row.class),
            Grouping::Portfolio => account().portfolio_id.map(|id| id.to_string()).unwrap_or_default(),
            Grouping::Segment => account().segment_id.map(|id| id.to_string()).unwrap_or_default(),
            Grouping::TopAccount => {
                account().parent_account_id.and_then(|id| self.top_aliases.get(&id)).unwrap_or(&row.alias).clone()
            }
        }
    }
}

/// A line of sums for each asset and group.
#[derive(Default)]
struct Sums(BTreeMap<(String, Option<String>), TrialBalanceLine>);

impl Sums {
    fn add(&mut self, line: &TrialBalanceLine, group: Option<String>) {
        let sum = self.0.entry((line.asset_code.clone(), group)).or_default();
        sum.debit += &line.debit;
        sum.credit += &line.credit;
        for (sum, figure) in [
            (&mut sum.opening, &line.opening),
            (&mut sum.debits, &line.debits),
            (&mut sum.credits, &line.credits),
            (&mut sum.closing, &line.closing),
        ] {
            if let Some(figure) = figure {
                *sum.get_or_insert_default() += figure;
            }
        }
    }

    fn into_lines(self) -> Vec<TrialBalanceLine> {
        self.0.into_iter().map(|((asset_code, group), sum)| TrialBalanceLine { asset_code, group, ..sum }).collect()
    }
}
