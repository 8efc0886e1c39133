//! A write as plain statements: all of them on SQLite, and on PostgreSQL those that are part of a larger transaction.

use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseTransaction, DbBackend, EntityTrait, IdenStatic, Iterable, ModelTrait,
    QueryFilter, Set, Statement,
};

use super::NewHead;
use super::rows::{HeadMove, Rows};
use crate::error::Result;
use crate::store::sql;
use crate::store::tables::journal::{self, Column};
use crate::store::tables::{LedgerNumber, tag};

/// The most rows in one insert.
const ROWS_MAX: usize = 128;

pub async fn write(transaction: &DatabaseTransaction, statements: Vec<Rows>) -> Result<Vec<NewHead>> {
    let mut moved = Vec::new();
    for rows in statements {
        let mut ledgers = Vec::new();
        for head_move in &rows.head_moves {
            if move_head(transaction, head_move).await? {
                moved.push(NewHead { ledger: head_move.ledger, epoch: head_move.epoch, number: head_move.to.number });
                ledgers.push(head_move.ledger);
            }
        }
        insert(transaction, rows.entries, &ledgers).await?;
        insert(transaction, rows.postings, &ledgers).await?;
        insert(transaction, rows.operations, &ledgers).await?;
        insert(transaction, rows.tags, &ledgers).await?;
        insert(transaction, rows.messages, &ledgers).await?;
        insert(transaction, rows.expiries, &ledgers).await?;
        delete(transaction, rows.stale_tags, &ledgers).await?;
    }
    Ok(moved)
}

async fn move_head(transaction: &DatabaseTransaction, HeadMove { ledger, epoch, from, to }: &HeadMove) -> Result<bool> {
    let head = journal::ActiveModel {
        head: Set(to.number),
        hash: Set(to.hash.to_vec()),
        last_id: Set(to.stamp.id),
        recorded_at: Set(to.stamp.time),
        ..Default::default()
    };
    let update = journal::Entity::update_many().set(head).filter(Column::Number.eq(*ledger));
    let update = update.filter(Column::Epoch.eq(*epoch)).filter(Column::Hash.eq(from.to_vec()));
    Ok(update.exec(transaction).await?.rows_affected == 1)
}

/// Inserts the rows of these ledgers.
async fn insert<M: ModelTrait>(
    transaction: &DatabaseTransaction,
    mut rows: Vec<M>,
    ledgers: &[LedgerNumber],
) -> Result<()> {
    let ledger = sql::column::<M::Entity>("ledger");
    rows.retain(|row| ledger.is_some_and(|ledger| ledgers.contains(&row.get(ledger).unwrap())));
    let backend = transaction.get_database_backend();
    let columns = <M::Entity as EntityTrait>::Column::iter;
    for rows in rows.chunks(ROWS_MAX) {
        let values = rows.iter().flat_map(|row| columns().map(|column| row.get(column)));
        let sql = insert_sql::<M::Entity>(backend, rows.len());
        transaction.execute_raw(Statement::from_sql_and_values(backend, sql, values)).await?;
    }
    Ok(())
}

/// Deletes the tags of these ledgers. Those of one ledger have the same digest, so a few statements delete them all.
async fn delete(transaction: &DatabaseTransaction, mut tags: Vec<tag::Model>, ledgers: &[LedgerNumber]) -> Result<()> {
    tags.retain(|tag| ledgers.contains(&tag.ledger));
    for tags in tags.chunk_by(|a, b| a.digest == b.digest).flat_map(|same| same.chunks(ROWS_MAX)) {
        let ids = tag::Column::Id.is_in(tags.iter().map(|tag| tag.id));
        tag::Entity::delete_many().filter(tag::Column::Digest.eq(tags[0].digest)).filter(ids).exec(transaction).await?;
    }
    Ok(())
}

fn insert_sql<E: EntityTrait>(backend: DbBackend, rows: usize) -> String {
    let names = Vec::from_iter(E::Column::iter().map(|column| column.as_str()));
    let table = format!("{} ({})", E::default().table_name(), names.join(","));
    if backend == DbBackend::Postgres {
        let places = Vec::from_iter((1..=rows * names.len()).map(|number| format!("${number}")));
        let values = Vec::from_iter(places.chunks(names.len()).map(|row| row.join(","))).join("),(");
        return format!("INSERT INTO {table} VALUES ({values})");
    }
    // A few prepared statements serve batches of every size: the surplus rows stay unbound, and so are null.
    let values = vec![vec!["?"; names.len()].join(","); rows.next_power_of_two()].join("),(");
    // A failure ends the whole transaction, so SQLite need not copy each page in order to undo one statement.
    format!("INSERT OR FAIL INTO {table} SELECT * FROM (VALUES ({values})) WHERE column1 IS NOT NULL")
}
