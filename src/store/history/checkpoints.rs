//! Sums any number of a balance's backdated operations by reading only a few of them.
//!
//! A **checkpoint** is a stored running sum. A read starts from the nearest one, and stores another after every
//! [`SPACING`] operations that it had to read. So postings write none, and it does not matter which release recorded
//! them. Operations never change, and a checkpoint says exactly which it has summed. So it stays true for good, needs no
//! lock, and costs only time if it is missing.
//!
//! In the order of ids, new operations only ever come last. In the order of dates they can fall anywhere, so those
//! checkpoints come in **generations**, each of which counts the operations up to one id. A read adds the later ones by
//! itself, and when they have become many it makes a new generation of the old.

use sea_orm::{ColumnTrait, EntityTrait, ModelTrait, QueryFilter, QueryOrder, QuerySelect, Select};

use super::Moment;
use super::backdated::{Operation, PAGE, Reader};
use crate::error::Result;
use crate::ids::OperationId;
use crate::memory::usage;
use crate::posting::BalanceNumber;
use crate::store::tables::sums::{Sums, by_date, by_id};
use crate::store::{self, Database, insert, with_timeout};
use crate::values::Time;

/// The number of operations from one checkpoint to the next.
pub const SPACING: usize = 128;
/// A generation is made of at most this many pages of new operations, so that a read that is cut off has not worked in
/// vain.
const GENERATION_PAGES_MAX: usize = 32;
/// The memory that a checkpoint takes while it is read and written again.
const CHECKPOINT_BYTES: usize = 1 << 10;

/// The checkpoints of one balance.
pub struct Checkpoints<'a, 'db> {
    pub db: &'a Database,
    pub operations: &'a mut Reader<'db>,
    pub balance: BalanceNumber,
}

impl Checkpoints<'_, '_> {
    /// Sums the operations that were recorded after the moment and are dated by it.
    pub async fn sum_across(&mut self, moment: &Moment) -> Result<Sums> {
        // No operation is dated after its recording, so the second are all among the first.
        Ok(self.sum_dated_by(moment.time, moment.head).await? - self.sum_through(moment.cut).await?)
    }

    /// Sums the operations with ids up to `through`.
    async fn sum_through(&mut self, through: OperationId) -> Result<Sums> {
        use by_id::Column::{Balance, Id};
        let balance = self.balance;
        let nearest = by_id::Entity::find().filter(Balance.eq(balance)).filter(Id.lte(through)).order_by_desc(Id);
        let nearest = with_timeout(nearest.one(&self.db.reader)).await?;
        let (mut after, mut sums) = nearest.map(|row| (row.id, row.sums)).unwrap_or_default();
        loop {
            let page = self.operations.after_id(balance, after, through).await?;
            let rows = add_page(&mut sums, &page, |last, sums| by_id::Model { balance, id: last.id, sums });
            self.store(&rows).await;
            let Some(last) = page.get(PAGE - 1) else { return Ok(sums) };
            after = last.id;
        }
    }

    /// Sums the operations that are dated by `end` and have ids up to `head`.
    async fn sum_dated_by(&mut self, end: Time, head: OperationId) -> Result<Sums> {
        use by_date::Column::{Balance, Through};
        let latest = by_date::Entity::find().select_only().column(Through).filter(Balance.eq(self.balance));
        let latest = latest.filter(Through.lte(head)).order_by_desc(Through).into_tuple();
        let mut through = with_timeout(latest.one(&self.db.reader)).await?.unwrap_or(head);
        let mut later = self.operations.after_id(self.balance, through, head).await?;
        while later.len() >= SPACING {
            through = self.renew(through, later, head).await?;
            later = self.operations.after_id(self.balance, through, head).await?;
        }
        let mut sums = self.sum_in_generation(end, through).await?;
        for operation in later.iter().filter(|operation| operation.effective_at <= end) {
            sums += &operation.sums();
        }
        Ok(sums)
    }

    async fn sum_in_generation(&mut self, end: Time, through: OperationId) -> Result<Sums> {
        use by_date::Column::{EffectiveAt, Id};
        let balance = self.balance;
        let nearest = self.generation(through).filter(EffectiveAt.lte(end));
        let nearest = with_timeout(nearest.order_by_desc(EffectiveAt).order_by_desc(Id).one(&self.db.reader)).await?;
        let (mut after, mut sums) = match nearest {
            Some(row) => ((row.effective_at, row.id), row.sums),
            None => ((Time::FIRST, OperationId::default()), Sums::default()),
        };
        loop {
            let page = self.operations.after_place(balance, after, end, through).await?;
            let rows = add_page(&mut sums, &page, |&Operation { effective_at, id, .. }, sums| by_date::Model {
                balance,
                through,
                effective_at,
                id,
                sums,
            });
            self.store(&rows).await;
            let Some(last) = page.get(PAGE - 1) else { return Ok(sums) };
            after = last.place();
        }
    }

    /// Makes a new generation by adding to the `old` one the operations that follow it, of which `page` has the first.
    /// Returns the id up to which the new one counts.
    async fn renew(&mut self, old: OperationId, mut page: Vec<Operation>, head: OperationId) -> Result<OperationId> {
        use by_date::Column::{EffectiveAt, Id};
        let select = self.generation(old).order_by_asc(EffectiveAt).order_by_asc(Id);
        let mut rows = with_timeout(select.all(&self.db.reader)).await?;
        usage::reserve(CHECKPOINT_BYTES * rows.len()).await?;

        // What falls before each checkpoint and after the one before it. The last is what falls after them all.
        let mut additions = vec![Sums::default(); rows.len() + 1];
        let mut through = old;
        for pages in 1.. {
            for operation in &page {
                let next = rows.partition_point(|row| (row.effective_at, row.id) < operation.place());
                additions[next] += &operation.sums();
                through = operation.id;
            }
            if page.len() < PAGE || pages == GENERATION_PAGES_MAX {
                break;
            }
            page = self.operations.after_id(self.balance, through, head).await?;
        }
        let mut added = Sums::default();
        for (row, addition) in rows.iter_mut().zip(&additions) {
            added += addition;
            row.sums += &added;
            row.through = through;
        }
        self.store(&rows).await;
        // The old generation stays, since other reads may be in the middle of using it.
        self.delete_before(old).await;
        Ok(through)
    }

    fn generation(&self, through: OperationId) -> Select<by_date::Entity> {
        use by_date::Column::{Balance, Through};
        by_date::Entity::find().filter(Balance.eq(self.balance)).filter(Through.eq(through))
    }

    /// A read succeeds even if the database has no room for its checkpoints.
    async fn store<M: ModelTrait + Sync>(&self, rows: &[M]) {
        let write = async {
            let transaction = with_timeout(store::begin(&self.db.writer)).await?;
            insert::missing(&transaction, rows).await?;
            with_timeout(transaction.commit()).await
        };
        if !rows.is_empty()
            && let Err(error) = write.await
        {
            tracing::warn!(%error, "cannot store sums of backdated operations");
        }
    }

    async fn delete_before(&self, generation: OperationId) {
        use by_date::Column::{Balance, Through};
        let delete = by_date::Entity::delete_many().filter(Balance.eq(self.balance)).filter(Through.lt(generation));
        if let Err(error) = with_timeout(delete.exec(&self.db.writer)).await {
            tracing::warn!(%error, "cannot delete old sums of backdated operations");
        }
    }
}

/// Adds a page to the running sums, and returns a checkpoint for each [`SPACING`] operations.
fn add_page<M>(sums: &mut Sums, page: &[Operation], checkpoint: impl Fn(&Operation, Sums) -> M) -> Vec<M> {
    let mut checkpoints = Vec::new();
    for (count, operation) in (1..).zip(page) {
        *sums += &operation.sums();
        if count % SPACING == 0 {
            checkpoints.push(checkpoint(operation, sums.clone()));
        }
    }
    checkpoints
}
