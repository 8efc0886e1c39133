//! How each database is opened and tuned.

use std::fmt;
use std::path::Path;

use anyhow::Context;
use sea_orm::sqlx::postgres::PgConnectOptions;
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::{ConnectOptions, ConnectionTrait, DatabaseConnection, DbBackend, Statement, sqlx};
use url::Url;

use super::session::TRUSTED_FOR;
use super::{Database, Location, PATIENCE, SQLITE_FILE};

type Tuning = &'static [(&'static str, &'static str)];

pub const SQLITE_WRITER: Tuning = &[
    ("cache_size", "-8000"),
    // A checkpoint stops the writer, and copies a page once however often it has changed. This many are 64 MB of log.
    ("wal_autocheckpoint", "16000"),
];

/// Each commit empties a reader's cache.
pub const SQLITE_READER: Tuning = &[("cache_size", "-2000")];

/// A plan cached when a table was empty would scan it once it is large. And for a ledger that the statistics do not
/// know yet, a bitmap scan would read and sort all its rows for one page.
pub const PLAN_EACH_TIME: Tuning = &[("plan_cache_mode", "force_custom_plan"), ("enable_bitmapscan", "off")];

/// For statements that only probe indexes, and take less time to run than to plan.
pub const PLAN_ONCE: Tuning = &[
    ("plan_cache_mode", "force_generic_plan"),
    ("enable_seqscan", "off"),
    ("enable_bitmapscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("statement_timeout", "5s"),
];

/// A server that froze inside a transaction keeps its row locks for three seconds at most.
const EVERY_POSTGRES: Tuning = &[("jit", "off"), ("idle_in_transaction_session_timeout", "3s")];

/// An acknowledgement must follow a flush, whatever the server's default. Every other value flushes.
const FLUSH: &str =
    "SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

pub async fn sqlite(folder: &Path, connections_max: u32, pragmas: Tuning) -> anyhow::Result<DatabaseConnection> {
    std::fs::create_dir_all(folder).with_context(|| format!("DATA_DIR: cannot create {}", folder.display()))?;
    let file = folder.join(SQLITE_FILE);
    let context = format!("cannot open {}", file.display());
    let mut options = options("sqlite:", connections_max);
    options.map_sqlx_sqlite_opts(move |sqlite| {
        let sqlite = pragmas.iter().fold(sqlite, |sqlite, &(name, value)| sqlite.pragma(name, value));
        let sqlite = sqlite.filename(&file).create_if_missing(true);
        sqlite.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
    });
    sea_orm::Database::connect(options).await.context(context)
}

pub async fn postgres(url: &Url, connections_max: u32) -> anyhow::Result<DatabaseConnection> {
    let options = postgres_options(url, connections_max, PLAN_EACH_TIME);
    let pool = sea_orm::Database::connect(options).await.context("cannot connect to PostgreSQL")?;
    let encoding = pool.query_one_raw(Statement::from_string(DbBackend::Postgres, "SHOW server_encoding")).await?;
    let encoding: String = encoding.context("PostgreSQL names no encoding")?.try_get_by_index(0)?;
    // It would refuse some text only after the posting had its place in the journal.
    anyhow::ensure!(encoding == "UTF8", "the database's encoding is {encoding}; it must be UTF8");
    Ok(pool)
}

pub fn postgres_options(url: &Url, connections_max: u32, planner: Tuning) -> ConnectOptions {
    let mut options = options(url.as_str(), connections_max);
    options.map_sqlx_postgres_opts(move |postgres| {
        postgres.application_name("partida").options(EVERY_POSTGRES.iter().chain(planner).copied())
    });
    options.map_sqlx_postgres_pool_opts(|pool| {
        pool.after_connect(|connection, _| Box::pin(async { sqlx::query(FLUSH).execute(connection).await.map(drop) }))
    });
    options
}

fn options(url: &str, connections_max: u32) -> ConnectOptions {
    let mut options = ConnectOptions::new(url);
    options.max_connections(connections_max).acquire_timeout(PATIENCE).sqlx_logging(false);
    options.test_before_acquire_if_idle_for(TRUSTED_FOR);
    options
}

impl Database {
    /// Whether Partida's tables are there, of this release or of an earlier one.
    pub async fn has_tables(&self) -> anyhow::Result<bool> {
        let backend = self.reader.get_database_backend();
        let query = match backend {
            DbBackend::Postgres => "SELECT 1 WHERE to_regclass('journals') IS NOT NULL",
            _ => "SELECT 1 FROM sqlite_schema WHERE name = 'journals'",
        };
        Ok(self.reader.query_one_raw(Statement::from_string(backend, query)).await?.is_some())
    }
}

/// Names the database for an operator. A URL may have a password in several places, so it is never shown.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Embedded { folder } => {
                let file = folder.join(SQLITE_FILE);
                write!(out, "{}", std::path::absolute(&file).unwrap_or(file).display())
            }
            Self::Postgres { url, .. } => {
                // The settings have parsed this URL already.
                let options: PgConnectOptions = url.as_str().parse().map_err(|_| fmt::Error)?;
                let name = options.get_database().unwrap_or(options.get_username());
                match options.get_socket() {
                    Some(socket) => write!(out, "`{name}` on PostgreSQL at {}", socket.display()),
                    None => write!(out, "`{name}` on PostgreSQL at {}:{}", options.get_host(), options.get_port()),
                }
            }
        }
    }
}
