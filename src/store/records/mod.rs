//! All that the write path asks of the database. A server answers with SQL, and the simulator from memory.

mod sql;

use std::ops::RangeInclusive;
use std::sync::Arc;

use async_trait::async_trait;

pub use self::sql::SqlRecords;
use super::JournalRow;
use super::balance_finder::BalanceFilter;
use super::balances::BalanceWithPosition;
use super::heads::{HeadAndClaims, HeadRequest};
use super::recording::{EntryRun, RunWriter};
use super::tables::{LedgerNumber, journal, parked, quarantine};
use crate::error::Result;
use crate::ids::{LedgerId, PostingId, RouteId};
use crate::posting::{Address, Balance, Hash, LedgerRules, LegRoute, Posting, Precision};

#[async_trait]
pub trait Records: Send + Sync {
    /// A connection of its own, for one recorder. One statement writes at most `rows_max` operations.
    fn writer(&self, rows_max: usize) -> Box<dyn RunWriter>;
    /// How many connections can write at once.
    fn writers_max(&self) -> usize;
    async fn begin(&self) -> Result<Box<dyn RecordsTransaction>>;

    async fn journal(&self, ledger_id: LedgerId) -> Result<JournalRow>;
    /// Those of these ledgers' journals that belong to the tenant.
    async fn journals_of_tenant(&self, tenant_id: &str, ledger_ids: Vec<LedgerId>) -> Result<Vec<JournalRow>>;
    /// The journals that are not idle, or whose balance rows must be brought up.
    async fn journals_in_use(&self) -> Result<Vec<JournalRow>>;
    /// Returns the changed row, or `None` if the update did not apply.
    async fn update_journal(&self, update: JournalUpdate) -> Result<Option<JournalRow>>;

    async fn head_and_claims(&self, request: HeadRequest) -> Result<HeadAndClaims>;
    /// Whether the journal has recorded this very entry. After a loss, another may have taken its number.
    async fn has_entry(&self, ledger: LedgerNumber, number: i64, hash: Hash) -> Result<bool>;
    async fn postings_by_id(&self, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>>;
    /// The postings with these ids, and all that are about them.
    async fn postings_about(&self, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>>;

    async fn ledger_rules(&self, ledger_id: LedgerId) -> Result<LedgerRules>;
    async fn routes(&self, ledger_id: LedgerId, ids: &[RouteId]) -> Result<Vec<(RouteId, Vec<LegRoute>)>>;
    async fn precisions(&self, ledger_id: LedgerId, assets: &[String]) -> Result<Vec<(String, Precision)>>;
    /// Recorded balances, as the rules see them.
    async fn balances_for_rules(&self, ledger_id: LedgerId, addresses: Vec<Address>) -> Result<Vec<Balance>>;
    async fn find_balances(&self, ledger_id: LedgerId, filter: BalanceFilter) -> Result<Vec<BalanceWithPosition>>;

    /// A row that is there already stays as it is.
    async fn park(&self, rows: Vec<parked::Model>) -> Result<()>;
    /// Those of the ledgers that have any parked entry.
    async fn having_parked(&self, ledgers: Vec<LedgerNumber>) -> Result<Vec<LedgerNumber>>;
    /// The first parked entries of the journal's epoch, in order.
    async fn parked(&self, journal: &JournalRow, count: usize) -> Result<Vec<parked::Model>>;
    async fn unpark(&self, journal: &JournalRow, numbers: RangeInclusive<i64>) -> Result<()>;

    /// A row that is there already stays as it is.
    async fn quarantine(&self, row: quarantine::Model) -> Result<()>;
    /// The highest entry of the journal's epoch that a quarantined message claims to hold.
    async fn last_quarantined(&self, journal: &JournalRow) -> Result<Option<i64>>;
}

/// A database transaction. It is rolled back if it is dropped.
#[async_trait]
pub trait RecordsTransaction: Send + Sync {
    /// Waits for the lock of the journal's row, which the other calls need.
    async fn lock_journal(&self, ledger_id: LedgerId) -> Result<JournalRow>;
    async fn update_journal(&self, update: JournalUpdate) -> Result<Option<JournalRow>>;
    /// The run must follow the journal's head.
    async fn record(&self, run: EntryRun) -> Result<()>;
    async fn clear_parked(&self, ledger: LedgerNumber) -> Result<()>;
    async fn finish(self: Box<Self>) -> Result<()>;
}

/// Changes a journal's row, but only while it has the epoch and the state of `seen`.
pub struct JournalUpdate {
    pub seen: JournalRow,
    pub changes: journal::ActiveModel,
    /// It applies only while the recorded head is below this entry.
    pub head_below: Option<i64>,
    /// It applies only while the row names this queue, or none.
    pub no_queue_but: Option<String>,
}

impl JournalUpdate {
    pub fn of(seen: &JournalRow, changes: journal::ActiveModel) -> Self {
        Self { seen: seen.clone(), changes, head_below: None, no_queue_but: None }
    }
}
