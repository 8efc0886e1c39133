//! Measures postings a second through the public API alone, so that it can be pointed at Midaz too.

mod ledger;

use std::time::Duration;

use anyhow::ensure;
use clap::{Args, value_parser};
use futures_util::future::try_join_all;
use hdrhistogram::Histogram;
use tokio::time::Instant;
use url::Url;

use self::ledger::{FUNDS, Ledger};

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
}

struct Tally {
    latencies_micros: Histogram<u64>,
    failures: u64,
    last_failure: Option<anyhow::Error>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let pairs = options.accounts / 2;
    eprintln!("Creating and funding {} accounts...", pairs * 2);
    let ledger = Ledger::create(&options.url, options.token.as_deref(), pairs).await?;

    eprintln!("Posting for {} s over {} connections...", options.duration, options.connections);
    let (start, payers) = (Instant::now(), if options.hot { 1 } else { pairs });
    let end = start + Duration::from_secs(options.duration);
    let clients = (0..options.connections).map(|_| post_until(&ledger, end, payers, options.legs - 1));
    let tally = try_join_all(clients).await?.into_iter().try_fold(Tally::new()?, Tally::merge)?;
    let (answered_in, posted) = (start.elapsed(), tally.latencies_micros.len());
    let lag = ledger.await_recorded(posted).await?;

    let millis = |quantile| tally.latencies_micros.value_at_quantile(quantile) as f64 / 1000.0;
    let rate = |time: Duration| posted as f64 / time.as_secs_f64();
    println!("{posted} postings, {} failed", tally.failures);
    println!("{:.0} postings/s answered, {:.0} postings/s recorded", rate(answered_in), rate(answered_in + lag));
    println!("latency p50 {:.2} ms, p99 {:.2} ms", millis(0.5), millis(0.99));

    let (left, received) = (ledger.total("payer").await?, ledger.total("payee").await?);
    let (expected, in_doubt) = (posted * u64::from(options.legs - 1), tally.failures * u64::from(options.legs - 1));
    ensure!(
        left + received == FUNDS * u64::from(pairs),
        "the balances are wrong: payers have {left} and payees {received}"
    );
    ensure!(
        (expected..=expected + in_doubt).contains(&received),
        "the balances are wrong: payees have {received}, not {expected}"
    );
    println!("The balances are right.");
    tally.last_failure.map_or(Ok(()), |error| Err(error.context("some postings failed; the last")))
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
