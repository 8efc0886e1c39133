//! Reads what a bank could have seen of an account's books: one operation for each leg that was paid.
//!
//! A leg of a hold can make several operations, which cancel out unless it is a capture. They count as one, under the id
//! of the first.

use foldhash::HashMap;
use futures_util::future::try_join;
use poem_openapi::Object;
use sea_orm::{ConnectionTrait, FromQueryResult, Statement};
use serde::Serialize;
use uuid::Uuid;

use super::{BankAccount, let_other_reads_start};
use crate::error::{Code, Result};
use crate::ids::{OperationId, PostingId};
use crate::memory::usage;
use crate::posting::{Direction, Kind, Position, ids_at};
use crate::store::balances::{POSITION, POSITION_BEFORE};
use crate::store::probe::Probe;
use crate::store::{amendments, with_timeout};
use crate::values::{Amount, Day, REFERENCE_KEY, Time};

/// This is more than the operations that one posting can have on a balance.
const PAGE: usize = 4000;
/// The memory that an operation takes while it is matched or shown.
const OPERATION_BYTES: usize = 512;
const REFERENCE: &str = "coalesce(substr(CAST(metadata ->> 'reference' AS text), 1, 500), '') AS reference";

#[derive(Object, Serialize)]
#[oai(rename = "OpenOperation", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub id: OperationId,
    pub transaction_id: PostingId,
    pub date: Day,
    /// Money that comes in is positive.
    pub amount: Amount,
    /// The `reference` in the metadata of its leg, or else of its transaction.
    pub reference: String,
    pub description: String,
    /// The day of its match's latest member, if it is in one.
    #[oai(skip)]
    #[serde(skip)]
    pub settled_on: Option<Day>,
}

struct Row {
    id: OperationId,
    leg: i16,
    effective_at: Time,
    before: Position,
    after: Position,
    description: String,
    reference: String,
    settled_on: Option<Day>,
}

#[derive(FromQueryResult)]
struct PostingTexts {
    id: PostingId,
    kind: Kind,
    subject: Option<PostingId>,
    description: String,
    reference: String,
}

/// Reads one account's operations up to one head of the journal.
pub struct Reader<'a, Db> {
    pub db: &'a Db,
    pub account: &'a BankAccount,
    /// The side of the books on which money that comes in stands.
    pub side: Direction,
    pub head: PostingId,
}

impl<Db: ConnectionTrait> Reader<'_, Db> {
    /// Gives `take` the operations of some days that are wanted, in the order of their ids.
    pub async fn for_each(
        &self,
        [first, last]: [Day; 2],
        is_wanted: impl Fn(&Operation) -> bool,
        mut take: impl FnMut(Operation),
    ) -> Result<()> {
        // No operation is dated after its recording, which its id tells.
        let start = OperationId(ids_at(self.account.calendar.start(first.into()))[0]);
        let (mut page, mut next) = self.page_after(Some(start)).await?;
        while !page.is_empty() || next.is_some() {
            page.retain(|operation| (first..=last).contains(&operation.date) && is_wanted(operation));
            usage::reserve(OPERATION_BYTES * page.len()).await?;
            let (following, ()) = try_join(self.page_after(next), self.add_transaction_texts(&mut page)).await?;
            page.into_iter().for_each(&mut take);
            (page, next) = following;
        }
        Ok(())
    }

    /// Returns the operations that follow an id, and where the next page starts if there is one.
    async fn page_after(&self, after: Option<OperationId>) -> Result<(Vec<Operation>, Option<OperationId>)> {
        let Some(after) = after else { return Ok((Vec::new(), None)) };
        let mut rows = self.rows([after, self.head.last_operation()]).await?;
        // The last posting of a full page may be cut off, so the next page reads it again.
        let next = rows.get(PAGE - 1).map(|row| OperationId(row.id.posting().0));
        rows.retain(|row| next.is_none_or(|next| row.id < next));
        Ok((self.legs(&rows), next))
    }

    /// Fails unless the id is that of an operation by which this account was paid, or paid another.
    pub async fn by_id(&self, id: OperationId) -> Result<Operation> {
        let rows = self.rows([OperationId(id.posting().0), id.posting().last_operation()]).await?;
        let Some(leg) = rows.iter().find(|row| row.id == id).map(|row| row.leg) else {
            return Err(Code::NotFound.because(format!("This account has no operation {id}.")));
        };
        let unpaid = || Code::Unmatchable.because(format!("Operation {id} paid nothing, so no bank has seen it."));
        self.legs(&Vec::from_iter(rows.into_iter().filter(|row| row.leg == leg))).pop().ok_or_else(unpaid)
    }

    async fn rows(&self, [after, last]: [OperationId; 2]) -> Result<Vec<Row>> {
        let sql = format!(
            "SELECT id, leg, effective_at, {POSITION_BEFORE}, {POSITION}, description, {REFERENCE}, \
                (SELECT last_day FROM bank_matches WHERE ledger_id = $1 AND bank_matches.id = operations.id) AS settled_on \
             FROM operations WHERE balance = $2 AND id > $3 AND id <= $4 ORDER BY id LIMIT {PAGE}"
        );
        let BankAccount { ledger, balance, .. } = self.account;
        let values = [ledger.id.into(), balance.number.into(), after.into(), last.into()];
        let statement = Statement::from_sql_and_values(self.db.get_database_backend(), sql, values);
        let rows = with_timeout(self.db.query_all_raw(statement)).await?;
        let_other_reads_start().await;
        let rows = rows.into_iter().map(|row| {
            let (id, leg, effective_at, before, after, description, reference, settled_on) =
                row.try_get_many_by_index()?;
            let [before, after] = [before, after].map(|text: String| text.parse());
            Ok(Row { id, leg, effective_at, before: before?, after: after?, description, reference, settled_on })
        });
        rows.collect()
    }

    /// Makes one operation of the rows of each leg, unless they leave the balance's worth as it was.
    fn legs(&self, rows: &[Row]) -> Vec<Operation> {
        let worth = |position: Position| {
            position.worth(self.account.balance.direction).expect("the rules bound a balance's worth")
        };
        let legs = rows.chunk_by(|one, next| (one.id.posting(), one.leg) == (next.id.posting(), next.leg));
        let operations = legs.filter_map(|rows| {
            let (first, last) = (rows.first()?, rows.last()?);
            let credited = worth(last.after).checked_sub(worth(first.before))?;
            (credited != Amount::ZERO).then(|| Operation {
                id: first.id,
                transaction_id: first.id.posting(),
                date: self.account.calendar.day_of(first.effective_at),
                amount: if self.side == Direction::Credit { credited } else { -credited },
                reference: first.reference.clone(),
                description: first.description.clone(),
                settled_on: first.settled_on,
            })
        });
        operations.collect()
    }

    /// Gives each operation its transaction's id, and that one's texts where its leg has none. They are as last patched,
    /// since a bank's reference is often added after the posting.
    async fn add_transaction_texts(&self, operations: &mut [Operation]) -> Result<()> {
        let mut postings = self.posting_texts(operations.iter().map(|operation| operation.id.posting())).await?;
        let hold_of = |posting: &PostingTexts| posting.subject.filter(|_| posting.kind.settles());
        let holds = Vec::from_iter(postings.values().filter_map(hold_of));
        postings.extend(self.posting_texts(holds.into_iter()).await?);
        for operation in operations.iter_mut() {
            operation.transaction_id = hold_of(&postings[&operation.id.posting()]).unwrap_or(operation.transaction_id);
        }

        let ids = operations.iter().flat_map(|operation| [operation.id.0, operation.transaction_id.0]);
        let amendments = amendments::read(self.db, self.account.ledger.number, &Vec::from_iter(ids)).await?;
        let latest = |id: Uuid, description: &str, reference: &str| match amendments.get(&id) {
            Some(new) => [
                new.description.clone(),
                new.metadata.as_ref().and_then(|it| it.text(REFERENCE_KEY)).unwrap_or_default(),
            ],
            None => [description.into(), reference.into()],
        };
        for operation in operations {
            let transaction = &postings[&operation.transaction_id];
            let own = latest(operation.id.0, &operation.description, &operation.reference);
            let shared = latest(transaction.id.0, &transaction.description, &transaction.reference);
            for ((text, own), shared) in
                [&mut operation.description, &mut operation.reference].into_iter().zip(own).zip(shared)
            {
                *text = if own.is_empty() { shared } else { own };
            }
        }
        Ok(())
    }

    async fn posting_texts(&self, ids: impl Iterator<Item = PostingId>) -> Result<HashMap<PostingId, PostingTexts>> {
        let columns = format!("id, kind, subject, description, {REFERENCE}").into();
        let probe = Probe { table: "postings", columns, conditions: &["ledger = key1 AND id = key2"] };
        let keys = Vec::from_iter(ids.map(|id| (self.account.ledger.number, id)));
        let rows: Vec<PostingTexts> = probe.find(self.db, keys).await?;
        Ok(rows.into_iter().map(|row| (row.id, row)).collect())
    }
}
