//! Inserts any number of rows into any table, with few statements.

use futures_util::FutureExt;
use futures_util::future::join;
use sea_orm::sea_query::ArrayType;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, DbBackend, DbErr, EntityName, EntityTrait, IdenStatic, Iterable,
    ModelTrait, PrimaryKeyToColumn, PrimaryKeyTrait, SqlErr, Statement, Value,
};
use uuid::Uuid;

use super::{sql, with_timeout};
use crate::error::Result;

const POSTGRES_ROWS_MAX: usize = 5000;

type ColumnOf<M> = <<M as ModelTrait>::Entity as EntityTrait>::Column;

/// Inserts the rows in order. A key that the database numbers is left to it.
pub async fn all<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[M]) -> Result<()> {
    execute(db, rows, "").await?.map_err(Into::into)
}

/// Like [`all`], but returns `false` if a row breaks a unique index. The transaction must then be dropped.
pub async fn all_unless_taken<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[M]) -> Result<bool> {
    match execute(db, rows, "").await? {
        Err(error) if matches!(error.sql_err(), Some(SqlErr::UniqueConstraintViolation(_))) => Ok(false),
        outcome => Ok(outcome.and(Ok(true))?),
    }
}

/// Like [`all`], but skips each row that would break a unique index. That takes PostgreSQL nearly twice as long.
pub async fn missing<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[M]) -> Result<()> {
    execute(db, rows, "ON CONFLICT DO NOTHING").await?.map_err(Into::into)
}

/// Like [`missing`], but returns the `id` of each row that it has inserted.
pub async fn missing_with_ids<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[&M]) -> Result<Vec<Uuid>> {
    let mut ids = Vec::new();
    for rows in rows.chunks(rows_max(db)) {
        for row in with_timeout(db.query_all_raw(statement(db, rows, "ON CONFLICT DO NOTHING RETURNING id"))).await? {
            ids.push(row.try_get_by_index(0)?);
        }
    }
    Ok(ids)
}

/// The outer error is a timeout, and the inner one is the database's.
async fn execute<M: ModelTrait + Sync>(
    db: &DatabaseTransaction,
    rows: &[M],
    ending: &str,
) -> Result<Result<(), DbErr>> {
    let mut chunks = rows.chunks(rows_max(db));
    let mut next = chunks.next().map(|rows| statement(db, &Vec::from_iter(rows), ending));
    while let Some(insert) = next {
        let insert = with_timeout(db.execute_raw(insert).map(Ok::<_, DbErr>));
        // The next statement is made while the database runs this one.
        let prepare = async { chunks.next().map(|rows| statement(db, &Vec::from_iter(rows), ending)) };
        let (outcome, prepared) = join(insert, prepare).await;
        if let Err(error) = outcome? {
            return Ok(Err(error));
        }
        next = prepared;
    }
    Ok(Ok(()))
}

fn rows_max(db: &DatabaseTransaction) -> usize {
    if db.get_database_backend() == DbBackend::Postgres { POSTGRES_ROWS_MAX } else { sql::SQLITE_ROWS_MAX }
}

fn statement<M: ModelTrait>(db: &DatabaseTransaction, rows: &[&M], ending: &str) -> Statement {
    let backend = db.get_database_backend();
    let is_postgres = backend == DbBackend::Postgres;
    let columns = written_columns::<M::Entity>();
    let names = Vec::from_iter(columns.iter().map(|column| format!(r#""{}""#, column.as_str()))).join(", ");
    let table = M::Entity::default().table_name();
    let (source, values) = if is_postgres { as_arrays(&columns, rows) } else { as_values(&columns, rows) };
    // A failure ends the whole transaction, so SQLite need not copy each page in order to undo one statement.
    let insert = if is_postgres { "INSERT" } else { "INSERT OR FAIL" };
    Statement::from_sql_and_values(backend, format!("{insert} INTO {table} ({names}) {source} {ending}"), values)
}

fn written_columns<E: EntityTrait>() -> Vec<E::Column> {
    let is_key = |column| E::PrimaryKey::from_column(column).is_some();
    E::Column::iter().filter(|&column| !(E::PrimaryKey::auto_increment() && is_key(column))).collect()
}

/// One array for each column, so that every count of rows shares one prepared statement.
fn as_arrays<M: ModelTrait>(columns: &[ColumnOf<M>], rows: &[&M]) -> (String, Vec<Value>) {
    let mut arrays = Vec::new();
    let mut unnest = |kind, values| {
        arrays.push(Value::Array(kind, Some(Box::new(values))));
        format!("unnest(${})", arrays.len())
    };
    let mut unnested = Vec::new();
    let mut selected = Vec::new();
    for (index, &column) in columns.iter().enumerate() {
        let mut values = Vec::from_iter(rows.iter().map(|row| row.get(column)));
        if column.def().is_null() {
            // sea-orm's arrays cannot have nulls, so a second array says which values are only fillers.
            let is_set = values.iter().map(|value| value.is_some().into()).collect();
            for value in values.iter_mut().filter(|value| !value.is_some()) {
                *value = value.dummy_value();
            }
            unnested.push(format!("{} AS is_set{index}", unnest(ArrayType::Bool, is_set)));
            selected.push(format!("CASE WHEN is_set{index} THEN value{index} END"));
        } else {
            selected.push(format!("value{index}"));
        }
        unnested.push(format!("{} AS value{index}", unnest(values[0].array_type(), values)));
    }
    (format!("SELECT {} FROM (SELECT {}) AS new", selected.join(", "), unnested.join(", ")), arrays)
}

/// The first column is always a key, so only the surplus rows have it null.
fn as_values<M: ModelTrait>(columns: &[ColumnOf<M>], rows: &[&M]) -> (String, Vec<Value>) {
    let values = rows.iter().flat_map(|row| columns.iter().map(|&column| row.get(column)));
    let places = sql::padded_values(columns.len(), rows.len());
    (format!("SELECT * FROM ({places}) WHERE column1 IS NOT NULL"), values.collect())
}
