//! The command line.

mod archive;
mod bench;
mod copy;
mod databases;
mod demo;
mod json;
mod ledger;
mod listener;
mod peer;
mod quarantine;
mod reconcile;
mod response_body;
mod serve;
mod tenant;
mod verify;

use std::io::Write;
use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{Parser, Subcommand};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime::Builder;

use crate::journal::epoch;
use crate::outbox::expected_destinations;
use crate::settings::{self, Settings};
use crate::terminal::printable;
use crate::{import, telemetry};

/// It is kept so that the last traces can be sent at the exit.
static TRACE_EXPORTER: OnceLock<SdkTracerProvider> = OnceLock::new();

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
    /// Only deliver events, beside servers that have FORWARDER_ENABLED=false
    Forward,
    /// Stop keeping events for RabbitMQ, once no process has RABBITMQ_URL any more
    ForgetBroker,
    /// Create the main database or bring every database's schema up to date, which serving also does
    Migrate,
    /// Manage tenants and their clients, also while the server runs
    Tenant(tenant::Options),
    /// Check the books against themselves, also while they are being served
    Verify(verify::Options),
    /// Write a whole ledger to a file, also while it is being served
    Export(archive::Export),
    /// Bring data in from a file
    #[command(subcommand)]
    Import(Import),
    /// Store a bank's statement, match its lines with an account's operations, and prove its balance
    Reconcile(reconcile::Options),
    /// Let a halted ledger go on from what its database has, accepting the loss
    Reopen(ledger::Selector),
    /// Say what a copy of a database is for, if it shares Redis or RabbitMQ with the original
    #[command(subcommand)]
    Copy(copy::Command),
    /// Look at messages from the queue that could not be recorded
    #[command(subcommand)]
    Quarantine(quarantine::Command),
    /// Fill a new ledger on a running server with a month to look at, and print its link
    Demo(demo::Options),
    /// Measure a server that speaks the Midaz API, in a ledger made for the purpose
    Bench(bench::Options),
    /// Print the API's OpenAPI document
    Openapi,
    /// Print every setting with its default, as a .env file
    Settings,
}

#[derive(Subcommand)]
enum Import {
    /// Accounts, from a CSV or XLSX file with the columns alias, asset and type
    Accounts(import::Options),
    /// Transfers, from a CSV or XLSX file with the columns from, to, amount and asset
    Postings {
        #[command(flatten)]
        options: import::Options,
        #[command(flatten)]
        posting_options: import::PostingOptions,
    },
    /// A whole ledger that `partida export` wrote
    Ledger(archive::Import),
}

pub fn main() -> ExitCode {
    let command = Arguments::parse().command.unwrap_or(Command::Serve);
    match run_to_completion(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("partida: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

/// Sets the process up, and runs the command on a runtime of its own.
fn run_to_completion(command: Command) -> anyhow::Result<()> {
    settings::read_env_file()?;
    #[allow(deprecated, reason = "sea-orm brings ring, and one TLS provider is enough")]
    rustls::crypto::ring::default_provider().install_default().ok();
    // A benchmark often shares its cores with the server, and takes least of them on one thread.
    let is_bench = matches!(command, Command::Bench(_));
    let mut runtime = if is_bench { Builder::new_current_thread() } else { Builder::new_multi_thread() };
    let result = runtime.enable_all().build()?.block_on(run(command));
    if let Some(exporter) = TRACE_EXPORTER.get() {
        exporter.shutdown().ok();
    }
    result
}

async fn run(command: Command) -> anyhow::Result<()> {
    let print = |text: String| Ok(std::io::stdout().write_all(text.as_bytes())?);
    match command {
        Command::Serve => serve::run(start_up()?).await,
        Command::Forward => serve::forward(start_up()?).await,
        Command::ForgetBroker => forget_broker(&start_up()?).await,
        Command::Migrate => databases::migrate_all(&start_up()?).await,
        Command::Tenant(options) => tenant::run(&start_up()?, options).await,
        Command::Verify(options) => verify::run(&start_up()?, options).await,
        Command::Export(options) => archive::export(&start_up()?, options).await,
        Command::Import(Import::Accounts(options)) => import::accounts(options).await,
        Command::Import(Import::Postings { options, posting_options }) => {
            import::postings(options, posting_options).await
        }
        Command::Import(Import::Ledger(options)) => archive::import(&start_up()?, options).await,
        Command::Reconcile(options) => reconcile::run(options).await,
        Command::Reopen(selector) => {
            let db = selector.database(&start_up()?).await?;
            let ledger_id = selector.ledger_id;
            let reason = printable(&epoch::accept_loss(&db.writer, ledger_id).await?);
            print(format!("Ledger {ledger_id} goes on from what its database has. It had halted because {reason}.\n"))
        }
        Command::Copy(command) => copy::run(&start_up()?, command).await,
        Command::Quarantine(command) => quarantine::run(&databases::all(&start_up()?).await?, command).await,
        Command::Demo(options) => demo::run(options).await,
        Command::Bench(options) => bench::run(options).await,
        Command::Openapi => print(crate::api::contract()),
        Command::Settings => print(settings::example()),
    }
}

async fn forget_broker(settings: &Settings) -> anyhow::Result<()> {
    for db in databases::all(settings).await? {
        expected_destinations::forget_broker(&db).await?;
    }
    println!("Events no longer wait for RabbitMQ.");
    Ok(())
}

/// Reads the settings and starts the log.
fn start_up() -> anyhow::Result<Settings> {
    let settings = Settings::load()?;
    if let Some(exporter) = telemetry::start(settings.telemetry.log()?)? {
        TRACE_EXPORTER.get_or_init(|| exporter);
    }
    Ok(settings)
}

#[cfg(test)]
#[test]
fn the_commands_are_well_formed() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}
