//! `partida quarantine`: shows the messages from the queue that could not be recorded.

use std::io::Write;

use anyhow::Context;
use clap::Subcommand;
use futures_util::future::try_join_all;
use uuid::Uuid;

use super::json::printable_json;
use crate::ids::LedgerId;
use crate::journal::queue::message::Message;
use crate::journal::queue::quarantine::{self, Summary};
use crate::store::Database;
use crate::terminal::printable;

#[derive(Subcommand)]
pub enum Command {
    /// One line for each message: id, time, tenant, ledger, reason
    List,
    /// One message, with its body as JSON if it can be decoded
    Show {
        id: Uuid,
        /// Write only the body, byte for byte
        #[arg(long)]
        raw: bool,
    },
}

pub async fn run(databases: &[Database], command: Command) -> anyhow::Result<()> {
    let mut out = std::io::stdout();
    let or_dash = |id: Option<LedgerId>| id.map_or("-".into(), |id| id.to_string());
    match command {
        Command::List => {
            for db in databases {
                for Summary { id, created_at, tenant_id, ledger_id, reason } in quarantine::list(db).await? {
                    writeln!(out, "{id}\t{created_at}\t{tenant_id}\t{}\t{}", or_dash(ledger_id), printable(&reason))?;
                }
            }
        }
        Command::Show { id, raw } => {
            let found = try_join_all(databases.iter().map(|db| quarantine::find(db, id))).await?;
            let row =
                found.into_iter().flatten().next().with_context(|| format!("the quarantine has no message {id}"))?;
            if raw {
                return Ok(out.write_all(&row.body)?);
            }
            let ledger = or_dash(row.ledger_id);
            writeln!(out, "id: {id}\ntime: {}\nledger: {ledger}\nreason: {}", row.created_at, printable(&row.reason))?;
            match Message::unpack(&row.body) {
                Ok(message) => writeln!(out, "entries: {}", printable_json(&message.entries)?)?,
                Err(_) => writeln!(out, "body: {}", row.body.escape_ascii())?,
            }
        }
    }
    Ok(())
}
