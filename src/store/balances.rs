//! Reads balances. Their figures come from their last recorded operation, never from their own row.

use std::collections::BTreeMap;

use sea_orm::sea_query::{Condition, Expr, ExprTrait, Query, SelectStatement, ValueTuple};
use sea_orm::{ColumnTrait, ConnectionTrait, FromQueryResult, QueryFilter, QueryTrait, Select, Value};
use uuid::Uuid;

use super::sql::{LIST_MAX, probe_for_each};
use super::tables::operation;
use super::{BatchQuery, Session, with_timeout};
use crate::entities::balance::{self, Column};
use crate::error::Result;
use crate::posting::{Address, Balance, Position};

/// The text of the [`Position`] after an operation.
pub(super) const POSITION: &str = "version || ' ' || available || ' ' || on_hold || ' ' || overdraft_used";
const IS_STOPPED: &str = "(SELECT blocked OR upper(status ->> 'code') IN ('INACTIVE', 'BLOCKED') \
    FROM accounts WHERE id = balances.account_id)";

/// Rows, each with the balance as the rules see it.
pub type Found = Vec<(balance::Model, Balance)>;

pub enum BalanceFilter {
    Id(Uuid),
    Account(Uuid),
    Alias(String),
    Address(Address),
}

impl BalanceFilter {
    /// The first columns of the one index that should serve it, and their values.
    fn key(&self, ledger_id: Uuid) -> (&'static [&'static str], Vec<Value>) {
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

/// Finds what many requests want, of any ledgers, with one statement for each index.
pub struct Finder(pub Session);

impl BatchQuery for Finder {
    type Input = (Uuid, Vec<BalanceFilter>);
    type Output = Found;

    async fn run(&mut self, questions: &[Self::Input]) -> Result<Vec<Found>> {
        let mut by_index = BTreeMap::<_, Vec<_>>::new();
        for (asker, (ledger_id, wanted)) in (0i64..).zip(questions) {
            for (columns, mut values) in wanted.iter().map(|wanted| wanted.key(*ledger_id)) {
                values.insert(0, asker.into());
                by_index.entry(columns).or_default().push(ValueTuple::Many(values));
            }
        }
        let mut answers = vec![Found::new(); questions.len()];
        for (columns, keys) in by_index {
            for keys in keys.chunks(LIST_MAX) {
                for row in with_timeout(self.0.query_all(&self.probes(columns, keys))).await? {
                    let asker = row.try_get::<i64>("", "column1")? as usize;
                    let found = Figured::from_query_result(&row, "")?.into_balance()?;
                    answers[asker].extend((found.0.ledger_id == questions[asker].0).then_some(found));
                }
            }
        }
        Ok(answers)
    }
}

impl Finder {
    /// The first value of a key is the number of its question, and comes back with each row.
    fn probes(&self, columns: &[&'static str], keys: &[ValueTuple]) -> SelectStatement {
        let equals = |(number, &name)| Expr::col((balance::Entity, name)).equals(("wanted", format!("column{number}")));
        let matches = (2..).zip(columns).map(equals).fold(Condition::all(), Condition::add);
        let matches = matches.add(Column::DeletedAt.is_null()).into();
        let backend = self.0.get_database_backend();
        let mut select = probe_for_each(backend, "wanted", keys.iter().cloned(), balance::Entity, matches);
        select.column(("wanted", "column1"));
        Figured::select(select)
    }
}

/// The selected balances, all of one moment.
pub async fn read(db: &impl ConnectionTrait, select: Select<balance::Entity>) -> Result<Found> {
    let statement = db.get_database_backend().build(&Figured::select(select.into_query()));
    with_timeout(Figured::find_by_statement(statement).all(db)).await?.into_iter().map(Figured::into_balance).collect()
}

#[derive(FromQueryResult)]
struct Figured {
    #[sea_orm(nested)]
    row: balance::Model,
    position: Option<String>,
    is_stopped: bool,
}

impl Figured {
    fn select(mut rows: SelectStatement) -> SelectStatement {
        rows.expr_as(last_position(None), "position");
        rows.expr_as(Expr::cust(IS_STOPPED), "is_stopped");
        rows
    }

    fn into_balance(self) -> Result<(balance::Model, Balance)> {
        let Self { row, position, is_stopped } = self;
        let balance = Balance {
            identity: row.identity(),
            asset: row.asset_code.clone(),
            account_type: row.account_type.clone(),
            overdraft: row.overdraft(),
            is_mirrored: row.is_mirrored,
            may_send: row.allow_sending && !is_stopped,
            may_receive: row.allow_receiving && !is_stopped,
            position: position.map_or(Ok(Position::default()), |text| text.parse())?,
        };
        Ok((row, balance))
    }
}

/// Whether any of the selected balances has funds, a hold or a debt.
pub async fn has_money(db: &impl ConnectionTrait, select: Select<balance::Entity>) -> Result<bool> {
    let funded = select.filter(last_position(None).not_like("% 0 0 0"));
    Ok(with_timeout(funded.one(db)).await?.is_some())
}

/// For a row of `balances`: the text of a [`Position`] after its last operation, of those up to an id.
pub(super) fn last_position(up_to: Option<Uuid>) -> Expr {
    let mut last = Query::select();
    last.expr(Expr::cust(POSITION))
        .from(operation::Entity)
        .and_where(Expr::cust("balance = balances.number"))
        .and_where_option(up_to.map(|id| operation::Column::Id.lte(id)))
        .order_by((operation::Entity, operation::Column::Id), sea_orm::Order::Desc)
        .limit(1);
    last.into()
}
