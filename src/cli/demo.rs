//! Fills a new ledger with a month in the life of a small marketplace, through the API.

use std::io;
use std::time::Duration;

use anyhow::Context;
use backon::{ConstantBuilder, Retryable};
use chrono::{Datelike, Days, NaiveDate, TimeDelta, Weekday};
use clap::Args;
use fastrand::Rng;
use serde_json::{Value, json};
use url::Url;

use crate::client::Api;
use crate::values::{Time, currency};

const DAYS: u64 = 30;
const CUSTOMERS: usize = 12;
const SELLERS: [(&str, &str); 4] = [
    ("@seller:coffee", "Coffee roastery"),
    ("@seller:books", "Bookshop"),
    ("@seller:bikes", "Bicycle workshop"),
    ("@seller:flowers", "Flower stall"),
];
const EXTERNAL: &str = "@external/USD";
const FEES: &str = "@revenue:fees";
const FEE_PERCENT: u64 = 4;
const TOP_UP_CENTS: u64 = 25_000;
/// Five seconds in all, for a server that is just starting.
const CONNECT_RETRIES: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(50);

#[derive(Args)]
pub struct Options {
    /// A running server
    #[arg(long, default_value = "http://127.0.0.1:3002")]
    url: Url,
    /// Sent as a bearer token
    #[arg(long, env = "LEDGER_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let api = Api::new(&options.url, options.token.as_deref())?;
    let new_organization = json!({"legalName": "Demo Marketplace", "legalDocument": "demo"});
    let create_organization = || api.create("organizations", &new_organization);
    let organization = create_organization
        .retry(CONNECT_RETRIES)
        .when(is_connection_refused)
        .await
        .with_context(|| format!("this needs a running `partida` at --url {}", options.url))?;
    let ledgers = format!("organizations/{organization}/ledgers");
    let path = format!("{ledgers}/{}", api.create(&ledgers, &json!({"name": "Payments"})).await?);
    let ledger = api.under(&path);

    let dollar = json!({"name": "US dollar", "type": "currency", "code": "USD", "scale": currency::decimals("USD")});
    ledger.create("assets", &dollar).await?;
    let sellers = SELLERS.map(|(alias, name)| (alias.into(), name.into(), "seller"));
    let customers = (0..CUSTOMERS).map(|index| (customer(index), format!("Wallet {}", 1001 + index), "wallet"));
    let fees = (FEES.into(), "Fee income".into(), "revenue");
    for (alias, name, kind) in [fees].into_iter().chain(sellers).chain(customers) {
        ledger.create("accounts", &json!({"alias": alias, "name": name, "type": kind, "assetCode": "USD"})).await?;
    }

    let mut market =
        Market { rng: Rng::with_seed(1494), wallets: [0; _], owed: [0; _], orders: 1000, past: Vec::new() };
    let today = Time::now().0.date_naive();
    (1..=DAYS).rev().for_each(|ago| market.trade(today - Days::new(ago)));
    let [refunded, captured, cancelled, open @ ..] = [0, 1, 2, 0, 0, 3].map(|seller| market.order(seller, None));
    ledger.post("transactions/batch", json!({"atomic": true, "transactions": market.past}).to_string()).await?;

    // Holds and refunds cannot be dated, so they happen now.
    let mut steps = vec![
        (refunded, false, Some(("revert", json!({"amount": "5"})))),
        (captured, true, Some(("commit", json!({"amount": "10"})))),
        (cancelled, true, Some(("cancel", json!({})))),
    ];
    steps.extend(open.map(|order| (order, true, None)));
    for (mut order, is_hold, sequel) in steps {
        order["pending"] = is_hold.into();
        let id = ledger.create("transactions/json", &order).await?;
        if let Some((action, body)) = sequel {
            ledger.create(&format!("transactions/{id}/{action}"), &body).await?;
        }
    }
    println!("The demo ledger is at {}{}/{path}", options.url.as_str().trim_end_matches('/'), crate::console::PATH);
    Ok(())
}

/// A request whose connection was refused has not been sent, so it is safe to repeat.
fn is_connection_refused(error: &anyhow::Error) -> bool {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    io_errors.any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

/// Counts in cents, so that nobody spends more than they have.
struct Market {
    rng: Rng,
    wallets: [u64; CUSTOMERS],
    owed: [u64; SELLERS.len()],
    orders: u32,
    /// What is to be posted with a date.
    past: Vec<Value>,
}

impl Market {
    /// Weekends are busier, and on Fridays sellers are paid most of what they have earned.
    fn trade(&mut self, day: NaiveDate) {
        let mut now = day.and_time(Default::default()).and_utc() + TimeDelta::hours(7);
        let is_weekend = matches!(day.weekday(), Weekday::Sat | Weekday::Sun);
        let orders = self.rng.u32(7..12) + if is_weekend { 5 } else { 0 };
        for _ in 0..orders {
            now += TimeDelta::minutes(self.rng.i64(10..55));
            let seller = self.rng.usize(..SELLERS.len());
            let order = self.order(seller, Some(Time(now)));
            self.past.push(order);
        }
        if day.weekday() == Weekday::Fri {
            for ((alias, _), owed) in SELLERS.iter().zip(&mut self.owed) {
                let cents = *owed * 3 / 5;
                *owed -= cents;
                if cents > 0 {
                    self.past.push(transfer("Weekly payout", alias, &[(EXTERNAL, cents)], Some(Time(now))));
                }
            }
        }
    }

    /// The buyer tops up first, if need be.
    fn order(&mut self, seller: usize, at: Option<Time>) -> Value {
        let (buyer, cents) = (self.rng.usize(..CUSTOMERS), self.rng.u64(1_200..14_000) / 25 * 25);
        if self.wallets[buyer] < cents {
            self.wallets[buyer] += TOP_UP_CENTS;
            self.past.push(transfer("Card top-up", EXTERNAL, &[(&customer(buyer), TOP_UP_CENTS)], at));
        }
        let fee = cents * FEE_PERCENT / 100;
        self.wallets[buyer] -= cents;
        self.owed[seller] += cents - fee;
        self.orders += 1;
        let legs = [(SELLERS[seller].0, cents - fee), (FEES, fee)];
        let mut order = transfer(&format!("Order {}", self.orders), &customer(buyer), &legs, at);
        order["metadata"] = json!({"order": self.orders.to_string(), "channel": self.rng.choice(["web", "app"])});
        order
    }
}

fn customer(index: usize) -> String {
    format!("@customer:{}", 1001 + index)
}

fn transfer(description: &str, from: &str, to: &[(&str, u64)], at: Option<Time>) -> Value {
    let dollars = |cents: u64| format!("{}.{:02}", cents / 100, cents % 100);
    let amount = |cents| json!({"asset": "USD", "value": dollars(cents)});
    let leg = |&(alias, cents): &(&str, u64)| json!({"accountAlias": alias, "amount": amount(cents)});
    let total = to.iter().map(|(_, cents)| cents).sum();
    let (from, to) = ([leg(&(from, total))], Vec::from_iter(to.iter().map(leg)));
    let send = json!({"asset": "USD", "value": dollars(total), "source": {"from": from}, "distribute": {"to": to}});
    json!({"description": description, "transactionDate": at, "send": send})
}
