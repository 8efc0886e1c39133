//! The command line.

mod bench;
mod quarantine;
mod serve;
mod verify;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::ensure;
use clap::{Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use uuid::Uuid;

use crate::broker::Broker;
use crate::journal::live::{self, Live};
use crate::journal::{Journals, epoch};
use crate::settings::{self, Settings};
use crate::store::{Database, Location, Lock};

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
    /// Bring the database's schema up to date, which serving also does
    Migrate,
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
        Command::Migrate => migrate(&load()?).await,
        Command::Verify { ledger } => {
            let settings = load()?;
            verify::run(&*journals(&settings, existing(&settings).await?, None)?, ledger).await
        }
        Command::Reopen { ledger_id } => {
            let reason = epoch::accept_loss(&existing(&load()?).await?.writer, ledger_id).await?;
            print(format!("Ledger {ledger_id} goes on from what its database has. It had halted because {reason}.\n"))
        }
        Command::Quarantine(command) => quarantine::run(&existing(&load()?).await?, command).await,
        Command::Bench(options) => bench::run(options).await,
        Command::Openapi => print(crate::api::contract()),
        Command::Settings => print(settings::example()),
    }
}

/// Reads the settings and starts the log.
fn load() -> anyhow::Result<Settings> {
    let settings = Settings::load()?;
    let level = settings.server.log_level()?;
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

async fn migrate(settings: &Settings) -> anyhow::Result<()> {
    let location = settings.database.location()?;
    let _lock = if settings.database.is_postgres() { None } else { Some(Lock::take(&location, false).await?) };
    Database::connect(location).await?.migrate().await?;
    println!("The database is up to date.");
    Ok(())
}

/// For commands that work beside a server. A mistyped folder must not look like an empty, healthy installation.
async fn existing(settings: &Settings) -> anyhow::Result<Database> {
    let location = settings.database.location()?;
    if let Location::Embedded { folder } = &location {
        ensure!(
            folder.join(crate::store::SQLITE_FILE).exists(),
            "DATA_DIR: there is no database in {}",
            folder.display()
        );
    }
    Database::connect(location).await
}

fn journals(settings: &Settings, db: Database, broker: Option<Arc<Broker>>) -> anyhow::Result<Arc<Journals>> {
    let limits = settings.server.limits();
    let live: Box<dyn Live> = match settings.redis.address()? {
        Some(address) => Box::new(live::Redis::new(address, limits.idle)?),
        None => Box::new(live::Memory::default()),
    };
    Ok(Journals::start(db, live, broker, limits))
}
