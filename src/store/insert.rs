//! Inserts any number of rows into any table, with few statements.

use sea_orm::sea_query::ArrayType;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, DbBackend, EntityName, EntityTrait, IdenStatic, Iterable,
    ModelTrait, PrimaryKeyToColumn, PrimaryKeyTrait, Statement, Value,
};
use uuid::Uuid;

use super::{sql, with_timeout};
use crate::error::Result;

const POSTGRES_ROWS_MAX: usize = 5000;

type ColumnOf<M> = <<M as ModelTrait>::Entity as EntityTrait>::Column;

/// Inserts the rows in order. A key that the database numbers is left to it.
pub async fn all<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[M]) -> Result<()> {
    execute(db, rows, "").await.map(drop)
}

/// Like [`all`], but skips each row that would break a unique index. Returns how many it has inserted.
pub async fn missing<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[M]) -> Result<u64> {
    execute(db, rows, "ON CONFLICT DO NOTHING").await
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

async fn execute<M: ModelTrait + Sync>(db: &DatabaseTransaction, rows: &[M], ending: &str) -> Result<u64> {
    let mut inserted = 0;
    for rows in rows.chunks(rows_max(db)) {
        inserted += with_timeout(db.execute_raw(statement(db, &Vec::from_iter(rows), ending))).await?.rows_affected();
    }
    Ok(inserted)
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
