//! What reading and writing the rows of any table needs.

use sea_orm::{ConnectionTrait, EntityTrait, FromQueryResult, IdenStatic, Select};
use serde::Serialize;
use uuid::Uuid;

use super::sql::{LIST_MAX, with_ids};
use crate::error::Result;

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("what is stored has only string keys")
}

/// The name that an enum's variant has in JSON.
pub fn json_name(variant: &impl Serialize) -> String {
    json(variant).replace('"', "")
}

/// How many rows of these sizes, in kilobytes, go on one page. The first always does.
pub fn fitting(sizes: impl Iterator<Item = i64>) -> u64 {
    const PAGE_KILOBYTES_MAX: i64 = 4 << 10;
    let before = sizes.scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size)));
    before.take_while(|&sum| sum < PAGE_KILOBYTES_MAX).count() as u64
}

/// The selected rows whose `column` is one of `ids`, in no order.
pub async fn by_ids<E: EntityTrait>(
    db: &impl ConnectionTrait,
    select: Select<E>,
    column: E::Column,
    ids: &[impl Copy + Into<Uuid>],
) -> Result<Vec<E::Model>> {
    let backend = db.get_database_backend();
    let mut rows = Vec::new();
    for ids in ids.chunks(LIST_MAX) {
        let found = backend.build(&with_ids(
            backend,
            select.clone(),
            column.as_str(),
            ids.iter().map(|&id| id.into()).collect(),
        ));
        rows.extend(super::with_timeout(E::Model::find_by_statement(found).all(db)).await?);
    }
    Ok(rows)
}
