//! A write as plain statements: all of them on SQLite, and on PostgreSQL those that are part of a larger transaction.

use sea_orm::{ColumnTrait, DatabaseTransaction, EntityTrait, ModelTrait, QueryFilter, Set};

use super::NewHead;
use super::rows::{HeadMove, Rows};
use crate::error::Result;
use crate::store::tables::journal::{self, Column};
use crate::store::tables::{LedgerNumber, tag};
use crate::store::{insert, sql};

/// The most tags that one statement deletes.
const DELETED_MAX: usize = 128;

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
async fn insert<M: ModelTrait + Sync>(
    transaction: &DatabaseTransaction,
    mut rows: Vec<M>,
    ledgers: &[LedgerNumber],
) -> Result<()> {
    let ledger = sql::column::<M::Entity>("ledger");
    rows.retain(|row| ledger.is_some_and(|ledger| ledgers.contains(&row.get(ledger).unwrap())));
    insert::all(transaction, &rows).await
}

/// Deletes the tags of these ledgers. Those of one ledger have the same digest, so a few statements delete them all.
async fn delete(transaction: &DatabaseTransaction, mut tags: Vec<tag::Model>, ledgers: &[LedgerNumber]) -> Result<()> {
    tags.retain(|tag| ledgers.contains(&tag.ledger));
    for tags in tags.chunk_by(|a, b| a.digest == b.digest).flat_map(|same| same.chunks(DELETED_MAX)) {
        let ids = tag::Column::Id.is_in(tags.iter().map(|tag| tag.id));
        tag::Entity::delete_many().filter(tag::Column::Digest.eq(tags[0].digest)).filter(ids).exec(transaction).await?;
    }
    Ok(())
}
