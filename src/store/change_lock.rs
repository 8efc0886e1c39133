//! The lock that orders the changes to the entities of one ledger, or to one tenant's organizations and ledgers.

use std::sync::LazyLock;

use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement};

use super::connect::{GENERIC_PLANS, NO_TABLE_SCANS};
use super::with_timeout;
use crate::error::Result;
use crate::ids::StreamId;

/// The first half of the key of a stream's advisory lock.
const STREAM_LOCKS: i32 = i32::from_be_bytes(*b"part");
const LOCK_EXCLUSIVE: &str = "SELECT pg_advisory_xact_lock($1, $2)";
/// A create only inserts and probes indexes, so its statements need not be planned each time.
static LOCK_SHARED: LazyLock<String> = LazyLock::new(|| {
    let settings =
        [GENERIC_PLANS, NO_TABLE_SCANS].map(|(name, value)| format!("set_config('{name}', '{value}', true)"));
    format!("SELECT pg_advisory_xact_lock_shared($1, $2), {}", settings.join(", "))
});

#[derive(Clone, Copy, PartialEq)]
pub enum LockMode {
    /// Other creates in the ledger go on meanwhile, and unique indexes refuse duplicates. Only a create uses this.
    Shared,
    /// Nothing else changes in the ledger, or among the tenant's organizations and ledgers. So whatever the change has
    /// checked is still true when it commits.
    Exclusive,
}

/// Unlike a row's lock, an advisory one is granted in order, so creates cannot starve an edit. SQLite has one writer.
pub async fn lock(db: &DatabaseTransaction, stream: StreamId, mode: LockMode) -> Result<()> {
    if db.get_database_backend() == DbBackend::Postgres {
        let sql = match mode {
            LockMode::Shared => LOCK_SHARED.as_str(),
            LockMode::Exclusive => LOCK_EXCLUSIVE,
        };
        let key = [STREAM_LOCKS.into(), (stream.0.as_u128() as i32).into()];
        with_timeout(db.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, sql, key))).await?;
    }
    Ok(())
}
