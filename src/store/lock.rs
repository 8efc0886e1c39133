//! Keeps a server that has its live state in memory alone with its data.
//!
//! Epochs keep the books right even without this lock, but two such servers would take ledgers from each other
//! without end. Replicas that share Redis take the lock together.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Context, bail};
use sea_orm::sqlx::{self, Connection, PgConnection};
use url::Url;

use super::connect::Tuning;
use super::setup::Setup;
use super::{Location, Purpose, STATEMENT_TIMEOUT, files, with_timeout};

const KEY: i64 = i64::from_be_bytes(*b"partidaS");
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const TAKEN: &str =
    "another server is using this database. Only replicas that all have the same REDIS_URL can share one";

pub enum Lock {
    File { _locked: File },
    Advisory { connection: Box<PgConnection>, url: Url, is_shared: bool },
}

impl Lock {
    pub async fn take(location: &Location, is_shared: bool) -> anyhow::Result<Self> {
        match location {
            Location::Embedded { folder } => {
                let file = File::create(files::private_file(folder, "partida.lock")?);
                let file = file.with_context(|| format!("DATA_DIR: cannot write to {}", folder.display()))?;
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) => bail!("another server is using {}", folder.display()),
                    result => Ok(result.map(|()| Self::File { _locked: file })?),
                }
            }
            Location::Postgres { url, .. } => {
                let locked = tokio::time::timeout(STATEMENT_TIMEOUT * 2, advisory(url, is_shared)).await;
                let locked = locked.context("PostgreSQL does not answer")?.context("cannot connect to PostgreSQL")?;
                Ok(Self::Advisory { connection: locked.context(TAKEN)?, url: url.clone(), is_shared })
            }
        }
    }

    /// Holds the lock, and takes it again after the database was away. Ends only if another server got there first.
    pub async fn keep(&mut self) -> anyhow::Error {
        let Self::Advisory { connection, url, is_shared } = self else { return std::future::pending().await };
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            // No timeout: a paused database still holds the lock for this connection.
            if connection.ping().await.is_err() {
                match with_timeout(advisory(url, *is_shared)).await {
                    Ok(Some(locked)) => *connection = locked,
                    Ok(None) => return anyhow::anyhow!(TAKEN),
                    Err(error) => tracing::debug!(%error, "cannot take the server's lock again yet"),
                }
            }
        }
    }
}

async fn advisory(url: &Url, is_shared: bool) -> sqlx::Result<Option<Box<PgConnection>>> {
    const LOCK_NOT_AVAILABLE: &str = "55P03";
    // The wait lets PostgreSQL notice a server that was just killed; the keepalives, one whose machine is gone.
    const SETTINGS: Tuning = &[
        ("lock_timeout", "2s"),
        ("tcp_keepalives_idle", "5"),
        ("tcp_keepalives_interval", "2"),
        ("tcp_keepalives_count", "3"),
    ];
    let mut connection = Setup { purpose: Purpose::Serving, tuning: SETTINGS }.connect(url).await?;
    let lock = if is_shared { "SELECT pg_advisory_lock_shared($1)" } else { "SELECT pg_advisory_lock($1)" };
    match sqlx::query(lock).bind(KEY).execute(&mut connection).await {
        Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(LOCK_NOT_AVAILABLE) => Ok(None),
        result => result.map(|_| Some(Box::new(connection))),
    }
}
