//! Filtered lists that take the same way through the indexes whatever the planner believes about the data.
//!
//! A [`AccessPath`] yields, in order, ids among which are all that match one filter. Each round follows whichever lead gets
//! furthest with the same number of ids, and fetches the rows with those ids that meet all conditions.

mod candidates;
pub mod operations;
pub mod transactions;

use std::collections::BTreeSet;

use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Query, SelectStatement};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DatabaseConnection, EntityTrait, FromQueryResult, ModelTrait, Order, Select,
};
use uuid::Uuid;

pub use self::candidates::{Candidates, page_of};
use super::tables::tag;
use super::{sql, with_timeout};
use crate::error::Result;
use crate::ids::{OperationId, PostingId};
use crate::posting::ids_at;
use crate::values::Time;

/// Ids from one source in one round.
const ROUND_MAX: u64 = 4000;

/// The union of some sources.
pub struct AccessPath(pub Vec<IdSource>);

impl AccessPath {
    /// Of postings or operations. A backdated one has an index of its own, and any other has its date in its id.
    pub fn of_dates(mut rows: SelectStatement, is_backdated: &'static str, [start, end]: [Time; 2]) -> Self {
        let recorded = rows.clone().and_where(Expr::col("id").between(ids_at(start)[0], ids_at(end)[1])).take();
        rows.and_where(Expr::cust(is_backdated)).and_where(Expr::col("effective_at").between(start, end));
        Self(vec![IdSource::Rows(recorded), IdSource::unordered(rows)])
    }
}

pub enum IdSource {
    /// A `FROM` and a `WHERE` that an index serves in the order of `id`.
    Rows(SelectStatement),
    /// The same of operations, which stand for their postings.
    Operations(SelectStatement),
    Known(Vec<Uuid>),
}

impl IdSource {
    pub fn tag(digest: i64) -> Self {
        Self::Rows(Query::select().from(tag::Entity).and_where(tag::Column::Digest.eq(digest)).take())
    }

    /// For an index that is in another order. The limit makes the database collect the ids before it sorts them.
    pub fn unordered(mut select: SelectStatement) -> Self {
        Self::Rows(Query::select().from_subquery(select.column("id").limit(i64::MAX as u64).take(), "found").take())
    }

    async fn next(&self, db: &DatabaseConnection, range: IdRange, count: u64) -> Result<Vec<Uuid>> {
        let (select, range) = match self {
            Self::Known(ids) => return Ok(range.sorted(ids.iter().copied().filter(|&id| range.has(id)), |&id| id)),
            Self::Rows(select) => (select, range),
            Self::Operations(select) if range.goes_down => (select, range),
            Self::Operations(select) => {
                (select, IdRange { after: range.after.map(|id| PostingId(id).last_operation().0), ..range })
            }
        };
        let mut select = select.clone();
        select.column("id").and_where_option(range.bound(Expr::col("id"))).order_by("id", range.order()).limit(count);
        let ids = with_timeout(db.query_all(&select)).await?.into_iter().map(|row| row.try_get_by_index(0));
        let id = |id| if matches!(self, Self::Operations(_)) { OperationId(id).posting().0 } else { id };
        Ok(ids.map(|found| found.map(id)).collect::<Result<_, _>>()?)
    }
}

/// The ids beyond one, in one direction.
#[derive(Clone, Copy, Default)]
pub struct IdRange {
    pub after: Option<Uuid>,
    pub goes_down: bool,
}

impl IdRange {
    pub fn order(self) -> Order {
        if self.goes_down { Order::Desc } else { Order::Asc }
    }

    pub fn bound(self, id: Expr) -> Option<Expr> {
        self.after.map(|after| if self.goes_down { id.lt(after) } else { id.gt(after) })
    }

    pub fn sorted<T>(self, items: impl IntoIterator<Item = T>, id: impl Fn(&T) -> Uuid) -> Vec<T> {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|item| self.rank(id(item)));
        items
    }

    fn rank(self, id: Uuid) -> u128 {
        if self.goes_down { !id.as_u128() } else { id.as_u128() }
    }

    pub fn has(self, id: Uuid) -> bool {
        self.after.is_none_or(|after| self.rank(after) < self.rank(id))
    }
}

/// The rows of `select` in the span, from the `skip`th on. There must be a lead.
async fn page<E: EntityTrait>(
    db: &DatabaseConnection,
    select: &Select<E>,
    access_paths: &[AccessPath],
    range: IdRange,
    (mut skip, limit): (u64, u64),
) -> Result<Vec<E::Model>> {
    let (mut walk, mut rows) =
        (IdWalk { db, access_paths, range: Some(range), count: skip.saturating_add(limit) }, Vec::new());
    while (rows.len() as u64) < limit
        && let Some(ids) = walk.next().await?
    {
        let found = sql::with_ids(db.get_database_backend(), select.clone(), "id", ids);
        let skipped = if skip > 0 { count_of(db, found.clone()).await? } else { u64::MAX };
        if skipped <= skip {
            skip -= skipped;
            continue;
        }
        let found = with_timeout(E::Model::find_by_statement(db.get_database_backend().build(&found)).all(db)).await?;
        rows.extend(range.sorted(found, id_of).into_iter().skip(std::mem::take(&mut skip) as usize));
    }
    rows.truncate(limit as usize);
    Ok(rows)
}

async fn count<E: EntityTrait>(
    db: &DatabaseConnection,
    select: &Select<E>,
    access_paths: &[AccessPath],
) -> Result<u64> {
    let (mut walk, mut count) = (IdWalk { db, access_paths, range: Some(IdRange::default()), count: ROUND_MAX }, 0);
    while let Some(ids) = walk.next().await? {
        count += count_of(db, sql::with_ids(db.get_database_backend(), select.clone(), "id", ids)).await?;
    }
    Ok(count)
}

async fn count_of(db: &DatabaseConnection, rows: SelectStatement) -> Result<u64> {
    let count = Query::select().expr(Expr::col(Asterisk).count()).from_subquery(rows, "counted").take();
    let count: Option<i64> =
        with_timeout(db.query_one(&count)).await?.map(|row| row.try_get_by_index(0)).transpose()?;
    Ok(count.unwrap_or_default().unsigned_abs())
}

pub fn id_of<M: ModelTrait>(row: &M) -> Uuid {
    sql::column::<M::Entity>("id").map_or(Uuid::nil(), |column| row.get(column).unwrap())
}

struct IdWalk<'a> {
    db: &'a DatabaseConnection,
    access_paths: &'a [AccessPath],
    /// `None` once a lead has run out.
    range: Option<IdRange>,
    count: u64,
}

impl IdWalk<'_> {
    async fn next(&mut self) -> Result<Option<Vec<Uuid>>> {
        let Some(range) = self.range else { return Ok(None) };
        let (count, mut best) = (Ord::min(self.count, ROUND_MAX), (0, BTreeSet::new()));
        for access_path in self.access_paths {
            // Beyond the nearest end of a source that has more, the union may lack ids.
            let (mut reach, mut ids) = (u128::MAX, BTreeSet::new());
            for source in &access_path.0 {
                let found = source.next(self.db, range, count).await?;
                reach = found.get(count as usize - 1).map_or(reach, |&last| Ord::min(range.rank(last), reach));
                ids.extend(found);
            }
            ids.retain(|&id| range.rank(id) <= reach);
            if reach >= best.0 {
                best = (reach, ids);
            }
            if reach == u128::MAX {
                break;
            }
        }
        let mut ids = range.sorted(best.1, |&id| id);
        let has_more = best.0 != u128::MAX || ids.len() as u64 > ROUND_MAX;
        ids.truncate(ROUND_MAX as usize);
        self.range = has_more.then(|| IdRange { after: ids.last().copied(), ..range });
        self.count = count * 8;
        Ok(Some(ids).filter(|ids| !ids.is_empty()))
    }
}
