//! Reads recorded postings.

mod rows;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{
    ColumnTrait, ConnectionTrait, DerivePartialModel, EntityTrait, FromQueryResult, PartialModelTrait, QueryFilter,
    QueryOrder, QuerySelect,
};

use self::rows::{assemble, stored_legs};
pub use self::rows::{changes_debt, from_operation_row, has_leg_on, leg_amounts, to_operation_rows, to_row};
use super::rows::by_ids_as;
use super::sql::{LIST_MAX, any_of, probe_for_each};
use super::tables::posting::{self, Column};
use super::tables::{LedgerNumber, operation};
use super::{by_ids, fitting, with_timeout};
use crate::error::Result;
use crate::ids::PostingId;
use crate::memory::usage;
use crate::posting::{BalanceIdentity, BalanceNumber, Kind, Posting, Stamp, Transaction};
use crate::store::tables::balance;
use crate::values::Time;

pub type PostingRow = posting::Model;

/// The postings with these ids, and all that are about them.
pub async fn about(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
    // In this order a settlement is never found without its hold.
    let mut rows = rows_by(db, ledger, Column::Subject, ids).await?;
    rows.extend(rows_by(db, ledger, Column::Id, ids).await?);
    complete(db, rows).await
}

/// The rows after one id and up to another, in order: at most `limit`, and fewer if they are large.
pub async fn page(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    [after, last]: [PostingId; 2],
    limit: u64,
) -> Result<Vec<posting::Model>> {
    use Column::{Id, Kilobytes, Ledger};
    let select =
        || posting::Entity::find().filter(Ledger.eq(ledger)).filter(Id.gt(after)).filter(Id.lte(last)).order_by_asc(Id);
    let sizes = with_timeout(select().select_only().column(Kilobytes).limit(limit).into_tuple::<i16>().all(db)).await?;
    with_timeout(select().limit(fitting(sizes.into_iter().map(i64::from))).all(db)).await
}

pub async fn by_id(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
    complete(db, rows_by(db, ledger, Column::Id, ids).await?).await
}

pub async fn rows_by(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    column: Column,
    ids: &[PostingId],
) -> Result<Vec<posting::Model>> {
    // Most batches look for none, and building a query is not free.
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    by_ids(db, posting::Entity::find().filter(Column::Ledger.eq(ledger)), column, ids).await
}

/// What an operation shows of its posting. The other columns, such as the legs and the metadata, can be large.
#[derive(DerivePartialModel)]
#[sea_orm(entity = "posting::Entity")]
pub struct Heading {
    pub id: PostingId,
    pub kind: Kind,
    pub subject: Option<PostingId>,
    pub asset: String,
    pub description: String,
    pub effective_at: Time,
    pub recorded_at: Time,
}

pub async fn headings(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Heading>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let select = Heading::select_cols(posting::Entity::find().select_only()).filter(Column::Ledger.eq(ledger));
    by_ids_as(db, select, Column::Id, ids).await
}

/// The transactions that these rows open, in their order. Of each refund, only the amount is read.
pub async fn transactions(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    mut rows: Vec<PostingRow>,
) -> Result<Vec<Transaction>> {
    let ids = Vec::from_iter(rows.iter().map(|row| row.id));
    let later = rows_by(db, ledger, Column::Subject, &ids).await?;
    let (settlements, refunds): (Vec<_>, Vec<_>) = later.into_iter().partition(|row| row.kind.settles());
    rows.extend(settlements);

    let outline = |row: &PostingRow| {
        let blank = Posting::blank(row.kind, Stamp { id: row.id, time: row.recorded_at });
        Arc::new(Posting { subject: row.subject, amount: row.amount, ..blank })
    };
    let mut postings = Vec::from_iter(refunds.iter().map(outline));
    // A refund that is itself among the rows comes again here, whole, and the later one counts.
    postings.extend(complete(db, rows).await?);
    Ok(ids.into_iter().filter_map(|id| Transaction::assemble(id, &postings)).collect())
}

/// The memory that it takes to complete these rows and to show them as JSON.
pub fn bytes_to_show(rows: &[posting::Model]) -> usize {
    const BYTES_PER_KILOBYTE: usize = 10 << 10;
    rows.iter().map(|row| BYTES_PER_KILOBYTE * Ord::max(row.kilobytes, 1) as usize).sum()
}

/// Makes postings of rows by reading their operations and balances.
pub async fn complete(db: &impl ConnectionTrait, mut rows: Vec<posting::Model>) -> Result<Vec<Arc<Posting>>> {
    let mut seen = BTreeSet::new();
    rows.retain(|row| seen.insert(row.id));
    usage::reserve(bytes_to_show(&rows)).await?;
    let legs = rows.iter().map(stored_legs).collect::<Result<Vec<_>>>()?;
    // Each pair of a balance and a posting is a place in the table of operations.
    let places = rows.iter().zip(&legs).flat_map(|(row, legs)| legs.iter().map(|leg| (leg.balance, row.id)));
    let places = Vec::from_iter(places.collect::<BTreeSet<_>>());
    let identities = identities(db, &places).await?;
    let mut operations = operations(db, &places).await?;
    let postings = rows.into_iter().zip(legs).map(|(row, legs)| {
        let mut operations = operations.remove(&row.id).unwrap_or_default();
        operations.sort_unstable_by_key(|operation| operation.id);
        assemble(row, legs, operations.into_iter(), &identities).map(Arc::new)
    });
    postings.collect()
}

async fn identities(
    db: &impl ConnectionTrait,
    places: &[(BalanceNumber, PostingId)],
) -> Result<HashMap<BalanceNumber, Arc<BalanceIdentity>>> {
    let mut numbers: Vec<_> = places.iter().map(|&(balance, _)| balance).collect();
    numbers.dedup();
    let mut identities = HashMap::default();
    for numbers in numbers.chunks(LIST_MAX) {
        let wanted = any_of(db.get_database_backend(), balance::Column::Number, numbers.iter().copied());
        let select = balance::Entity::find().filter(wanted).into_partial_model::<balance::IdentityColumns>();
        let rows = with_timeout(select.all(db)).await?;
        identities.extend(rows.into_iter().map(|row| (row.number, row.into_identity())));
    }
    Ok(identities)
}

/// A posting's operations on one balance are a short range of the table's one index.
async fn operations(
    db: &impl ConnectionTrait,
    places: &[(BalanceNumber, PostingId)],
) -> Result<HashMap<PostingId, Vec<operation::Model>>> {
    let mut operations = HashMap::<_, Vec<_>>::default();
    for places in places.chunks(LIST_MAX) {
        let ranges = places.iter().map(|&(balance, id)| (balance, id, id.last_operation()));
        let place = |column| Expr::col(("place", column));
        let within = Expr::col(operation::Column::Balance)
            .eq(place("column1"))
            .and(Expr::col(operation::Column::Id).between(place("column2"), place("column3")));
        let backend = db.get_database_backend();
        let select = backend.build(&probe_for_each(backend, "place", ranges, operation::Entity, within));
        for row in with_timeout(db.query_all_raw(select)).await? {
            let row = operation::Model::from_query_result(&row, "")?;
            // Most postings have two, and a row is too large to leave room for more.
            operations.entry(row.id.posting()).or_insert_with(|| Vec::with_capacity(2)).push(row);
        }
    }
    Ok(operations)
}
