//! Reads recorded postings.

pub mod by_date;
mod rows;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::try_join;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect};

pub use self::rows::{
    StoredLeg, changes_debt, client_legs, from_operation_row, has_leg_on, leg_amounts, to_operation_rows, to_row,
};
use self::rows::{assemble, stored_legs};
use super::probe::Probe;
use super::tables::posting::{self, Column};
use super::tables::{LedgerNumber, operation};
use super::{fitting, with_timeout};
use crate::error::Result;
use crate::ids::PostingId;
use crate::memory::usage;
use crate::posting::{BalanceIdentity, BalanceNumber, Kind, Posting, Stamp, Transaction};
use crate::store::tables::balance::IdentityColumns;
use crate::values::Time;

pub type PostingRow = posting::Model;

const HAS_ID: &str = "ledger = key1 AND id = key2";
const HAS_SUBJECT: &str = "ledger = key1 AND subject = key2";

/// The postings with these ids, and all that are about them.
pub async fn about(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
    read_where(db, &[HAS_SUBJECT, HAS_ID], ledger, ids).await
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
    read_where(db, &[HAS_ID], ledger, ids).await
}

async fn read_where(
    db: &impl ConnectionTrait,
    conditions: &[&str],
    ledger: LedgerNumber,
    ids: &[PostingId],
) -> Result<Vec<Arc<Posting>>> {
    // Most batches of the sequencer ask for none.
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    complete(db, rows_where(db, conditions, ledger, ids).await?).await
}

pub async fn rows_by_id(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<PostingRow>> {
    rows_where(db, &[HAS_ID], ledger, ids).await
}

async fn rows_where(
    db: &impl ConnectionTrait,
    conditions: &[&str],
    ledger: LedgerNumber,
    ids: &[PostingId],
) -> Result<Vec<PostingRow>> {
    Probe::of::<posting::Entity>(conditions).find(db, keys(ledger, ids)).await
}

fn keys(ledger: LedgerNumber, ids: &[PostingId]) -> Vec<(LedgerNumber, PostingId)> {
    ids.iter().map(|&id| (ledger, id)).collect()
}

/// What an operation shows of its posting. The other columns, such as the legs and the metadata, can be large.
#[derive(FromQueryResult)]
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
    let columns = "id, kind, subject, asset, description, effective_at, recorded_at";
    Probe { table: "postings", columns: columns.into(), conditions: &[HAS_ID] }.find(db, keys(ledger, ids)).await
}

/// The legs that the client named, of each of these postings.
pub async fn legs_by_id(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    ids: &[PostingId],
) -> Result<HashMap<PostingId, Vec<StoredLeg>>> {
    let probe = Probe { table: "postings", columns: "id, amount, legs".into(), conditions: &[HAS_ID] };
    let legs = probe.find_raw(db, keys(ledger, ids)).await?.into_iter().map(|row| {
        let (id, amount, legs): (_, _, String) = row.try_get_many_by_index()?;
        Ok((id, client_legs(id, amount, &legs)?))
    });
    legs.collect()
}

/// The transactions that these rows open, in their order. Of each refund, only the amount is read.
pub async fn transactions(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    mut rows: Vec<PostingRow>,
) -> Result<Vec<Transaction>> {
    let ids = Vec::from_iter(rows.iter().map(|row| row.id));
    let later = rows_where(db, &[HAS_SUBJECT], ledger, &ids).await?;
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
    let (identities, mut operations) = try_join(identities(db, &places), operations(db, &places)).await?;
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
    let probe = Probe { table: "balances", columns: IdentityColumns::NAMES.into(), conditions: &["number = key1"] };
    let rows: Vec<IdentityColumns> = probe.find(db, numbers).await?;
    Ok(rows.into_iter().map(|row| (row.number, row.into_identity())).collect())
}

/// A posting's operations on one balance are a short range of the table's one index.
async fn operations(
    db: &impl ConnectionTrait,
    places: &[(BalanceNumber, PostingId)],
) -> Result<HashMap<PostingId, Vec<operation::Model>>> {
    let conditions = &["balance = key1 AND id BETWEEN key2 AND key3"];
    let ranges = places.iter().map(|&(balance, id)| (balance, id, id.last_operation())).collect();
    let mut operations = HashMap::<_, Vec<_>>::default();
    let probe = Probe::of::<operation::Entity>(conditions);
    for row in probe.find_raw(db, ranges).await? {
        let row = operation::Model::from_query_result(&row, "")?;
        // Most postings have two, and a row is too large to leave room for more.
        operations.entry(row.id.posting()).or_insert_with(|| Vec::with_capacity(2)).push(row);
    }
    Ok(operations)
}
