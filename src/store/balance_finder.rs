//! Finds balances by a key, in statements that many requests share.

use std::collections::BTreeMap;

use sea_orm::sea_query::ValueTuple;
use sea_orm::{FromQueryResult, IdenStatic, Iterable, Value};

use super::balances::{BalanceWithPosition, OF_LAST_OPERATION, POSITION};
use super::probe::{Probe, columns_of};
use super::rules::columns::account;
use super::tables::balance;
use super::{BatchQuery, Session, rules};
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
    /// A condition on the first columns of the one index that should serve it, and the key for its [`Probe`].
    fn key(&self, search_number: i64, ledger_id: LedgerId) -> (&'static str, Vec<Value>) {
        let (condition, parts): (_, &[Value]) = match self {
            Self::Id(id) => ("ledger_id = key2 AND id = key3", &[ledger_id.into(), (*id).into()]),
            Self::Account(id) => ("account_id = key2", &[(*id).into()]),
            Self::Alias(alias) => ("ledger_id = key2 AND alias = key3", &[ledger_id.into(), alias.into()]),
            Self::Address(Address { alias, key }) => {
                ("ledger_id = key2 AND alias = key3 AND key = key4", &[ledger_id.into(), alias.into(), key.into()])
            }
        };
        (condition, [&[search_number.into()], parts].concat())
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
    condition: &'static str,
    with_accounts: bool,
}

impl BatchQuery for BalanceFinder {
    type Input = BalanceSearch;
    type Output = Vec<FoundBalance>;

    async fn run(&mut self, searches: &[BalanceSearch]) -> Result<Vec<Vec<FoundBalance>>> {
        let mut found = Vec::from_iter(searches.iter().map(|_| Vec::new()));
        for (statement, keys) in keys_by_statement(searches) {
            let condition = format!("{} AND deleted_at IS NULL", statement.condition);
            let probe = Probe { table: "balances", columns: statement.columns().into(), conditions: &[&condition] };
            for row in probe.find_raw(&self.0, keys).await? {
                let number = row.try_get::<i64>("", "search_number")? as usize;
                let balance = BalanceWithPosition::from_row(&row)?;
                let read_account = || account::Model::from_query_result(&row, ACCOUNT_PREFIX);
                let account = statement.with_accounts.then(read_account).transpose()?;
                // The key of a search by account does not name the ledger.
                if balance.row.ledger_id == searches[number].ledger_id {
                    found[number].push(FoundBalance { balance, account });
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
            let (condition, key) = filter.key(number, search.ledger_id);
            let statement = Statement { condition, with_accounts: search.with_accounts };
            keys.entry(statement).or_default().push(ValueTuple::Many(key));
        }
    }
    keys
}

impl Statement {
    fn columns(&self) -> String {
        let row = columns_of::<balance::Entity>();
        let own = format!("{row}, key1 AS search_number, (SELECT {POSITION} {OF_LAST_OPERATION}) AS position");
        let of_account = account::Column::iter().filter(|_| self.with_accounts).map(of_account);
        of_account.fold(own, |columns, column| columns + ", " + &column)
    }
}

/// Unlike a join, a subquery is always one probe of the index.
fn of_account(column: account::Column) -> String {
    match column.as_str() {
        "id" => format!("account_id AS {ACCOUNT_PREFIX}id"),
        name => format!("(SELECT {name} FROM accounts WHERE id = balances.account_id) AS {ACCOUNT_PREFIX}{name}"),
    }
}
