//! On PostgreSQL a write is one prepared statement, with one array for each column.

use chrono::{DateTime, Utc};
use sea_orm::sea_query::ValueType;
use sea_orm::sqlx::postgres::{PgArguments, PgBindIterExt, PgHasArrayType};
use sea_orm::sqlx::{self, Arguments, AssertSqlSafe, Connection, Encode, PgConnection, Postgres, Type};
use sea_orm::{ColumnTrait, ColumnType, EntityName, EntityTrait, IdenStatic, Iterable, ModelTrait, Value};
use uuid::Uuid;

use super::rows::{HeadMove, Rows};
use super::{IfLocked, NewHead};
use crate::error::{Error, Result};
use crate::ids::EpochId;
use crate::store::tables::tag;
use crate::store::with_timeout;

const MOVE_HEADS: &str = "UPDATE journals \
    SET head = step.head, hash = step.hash, last_id = step.last_id, recorded_at = step.recorded_at \
    FROM unnest($1, $2, $3, $4, $5, $6, $7) AS step (ledger, epoch, previous, head, hash, last_id, recorded_at) \
    WHERE journals.number = step.ledger AND journals.epoch = step.epoch";

/// Locks the journals and reads them as they then are. So a write that has waited for the entry before its own goes on,
/// although the statement began before that entry was committed.
const LOCK_HEADS: &str = "SELECT ROW (number, hash) FROM journals WHERE number = ANY ($1) FOR NO KEY UPDATE";

/// A statement sees only what was committed when it began. One that reads the rows of earlier entries needs this too.
const AND_SEES_PREVIOUS: &str = "AND journals.hash = step.previous";

const IS_MOVED: &str = "ledger = ANY (ARRAY (SELECT number FROM moved))";

/// An entry can have more tags than one statement writes in time. The others follow in statements of their own.
const STATEMENT_TAGS_MAX: usize = 10_000;

pub async fn write(connection: &mut PgConnection, statements: Vec<Rows>, if_locked: IfLocked) -> Result<Vec<NewHead>> {
    if let [rows] = &statements[..]
        && rows.tags.len() <= STATEMENT_TAGS_MAX
    {
        return execute(connection, rows, if_locked).await;
    }
    let mut transaction = with_timeout(connection.begin()).await?;
    let mut moved = Vec::new();
    for rows in statements {
        moved.extend(execute(&mut transaction, &rows, if_locked).await?);
    }
    with_timeout(transaction.commit()).await?;
    Ok(moved)
}

async fn execute(connection: &mut PgConnection, rows: &Rows, if_locked: IfLocked) -> Result<Vec<NewHead>> {
    let unless_locked = if if_locked == IfLocked::Skip { "SKIP LOCKED" } else { "" };
    let and_sees_previous = if rows.stale_tags.is_empty() { "" } else { AND_SEES_PREVIOUS };
    let mut statement = Statement::with_moved(&format!(
        "{MOVE_HEADS} AND ROW (step.ledger, step.previous) = ANY (ARRAY ({LOCK_HEADS} {unless_locked})) \
         {and_sees_previous} RETURNING journals.number, journals.epoch, journals.head"
    ));
    let mut tags = rows.tags.chunks(STATEMENT_TAGS_MAX);
    statement.add_head_moves(&rows.head_moves)?;
    statement.insert(&rows.entries)?;
    statement.insert(&rows.postings)?;
    statement.insert(&rows.operations)?;
    statement.insert(tags.next().unwrap_or_default())?;
    statement.insert(&rows.messages)?;
    statement.insert(&rows.expiries)?;
    statement.delete(&rows.stale_tags)?;
    let moved = statement.run(connection).await?;
    for tags in tags.take_while(|_| !moved.is_empty()) {
        let mut statement = Statement::with_moved("SELECT number, epoch, head FROM journals WHERE number = ANY ($1)");
        statement.add(moved.iter().map(|head| head.ledger))?;
        statement.insert(tags)?;
        statement.run(connection).await?;
    }
    Ok(moved)
}

/// A table without rows is left out, so there are a few variants.
struct Statement {
    sql: String,
    arguments: PgArguments,
}

impl Statement {
    /// `moved` gives the journals whose rows are to be written.
    fn with_moved(moved: &str) -> Self {
        Self { sql: format!("WITH moved AS ({moved})"), arguments: PgArguments::default() }
    }

    async fn run(self, connection: &mut PgConnection) -> Result<Vec<NewHead>> {
        let query = sqlx::query_as_with(AssertSqlSafe(self.sql + " TABLE moved"), self.arguments);
        let rows: Vec<(_, Uuid, _)> = with_timeout(query.fetch_all(connection)).await?;
        Ok(rows.into_iter().map(|(ledger, epoch, number)| NewHead { ledger, epoch: EpochId(epoch), number }).collect())
    }

    fn insert<M: ModelTrait + Sync>(&mut self, rows: &[M]) -> Result<()> {
        if let Some((columns, rows)) = self.add_table(rows)? {
            let table = M::Entity::default().table_name();
            self.sql += &format!(", into_{table} AS (INSERT INTO {table} ({columns}) {rows})");
        }
        Ok(())
    }

    fn delete(&mut self, tags: &[tag::Model]) -> Result<()> {
        if let Some((_, rows)) = self.add_table(tags)? {
            self.sql += &format!(
                ", stale AS (DELETE FROM tags USING ({rows}) AS old WHERE tags.digest = old.digest AND tags.id = old.id)"
            );
        }
        Ok(())
    }

    fn add_head_moves(&mut self, head_moves: &[HeadMove]) -> Result<()> {
        self.add(head_moves.iter().map(|head_move| head_move.ledger))?;
        self.add(head_moves.iter().map(|head_move| head_move.epoch.0))?;
        self.add(head_moves.iter().map(|head_move| head_move.from.to_vec()))?;
        self.add(head_moves.iter().map(|head_move| head_move.to.number))?;
        self.add(head_moves.iter().map(|head_move| head_move.to.hash.to_vec()))?;
        self.add(head_moves.iter().map(|head_move| head_move.to.stamp.id.0))?;
        self.add(head_moves.iter().map(|head_move| head_move.to.stamp.time.0))
    }

    /// Returns the names of the columns, and a query for the rows whose ledger's head has moved.
    fn add_table<M: ModelTrait + Sync>(&mut self, rows: &[M]) -> Result<Option<(String, String)>> {
        if rows.is_empty() {
            return Ok(None);
        }
        let mut names = Vec::new();
        let mut arrays = Vec::new();
        for column in <M::Entity as EntityTrait>::Column::iter() {
            names.push(column.as_str());
            arrays.push(format!("unnest(${})", self.arguments.len() + 1));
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
            }?;
        }
        let names = names.join(", ");
        let arrays = arrays.join(", ");
        // In a select list the arrays are read side by side. In FROM each would first be copied into a table.
        let rows = format!("SELECT * FROM (SELECT {arrays}) AS new ({names}) WHERE {IS_MOVED}");
        Ok(Some((names, rows)))
    }

    fn add<T>(&mut self, values: impl Iterator<Item = T> + Send) -> Result<()>
    where
        T: for<'q> Encode<'q, Postgres> + Type<Postgres> + PgHasArrayType,
    {
        self.arguments.add(values.bind_iter()).map_err(Error::internal)
    }
}

/// sea-orm's own arrays cannot have nulls.
fn typed<T: ValueType>(value: Value) -> Option<T> {
    value.is_some().then(|| T::unwrap(value))
}
