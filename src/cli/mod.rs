//! The command line.

mod bench;
mod databases;
mod quarantine;
mod serve;
mod tenant;
mod verify;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use uuid::Uuid;

use crate::journal::epoch;
use crate::settings::{self, Settings};

/// A double-entry ledger service. Settings come from the environment or from .env.
#[derive(Parser)]
#[command(name = "partida", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the API (the default)
    Serve,
    /// Bring every database's schema up to date, which serving also does
    Migrate,
    /// Manage tenants and their clients, also while the server runs
    Tenant(tenant::Options),
    /// Check the books against themselves, also while they are being served
    Verify {
        /// Only this ledger
        #[arg(long, value_name = "ID")]
        ledger: Option<Uuid>,
    },
    /// Let a halted ledger go on from what its database has, accepting the loss
    Reopen { ledger_id: Uuid },
    /// Look at messages from the queue that could not be recorded
    #[command(subcommand)]
    Quarantine(quarantine::Command),
    /// Measure a server that speaks the Midaz API, in a ledger made for the purpose
    Bench(bench::Options),
    /// Print the API's OpenAPI document
    Openapi,
    /// Print every setting with its default, as a .env file
    Settings,
}

pub fn main() -> ExitCode {
    let command = Arguments::parse().command.unwrap_or(Command::Serve);
    let run = || {
        Settings::read_dotenv()?;
        #[allow(deprecated, reason = "sea-orm brings ring, and one TLS provider is enough")]
        rustls::crypto::ring::default_provider().install_default().ok();
        tokio::runtime::Runtime::new()?.block_on(run(command))
    };
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("partida: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    let print = |text: String| Ok(std::io::stdout().write_all(text.as_bytes())?);
    match command {
        Command::Serve => serve::run(load()?).await,
        Command::Migrate => databases::migrate_all(&load()?).await,
        Command::Tenant(options) => {
            let settings = load()?;
            let db = if options.creates() {
                databases::migrated(&settings).await?
            } else {
                databases::existing(&settings).await?
            };
            tenant::run(&db, &settings.wiring()?.secrets, options).await
        }
        Command::Verify { ledger } => verify::run(&load()?, ledger).await,
        Command::Reopen { ledger_id } => {
            let reason =
                epoch::accept_loss(&databases::of_ledger(&load()?, ledger_id).await?.writer, ledger_id).await?;
            print(format!("Ledger {ledger_id} goes on from what its database has. It had halted because {reason}.\n"))
        }
        Command::Quarantine(command) => quarantine::run(&databases::all(&load()?).await?, command).await,
        Command::Bench(options) => bench::run(options).await,
        Command::Openapi => print(crate::api::contract()),
        Command::Settings => print(settings::example()),
    }
}

/// Reads the settings and starts the log.
fn load() -> anyhow::Result<Settings> {
    let settings = Settings::load()?;
    let level = settings.log_level()?;
    // At finer levels other crates log statements with their values. lapin's errors are logged here with their
    // meaning, and sqlx would quote the parameters of a URL that it does not know, passwords too.
    let targets = Targets::new()
        .with_target("partida", level)
        .with_targets(["lapin", "sqlx_postgres::options"].map(|name| (name, LevelFilter::OFF)))
        .with_default(level.min(Level::WARN));
    let output =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(std::io::stderr().is_terminal());
    tracing_subscriber::registry().with(output.with_target(false)).with(targets).init();
    Ok(settings)
}

#[cfg(test)]
#[test]
fn the_commands_are_well_formed() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}
