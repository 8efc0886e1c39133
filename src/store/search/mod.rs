//! Filtered lists that take the same way through the indexes whatever the planner believes about the data.
//!
//! An [`AccessPath`] yields ids in order, among which are all that match one filter. Each round follows whichever path
//! gets furthest with the same number of ids, and fetches the rows with those ids that meet all conditions.

mod amounts;
mod candidates;
pub mod operations;
pub mod transactions;

use std::collections::BTreeSet;

use sea_orm::sea_query::{Asterisk, Expr, ExprTrait, Query, SelectStatement};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, ModelTrait, Order, Select};
use uuid::Uuid;

pub use self::amounts::AmountRange;
pub use self::candidates::{Candidates, page_of};
use super::tables::tag;
use super::{sql, with_timeout};
use crate::error::Result;
use crate::ids::{OperationId, PostingId};
use crate::posting::ids_at;
use crate::values::Time;

/// The most ids that one source gives in one round.
const ROUND_MAX: u64 = 4000;

/// The union of some sources.
pub struct AccessPath(pub Vec<IdSource>);

impl AccessPath {
    /// Finds postings or operations by date. A backdated one has an index of its own, and any other has its date in
    /// its id.
    pub fn of_dates(mut rows: SelectStatement, is_backdated: &'static str, [start, end]: [Time; 2]) -> Self {
        let recorded = rows.clone().and_where(Expr::col("id").between(ids_at(start)[0], ids_at(end)[1])).take();
        rows.and_where(Expr::cust(is_backdated)).and_where(Expr::col("effective_at").between(start, end));
        Self(vec![IdSource::Rows(recorded), IdSource::unordered(rows)])
    }
}

pub enum IdSource {
    /// A `FROM` and a `WHERE` that an index serves in the order of `id`.
    Rows(SelectStatement),
    /// The same for the table of operations. Each operation stands for its posting.
    Operations(SelectStatement),
    Known(Vec<Uuid>),
}

impl IdSource {
    pub fn tag(digest: i64) -> Self {
        Self::Rows(Query::select().from(tag::Entity).and_where(tag::Column::Digest.eq(digest)).take())
    }

    /// A source whose index is in another order than that of the ids. The limit makes the database collect the ids
    /// before it sorts them.
    pub fn unordered(mut select: SelectStatement) -> Self {
        Self::Rows(Query::select().from_subquery(select.column("id").limit(i64::MAX as u64).take(), "found").take())
    }

    async fn next(&self, db: &impl ConnectionTrait, range: IdRange, count: u64) -> Result<Vec<Uuid>> {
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
        items.sort_by_cached_key(|item| self.rank(id(item)));
        items
    }

    /// An id that comes later in the range has a higher rank.
    fn rank(self, id: Uuid) -> u128 {
        if self.goes_down { !id.as_u128() } else { id.as_u128() }
    }

    pub fn has(self, id: Uuid) -> bool {
        self.after.is_none_or(|after| self.rank(after) < self.rank(id))
    }
}

/// The rows of `select` in the range, from the `skip`th on. There must be an access path.
async fn page<E: EntityTrait>(
    db: &impl ConnectionTrait,
    select: &Select<E>,
    access_paths: &[AccessPath],
    range: IdRange,
    mut skip: u64,
    limit: u64,
) -> Result<Vec<E::Model>> {
    let mut walk = IdWalk { db, access_paths, range: Some(range), count: skip.saturating_add(limit) };
    let mut rows = Vec::new();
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
    db: &impl ConnectionTrait,
    select: &Select<E>,
    access_paths: &[AccessPath],
) -> Result<u64> {
    let mut walk = IdWalk { db, access_paths, range: Some(IdRange::default()), count: ROUND_MAX };
    let mut count = 0;
    while let Some(ids) = walk.next().await? {
        count += count_of(db, sql::with_ids(db.get_database_backend(), select.clone(), "id", ids)).await?;
    }
    Ok(count)
}

async fn count_of(db: &impl ConnectionTrait, rows: SelectStatement) -> Result<u64> {
    let count = Query::select().expr(Expr::col(Asterisk).count()).from_subquery(rows, "counted").take();
    let count: Option<i64> =
        with_timeout(db.query_one(&count)).await?.map(|row| row.try_get_by_index(0)).transpose()?;
    Ok(count.unwrap_or_default().unsigned_abs())
}

pub fn id_of<M: ModelTrait>(row: &M) -> Uuid {
    sql::column::<M::Entity>("id").map_or(Uuid::nil(), |column| row.get(column).unwrap())
}

struct IdWalk<'a, C> {
    db: &'a C,
    access_paths: &'a [AccessPath],
    /// `None` once an access path has run out.
    range: Option<IdRange>,
    count: u64,
}

/// What one access path has found in one round.
#[derive(Default)]
struct Stretch {
    /// The path has no other ids up to this [rank](IdRange::rank).
    reach: u128,
    ids: BTreeSet<Uuid>,
}

impl Stretch {
    fn is_all(&self) -> bool {
        self.reach == u128::MAX
    }
}

impl<C: ConnectionTrait> IdWalk<'_, C> {
    /// The next ids in order, among which are all that match.
    async fn next(&mut self) -> Result<Option<Vec<Uuid>>> {
        let Some(range) = self.range else { return Ok(None) };
        let count = Ord::min(self.count, ROUND_MAX);
        let mut best = Stretch::default();
        for path in self.access_paths {
            let stretch = self.follow(path, range, count).await?;
            if stretch.reach >= best.reach {
                best = stretch;
            }
            if best.is_all() {
                break;
            }
        }
        let has_more = !best.is_all() || best.ids.len() as u64 > ROUND_MAX;
        let mut ids = range.sorted(best.ids, |&id| id);
        ids.truncate(ROUND_MAX as usize);
        self.range = has_more.then(|| IdRange { after: ids.last().copied(), ..range });
        self.count = count * 8;
        Ok(Some(ids).filter(|ids| !ids.is_empty()))
    }

    async fn follow(&self, AccessPath(sources): &AccessPath, range: IdRange, count: u64) -> Result<Stretch> {
        let mut stretch = Stretch { reach: u128::MAX, ids: BTreeSet::new() };
        for source in sources {
            let found = source.next(self.db, range, count).await?;
            // A source that has filled its page may have more, so the union is complete only up to that page's end.
            if let Some(&last) = found.get(count as usize - 1) {
                stretch.reach = Ord::min(stretch.reach, range.rank(last));
            }
            stretch.ids.extend(found);
        }
        stretch.ids.retain(|&id| range.rank(id) <= stretch.reach);
        Ok(stretch)
    }
}
