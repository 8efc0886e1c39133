//! A ledger's live state: its head, its tail, and the balances that changed lately. It knows no money rule.

mod connection;
mod memory;
mod preflight;
mod redis;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::connection::RedisAddress;
#[cfg(test)]
pub use self::connection::Scripts;
pub use self::memory::Memory;
pub use self::preflight::check_redis;
pub use self::redis::{Redis, RedisClaim};
use crate::error::Result;
use crate::ids::EpochId;
use crate::posting::{BalanceNumber, Entry, Position};
use crate::store::tables::journal::Model as Journal;

/// Every call names an epoch through its `journal`, and counts for nothing unless that epoch is installed and trusted.
#[async_trait]
pub trait Live: Send + Sync {
    /// Starts the journal's epoch at its recorded head, in place of whatever was there.
    async fn install(&self, journal: &Journal, previous_epoch: EpochId) -> Result<()>;

    /// Appends the entry if the head is as expected. Without an offer, it learns the head and ends this replica's turn.
    async fn append(&self, journal: &Journal, head: i64, offer: Option<Offer<'_>>, marks: Marks) -> Result<Appended>;

    /// Also tells the live state that the journal is recorded up to its head.
    async fn inspect(&self, journal: &Journal) -> Result<Inspection>;

    /// Removes the state if all of it is recorded and synced, and it has gone unused for `idle`. Where the state
    /// outlives this process, its marks stay.
    async fn retire(&self, journal: &Journal, idle: Duration) -> Result<bool>;

    /// Removes the keys of a closed epoch that the next one does not reuse. They stay if they know of a durable entry
    /// that the database lacks.
    async fn discard(&self, _closed: &Journal) -> Result<()> {
        Ok(())
    }

    /// Takes up to `count` balances that changed at least `age` ago. They come again unless [`Live::synced`] follows.
    async fn take_changed(&self, journal: &Journal, count: usize, age: Duration) -> Result<Changed>;

    /// The rows of these balances now have these versions. Those that are still behind count as changed anew.
    async fn synced(&self, journal: &Journal, versions: &[(BalanceNumber, i64)]) -> Result<()>;

    /// The live balances that other processes can see.
    async fn balances(&self, journal: &Journal) -> Result<Vec<(BalanceNumber, Position)>>;

    /// Whether the store takes writes, or `None` if it is this process's own memory.
    async fn ping(&self) -> Option<Result<()>>;
}

#[derive(Clone, Copy)]
pub struct Offer<'a> {
    /// Without one, the replica only asks for its turn.
    pub entry: Option<&'a Arc<Entry>>,
    /// Unless the entry is stored at once, how long the other replicas should then wait for this one.
    pub turn: Duration,
}

/// Every entry up to a mark is durable, or recorded.
#[derive(Clone, Copy, Debug, Default)]
pub struct Marks {
    pub durable: i64,
    pub recorded: i64,
}

impl Marks {
    /// Everything up to this entry is recorded, and nothing later is known to be durable.
    pub fn at(recorded: i64) -> Self {
        Self { durable: recorded, recorded }
    }
}

pub enum Appended {
    /// The head was as expected, and the entry is stored or the turn is given.
    Current { durable: i64 },
    /// The entry was not stored by this call, because the head has moved or because it is another replica's turn.
    Behind { missed: Vec<Arc<Entry>>, durable: i64, is_anothers_turn: bool },
    /// The epoch is not there, or its tail no longer reaches back to that head.
    Lost,
}

#[derive(Default)]
pub struct Changed {
    pub taken: Vec<BalanceNumber>,
    /// How many balances' rows are behind in all.
    pub behind: usize,
}

pub struct Inspection {
    /// What is known here of any epoch, trusted or not. A database that ends before these has lost something.
    pub marks: Marks,
    /// `None` if the epoch is missing, incomplete, or was installed on another server.
    pub health: Option<Health>,
}

pub struct Health {
    pub head: i64,
    pub idle: Duration,
}

/// The last position of each balance that an entry changes.
fn changes(entry: &Entry) -> foldhash::HashMap<BalanceNumber, &Position> {
    let moves = entry.postings.iter().flat_map(|posting| posting.operations_with_legs());
    moves.map(|(_, leg, operation)| (leg.balance.number, &operation.after)).collect()
}
