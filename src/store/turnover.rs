//! What was paid to and from each balance of a ledger between two moments.
//!
//! Reading a million rows of postings takes seconds. So the journal is copied into **pages**, each of which packs the
//! date, balance and amount of the paid legs of some thousand postings. Where a page ends depends only on the journal,
//! so anyone may write the next one without a lock. `upkeep` does, and a report does if it finds some missing.

use std::ops::Range;

use foldhash::HashMap;
use sea_orm::{ColumnTrait, EntityTrait, FromQueryResult, QueryFilter, QueryOrder, QuerySelect, Select, Statement};
use tokio::task::JoinHandle;

use super::postings::client_legs;
use super::tables::turnover_page::{Column, Entity, Model};
use super::tables::{LedgerNumber, journal, posting};
use super::{Database, begin, insert, with_timeout};
use crate::error::{Error, Result};
use crate::ids::PostingId;
use crate::memory::usage;
use crate::posting::{BalanceNumber, Direction, Kind};
use crate::values::{Amount, Time, Total};

/// A page is full at this many postings, or once the text of their legs has this many bytes.
const PAGE_POSTINGS: u64 = 4096;
const PAGE_LEG_BYTES: i64 = 1 << 20;
const PAGES_READ_AT_ONCE: u64 = 8;
/// The memory that the sums of one balance take, with the room that its collections keep for growing.
const BALANCE_BYTES: usize = 256;

/// A leg in a page: its date as microseconds after that of the leg before, its balance, and its amount as text. A
/// credit is negative.
type PackedLeg<Text> = (i64, BalanceNumber, Text);

/// The sums of one balance's legs that follow [`Turnover::base`].
#[derive(Clone, Default)]
pub struct LegSums {
    /// The debits less the credits that are dated before the period.
    pub earlier: Total,
    pub debits: Total,
    pub credits: Total,
}

pub struct Turnover {
    /// The postings up to this one are all dated before the period, and are not summed here. A balance's last operation
    /// among them tells what they came to.
    pub base: Option<PostingId>,
    places: HashMap<BalanceNumber, u32>,
    sums: Vec<LegSums>,
}

impl Turnover {
    /// Sums the postings up to the journal's head that are dated by `end`. Without a `start`, all are before the period.
    pub async fn read(db: &Database, journal: &journal::Model, start: Option<Time>, end: Time) -> Result<Self> {
        let period = start.map_or(end.micros() + 1, Time::micros)..end.micros() + 1;
        let mut turnover = Self { base: Some(journal.last_id), places: HashMap::default(), sums: Vec::new() };
        // No posting is dated after its recording.
        if journal.recorded_at.micros() < period.start {
            return Ok(turnover);
        }
        while store_next_page(db, journal).await? {}

        let pages =
            Entity::find().filter(Column::Ledger.eq(journal.number)).filter(Column::Through.lte(journal.last_id));
        let is_before = start.map_or(Column::RecordedAt.lte(end), |start| Column::RecordedAt.lt(start));
        turnover.base = end_of_last(db, pages.clone().filter(is_before)).await?;
        let last_stored = end_of_last(db, pages.clone()).await?.unwrap_or_default();

        let wanted = pages.filter(Column::Through.lte(last_stored)).filter(Column::FirstDate.lte(end));
        let mut pages = read_ahead(db, &wanted, turnover.base.unwrap_or_default()).await.map_err(Error::internal)??;
        while let Some(last) = pages.last() {
            let next = read_ahead(db, &wanted, last.through);
            for page in &pages {
                turnover.add(page, &period).await?;
            }
            pages = next.await.map_err(Error::internal)??;
        }
        let mut after = last_stored;
        while let Some(rest) = NewPage::after(db, journal, after).await? {
            turnover.add(&rest.page, &period).await?;
            after = rest.page.through;
        }
        Ok(turnover)
    }

    pub fn of(&self, balance: BalanceNumber) -> LegSums {
        self.places.get(&balance).map(|&place| self.sums[place as usize].clone()).unwrap_or_default()
    }

    /// `period` is in microseconds.
    async fn add(&mut self, page: &Model, period: &Range<i64>) -> Result<()> {
        let damaged = || Error::internal(format!("the page of turnover that ends at {} is damaged", page.through));
        let packed: Vec<PackedLeg<&str>> = rmp_serde::from_slice(&page.legs).map_err(|_| damaged())?;
        let mut legs = Vec::with_capacity(packed.len());
        let mut date = 0;
        for (step, balance, amount) in packed {
            date += step;
            if date < period.end {
                legs.push((balance, date, amount.parse::<Amount>().map_err(|_| damaged())?));
            }
        }

        // Most balances are in no cache. Short loops let the processor wait for many of them at once.
        let known_balances = self.sums.len();
        let places = Vec::from_iter(legs.iter().map(|&(balance, ..)| self.place_of(balance)));
        self.sums.resize(self.places.len(), LegSums::default());
        for ((_, date, amount), place) in legs.into_iter().zip(places) {
            let LegSums { earlier, debits, credits } = &mut self.sums[place as usize];
            if date < period.start {
                *earlier += amount;
            } else {
                *(if amount > Amount::ZERO { debits } else { credits }) += amount.abs();
            }
        }
        usage::reserve(BALANCE_BYTES * (self.sums.len() - known_balances)).await
    }

    fn place_of(&mut self, balance: BalanceNumber) -> u32 {
        let next = self.places.len() as u32;
        *self.places.entry(balance).or_insert(next)
    }
}

/// Stores one more page, if the journal has enough postings to fill it. Returns whether it did.
pub async fn store_next_page(db: &Database, journal: &journal::Model) -> Result<bool> {
    let after = end_of_last(db, Entity::find().filter(Column::Ledger.eq(journal.number))).await?.unwrap_or_default();
    if !has_postings_for_a_page(db, journal, after).await? {
        return Ok(false);
    }
    let Some(NewPage { page, is_full: true }) = NewPage::after(db, journal, after).await? else { return Ok(false) };
    let transaction = with_timeout(begin(&db.writer)).await?;
    insert::missing(&transaction, &[page]).await?;
    with_timeout(transaction.commit()).await?;
    Ok(true)
}

/// Packs the postings again, and returns the end of the first stored page that differs from them.
pub async fn first_wrong_page(db: &Database, journal: &journal::Model) -> Result<Option<PostingId>> {
    let pages = Entity::find().filter(Column::Ledger.eq(journal.number)).filter(Column::Through.lte(journal.last_id));
    let pages = pages.order_by_asc(Column::Through);
    let mut after = PostingId::default();
    while let Some(stored) = with_timeout(pages.clone().filter(Column::Through.gt(after)).one(&db.reader)).await? {
        if NewPage::after(db, journal, after).await?.is_none_or(|new| new.page != stored) {
            return Ok(Some(stored.through));
        }
        after = stored.through;
    }
    Ok(None)
}

/// Reads the next pages in a task of its own, so that the database works while the last ones are summed.
fn read_ahead(db: &Database, pages: &Select<Entity>, after: PostingId) -> JoinHandle<Result<Vec<Model>>> {
    let next = pages.clone().filter(Column::Through.gt(after)).order_by_asc(Column::Through).limit(PAGES_READ_AT_ONCE);
    let reader = db.reader.clone();
    tokio::spawn(async move { with_timeout(next.all(&reader)).await })
}

async fn end_of_last(db: &Database, pages: Select<Entity>) -> Result<Option<PostingId>> {
    let ends = pages.select_only().column(Column::Through).order_by_desc(Column::Through);
    with_timeout(ends.into_tuple().one(&db.reader)).await
}

/// This reads only an index, so it is cheap to ask often.
async fn has_postings_for_a_page(db: &Database, journal: &journal::Model, after: PostingId) -> Result<bool> {
    use posting::Column::{Id, Ledger};
    let ids = posting::Entity::find().select_only().column(Id).filter(Ledger.eq(journal.number));
    let ids = ids.filter(Id.gt(after)).filter(Id.lte(journal.last_id)).order_by_asc(Id);
    Ok(with_timeout(ids.offset(PAGE_POSTINGS - 1).into_tuple::<PostingId>().one(&db.reader)).await?.is_some())
}

struct NewPage {
    page: Model,
    is_full: bool,
}

#[derive(FromQueryResult)]
struct PostingColumns {
    id: PostingId,
    kind: Kind,
    amount: Amount,
    recorded_at: Time,
    effective_at: Time,
    legs: String,
    /// Of this posting's legs and those before it in the page.
    bytes: i64,
}

impl NewPage {
    /// Packs the postings that follow one. `None` if there are none.
    async fn after(db: &Database, journal: &journal::Model, after: PostingId) -> Result<Option<Self>> {
        let rows = Self::read_postings(db, journal.number, [after, journal.last_id]).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        let mut legs: Vec<PackedLeg<Amount>> = Vec::new();
        let mut first_date = Time::LAST;
        let mut micros = 0;
        for row in rows.iter().filter(|row| Kind::PAYING.contains(&row.kind)) {
            first_date = first_date.min(row.effective_at);
            for leg in client_legs(row.id, row.amount, &row.legs)? {
                let amount = if leg.side == Direction::Debit { leg.amount } else { -leg.amount };
                legs.push((row.effective_at.micros() - micros, leg.balance, amount));
                micros = row.effective_at.micros();
            }
        }
        let legs = rmp_serde::to_vec(&legs).map_err(Error::internal)?;
        let page = Model { ledger: journal.number, through: last.id, recorded_at: last.recorded_at, first_date, legs };
        Ok(Some(Self { page, is_full: rows.len() as u64 == PAGE_POSTINGS || last.bytes >= PAGE_LEG_BYTES }))
    }

    async fn read_postings(
        db: &Database,
        ledger: LedgerNumber,
        [after, last]: [PostingId; 2],
    ) -> Result<Vec<PostingColumns>> {
        let sql = format!(
            "SELECT * FROM (\
                SELECT id, kind, amount, recorded_at, effective_at, legs, sum(length(legs)) OVER (ORDER BY id) AS bytes \
                FROM postings WHERE ledger = $1 AND id > $2 AND id <= $3 ORDER BY id LIMIT {PAGE_POSTINGS}\
            ) AS page WHERE bytes - length(legs) < {PAGE_LEG_BYTES} ORDER BY id"
        );
        let values = [ledger.into(), after.into(), last.into()];
        let statement = Statement::from_sql_and_values(db.reader.get_database_backend(), sql, values);
        with_timeout(PostingColumns::find_by_statement(statement).all(&db.reader)).await
    }
}
