//! Finds balances by a key, in statements that many requests share.

use std::collections::BTreeMap;

use sea_orm::sea_query::{Condition, Expr, ExprTrait, SelectStatement, ValueTuple};
use sea_orm::{ColumnTrait, ConnectionTrait, DbBackend, FromQueryResult, IdenStatic, Iterable, Value};

use super::balances::BalanceWithPosition;
use super::rules::columns::account;
use super::sql::{LIST_MAX, probe_for_each};
use super::tables::balance::{self, Column};
use super::{BatchQuery, Session, rules, with_timeout};
use crate::error::Result;
use crate::ids::{AccountId, BalanceId, LedgerId};
use crate::posting::{Address, Balance};

/// Starts the names under which the columns of a balance's account are selected.
const ACCOUNT_PREFIX: &str = "of_account_";

pub enum BalanceFilter {
    Id(BalanceId),
    Account(AccountId),
    Alias(String),
    Address(Address),
}

impl BalanceFilter {
    /// The first columns of the one index that should serve it, and their values.
    fn key(&self, ledger_id: LedgerId) -> (&'static [&'static str], Vec<Value>) {
        match self {
            Self::Id(id) => (&["ledger_id", "id"], vec![ledger_id.into(), (*id).into()]),
            Self::Account(id) => (&["account_id"], vec![(*id).into()]),
            Self::Alias(alias) => (&["ledger_id", "alias"], vec![ledger_id.into(), alias.into()]),
            Self::Address(Address { alias, key }) => {
                (&["ledger_id", "alias", "key"], vec![ledger_id.into(), alias.into(), key.into()])
            }
        }
    }
}

/// The balances that one request wants.
pub struct BalanceSearch {
    pub ledger_id: LedgerId,
    pub filters: Vec<BalanceFilter>,
    /// Only the rules need a balance's account, and reading it costs further probes.
    pub with_accounts: bool,
}

pub struct FoundBalance {
    pub balance: BalanceWithPosition,
    account: Option<account::Model>,
}

impl FoundBalance {
    /// `None` if the search was not one with accounts.
    pub fn for_rules(self) -> Option<Balance> {
        Some(rules::balance(self.balance.row, &self.account?, self.balance.position))
    }
}

/// Finds the balances that many requests want, of any ledgers, with one statement for each index.
pub struct BalanceFinder(pub Session);

/// Keys that agree in this can share a statement.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Statement {
    key_columns: &'static [&'static str],
    with_accounts: bool,
}

impl BatchQuery for BalanceFinder {
    type Input = BalanceSearch;
    type Output = Vec<FoundBalance>;

    async fn run(&mut self, searches: &[BalanceSearch]) -> Result<Vec<Vec<FoundBalance>>> {
        let mut found = Vec::from_iter(searches.iter().map(|_| Vec::new()));
        for (statement, keys) in keys_by_statement(searches) {
            for keys in keys.chunks(LIST_MAX) {
                let select = statement.select(self.0.get_database_backend(), keys);
                for row in with_timeout(self.0.query_all(&select)).await? {
                    let number = row.try_get::<i64>("", "column1")? as usize;
                    let balance = BalanceWithPosition::from_row(&row)?;
                    let read_account = || account::Model::from_query_result(&row, ACCOUNT_PREFIX);
                    let account = statement.with_accounts.then(read_account).transpose()?;
                    // The key of a search by account does not name the ledger.
                    if balance.row.ledger_id == searches[number].ledger_id {
                        found[number].push(FoundBalance { balance, account });
                    }
                }
            }
        }
        Ok(found)
    }
}

/// Each key starts with the number of its search, which comes back with the rows that it finds.
fn keys_by_statement(searches: &[BalanceSearch]) -> BTreeMap<Statement, Vec<ValueTuple>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for (number, search) in (0i64..).zip(searches) {
        for filter in &search.filters {
            let (key_columns, mut key) = filter.key(search.ledger_id);
            key.insert(0, number.into());
            let statement = Statement { key_columns, with_accounts: search.with_accounts };
            keys.entry(statement).or_default().push(ValueTuple::Many(key));
        }
    }
    keys
}

impl Statement {
    fn select(&self, backend: DbBackend, keys: &[ValueTuple]) -> SelectStatement {
        let mut matches = Condition::all();
        for (number, &name) in (2..).zip(self.key_columns) {
            matches = matches.add(Expr::col((balance::Entity, name)).equals(("wanted", format!("column{number}"))));
        }
        let matches = matches.add(Column::DeletedAt.is_null()).into();
        let mut select = probe_for_each(backend, "wanted", keys.iter().cloned(), balance::Entity, matches);
        select.column(("wanted", "column1"));
        if self.with_accounts {
            for column in account::Column::iter() {
                select.expr_as(of_account(column), format!("{ACCOUNT_PREFIX}{}", column.as_str()));
            }
        }
        BalanceWithPosition::select(select)
    }
}

/// Unlike a join, a subquery is always one probe of the index.
fn of_account(column: account::Column) -> Expr {
    match column {
        account::Column::Id => Expr::col((balance::Entity, Column::AccountId)),
        _ => Expr::cust(format!("(SELECT {} FROM accounts WHERE id = balances.account_id)", column.as_str())),
    }
}
