//! The few expressions that the two databases spell differently.

use sea_orm::sea_query::extension::postgres::PgFunc;
use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Func, JoinType, Query, SelectStatement, ValueType};
use sea_orm::{ColumnTrait, DbBackend, EntityTrait, QueryFilter, QueryTrait, Select, Value};
use uuid::Uuid;

/// The most values in one statement's list. It is well within what either database can bind.
pub const LIST_MAX: usize = 4000;
/// The most rows in a list of `VALUES`. SQLite keeps a program for each text that it has run, which grows with it.
pub(super) const SQLITE_ROWS_MAX: usize = 128;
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
/// For a query that never varies, a [`Probe`](super::probe::Probe) is cheaper.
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
    let wanted = Query::select().expr_as(Func::cust("unnest").arg(array(ids)), "wanted_id").take();
    let probe = select.filter(column.equals("wanted_id")).into_query().limit(PROBE_ROWS_MAX).take();
    Query::select()
        .column((E::default(), Asterisk))
        .from_subquery(wanted, "wanted")
        .join_lateral(JoinType::InnerJoin, probe, E::default(), Expr::cust("true"))
        .take()
}

/// `VALUES` for SQLite, with room for at least `rows`. The surplus rows stay unbound, and so are null. A few prepared
/// statements thus serve every count of rows.
pub(super) fn padded_values(columns: usize, rows: usize) -> String {
    format!("VALUES ({})", vec![vec!["?"; columns].join(","); rows.next_power_of_two()].join("),("))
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
