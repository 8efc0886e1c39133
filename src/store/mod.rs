//! The database: connections, the journal's tables, and reads of what is recorded.

pub mod amendments;
pub mod balances;
mod bell;
mod connect;
pub mod entries;
mod gatherer;
pub mod history;
pub mod identity;
mod lock;
pub mod postings;
mod rows;
pub mod search;
mod session;
pub mod sql;
pub mod tables;
pub mod tags;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use partida_migration::{Migrator, MigratorTrait};
use sea_orm::{
    ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, SqliteTransactionMode, TransactionOptions,
    TransactionTrait,
};
use url::Url;

pub use bell::Bell;
pub use gatherer::{Gatherer, Work};
pub use lock::Lock;
pub use rows::{by_ids, fitting, json};
pub use session::Session;

use self::session::Own;
use crate::error::{Error, Result};

/// How long a posting waits for one answer from the database before its client is told 503.
pub const PATIENCE: Duration = Duration::from_secs(5);
pub const SQLITE_FILE: &str = "partida.db";
const SQLITE_READERS: u32 = 4;
const PROBERS: u32 = 4;
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"partidaM");

#[derive(Clone)]
pub enum Location {
    Embedded { folder: PathBuf },
    Postgres { url: Url, connections_max: u32 },
}

#[derive(Clone)]
pub struct Database {
    pub reader: DatabaseConnection,
    /// For statements that only probe indexes. It plans each once. On SQLite it is the reader.
    pub prober: DatabaseConnection,
    /// On SQLite a single connection, so that writers queue here and not on the file's lock.
    pub writer: DatabaseConnection,
    pub bell: Bell,
    location: Location,
}

impl Database {
    pub async fn connect(location: Location) -> anyhow::Result<Self> {
        let (writer, reader, prober) = match &location {
            Location::Embedded { folder } => {
                let writer = connect::sqlite(folder, 1, connect::SQLITE_WRITER).await?;
                let reader = connect::sqlite(folder, SQLITE_READERS, connect::SQLITE_READER).await?;
                (writer, reader.clone(), reader)
            }
            Location::Postgres { url, connections_max } => {
                let pool = connect::postgres(url, *connections_max).await?;
                let mut probers = connect::postgres_options(url, PROBERS, connect::PLAN_ONCE);
                probers.connect_lazy(true);
                (pool.clone(), pool, sea_orm::Database::connect(probers).await?)
            }
        };
        Ok(Self { reader, prober, writer, bell: Bell::default(), location })
    }

    /// Brings the schema up to date. Any number of processes may do so at once.
    pub async fn migrate(&self) -> anyhow::Result<()> {
        let transaction = begin(&self.writer).await?;
        if self.is_postgres() {
            transaction.execute_unprepared(&format!("SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")).await?;
        }
        Migrator::up(&transaction, None).await.context("cannot migrate the database")?;
        Ok(transaction.commit().await?)
    }

    pub fn is_postgres(&self) -> bool {
        self.writer.get_database_backend() == DbBackend::Postgres
    }

    /// `None` on SQLite.
    pub fn postgres_url(&self) -> Option<&Url> {
        match &self.location {
            Location::Postgres { url, .. } => Some(url),
            Location::Embedded { .. } => None,
        }
    }

    pub fn read_session(&self) -> Session {
        self.session(&self.reader)
    }

    pub fn write_session(&self) -> Session {
        self.session(&self.writer)
    }

    fn session(&self, on_sqlite: &DatabaseConnection) -> Session {
        match self.postgres_url() {
            Some(url) => Session::Postgres(Own::new(connect::postgres_options(url, 1, connect::PLAN_ONCE))),
            None => Session::Sqlite(on_sqlite.clone()),
        }
    }
}

/// Starts a transaction that will write.
pub async fn begin(writer: &DatabaseConnection) -> Result<DatabaseTransaction> {
    let options =
        TransactionOptions { sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate), ..Default::default() };
    Ok(writer.begin_with_options(options).await?)
}

/// Gives up on a database that does not answer.
pub async fn in_time<T, E: Into<Error>>(call: impl Future<Output = Result<T, E>>) -> Result<T> {
    match tokio::time::timeout(PATIENCE, call).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Error::unavailable("The database", format!("no answer in {PATIENCE:?}"))),
    }
}
