//! The descriptions and metadata that PATCH has given to transactions and operations. A posting's rows never change.

use foldhash::HashMap;
use sea_orm::sea_query::OnConflict;
use sea_orm::{ConnectionTrait, DatabaseTransaction, EntityTrait, IntoActiveModel};
use uuid::Uuid;

use super::probe::Probe;
use super::tables::LedgerNumber;
use super::tables::amendment::{Column, Entity, Model};
use super::tags::TagScope;
use crate::error::{Error, Result};
use crate::ids::OperationId;
use crate::posting::{Labels, Posting};

pub type Amendment = Model;
/// The key is the id of the transaction or the operation.
pub type Amendments = HashMap<Uuid, Amendment>;

pub async fn read(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[Uuid]) -> Result<Amendments> {
    let mut ids = ids.to_vec();
    ids.sort_unstable();
    // A posting's operations follow its own id, so one range of the index has all that are wanted of it.
    let of_postings = ids.chunk_by(|&one, &next| OperationId(one).posting() == OperationId(next).posting());
    let ranges = of_postings.map(|ids| (ledger, ids[0], ids[ids.len() - 1])).collect();
    let conditions = &["ledger = key1 AND id BETWEEN key2 AND key3"];
    let probe = Probe::of::<Entity>(conditions);
    let rows: Vec<Model> = probe.find(db, ranges).await?;
    Ok(rows.into_iter().map(|row| (row.id, row)).collect())
}

/// Stores an amendment of a recorded posting, or of one of its operations, and makes the tags follow.
pub async fn put(db: &DatabaseTransaction, posting: &Posting, new: Model) -> Result<()> {
    let (tag_scope, Labels { metadata: first, .. }) =
        match posting.operations_with_legs().find(|(id, ..)| id.0 == new.id) {
            Some((_, leg, _)) => (TagScope::of_operations(leg.balance.number), &leg.labels),
            None if posting.id.0 == new.id => (TagScope::of_postings(new.ledger), &posting.labels),
            None => return Err(Error::internal(format!("{} is not part of posting {}", new.id, posting.id))),
        };
    let old = read(db, new.ledger, &[new.id]).await?.remove(&new.id);
    tag_scope.retag(db, new.id, [old.as_ref().map_or(first, |old| &old.metadata), &new.metadata]).await?;
    let mut replace = OnConflict::columns([Column::Ledger, Column::Id]);
    replace.update_columns([Column::Description, Column::Metadata, Column::UpdatedAt]);
    Entity::insert(new.into_active_model()).on_conflict(replace).exec_without_returning(db).await?;
    Ok(())
}
