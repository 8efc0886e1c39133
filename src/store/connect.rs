//! How each database is opened and tuned.

use std::fmt;
use std::path::Path;
use std::time::Instant;

use anyhow::Context;
use futures_util::TryFutureExt;
use sea_orm::sqlx::postgres::PgConnectOptions;
use sea_orm::sqlx::sqlite::{SqliteJournalMode, SqliteSynchronous};
use sea_orm::sqlx::{self, SqliteConnection};
use sea_orm::{ConnectOptions, ConnectionTrait, DatabaseConnection};
use url::Url;

use super::session::TRUSTED_FOR;
use super::setup::{self, Setup};
use super::{Location, SQLITE_FILE, STATEMENT_TIMEOUT, files, preflight};

pub type Tuning = &'static [(&'static str, &'static str)];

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

pub const GENERIC_PLANS: (&str, &str) = ("plan_cache_mode", "force_generic_plan");
pub const NO_TABLE_SCANS: (&str, &str) = ("enable_seqscan", "off");

/// For statements that only probe indexes, and take less time to run than to plan.
pub const PLAN_ONCE: Tuning = &[
    GENERIC_PLANS,
    NO_TABLE_SCANS,
    ("enable_bitmapscan", "off"),
    ("enable_hashjoin", "off"),
    ("enable_mergejoin", "off"),
    ("statement_timeout", "5s"),
];

/// How many steps of a statement SQLite takes between two looks at the clock.
const SQLITE_STEPS: i32 = 10_000;

pub fn sqlite_options(folder: &Path, connections_max: u32, pragmas: Tuning) -> ConnectOptions {
    let file = folder.join(SQLITE_FILE);
    let mut options = options("sqlite:", connections_max);
    options.map_sqlx_sqlite_opts(move |sqlite| {
        let sqlite = pragmas.iter().fold(sqlite, |sqlite, &(name, value)| sqlite.pragma(name, value));
        sqlite.filename(&file).journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full)
    });
    options
}

/// Creates the database if it is missing.
pub async fn sqlite_writer(folder: &Path) -> anyhow::Result<DatabaseConnection> {
    let file = files::private_file(folder, SQLITE_FILE)?;
    let writer = sea_orm::Database::connect(sqlite_options(folder, 1, SQLITE_WRITER)).await;
    let writer = writer.with_context(|| format!("cannot open {}", file.display()))?;
    // A large statement needs temporary files, and in a container this may be the only folder that can be written.
    if std::env::var_os("SQLITE_TMPDIR").is_none() {
        let folder = folder.to_string_lossy().replace('\'', "''");
        // It holds for the whole process. If the folder is read-only, SQLite keeps to the usual places.
        writer.execute_unprepared(&format!("PRAGMA temp_store_directory = '{folder}'")).await.ok();
    }
    Ok(writer)
}

/// Stops a statement whose caller has given up, as `statement_timeout` does on PostgreSQL.
pub fn limit_sqlite_statements(options: &mut ConnectOptions) {
    async fn start_clock(connection: &mut SqliteConnection) -> sqlx::Result<()> {
        let began = Instant::now();
        connection.lock_handle().await?.set_progress_handler(SQLITE_STEPS, move || began.elapsed() < STATEMENT_TIMEOUT);
        Ok(())
    }
    options.map_sqlx_sqlite_pool_opts(|pool| {
        pool.after_connect(|connection, _| Box::pin(start_clock(connection)))
            .before_acquire(|connection, _| Box::pin(start_clock(connection).map_ok(|()| true)))
    });
}

pub async fn postgres(url: &Url, connections_max: u32, setup: Setup) -> anyhow::Result<DatabaseConnection> {
    let connect = async {
        preflight::check(url, setup).await?;
        anyhow::Ok(sea_orm::Database::connect(postgres_options(url, connections_max, setup)).await?)
    };
    connect.await.context("cannot connect to PostgreSQL")
}

pub fn postgres_options(url: &Url, connections_max: u32, setup: Setup) -> ConnectOptions {
    let mut options = options(url.as_str(), connections_max);
    options.map_sqlx_postgres_opts(setup::login);
    options.map_sqlx_postgres_pool_opts(move |pool| {
        pool.after_connect(move |connection, _| Box::pin(setup.apply(connection))).before_acquire(
            |connection, state| {
                Box::pin(
                    async move { Ok(state.idle_for < TRUSTED_FOR || setup::commit_durably(connection).await.is_ok()) },
                )
            },
        )
    });
    options
}

fn options(url: &str, connections_max: u32) -> ConnectOptions {
    let mut options = ConnectOptions::new(url);
    options.max_connections(connections_max).acquire_timeout(STATEMENT_TIMEOUT).sqlx_logging(false);
    options.test_before_acquire(false);
    options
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
