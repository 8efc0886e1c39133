//! Reads backdated operations, by date or by id.
//!
//! Each statement must use one certain index, or its cost would grow with the balance's history. SQLite is told which.
//! PostgreSQL is given no condition and no order that another index could serve better.

use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, QueryResult, Statement, Value};

use super::Moment;
use crate::error::Result;
use crate::ids::OperationId;
use crate::memory::usage;
use crate::posting::{BalanceNumber, Position};
use crate::store::balances::{POSITION, POSITION_BEFORE};
use crate::store::tables::sums::Sums;
use crate::store::{json, with_timeout};
use crate::values::Time;

/// The most operations that one statement reads.
pub const PAGE: usize = 4096;
/// The memory that a row takes while it is read.
const ROW_BYTES: usize = 512;
const BY_DATE: &str = "operations_backdated";
const BY_ID: &str = "operations_backdated_by_id";

/// Where an operation stands in the order of dates.
pub type Place = (Time, OperationId);

pub struct Operation {
    pub balance: BalanceNumber,
    pub effective_at: Time,
    pub id: OperationId,
    pub before: Position,
    pub after: Position,
}

impl Operation {
    pub fn place(&self) -> Place {
        (self.effective_at, self.id)
    }

    pub fn sums(&self) -> Sums {
        Sums::of_operation(self.before, self.after)
    }

    fn of_row(row: &QueryResult) -> Result<Self> {
        let (balance, effective_at, id, before, after): (_, _, _, String, String) = row.try_get_many_by_index()?;
        Ok(Self { balance, effective_at, id, before: before.parse()?, after: after.parse()? })
    }
}

pub struct Reader<'a> {
    db: &'a DatabaseConnection,
    /// Pages are read one after another, so only the largest needs memory.
    rows_reserved: usize,
}

impl<'a> Reader<'a> {
    pub fn new(db: &'a DatabaseConnection) -> Self {
        Self { db, rows_reserved: 0 }
    }

    /// Counts, up to `limit`, the operations of each balance that are dated by the moment. A balance is left out if
    /// none of its backdated operations was recorded after the moment.
    pub async fn count(
        &self,
        balances: &[BalanceNumber],
        moment: &Moment,
        limit: usize,
    ) -> Result<Vec<(BalanceNumber, usize)>> {
        const OF_BALANCE: &str = "balance = balances.number";
        let (is_listed, list) = self.is_listed("number", balances);
        let dated = format!("{} AND {OF_BALANCE} AND effective_at <= $2 ORDER BY effective_at", self.from(BY_DATE));
        let last_id = format!("SELECT id {} AND {OF_BALANCE} ORDER BY id DESC LIMIT 1", self.from(BY_ID));
        let sql = format!(
            "SELECT number, (SELECT count(*) FROM (SELECT 1 {dated} LIMIT {limit}) AS dated) \
             FROM balances WHERE {is_listed} AND ({last_id}) > $3"
        );
        let mut counts = Vec::new();
        for row in self.query(sql, vec![list, moment.time.into(), moment.cut.into()]).await? {
            let (balance, count): (_, i64) = row.try_get_many_by_index()?;
            counts.push((balance, count as usize));
        }
        Ok(counts)
    }

    /// All operations of these balances that were backdated across the moment. Their counts must fit in a page.
    pub async fn across(&mut self, balances: &[BalanceNumber], moment: &Moment) -> Result<Vec<Operation>> {
        let (is_listed, list) = self.is_listed("balance", balances);
        // `IS TRUE` keeps the planner from looking the ids up in an index.
        let rest = format!(
            "{is_listed} AND effective_at <= $2 AND (id > $3 AND id <= $4) IS TRUE ORDER BY balance, effective_at, id"
        );
        self.read(BY_DATE, &rest, vec![list, moment.time.into(), moment.cut.into(), moment.head.into()]).await
    }

    /// The page that follows a place, of the operations that are dated by `end` and have ids up to `through`.
    pub async fn after_place(
        &mut self,
        balance: BalanceNumber,
        (time, id): Place,
        end: Time,
        through: OperationId,
    ) -> Result<Vec<Operation>> {
        let rest = format!(
            "balance = $1 AND (effective_at, id) > ($2, $3) AND effective_at <= $4 AND (id <= $5) IS TRUE \
             ORDER BY effective_at, id LIMIT {PAGE}"
        );
        self.read(BY_DATE, &rest, vec![balance.into(), time.into(), id.into(), end.into(), through.into()]).await
    }

    /// The operations that precede a place, the nearest first.
    pub async fn before_place(
        &mut self,
        balance: BalanceNumber,
        (time, id): Place,
        limit: usize,
    ) -> Result<Vec<Operation>> {
        let rest =
            format!("balance = $1 AND (effective_at, id) < ($2, $3) ORDER BY effective_at DESC, id DESC LIMIT {limit}");
        self.read(BY_DATE, &rest, vec![balance.into(), time.into(), id.into()]).await
    }

    /// The page that follows an id, of the operations that have ids up to `through`.
    pub async fn after_id(
        &mut self,
        balance: BalanceNumber,
        id: OperationId,
        through: OperationId,
    ) -> Result<Vec<Operation>> {
        if id >= through {
            return Ok(Vec::new());
        }
        let rest = format!("balance = $1 AND id > $2 AND id <= $3 ORDER BY id LIMIT {PAGE}");
        self.read(BY_ID, &rest, vec![balance.into(), id.into(), through.into()]).await
    }

    async fn read(&mut self, index: &str, rest: &str, values: Vec<Value>) -> Result<Vec<Operation>> {
        let sql =
            format!("SELECT balance, effective_at, id, {POSITION_BEFORE}, {POSITION} {} AND {rest}", self.from(index));
        let rows = self.query(sql, values).await?;
        if rows.len() > self.rows_reserved {
            usage::reserve(ROW_BYTES * (rows.len() - self.rows_reserved)).await?;
            self.rows_reserved = rows.len();
        }
        rows.iter().map(Operation::of_row).collect()
    }

    async fn query(&self, sql: String, values: Vec<Value>) -> Result<Vec<QueryResult>> {
        let statement = Statement::from_sql_and_values(self.db.get_database_backend(), sql, values);
        with_timeout(self.db.query_all_raw(statement)).await
    }

    fn from(&self, index: &str) -> String {
        match self.db.get_database_backend() {
            DbBackend::Postgres => "FROM operations WHERE backdated".into(),
            _ => format!("FROM operations INDEXED BY {index} WHERE backdated"),
        }
    }

    /// The condition that a column has one of these numbers, and the value of its `$1`.
    fn is_listed(&self, column: &str, balances: &[BalanceNumber]) -> (String, Value) {
        match self.db.get_database_backend() {
            DbBackend::Postgres => (format!("{column} = ANY ($1)"), balances.to_vec().into()),
            _ => (format!("{column} IN (SELECT value FROM json_each($1))"), json(&balances).into()),
        }
    }
}
