//! On SQLite a write is one transaction of plain statements.

use sea_orm::sea_query::Query;
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseConnection, DatabaseTransaction, EntityName, EntityTrait, Iterable,
    ModelTrait, QueryFilter, Set,
};

use super::rows::{Moved, Rows, Step};
use crate::error::Result;
use crate::store;
use crate::store::tables::journal::{self, Column};

/// Inserts have one of these numbers of rows, so that a few prepared statements serve batches of every size.
const INSERT_SIZES: [usize; 7] = [64, 32, 16, 8, 4, 2, 1];

pub async fn write(db: &DatabaseConnection, statements: Vec<Rows>) -> Result<Vec<Moved>> {
    let (transaction, mut moved) = (store::begin(db).await?, Vec::new());
    for Rows { steps, mut entries, mut postings, mut operations } in statements {
        for step in steps {
            if move_head(&transaction, &step).await? {
                moved.push((step.ledger, step.epoch, step.to.number));
            } else {
                entries.retain(|row| row.ledger != step.ledger);
                postings.retain(|row| row.ledger != step.ledger);
                operations.retain(|row| row.ledger != step.ledger);
            }
        }
        insert(&transaction, &entries).await?;
        insert(&transaction, &postings).await?;
        insert(&transaction, &operations).await?;
    }
    transaction.commit().await?;
    Ok(moved)
}

async fn move_head(transaction: &DatabaseTransaction, Step { ledger, epoch, from, to }: &Step) -> Result<bool> {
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

async fn insert<M: ModelTrait>(transaction: &DatabaseTransaction, mut rows: &[M]) -> Result<()> {
    let columns = <M::Entity as EntityTrait>::Column::iter;
    while let Some((now, later)) = INSERT_SIZES.iter().find_map(|&size| rows.split_at_checked(size)) {
        let mut insert = Query::insert();
        insert.into_table(M::Entity::default().table_ref()).columns(columns());
        now.iter().for_each(|row| _ = insert.values_panic(columns().map(|column| row.get(column).into())));
        transaction.execute(&insert).await?;
        rows = later;
    }
    Ok(())
}
