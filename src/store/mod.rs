//! The database: connections, the journal's tables, and reads of what is recorded.

pub mod amendments;
pub mod balances;
mod bell;
pub mod entries;
mod gatherer;
pub mod history;
mod lock;
pub mod postings;
mod rows;
pub mod search;
pub mod sql;
pub mod tables;
pub mod tags;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use partida_migration::{Migrator, MigratorTrait};
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{
    ConnectOptions, ConnectionTrait, DatabaseConnection, DatabaseTransaction, DbBackend, SqliteTransactionMode,
    Statement, TransactionOptions, TransactionTrait,
};
use url::Url;

pub use bell::Bell;
pub use gatherer::{Gatherer, Work};
pub use lock::Lock;
pub use rows::{by_ids, fitting, json};

use crate::error::{Error, Result};

/// How long a posting waits for one answer from the database before its client is told 503.
const PATIENCE: Duration = Duration::from_secs(5);
/// A server that froze inside a transaction keeps its row locks no longer than this.
const IDLE_IN_TRANSACTION_MAX: &str = "3s";
pub const SQLITE_FILE: &str = "partida.db";
const SQLITE_READERS: u32 = 4;
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"partidaM");

#[derive(Clone)]
pub enum Location {
    Embedded { folder: PathBuf },
    Postgres { url: Url, connections_max: u32 },
}

#[derive(Clone)]
pub struct Database {
    pub reader: DatabaseConnection,
    /// On SQLite a single connection, so that writers queue here and not on the file's lock.
    pub writer: DatabaseConnection,
    pub bell: Bell,
    location: Location,
}

impl Database {
    pub async fn connect(location: Location) -> anyhow::Result<Self> {
        let (reader, writer) = match &location {
            Location::Embedded { folder } => {
                std::fs::create_dir_all(folder)
                    .with_context(|| format!("DATA_DIR: cannot create {}", folder.display()))?;
                let connect = |size| async move {
                    let file = folder.join(SQLITE_FILE);
                    let mut options = options("sqlite:", size);
                    let context = format!("cannot open {}", file.display());
                    options.map_sqlx_sqlite_opts(move |sqlite| {
                        let sqlite = sqlite.filename(&file).create_if_missing(true).pragma("cache_size", "-8000");
                        sqlite.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
                    });
                    sea_orm::Database::connect(options).await.context(context)
                };
                let writer = connect(1).await?;
                (connect(SQLITE_READERS).await?, writer)
            }
            Location::Postgres { url, connections_max } => {
                // A plan cached when a table was empty would scan it once it is large. And for a ledger that the
                // statistics do not know yet, a bitmap scan would read and sort all its rows for one page.
                const PLANNER: &[(&str, &str)] =
                    &[("plan_cache_mode", "force_custom_plan"), ("enable_bitmapscan", "off")];
                let options = postgres_options(url, *connections_max, PLANNER);
                let pool = sea_orm::Database::connect(options).await.context("cannot connect to PostgreSQL")?;
                let encoding =
                    pool.query_one_raw(Statement::from_string(DbBackend::Postgres, "SHOW server_encoding")).await?;
                let encoding: String = encoding.context("PostgreSQL names no encoding")?.try_get_by_index(0)?;
                // It would refuse some text only after the posting had its place in the journal.
                anyhow::ensure!(encoding == "UTF8", "the database's encoding is {encoding}; it must be UTF8");
                (pool.clone(), pool)
            }
        };
        Ok(Self { reader, writer, bell: Bell::default(), location })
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
        Session { location: self.location.clone(), shared: self.reader.clone(), own: None }
    }

    pub fn write_session(&self) -> Session {
        Session { shared: self.writer.clone(), ..self.read_session() }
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

/// A connection for one of the write path's few statements. On PostgreSQL it is apart from the pool, so that slow
/// lists cannot starve postings, and it plans each statement once, by index.
pub struct Session {
    location: Location,
    shared: DatabaseConnection,
    own: Option<DatabaseConnection>,
}

impl Session {
    /// Lends the connection. After a failure it is replaced: it may be waiting on a server that is gone.
    pub async fn run<T, F: Future<Output = Result<T>>>(
        &mut self,
        work: impl FnOnce(DatabaseConnection) -> F,
    ) -> Result<T> {
        const BY_INDEX: &[(&str, &str)] = &[
            ("plan_cache_mode", "force_generic_plan"),
            ("enable_seqscan", "off"),
            ("enable_bitmapscan", "off"),
            ("enable_hashjoin", "off"),
            ("enable_mergejoin", "off"),
            ("statement_timeout", "5s"),
        ];
        let connection = match (self.own.take(), &self.location) {
            (Some(own), _) => own,
            (None, Location::Embedded { .. }) => self.shared.clone(),
            (None, Location::Postgres { url, .. }) => {
                in_time(sea_orm::Database::connect(postgres_options(url, 1, BY_INDEX))).await?
            }
        };
        let done = work(connection.clone()).await?;
        self.own = Some(connection);
        Ok(done)
    }
}

fn options(url: &str, connections_max: u32) -> ConnectOptions {
    let mut options = ConnectOptions::new(url);
    options.max_connections(connections_max).acquire_timeout(PATIENCE).sqlx_logging(false);
    options.test_before_acquire_if_idle_for(Duration::from_millis(250));
    options
}

fn postgres_options(url: &Url, connections_max: u32, planner: &'static [(&str, &str)]) -> ConnectOptions {
    let mut options = options(url.as_str(), connections_max);
    options.map_sqlx_postgres_opts(move |postgres| {
        let common = [("jit", "off"), ("idle_in_transaction_session_timeout", IDLE_IN_TRANSACTION_MAX)];
        postgres.application_name("partida").options(common).options(planner.iter().copied())
    });
    // An acknowledgement must follow a flush, whatever the server's default. Every other value flushes.
    options.map_sqlx_postgres_pool_opts(|pool| {
        pool.after_connect(|connection, _| {
            const FLUSH: &str =
                "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";
            Box::pin(async move { sea_orm::sqlx::query(FLUSH).execute(connection).await.map(drop) })
        })
    });
    options
}
