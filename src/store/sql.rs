//! The few expressions that the two databases spell differently.

use sea_orm::sea_query::extension::postgres::PgFunc;
use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, IntoValueTuple, JoinType, Query, SelectStatement, ValueType};
use sea_orm::{ColumnTrait, DbBackend, EntityTrait, Value};

/// `column IN (values)`. On PostgreSQL the values are one array, so that every count shares one prepared statement.
pub fn any_of<V>(backend: DbBackend, column: impl ColumnTrait, values: impl IntoIterator<Item = V>) -> Expr
where
    V: Into<Value> + ValueType,
{
    if backend != DbBackend::Postgres {
        return column.is_in(values);
    }
    let array = Value::Array(V::array_type(), Some(Box::new(values.into_iter().map(Into::into).collect())));
    Expr::col(column.as_column_ref()).eq(PgFunc::any(array))
}

/// The row's metadata has this string under this key.
pub fn has_metadata(backend: DbBackend, key: &str, value: &str) -> Expr {
    match backend {
        DbBackend::Postgres => Expr::cust_with_values("metadata @> $1", [serde_json::json!({ key: value })]),
        _ => Expr::cust_with_values(
            "EXISTS (SELECT 1 FROM json_each(metadata) AS m WHERE m.key = ? AND m.type = 'text' AND m.value = ?)",
            [key, value],
        ),
    }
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
    let mut select = Query::select();
    select.column((table, Asterisk)).from_values(values, alias);
    if backend == DbBackend::Postgres {
        // The limit, which no probe reaches, keeps the planner from turning this back into a join.
        let probe = Query::select().column(Asterisk).from(table).and_where(condition).limit(u16::MAX.into()).take();
        select.join_lateral(JoinType::InnerJoin, probe, table, Expr::cust("true"));
    } else {
        select.join(JoinType::InnerJoin, table, condition);
    }
    select
}
