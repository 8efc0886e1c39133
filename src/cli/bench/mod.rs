//! Measures postings a second through the public API alone, so that but for `--tenants` it can be pointed at Midaz too.

mod ledger;

use std::time::Duration;

use anyhow::ensure;
use clap::{Args, value_parser};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use tokio::time::Instant;
use url::Url;

use self::ledger::{FUNDS, Ledger};
use crate::client::Api;

const SETUP_LEDGERS: usize = 8;
const RECORDING_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Args)]
pub struct Options {
    /// The server, such as http://127.0.0.1:3002
    #[arg(long)]
    url: Url,
    /// Requests in flight
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u32).range(1..=10_000))]
    connections: u32,
    /// Seconds of load
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u64).range(1..=3600))]
    duration: u64,
    /// Half of them pay, and half are paid
    #[arg(long, default_value_t = 2000, value_parser = value_parser!(u32).range(2..=10_000_000))]
    accounts: u32,
    /// Every posting is paid by the same account
    #[arg(long)]
    hot: bool,
    /// In each posting: one payer, and the rest payees
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(2..=1000))]
    legs: u32,
    /// Sent as a bearer token
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Create this many tenants, which stay, and share the accounts and connections among them. Needs an admin's token
    #[arg(long, requires = "token", value_parser = value_parser!(u32).range(1..=10_000))]
    tenants: Option<u32>,
}

struct Tally {
    latencies_micros: Histogram<u64>,
    failures: u64,
    last_failure: Option<anyhow::Error>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let count = options.tenants.unwrap_or(1);
    let (api, pairs) = (Api::new(&options.url, options.token.as_deref())?, (options.accounts / count / 2).max(1));
    ensure!(options.connections >= count, "--connections must be at least --tenants");
    eprintln!("Creating and funding {} accounts...", count * pairs * 2);
    let create = async |_| {
        Ledger::create(if options.tenants.is_some() { api.new_tenant().await? } else { api.clone() }, pairs).await
    };
    let ledgers: Vec<_> = stream::iter(0..count).map(create).buffered(SETUP_LEDGERS).try_collect().await?;

    eprintln!("Posting for {} s over {} connections...", options.duration, options.connections);
    let (start, payers) = (Instant::now(), if options.hot { 1 } else { pairs });
    let end = start + Duration::from_secs(options.duration);
    let clients = ledgers
        .iter()
        .cycle()
        .take(options.connections as usize)
        .map(|ledger| post_until(ledger, end, payers, options.legs - 1));
    let tally = try_join_all(clients).await?.into_iter().try_fold(Tally::new()?, Tally::merge)?;
    let (answered_in, posted) = (start.elapsed(), tally.latencies_micros.len());
    let lag = await_recorded(&ledgers, posted + u64::from(count * pairs)).await?;

    let millis = |quantile| tally.latencies_micros.value_at_quantile(quantile) as f64 / 1000.0;
    let rate = |time: Duration| posted as f64 / time.as_secs_f64();
    println!("{posted} postings, {} failed", tally.failures);
    println!("{:.0} postings/s answered, {:.0} postings/s recorded", rate(answered_in), rate(answered_in + lag));
    println!("latency p50 {:.2} ms, p99 {:.2} ms", millis(0.5), millis(0.99));

    let (mut left, mut received) = (0, 0);
    for ledger in &ledgers {
        (left, received) = (left + ledger.total("payer").await?, received + ledger.total("payee").await?);
    }
    let (expected, in_doubt) = (posted * u64::from(options.legs - 1), tally.failures * u64::from(options.legs - 1));
    ensure!(
        left + received == FUNDS * u64::from(count * pairs),
        "the balances are wrong: payers have {left} and payees {received}"
    );
    ensure!(
        (expected..=expected + in_doubt).contains(&received),
        "the balances are wrong: payees have {received}, not {expected}"
    );
    println!("The balances are right.");
    tally.last_failure.map_or(Ok(()), |error| Err(error.context("some postings failed; the last")))
}

/// How long it takes until the ledgers count this many transactions.
async fn await_recorded(ledgers: &[Ledger], expected: u64) -> anyhow::Result<Duration> {
    let start = Instant::now();
    loop {
        let (waited, counts) =
            (start.elapsed(), stream::iter(ledgers).map(Ledger::count).buffer_unordered(SETUP_LEDGERS));
        let count: u64 = counts.try_collect::<Vec<_>>().await?.iter().sum();
        if count >= expected {
            return Ok(waited);
        }
        ensure!(
            waited < RECORDING_PATIENCE,
            "only {count} of {expected} transactions were recorded after {waited:.0?}"
        );
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn post_until(ledger: &Ledger, end: Instant, payers: u32, payees: u32) -> anyhow::Result<Tally> {
    let mut tally = Tally::new()?;
    while let Some(start) = Some(Instant::now()).filter(|now| *now < end) {
        match ledger.pay(fastrand::u32(..payers), payees).await {
            Ok(()) => tally.latencies_micros.record(start.elapsed().as_micros() as u64)?,
            Err(error) => {
                (tally.failures, tally.last_failure) = (tally.failures + 1, Some(error));
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    }
    Ok(tally)
}

impl Tally {
    fn new() -> anyhow::Result<Self> {
        Ok(Self { latencies_micros: Histogram::new(2)?, failures: 0, last_failure: None })
    }

    fn merge(mut self, other: Self) -> anyhow::Result<Self> {
        self.latencies_micros.add(other.latencies_micros)?;
        Ok(Self {
            failures: self.failures + other.failures,
            last_failure: other.last_failure.or(self.last_failure),
            ..self
        })
    }
}
