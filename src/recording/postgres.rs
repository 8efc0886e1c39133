//! On PostgreSQL a write is one prepared statement, with one array for each column.

use std::sync::{Arc, LazyLock};

use chrono::{DateTime, Utc};
use sea_orm::sea_query::ValueType;
use sea_orm::sqlx::postgres::{PgArguments, PgHasArrayType};
use sea_orm::sqlx::{self, Arguments, AssertSqlSafe, Encode, PgExecutor, PgPool, Postgres, Type};
use sea_orm::{ColumnTrait, ColumnType, EntityTrait, IdenStatic, Iterable, ModelTrait, Value};
use uuid::Uuid;

use super::rows::{Moved, Rows, Step};
use crate::error::{Error, Result};
use crate::store::in_time;
use crate::store::tables::{entry, operation, posting};

const MOVE_HEADS: &str = "UPDATE journals \
    SET head = step.head, hash = step.hash, last_id = step.last_id, recorded_at = step.recorded_at \
    FROM unnest($1, $2, $3, $4, $5, $6, $7) AS step (ledger, epoch, previous, head, hash, last_id, recorded_at) \
    WHERE journals.number = step.ledger AND journals.epoch = step.epoch AND journals.hash = step.previous \
    RETURNING journals.number, journals.epoch, journals.head";

static STATEMENT: LazyLock<Arc<str>> = LazyLock::new(|| {
    let mut parameters = 8..;
    let entries = insert::<entry::Entity>(&mut parameters);
    let postings = insert::<posting::Entity>(&mut parameters);
    let operations = insert::<operation::Entity>(&mut parameters);
    format!("WITH moved AS ({MOVE_HEADS}), e AS ({entries}), p AS ({postings}), o AS ({operations}) TABLE moved").into()
});

fn insert<E: EntityTrait>(parameters: &mut impl Iterator<Item = usize>) -> String {
    let columns: Vec<_> = E::Column::iter().map(|column| column.as_str()).collect();
    let arrays: Vec<_> = parameters.take(columns.len()).map(|number| format!("unnest(${number})")).collect();
    let (table, columns, arrays) = (E::default().table_name(), columns.join(", "), arrays.join(", "));
    // In a select list the arrays are read side by side. In FROM each would first be copied into a table.
    format!(
        "INSERT INTO {table} ({columns}) SELECT * FROM (SELECT {arrays}) AS new ({columns}) \
         WHERE ledger = ANY (ARRAY (SELECT number FROM moved))"
    )
}

pub async fn write(pool: &PgPool, mut statements: Vec<Rows>) -> Result<Vec<Moved>> {
    if statements.len() == 1 {
        return execute(pool, statements.remove(0)).await;
    }
    let (mut transaction, mut moved) = (in_time(pool.begin()).await?, Vec::new());
    for rows in statements {
        moved.extend(execute(&mut *transaction, rows).await?);
    }
    in_time(transaction.commit()).await?;
    Ok(moved)
}

async fn execute(executor: impl PgExecutor<'_>, rows: Rows) -> Result<Vec<Moved>> {
    let mut arrays = Arrays::default();
    arrays.add_steps(&rows.steps)?;
    arrays.add_table(&rows.entries)?;
    arrays.add_table(&rows.postings)?;
    arrays.add_table(&rows.operations)?;
    in_time(sqlx::query_as_with(AssertSqlSafe(STATEMENT.clone()), arrays.0).fetch_all(executor)).await
}

#[derive(Default)]
struct Arrays(PgArguments);

impl Arrays {
    fn add_steps(&mut self, steps: &[Step]) -> Result<()> {
        self.add(steps.iter().map(|step| step.ledger))?;
        self.add(steps.iter().map(|step| step.epoch))?;
        self.add(steps.iter().map(|step| step.from.to_vec()))?;
        self.add(steps.iter().map(|step| step.to.number))?;
        self.add(steps.iter().map(|step| step.to.hash.to_vec()))?;
        self.add(steps.iter().map(|step| step.to.stamp.id))?;
        self.add(steps.iter().map(|step| step.to.stamp.time.0))
    }

    fn add_table<M: ModelTrait>(&mut self, rows: &[M]) -> Result<()> {
        <M::Entity as EntityTrait>::Column::iter().try_for_each(|column| {
            let values = rows.iter().map(|row| row.get(column));
            match column.def().get_column_type() {
                ColumnType::Boolean => self.add(values.map(typed::<bool>)),
                ColumnType::SmallInteger => self.add(values.map(typed::<i16>)),
                ColumnType::Integer => self.add(values.map(typed::<i32>)),
                ColumnType::BigInteger => self.add(values.map(typed::<i64>)),
                ColumnType::Uuid => self.add(values.map(typed::<Uuid>)),
                ColumnType::TimestampWithTimeZone => self.add(values.map(typed::<DateTime<Utc>>)),
                ColumnType::Json => self.add(values.map(typed::<serde_json::Value>)),
                ColumnType::String(_) => self.add(values.map(typed::<String>)),
                ColumnType::VarBinary(_) => self.add(values.map(typed::<Vec<u8>>)),
                other => Err(Error::internal(format!("no array for columns of type {other:?}"))),
            }
        })
    }

    fn add<T>(&mut self, values: impl Iterator<Item = T>) -> Result<()>
    where
        T: for<'q> Encode<'q, Postgres> + Type<Postgres> + PgHasArrayType,
    {
        self.0.add(Vec::from_iter(values)).map_err(Error::internal)
    }
}

/// sea-orm's own arrays cannot hold nulls.
fn typed<T: ValueType>(value: Value) -> Option<T> {
    value.is_some().then(|| T::unwrap(value))
}
