//! Turns runs of entries into rows, and hands those to the database's own dialect.

use std::sync::Arc;

use async_trait::async_trait;
use sea_orm::{ConnectionTrait, DatabaseTransaction, EntityTrait, QueryFilter};

use super::rows::Rows;
use super::{EntryRun, IfLocked, NewHead, RunWriter, plain, postgres};
use crate::error::Result;
use crate::store::sql::any_of;
use crate::store::tables::{LedgerNumber, journal};
use crate::store::{self, CommitNotifier, Database, JournalRow, Readiness, Session, with_timeout};

pub struct SqlWriter {
    /// It is told of every ledger whose head may have moved.
    commits: CommitNotifier,
    readiness: Arc<Readiness>,
    session: Session,
    statement_rows_max: usize,
}

impl SqlWriter {
    pub fn new(db: &Database, statement_rows_max: usize) -> Self {
        Self {
            commits: db.commits.clone(),
            readiness: db.readiness.clone(),
            session: db.write_session(),
            statement_rows_max,
        }
    }

    /// Runs the statements in one database transaction.
    async fn execute(&self, statements: Vec<Rows>, if_locked: IfLocked) -> Result<Vec<NewHead>> {
        match &self.session {
            Session::Postgres(dedicated) => {
                let mut connection = with_timeout(dedicated.take()).await?;
                let new_heads = postgres::write(&mut connection, statements, if_locked).await?;
                dedicated.keep(connection).await;
                Ok(new_heads)
            }
            Session::Sqlite(writer) => {
                let transaction = store::begin(writer).await?;
                let new_heads = plain::write(&transaction, statements).await?;
                transaction.commit().await?;
                Ok(new_heads)
            }
        }
    }
}

#[async_trait]
impl RunWriter for SqlWriter {
    async fn write(&self, runs: &[&EntryRun], if_locked: IfLocked) -> Result<Vec<NewHead>> {
        let statements = Rows::of(runs.iter().copied(), self.statement_rows_max);
        let new_heads = self.readiness.note(self.execute(statements, if_locked).await)?;
        runs.iter().for_each(|run| self.commits.notify(run.ledger_id.into()));
        Ok(new_heads)
    }

    async fn journals(&self, ledgers: Vec<LedgerNumber>) -> Result<Vec<JournalRow>> {
        let named = any_of(self.session.get_database_backend(), journal::Column::Number, ledgers);
        with_timeout(journal::Entity::find().filter(named).all(&self.session)).await
    }
}

/// For a transaction that has locked the run's journal, and has found the run to follow its head.
pub async fn write_within(transaction: &DatabaseTransaction, run: EntryRun) -> Result<()> {
    with_timeout(plain::write(transaction, Rows::of([&run].into_iter(), usize::MAX))).await.map(drop)
}
