//! Finds rows by a list of keys, with one probe of an index for each key.
//!
//! Most reads of postings and balances are such look-ups. Their SQL is a short template, since a query builder would
//! take as long to write one as the database takes to run it.

use std::borrow::Cow;

use sea_orm::sea_query::IntoValueTuple;
use sea_orm::{
    ConnectionTrait, DbBackend, EntityTrait, FromQueryResult, IdenStatic, Iterable, QueryResult, Statement, Value,
};

use super::sql::{LIST_MAX, SQLITE_ROWS_MAX, padded_values};
use super::with_timeout;
use crate::error::Result;

/// Its SQL calls the parts of a key `key1`, `key2` and so on.
pub struct Probe<'a> {
    pub table: &'a str,
    pub columns: Cow<'a, str>,
    /// A row comes once for each of these that it meets. An index must serve each.
    pub conditions: &'a [&'a str],
}

/// Names all columns of a table. A prepared `SELECT *` would fail once a migration has added one.
pub fn columns_of<E: EntityTrait>() -> String {
    Vec::from_iter(E::Column::iter().map(|column| column.as_str())).join(", ")
}

impl<'a> Probe<'a> {
    /// Reads whole rows of an entity.
    pub fn of<E: EntityTrait>(conditions: &'a [&'a str]) -> Self {
        Self { table: E::default().table_name(), columns: columns_of::<E>().into(), conditions }
    }

    /// The rows that the keys find, in no order.
    pub async fn find<Row: FromQueryResult>(
        &self,
        db: &impl ConnectionTrait,
        keys: Vec<impl IntoValueTuple>,
    ) -> Result<Vec<Row>> {
        self.find_raw(db, keys).await?.iter().map(|row| Ok(Row::from_query_result(row, "")?)).collect()
    }

    pub async fn find_raw(
        &self,
        db: &impl ConnectionTrait,
        keys: Vec<impl IntoValueTuple>,
    ) -> Result<Vec<QueryResult>> {
        let is_postgres = db.get_database_backend() == DbBackend::Postgres;
        let keys_max = if is_postgres { LIST_MAX } else { SQLITE_ROWS_MAX };
        let mut keys = keys.into_iter();
        let mut rows = Vec::new();
        while keys.len() > 0 {
            let count = keys.len().min(keys_max);
            let parts = Vec::from_iter(keys.by_ref().take(count).flat_map(IntoValueTuple::into_value_tuple));
            let width = parts.len() / count;
            let statement = if is_postgres { self.for_postgres(parts, width) } else { self.for_sqlite(parts, width) };
            rows.extend(with_timeout(db.query_all_raw(statement)).await?);
        }
        Ok(rows)
    }

    /// Each part of the keys is one array, so that every count of keys shares one prepared statement.
    fn for_postgres(&self, parts: Vec<Value>, width: usize) -> Statement {
        let arrays = (0..width).map(|first| {
            let values = parts[first..].iter().step_by(width).cloned().collect();
            Value::Array(parts[first].array_type(), Some(Box::new(values)))
        });
        let wanted = Vec::from_iter((1..=width).map(|part| format!("unnest(${part}) AS key{part}"))).join(", ");
        let probes = self.selects("");
        // The offset keeps the planner from turning the probes into a join, which could scan a whole table or ledger.
        let sql = format!("SELECT found.* FROM (SELECT {wanted}) AS wanted, LATERAL ({probes} OFFSET 0) AS found");
        Statement::from_sql_and_values(DbBackend::Postgres, sql, arrays)
    }

    /// The surplus keys are null, and so find nothing.
    fn for_sqlite(&self, parts: Vec<Value>, width: usize) -> Statement {
        let names = Vec::from_iter((1..=width).map(|part| format!("key{part}"))).join(", ");
        let places = padded_values(width, parts.len() / width);
        // SQLite never reorders a cross join.
        let sql = format!("WITH wanted ({names}) AS ({places}) {}", self.selects("wanted CROSS JOIN "));
        Statement::from_sql_and_values(DbBackend::Sqlite, sql, parts)
    }

    fn selects(&self, before_table: &str) -> String {
        let Self { table, columns, conditions } = self;
        let select = |condition| format!("SELECT {columns} FROM {before_table}{table} WHERE {condition}");
        Vec::from_iter(conditions.iter().map(select)).join(" UNION ALL ")
    }
}
