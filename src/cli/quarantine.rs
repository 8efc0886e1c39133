//! `partida quarantine`.

use std::io::Write;

use anyhow::Context;
use clap::Subcommand;
use futures_util::future::try_join_all;
use sea_orm::{EntityTrait, QueryOrder, QuerySelect};
use uuid::Uuid;

use super::json::printable_json;
use crate::recording::message::Message;
use crate::store::Database;
use crate::store::tables::quarantine::{Column, Entity};
use crate::terminal::printable;
use crate::values::Time;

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
    let or_dash = |id: Option<Uuid>| id.map_or("-".into(), |id| id.to_string());
    match command {
        Command::List => {
            let columns = [Column::Id, Column::CreatedAt, Column::TenantId, Column::LedgerId, Column::Reason];
            for db in databases {
                let select = Entity::find().select_only().columns(columns).order_by_asc(Column::CreatedAt);
                let rows: Vec<(Uuid, Time, String, _, String)> = select.into_tuple().all(&db.reader).await?;
                for (id, time, tenant, ledger, reason) in rows {
                    writeln!(out, "{id}\t{time}\t{tenant}\t{}\t{}", or_dash(ledger), printable(&reason))?;
                }
            }
        }
        Command::Show { id, raw } => {
            let found = try_join_all(databases.iter().map(|db| Entity::find_by_id(id).one(&db.reader))).await?;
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
