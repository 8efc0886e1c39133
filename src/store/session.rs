//! A connection that one worker has to itself, for the few statements that run for every batch.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use sea_orm::sqlx::postgres::PgArguments;
use sea_orm::sqlx::{self, AssertSqlSafe, Executor, IntoArguments, PgConnection, Postgres};
use sea_orm::{
    ConnectOptions, ConnectionTrait, DatabaseConnection, DbBackend, DbErr, ExecResult, QueryResult, RuntimeErr,
    Statement, Values,
};
use sea_query_sqlx::SqlxValues;
use tokio::sync::Mutex;

use super::setup::commit_durably;

/// A connection that has rested for longer is checked before it is used.
pub(super) const TRUSTED_FOR: Duration = Duration::from_millis(250);
/// One that never rests is checked this often.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub enum Session {
    /// It is outside the pools, so that slow lists cannot starve postings, and because a pool pings after every use.
    Postgres(Box<DedicatedConnection>),
    Sqlite(DatabaseConnection),
}

pub struct DedicatedConnection {
    options: ConnectOptions,
    resting: Mutex<Option<(PgConnection, Instant)>>,
    checked_at: Mutex<Instant>,
}

impl DedicatedConnection {
    pub(super) fn new(options: ConnectOptions) -> Box<Self> {
        Box::new(Self { options, resting: Mutex::default(), checked_at: Mutex::new(Instant::now()) })
    }

    /// A connection that is not handed to [`DedicatedConnection::keep`] is replaced: it may be waiting on a server that
    /// is gone.
    pub async fn take(&self) -> Result<PgConnection, DbErr> {
        let resting = self.resting.lock().await.take();
        if let Some((mut connection, since)) = resting
            && self.is_usable(&mut connection, since).await
        {
            return Ok(connection);
        }
        let pool = Box::pin(sea_orm::Database::connect(self.options.clone())).await?;
        Ok(Box::pin(pool.get_postgres_connection_pool().acquire()).await.map_err(failed)?.detach())
    }

    async fn is_usable(&self, connection: &mut PgConnection, used_at: Instant) -> bool {
        let mut checked_at = self.checked_at.lock().await;
        if used_at.elapsed() < TRUSTED_FOR && checked_at.elapsed() < CHECK_INTERVAL {
            return true;
        }
        *checked_at = Instant::now();
        commit_durably(connection).await.is_ok()
    }

    pub async fn keep(&self, connection: PgConnection) {
        *self.resting.lock().await = Some((connection, Instant::now()));
    }

    async fn execute(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        let mut connection = self.take().await?;
        let done = connection.execute(query(statement)).await.map_err(failed)?;
        self.keep(connection).await;
        Ok(done.into())
    }

    async fn fetch(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let mut connection = self.take().await?;
        let rows = connection.fetch_all(query(statement)).await.map_err(failed)?;
        self.keep(connection).await;
        Ok(rows.into_iter().map(Into::into).collect())
    }
}

#[async_trait]
impl ConnectionTrait for Session {
    fn get_database_backend(&self) -> DbBackend {
        match self {
            Self::Postgres(_) => DbBackend::Postgres,
            Self::Sqlite(_) => DbBackend::Sqlite,
        }
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        match self {
            Self::Postgres(dedicated) => dedicated.execute(statement).await,
            Self::Sqlite(shared) => shared.execute_raw(statement).await,
        }
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.execute_raw(Statement::from_string(self.get_database_backend(), sql)).await
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        Ok(self.query_all_raw(statement).await?.into_iter().next())
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        match self {
            Self::Postgres(dedicated) => dedicated.fetch(statement).await,
            Self::Sqlite(shared) => shared.query_all_raw(statement).await,
        }
    }
}

fn query(Statement { sql, values, .. }: Statement) -> sqlx::query::Query<'static, Postgres, PgArguments> {
    let values = SqlxValues(values.unwrap_or(Values(Vec::new())));
    sqlx::query_with(AssertSqlSafe(sql), IntoArguments::<Postgres>::into_arguments(values))
}

fn failed(error: sqlx::Error) -> DbErr {
    DbErr::Query(RuntimeErr::SqlxError(error.into()))
}
