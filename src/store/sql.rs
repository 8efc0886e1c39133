//! The few expressions that the two databases spell differently.

use sea_orm::sea_query::extension::postgres::PgFunc;
use sea_orm::sea_query::{
    Asterisk, Expr, ExprTrait, Func, IntoValueTuple, JoinType, Query, SelectStatement, ValueType,
};
use sea_orm::{ColumnTrait, DbBackend, EntityTrait, QueryFilter, QueryTrait, Select, Value};
use uuid::Uuid;

/// The most values in one statement's list. It is well within what either database can bind.
pub const LIST_MAX: usize = 4000;
/// No probe reaches this limit. It only keeps PostgreSQL's planner from turning probes back into a join.
pub(super) const PROBE_ROWS_MAX: u64 = u16::MAX as u64;

/// `column IN (values)`. On PostgreSQL the values are one array, so that every count shares one prepared statement.
pub fn any_of<V>(backend: DbBackend, column: impl ColumnTrait, values: impl IntoIterator<Item = V>) -> Expr
where
    V: Into<Value> + ValueType,
{
    if backend != DbBackend::Postgres {
        return column.is_in(values);
    }
    Expr::col(column.as_column_ref()).eq(PgFunc::any(array(values)))
}

fn array<V: Into<Value> + ValueType>(values: impl IntoIterator<Item = V>) -> Value {
    Value::Array(V::array_type(), Some(Box::new(values.into_iter().map(Into::into).collect())))
}

/// The rows of `select` whose `column` is one of `ids`, in no order. Each id is one probe of an index.
pub fn with_ids<E: EntityTrait>(
    backend: DbBackend,
    select: Select<E>,
    column: &'static str,
    ids: Vec<Uuid>,
) -> SelectStatement {
    let column = Expr::col((E::default(), column));
    if backend != DbBackend::Postgres {
        return select.filter(column.is_in(ids)).into_query();
    }
    let probe = select.filter(column.equals(("wanted", "column1"))).into_query();
    lateral_probes("wanted", ids, E::default(), probe)
}

/// A column of text, with its case taken out and compared by its bytes.
#[derive(Clone, Copy)]
pub enum Folded {
    /// It has the [`partida_migration::search_form`] of another.
    Stored(&'static str),
    /// The database folds it, but only the letters A to Z.
    Ascii(&'static str),
}

impl Folded {
    pub fn expr(self, backend: DbBackend) -> Expr {
        match (self, backend) {
            (Self::Stored(column), _) => Expr::col(column),
            (Self::Ascii(column), DbBackend::Postgres) => Expr::cust(format!(r#"lower({column} COLLATE "C")"#)),
            (Self::Ascii(column), _) => Func::lower(Expr::col(column)).into(),
        }
    }
}

/// The same condition, in a form that no index can serve. The database must then find the rows by the others.
pub fn unindexed(condition: Expr) -> Expr {
    Expr::Case(Box::new(Expr::case(condition, true).finally(false)))
}

/// `None` if the table has no such column.
pub fn column<E: EntityTrait>(name: &str) -> Option<E::Column> {
    name.parse().ok()
}

/// The rows of `table` that meet `condition` for any of `values`, whose columns are `alias.column1` and so on.
/// Each value is one probe of an index: left to choose, PostgreSQL may scan a whole table or ledger instead.
pub fn probe_for_each(
    backend: DbBackend,
    alias: &'static str,
    values: impl IntoIterator<Item = impl IntoValueTuple>,
    table: impl EntityTrait,
    condition: Expr,
) -> SelectStatement {
    if backend == DbBackend::Postgres {
        let probe = Query::select().column(Asterisk).from(table).and_where(condition).take();
        return lateral_probes(alias, values, table, probe);
    }
    Query::select()
        .column((table, Asterisk))
        .from_values(values, alias)
        .join(JoinType::InnerJoin, table, condition)
        .take()
}

/// Makes PostgreSQL run `probe` once for each of the values.
fn lateral_probes(
    alias: &'static str,
    values: impl IntoIterator<Item = impl IntoValueTuple>,
    table: impl EntityTrait,
    mut probe: SelectStatement,
) -> SelectStatement {
    Query::select()
        .column((table, Asterisk))
        .from_subquery(unnested(values), alias)
        .join_lateral(JoinType::InnerJoin, probe.limit(PROBE_ROWS_MAX).take(), table, Expr::cust("true"))
        .take()
}

/// Works like `VALUES`, but has one array for each column, so that every count of rows shares one prepared statement.
fn unnested(rows: impl IntoIterator<Item = impl IntoValueTuple>) -> SelectStatement {
    let mut columns: Vec<Vec<Value>> = Vec::new();
    for (index, value) in rows.into_iter().flat_map(|row| row.into_value_tuple().into_iter().enumerate()) {
        match columns.get_mut(index) {
            Some(column) => column.push(value),
            None => columns.push(vec![value]),
        }
    }
    let mut select = Query::select();
    for (number, values) in (1..).zip(columns) {
        let array = Value::Array(values[0].array_type(), Some(Box::new(values)));
        select.expr_as(Func::cust("unnest").arg(array), format!("column{number}"));
    }
    select
}
