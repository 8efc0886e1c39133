//! Carries notifications of commits from servers that do not forward to the processes that do.
//!
//! A notification is sent after the commit. Inside the transaction, it would make PostgreSQL serialize such commits.

use std::time::Duration;

use sea_orm::sqlx::{self, postgres::PgListener};
use sea_orm::{ConnectionTrait, DbBackend, Statement};
use tokio::time::sleep;

use crate::error::Result;
use crate::ids::StreamId;
use crate::store::{Database, with_timeout};

const CHANNEL: &str = "partida_events";
/// The most stream ids in one notification, whose payload must be under 8,000 bytes.
const IDS_MAX: usize = 200;
const PAUSE: Duration = Duration::from_millis(5);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// SQLite has no notifications, so its one file is watched instead.
const SQLITE_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Passes this process's commits on, and never returns. The forwarder's poll makes up for a lost notification.
pub async fn send(db: Database) {
    while db.is_postgres() {
        let streams = Vec::from_iter(db.commits.notified().await);
        for chunk in streams.chunks(IDS_MAX) {
            let ids = Vec::from_iter(chunk.iter().map(StreamId::to_string)).join(" ");
            let notify = Statement::from_sql_and_values(
                DbBackend::Postgres,
                "SELECT pg_notify($1, $2)",
                [CHANNEL.into(), ids.into()],
            );
            with_timeout(db.writer.execute_raw(notify)).await.ok();
        }
        sleep(PAUSE).await;
    }
    std::future::pending().await
}

/// Tells this process's forwarder of other processes' commits. It never returns.
pub async fn receive(db: Database) {
    loop {
        let Err(error) = if db.is_postgres() { listen(&db).await } else { watch(&db).await };
        tracing::debug!(%error, "cannot listen for commits just now");
        sleep(RETRY_PAUSE).await;
    }
}

async fn listen(db: &Database) -> Result<std::convert::Infallible> {
    let mut listener = with_timeout(PgListener::connect_with(db.point_reads.get_postgres_connection_pool())).await?;
    with_timeout(listener.listen(CHANNEL)).await?;
    loop {
        let notification = listener.recv().await?;
        for stream in notification.payload().split(' ').flat_map(str::parse) {
            db.commits.notify(stream);
        }
    }
}

async fn watch(db: &Database) -> Result<std::convert::Infallible> {
    let mut connection = db.point_reads.get_sqlite_connection_pool().acquire().await?.detach();
    let mut seen = 0;
    loop {
        let version: i64 = sqlx::query_scalar("PRAGMA data_version").fetch_one(&mut connection).await?;
        if version != seen {
            seen = version;
            db.commits.notify(crate::store::CommitNotifier::EVERYTHING);
        }
        sleep(SQLITE_POLL_INTERVAL).await;
    }
}
