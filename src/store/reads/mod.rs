//! Lets concurrent requests share the statements that they read with.
//!
//! A statement that probes an index costs far less to run than to plan, send and wait for. So on PostgreSQL, statements
//! that differ only in their values wait in a [`queue`], and are [`merged`] into one that was planned once. A caller
//! writes its query as for any connection, and gets its own rows, in their order, as of a moment after its call.

mod merged;
mod queue;

use std::sync::Arc;

use async_trait::async_trait;
use sea_orm::{ConnectionTrait, DatabaseConnection, DbBackend, DbErr, ExecResult, QueryResult, Statement};

pub(super) use self::queue::Queue;
use super::Database;
use crate::memory::usage;

/// A connection to read with, whose statements may be shared.
pub struct Reads {
    /// It runs the statements that are not shared.
    pool: DatabaseConnection,
    queue: Option<Arc<Queue>>,
    tenant_id: Option<Arc<str>>,
}

impl Database {
    /// Only for statements that probe an index whatever the planner believes, and that return nearly every row that
    /// they visit. What a shared statement returns is limited, but one that scanned would delay other tenants.
    pub fn shared_reads(&self) -> Reads {
        Reads { pool: self.point_reads.clone(), queue: self.read_queue.clone(), tenant_id: None }
    }

    /// For any statement.
    pub fn unshared_reads(&self) -> Reads {
        Reads { pool: self.reader.clone(), queue: None, tenant_id: None }
    }
}

impl Reads {
    /// Names the tenant that is to read by itself if its rows turn out to be large.
    pub fn of_tenant(self, id: &str) -> Self {
        Self { tenant_id: Some(id.into()), ..self }
    }
}

#[async_trait]
impl ConnectionTrait for Reads {
    fn get_database_backend(&self) -> DbBackend {
        self.pool.get_database_backend()
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        self.pool.execute_raw(statement).await
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        self.pool.execute_unprepared(sql).await
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        Ok(self.query_all_raw(statement).await?.into_iter().next())
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let statement = Arc::new(statement);
        if let Some(queue) = self.queue.as_ref().filter(|_| !usage::is_large())
            && let Some(rows) = queue.ask(self.tenant_id.clone(), statement.clone()).await
        {
            return Ok(rows);
        }
        self.pool.query_all_raw(Arc::unwrap_or_clone(statement)).await
    }
}
