//! Measures a server through the public API alone, so that it can be pointed at Midaz too.

mod ledger;
mod load;
mod tally;

use std::time::Duration;

use anyhow::ensure;
use clap::{Args, value_parser};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::Instant;
use url::Url;

use self::ledger::{Ledger, Pattern};
use self::load::Load;
use self::tally::Tally;
use crate::client::Api;

/// This many ledgers are set up or polled at the same time.
const SETUP_LEDGERS: usize = 8;
const RECORDING_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct Options {
    /// The server, such as http://127.0.0.1:3002
    #[arg(long)]
    url: Url,
    /// What to measure. Several, with commas between, run one after another
    #[arg(long, value_delimiter = ',', default_value = "transfers")]
    load: Vec<Load>,
    /// Requests in flight
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(1..=10_000))]
    connections: u32,
    /// Seconds of each load
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=3600))]
    duration: u64,
    /// Half of them pay, and half are paid
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(2..=10_000_000))]
    accounts: u32,
    /// Transactions to post, in batches, before anything is measured
    #[arg(long, default_value_t = 0)]
    history: u32,
    #[command(flatten)]
    pattern: Pattern,
    /// Sent as a bearer token
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Create this many tenants, which stay, and share the accounts and connections among them. Needs an admin's token
    #[arg(long, requires = "token", value_parser = value_parser!(u32).range(1..=10_000))]
    tenants: Option<u32>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let ledgers = set_up(&options).await?;
    let mut last_failure = None;
    for &load in &options.load {
        eprintln!("Measuring {load} for {} s over {} connections...", options.duration, options.connections);
        if let Some(failure) = measure(load, &ledgers, &options).await? {
            last_failure = Some(failure);
        }
    }
    for ledger in &ledgers {
        ledger.check_balances().await?;
    }
    println!("The balances are right.");
    match last_failure {
        Some(error) => Err(error.context("some requests failed; the last")),
        None => Ok(()),
    }
}

/// Creates one ledger for each tenant, with its accounts and its history.
async fn set_up(options: &Options) -> anyhow::Result<Vec<Ledger>> {
    let api = Api::new(&options.url, options.token.as_deref())?;
    let count = options.tenants.unwrap_or(1);
    ensure!(options.connections >= count, "--connections must be at least --tenants");
    let pairs = (options.accounts / count / 2).max(1);
    eprintln!("Creating {} accounts and {} transactions...", count * pairs * 2, options.history);
    let create = async |_| {
        let api = if options.tenants.is_some() { api.new_tenant().await? } else { api.clone() };
        let ledger = Ledger::create(api, pairs, options.pattern).await?;
        ledger.post_history(options.history / count).await?;
        anyhow::Ok(ledger)
    };
    stream::iter(0..count).map(create).buffered(SETUP_LEDGERS).try_collect().await
}

/// Runs one load, prints its figures, and returns the last failure.
async fn measure(load: Load, ledgers: &[Ledger], options: &Options) -> anyhow::Result<Option<anyhow::Error>> {
    let prepared = stream::iter(ledgers).map(|ledger| load.prepare(ledger));
    let prepared: Vec<_> = prepared.buffered(SETUP_LEDGERS).try_collect().await?;
    await_recorded(ledgers).await?;

    let start = Instant::now();
    let end = start + Duration::from_secs(options.duration);
    let clients = prepared.iter().cycle().take(options.connections as usize);
    let tallies = try_join_all(clients.map(|prepared| Tally::until(end, || prepared.perform()))).await?;
    let answered_in = start.elapsed();
    let lag = await_recorded(ledgers).await?;
    try_join_all(prepared.iter().map(|prepared| prepared.finish())).await?;

    let tally = Tally::sum(tallies)?;
    let unit = load.unit();
    let rate = |time: Duration| tally.done as f64 / time.as_secs_f64();
    println!("{load}: {} {unit}, {} failed", tally.done, tally.failures);
    if load.posts() {
        println!("{:.0} {unit}/s answered, {:.0} {unit}/s recorded", rate(answered_in), rate(answered_in + lag));
    } else {
        println!("{:.0} {unit}/s", rate(answered_in));
    }
    println!("latency p50 {:.2} ms, p99 {:.2} ms", tally.millis_at(0.5), tally.millis_at(0.99));
    Ok(tally.last_failure)
}

/// Waits until the ledgers list every transaction that they have acknowledged, and returns how long that took.
async fn await_recorded(ledgers: &[Ledger]) -> anyhow::Result<Duration> {
    let start = Instant::now();
    loop {
        let waited = start.elapsed();
        let recorded = stream::iter(ledgers).map(Ledger::is_recorded).buffer_unordered(SETUP_LEDGERS);
        if recorded.try_all(async |is_recorded| is_recorded).await? {
            return Ok(waited);
        }
        ensure!(waited < RECORDING_TIMEOUT, "some transactions were still not recorded after {waited:.0?}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
