//! `partida copy`: lets an operator say what a copy of a database is for.

use anyhow::ensure;
use clap::Subcommand;

use super::databases;
use crate::outbox::disabling;
use crate::settings::Settings;
use crate::store::installation::Installation;

#[derive(Clone, Copy, Subcommand)]
pub enum Command {
    /// It replaces the original, whose servers are stopped, and takes over that one's queue and its state in Redis
    Resume,
    /// It runs beside the original, with a queue and Redis keys of its own, and its webhooks disabled
    Separate,
}

pub async fn run(settings: &Settings, command: Command) -> anyhow::Result<()> {
    let services = settings.services()?;
    let mut is_any_copy = false;
    for db in databases::all(settings).await? {
        let db = databases::migrated(db).await?;
        let installation = Installation::of(&db).await?;
        if services.needs_operator_decision(&db, &installation).await? {
            is_any_copy = true;
            match command {
                Command::Resume => installation.resume(&db).await?,
                Command::Separate => {
                    disabling::disable_all(&db, "it is the webhook of the installation that this one was copied from")
                        .await?;
                    installation.separate(&db).await?;
                }
            }
        }
    }
    ensure!(is_any_copy, "no database of this installation is a copy, so there is nothing to decide");
    match command {
        Command::Resume => println!("The copy has taken the original's place."),
        Command::Separate => println!("The copy is an installation of its own."),
    }
    Ok(())
}
