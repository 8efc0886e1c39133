//! Balances at a past moment: the last operation recorded by then, and those recorded later but dated back across it.

mod backdated;
mod checkpoints;
mod position;

use foldhash::HashMap;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use uuid::Uuid;

pub use position::DatedPosition;

use self::backdated::{PAGE, Reader};
use self::checkpoints::{Checkpoints, SPACING};
use super::balances::POSITION;
use super::probe::Probe;
use super::tables::sums::Sums;
use super::tables::{journal, posting};
use super::{Database, with_timeout};
use crate::error::Result;
use crate::ids::{OperationId, PostingId};
use crate::posting::{BalanceNumber, Position, ids_at};
use crate::values::{Time, Total};

/// From this many backdated operations on, a balance's checkpoints are worth the statements that it takes to read them.
/// Balances with fewer share a statement that reads the operations themselves.
const MANY: usize = 2 * SPACING;

/// A moment as the journal knew it at one head. Whatever is read at it agrees, however long the reading takes.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    /// The highest id of an operation recorded by `time`.
    pub cut: OperationId,
    /// The highest id of an operation recorded by the head.
    pub head: OperationId,
}

impl Moment {
    pub async fn of(db: &impl ConnectionTrait, journal: &journal::Model, time: Time) -> Result<Self> {
        use posting::Column::{Id, Ledger, RecordedAt};
        let before = posting::Entity::find().select_only().column(Id).filter(Ledger.eq(journal.number));
        let before = before.filter(Id.lte(Ord::min(ids_at(time)[1], journal.last_id.0))).filter(RecordedAt.lte(time));
        let last: Option<PostingId> = with_timeout(before.order_by_desc(Id).into_tuple().one(db)).await?;
        Ok(Self { time, cut: last.unwrap_or_default().last_operation(), head: journal.last_id.last_operation() })
    }

    /// Returns one position for each balance, in their order.
    pub async fn positions(&self, db: &Database, numbers: &[BalanceNumber]) -> Result<Vec<DatedPosition>> {
        // A report on many balances is slow work, which has its place in the pool.
        let reads = if numbers.len() == 1 { db.shared_reads() } else { db.unshared_reads() };
        let mut positions = positions_after(&reads, self.cut, numbers.to_vec()).await?;
        let mut operations = Reader::new(&db.reader);
        let counts = if self.cut < self.head { operations.count(numbers, self, MANY).await? } else { Vec::new() };
        let (many, few): (Vec<_>, Vec<_>) = counts.into_iter().partition(|&(_, count)| count == MANY);

        for balances in in_pages(few) {
            for operation in operations.across(&balances, self).await? {
                positions.entry(operation.balance).or_default().apply(operation.before, operation.after);
            }
        }
        for (balance, _) in many {
            let sums = Checkpoints { db, operations: &mut operations, balance }.sum_across(self).await?;
            let position = positions.entry(balance).or_default();
            let owes = self.ends_in_debt(&mut operations, balance, position, &sums).await?;
            position.add(&sums, owes);
        }
        Ok(numbers.iter().map(|number| positions.get(number).cloned().unwrap_or_default()).collect())
    }

    /// Whether the balance would owe if the operations in `sums` were applied to `start` one by one, which their sums
    /// alone cannot tell. It would if it has stayed below zero since it last had a debt, so this looks back that far.
    async fn ends_in_debt(
        &self,
        operations: &mut Reader<'_>,
        balance: BalanceNumber,
        start: &DatedPosition,
        sums: &Sums,
    ) -> Result<bool> {
        let mut net = start.net() + &sums.net;
        if net >= Total::ZERO || !(start.owes() || sums.with_debt > 0) {
            return Ok(false);
        }
        let mut place = (self.time, OperationId(Uuid::max()));
        let mut left = sums.operations;
        while left > 0 {
            let page = operations.before_place(balance, place, SPACING).await?;
            let Some(last) = page.last() else { break };
            place = last.place();
            for operation in page.iter().filter(|operation| self.cut < operation.id && operation.id <= self.head) {
                let own = operation.sums();
                net = net - own.net;
                if own.with_debt > 0 || net >= Total::ZERO {
                    return Ok(own.with_debt > 0);
                }
                left -= 1;
            }
        }
        Ok(start.owes())
    }
}

/// The positions after the last operations that have ids up to `cut`. A balance that has none is left out.
pub async fn positions_after(
    db: &impl ConnectionTrait,
    cut: OperationId,
    numbers: Vec<BalanceNumber>,
) -> Result<HashMap<BalanceNumber, DatedPosition>> {
    let position = format!(
        "(SELECT {POSITION} FROM operations WHERE balance = key1 AND id <= key2 ORDER BY id DESC LIMIT 1) AS position"
    );
    // The keys are all that the outer query needs, so its table has one row.
    let probe = Probe {
        table: "(SELECT 1) AS one",
        columns: format!("key1, {position}").into(),
        conditions: &["key1 IS NOT NULL"],
    };
    let mut positions = HashMap::default();
    for row in probe.find_raw(db, numbers.into_iter().map(|number| (number, cut)).collect()).await? {
        let (number, position): (_, Option<String>) = row.try_get_many_by_index()?;
        if let Some(position) = position {
            positions.insert(number, position.parse::<Position>()?.into());
        }
    }
    Ok(positions)
}

/// Groups the balances that have operations, so that those of each group fit in one page.
fn in_pages(counts: Vec<(BalanceNumber, usize)>) -> Vec<Vec<BalanceNumber>> {
    let mut pages: Vec<Vec<_>> = Vec::new();
    let mut room = 0;
    for (balance, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
        match pages.last_mut().filter(|_| count <= room) {
            Some(page) => page.push(balance),
            None => {
                pages.push(vec![balance]);
                room = PAGE;
            }
        }
        room -= count;
    }
    pages
}
