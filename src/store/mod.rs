//! The database: connections, the journal's tables, and reads of what is recorded.

pub mod amendments;
pub mod balance_finder;
pub mod balances;
mod batcher;
pub mod change_lock;
mod change_slots;
mod commits;
mod connect;
pub mod entries;
pub mod figures;
mod files;
pub mod heads;
pub mod history;
pub mod insert;
pub mod installation;
mod lock;
pub mod owners;
mod postgres_url;
pub mod postings;
mod preflight;
pub mod probe;
mod readiness;
mod reads;
pub mod recording;
pub mod records;
mod rows;
pub mod rules;
mod schema;
pub mod search;
mod session;
mod setup;
pub mod sql;
pub mod tables;
pub mod tags;
pub mod turnover;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use sea_orm::{
    DatabaseConnection, DatabaseTransaction, DbBackend, IsolationLevel, SqliteTransactionMode, TransactionOptions,
    TransactionTrait,
};
use url::Url;

pub use batcher::{BatchQuery, Batcher};
pub use commits::CommitNotifier;
pub use lock::Lock;
pub use postgres_url::postgres_url;
pub use readiness::Readiness;
pub use reads::Reads;
pub use rows::{by_ids, fitting, json, json_name};
pub use session::Session;
pub use tables::journal::Model as JournalRow;

use self::change_slots::ChangeSlots;
use self::session::DedicatedConnection;
use self::setup::Setup;
use crate::erased::Erased;
use crate::error::{Error, Result};

/// How long a posting waits for one answer from the database before its client is told 503.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(5);
pub const SQLITE_FILE: &str = "partida.db";
const SQLITE_READERS: u32 = 4;
const POINT_READ_CONNECTIONS: u32 = 4;
/// One can run a statement while the other's rows are on their way. More would only make the groups smaller.
const SHARED_READ_CONNECTIONS: usize = 2;

#[derive(Clone)]
pub enum Location {
    Embedded { folder: PathBuf },
    Postgres { url: Url, connections_max: u32 },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Needs a writable primary. A statement is cancelled once it has run for as long as anyone waits.
    Serving,
    /// A statement may take its time, and a standby will do for reading.
    Command,
}

#[derive(Clone)]
pub struct Database {
    pub reader: DatabaseConnection,
    /// This pool is for statements that only probe indexes. On PostgreSQL it plans each of them once.
    pub point_reads: DatabaseConnection,
    /// On SQLite this is a single connection, so that writers queue here and not on the file's lock.
    pub writer: DatabaseConnection,
    pub commits: CommitNotifier,
    pub readiness: Arc<Readiness>,
    pub change_slots: Arc<Erased<ChangeSlots>>,
    /// SQLite has none, since it has no round trips to save.
    read_queue: Option<Arc<reads::Queue>>,
    location: Location,
    purpose: Purpose,
}

impl Database {
    /// Connects as a command does.
    pub async fn connect(location: Location) -> anyhow::Result<Self> {
        Self::connect_for(Purpose::Command, location).await
    }

    pub async fn connect_for(purpose: Purpose, location: Location) -> anyhow::Result<Self> {
        let (writer, reader, mut point_reads) = match &location {
            Location::Embedded { folder } => {
                let writer = connect::sqlite_writer(folder).await?;
                let point_reads = connect::sqlite_options(folder, POINT_READ_CONNECTIONS, connect::SQLITE_READER);
                let mut readers = connect::sqlite_options(folder, SQLITE_READERS, connect::SQLITE_READER);
                if purpose == Purpose::Serving {
                    connect::limit_sqlite_statements(&mut readers);
                }
                (writer, sea_orm::Database::connect(readers).await?, point_reads)
            }
            Location::Postgres { url, connections_max } => {
                let setup = |tuning| Setup { purpose, tuning };
                let pool = connect::postgres(url, *connections_max, setup(connect::PLAN_EACH_TIME)).await?;
                (pool.clone(), pool, connect::postgres_options(url, POINT_READ_CONNECTIONS, setup(connect::PLAN_ONCE)))
            }
        };
        point_reads.connect_lazy(true);
        let point_reads = sea_orm::Database::connect(point_reads).await?;
        let readiness = Arc::new(Readiness::start(session(&location, purpose, &writer)));
        let change_slots = ChangeSlots::new(match location {
            Location::Embedded { .. } => 1,
            Location::Postgres { connections_max, .. } => connections_max,
        });
        let read_queue = match &location {
            Location::Embedded { .. } => None,
            Location::Postgres { url, .. } => {
                Some(reads::Queue::new((0..SHARED_READ_CONNECTIONS).map(|_| *dedicated(url, purpose)).collect()))
            }
        };
        Ok(Self {
            reader,
            point_reads,
            writer,
            commits: CommitNotifier::default(),
            readiness,
            change_slots: Arc::new(change_slots.into()),
            read_queue,
            location,
            purpose,
        })
    }

    /// For the simulator, whose journals reach their database through [`records::Records`] alone.
    #[cfg(test)]
    pub fn unconnected() -> Self {
        Self {
            reader: DatabaseConnection::default(),
            point_reads: DatabaseConnection::default(),
            writer: DatabaseConnection::default(),
            commits: CommitNotifier::default(),
            readiness: Arc::new(Readiness::start(Session::Sqlite(DatabaseConnection::default()))),
            change_slots: Arc::new(ChangeSlots::new(1).into()),
            read_queue: None,
            location: Location::Embedded { folder: PathBuf::new() },
            purpose: Purpose::Command,
        }
    }

    pub fn is_postgres(&self) -> bool {
        self.writer.get_database_backend() == DbBackend::Postgres
    }

    /// Starts a transaction whose reads are all of one moment.
    pub async fn snapshot(&self) -> Result<DatabaseTransaction> {
        let isolation = self.is_postgres().then_some(IsolationLevel::RepeatableRead);
        with_timeout(self.reader.begin_with_config(isolation, None)).await
    }

    pub fn read_session(&self) -> Session {
        session(&self.location, self.purpose, &self.point_reads)
    }

    pub fn write_session(&self) -> Session {
        session(&self.location, self.purpose, &self.writer)
    }
}

fn session(location: &Location, purpose: Purpose, on_sqlite: &DatabaseConnection) -> Session {
    match location {
        Location::Postgres { url, .. } => Session::Postgres(dedicated(url, purpose)),
        Location::Embedded { .. } => Session::Sqlite(on_sqlite.clone()),
    }
}

fn dedicated(url: &Url, purpose: Purpose) -> Box<DedicatedConnection> {
    DedicatedConnection::new(connect::postgres_options(url, 1, Setup { purpose, tuning: connect::PLAN_ONCE }))
}

/// Starts a transaction that will write.
pub async fn begin(writer: &DatabaseConnection) -> Result<DatabaseTransaction> {
    let options =
        TransactionOptions { sqlite_transaction_mode: Some(SqliteTransactionMode::Immediate), ..Default::default() };
    Ok(writer.begin_with_options(options).await?)
}

/// Gives up on a database that does not answer. A server's statement has a time limit of its own, which then ends it.
pub async fn with_timeout<T, E: Into<Error>>(call: impl Future<Output = Result<T, E>>) -> Result<T> {
    match tokio::time::timeout(STATEMENT_TIMEOUT, call).await {
        Ok(result) => result.map_err(Into::into),
        Err(_) => Err(Error::unavailable("The database", format!("no answer in {STATEMENT_TIMEOUT:?}"))),
    }
}
