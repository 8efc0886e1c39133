//! Refuses, with the reason, a PostgreSQL on which Partida cannot work.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::time::Instant;

use anyhow::{Context, ensure};
use backon::Retryable;
use sea_orm::sqlx::{self, Connection, PgConnection, Row};
use url::Url;

use super::setup::{self, Setup};
use super::{Purpose, STATEMENT_TIMEOUT};

pub async fn check(url: &Url, setup: Setup) -> anyhow::Result<()> {
    let check = async {
        let mut pair = [connect(url, setup.purpose).await?, connect(url, setup.purpose).await?];
        // This comes first, since behind such a pooler our settings and locks would stay in other clients' sessions.
        ensure!(
            have_own_sessions(&mut pair).await?,
            "its pooler shares sessions between transactions, so settings and locks would be lost. \
             Use session pooling (pool_mode = session), or connect directly"
        );
        let [mut connection, other] = pair;
        other.close().await?;
        setup.apply(&mut connection).await?;
        let query = "SELECT current_setting('server_encoding'), current_setting('fsync')::boolean";
        let (encoding, syncs): (String, bool) = sqlx::query_as(query).fetch_one(&mut connection).await?;
        // It would refuse some text only after the posting had its place in the journal.
        ensure!(encoding == "UTF8", "the database's encoding is {encoding}; it must be UTF8");
        if !syncs {
            tracing::warn!("PostgreSQL has fsync = off, so a power loss can destroy the books");
        }
        Ok(connection.close().await?)
    };
    tokio::time::timeout(STATEMENT_TIMEOUT * 2, check).await.context("it does not answer")?
}

/// A command waits a little for a database that is starting. A server is restarted by whatever runs it.
async fn connect(url: &Url, purpose: Purpose) -> sqlx::Result<PgConnection> {
    let began = Instant::now();
    let is_starting = |error: &sqlx::Error| match error {
        sqlx::Error::Io(error) => error.kind() == ErrorKind::ConnectionRefused,
        sqlx::Error::Database(error) => error.is_transient_in_connect_phase(),
        _ => false,
    };
    let should_wait =
        |error: &_| purpose == Purpose::Command && is_starting(error) && began.elapsed() < STATEMENT_TIMEOUT;
    (|| setup::connect_bare(url)).retry(crate::retry::backoff(10, 1000)).when(should_wait).await
}

/// Whether each connection stays with one server process, which the other never gets. The order is uneven, so that
/// a pooler shows whether it hands out the latest free session or each in turn.
async fn have_own_sessions(pair: &mut [PgConnection; 2]) -> sqlx::Result<bool> {
    let mut processes = [HashSet::<i32>::new(), HashSet::new()];
    for which in [0, 1, 1, 0, 0, 1] {
        // Unprepared, since a prepared statement would be lost too.
        let row = sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(&mut pair[which]).await?;
        processes[which].insert(row.try_get(0)?);
    }
    let [first, second] = processes;
    Ok(first.len() == 1 && second.len() == 1 && first != second)
}
