//! What a list reads its pages and its count from.

use sea_orm::sea_query::Expr;
use sea_orm::{
    Condition, ConnectionTrait, DatabaseConnection, EntityTrait, PaginatorTrait, QueryFilter, QueryOrder, QuerySelect,
    Select,
};

use super::{AccessPath, IdRange, IdSource};
use crate::error::Result;
use crate::store::tags::{self, TagScope};
use crate::store::with_timeout;

/// The rows that a list may show, and the ways to find them.
pub struct Candidates<E: EntityTrait> {
    pub select: Select<E>,
    /// Where their metadata is tagged.
    pub tag_scope: Option<TagScope>,
    /// Without any, the database finds its own way.
    pub access_paths: Vec<AccessPath>,
}

impl<E: EntityTrait> Candidates<E> {
    pub fn new(select: Select<E>, tag_scope: Option<TagScope>) -> Self {
        Self { select, tag_scope, access_paths: Vec::new() }
    }

    /// Keeps the rows that meet a condition.
    pub fn filter(self, condition: impl Into<Condition>) -> Self {
        Self { select: self.select.filter(condition.into()), ..self }
    }

    /// Keeps the rows that have any of the tags.
    pub fn tagged(mut self, digests: &[i64]) -> Self {
        self.access_paths.push(AccessPath(digests.iter().copied().map(IdSource::tag).collect()));
        let has_tags = digests.iter().map(|&digest| tags::has(digest, (E::default(), "id")));
        self.filter(has_tags.fold(Condition::any(), Condition::add))
    }

    /// The number of ranges of an index that a round of the search reads.
    pub fn source_count(&self) -> usize {
        self.access_paths.iter().map(|AccessPath(sources)| sources.len()).sum()
    }

    pub async fn read(
        &self,
        db: &impl ConnectionTrait,
        range: IdRange,
        skip: u64,
        limit: u64,
    ) -> Result<Vec<E::Model>> {
        if self.access_paths.is_empty() {
            return with_timeout(page_of(self.select.clone(), range, skip, limit).all(db)).await;
        }
        with_timeout(super::page(db, &self.select, &self.access_paths, range, skip, limit)).await
    }

    pub async fn count(self, db: &DatabaseConnection) -> Result<u64>
    where
        E::Model: Sync,
    {
        if self.access_paths.is_empty() {
            return with_timeout(self.select.count(db)).await;
        }
        super::count(db, &self.select, &self.access_paths).await
    }
}

/// Narrows a query to one page of the range, in the range's order.
pub fn page_of<E: EntityTrait>(mut select: Select<E>, range: IdRange, skip: u64, limit: u64) -> Select<E> {
    let id = || Expr::col((E::default(), "id"));
    if let Some(is_in_range) = range.bound(id()) {
        select = select.filter(is_in_range);
    }
    select.order_by(id(), range.order()).offset(skip).limit(limit)
}
