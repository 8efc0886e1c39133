//! The accounting of reports. Each report is made as of one head of the journal, which includes every posting that was
//! acknowledged before the report was asked for. `api/reports` reads the requests and writes the responses.

mod chart;
mod counterparty;
mod figures;
pub mod financial;
pub mod heading;
pub mod journal;
pub mod statement;
pub mod statement_line;
pub mod trial_balance;

use crate::error::{Error, Result};

/// Runs a read as a task of its own, so that a client that stops reading keeps no database connection and no slot.
pub async fn spawned<T: Send + 'static>(read: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(read).await.map_err(Error::internal)?
}
