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
const SELLERS: [Seller; 4] = [
    Seller { alias: "@seller:coffee", name: "Coffee roastery" },
    Seller { alias: "@seller:books", name: "Bookshop" },
    Seller { alias: "@seller:bikes", name: "Bicycle workshop" },
    Seller { alias: "@seller:flowers", name: "Flower stall" },
];
const EXTERNAL: &str = "@external/USD";
const FEES: &str = "@revenue:fees";
const FEE_PERCENT: u64 = 4;
const TOP_UP_CENTS: u64 = 25_000;
/// These retries wait five seconds in all for a server that is just starting.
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
    let ledger_id = api.create(&ledgers, &json!({"name": "Payments"})).await?;
    let path = format!("{ledgers}/{ledger_id}");
    let ledger = api.under(&path);
    create_accounts(&ledger).await?;
    post_transactions(&ledger).await?;
    println!("The demo ledger is at {}{}/{path}", options.url.as_str().trim_end_matches('/'), crate::console::PATH);
    Ok(())
}

async fn create_accounts(ledger: &Api) -> anyhow::Result<()> {
    let dollar = json!({"name": "US dollar", "type": "currency", "code": "USD", "scale": currency::decimals("USD")});
    ledger.create("assets", &dollar).await?;
    let create_account = async |alias: &str, name: &str, kind: &str| {
        ledger.create("accounts", &json!({"alias": alias, "name": name, "type": kind, "assetCode": "USD"})).await
    };
    create_account(FEES, "Fee income", "revenue").await?;
    for Seller { alias, name } in SELLERS {
        create_account(alias, name, "seller").await?;
    }
    for index in 0..CUSTOMERS {
        create_account(&customer(index), &format!("Wallet {}", 1001 + index), "wallet").await?;
    }
    Ok(())
}

async fn post_transactions(ledger: &Api) -> anyhow::Result<()> {
    let mut market =
        Market { rng: Rng::with_seed(1494), wallets: [0; _], owed: [0; _], orders: 1000, past: Vec::new() };
    let today = Time::now().0.date_naive();
    for days_ago in (1..=DAYS).rev() {
        market.trade(today - Days::new(days_ago));
    }
    // Today's orders are made before the batch is posted, because it must include the top-ups that they need.
    let [refunded, captured, cancelled, open @ ..] = [0, 1, 2, 0, 0, 3].map(|seller| market.order(seller, None));
    ledger.post("transactions/batch", json!({"atomic": true, "transactions": market.past}).to_string()).await?;

    // Holds and refunds cannot be dated, so they happen now.
    let post_payment = async |mut order: Value| {
        order["pending"] = false.into();
        ledger.create("transactions/json", &order).await
    };
    let post_hold = async |mut order: Value| {
        order["pending"] = true.into();
        ledger.create("transactions/json", &order).await
    };
    let id = post_payment(refunded).await?;
    ledger.create(&format!("transactions/{id}/revert"), &json!({"amount": "5"})).await?;
    let id = post_hold(captured).await?;
    ledger.create(&format!("transactions/{id}/commit"), &json!({"amount": "10"})).await?;
    let id = post_hold(cancelled).await?;
    ledger.create(&format!("transactions/{id}/cancel"), &json!({})).await?;
    for order in open {
        post_hold(order).await?;
    }
    Ok(())
}

/// A request whose connection was refused has not been sent, so it is safe to repeat.
fn is_connection_refused(error: &anyhow::Error) -> bool {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    io_errors.any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused)
}

struct Seller {
    alias: &'static str,
    name: &'static str,
}

struct Leg<'a> {
    alias: &'a str,
    cents: u64,
}

/// Makes up the marketplace's transactions. It tracks balances in cents, so that nobody spends more than they have.
struct Market {
    rng: Rng,
    wallets: [u64; CUSTOMERS],
    owed: [u64; SELLERS.len()],
    orders: u32,
    /// These transactions are posted first, in one batch.
    past: Vec<Value>,
}

impl Market {
    /// Makes one day's transactions. Weekends are busier, and on Fridays sellers get most of what they have earned.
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
            for (seller, owed) in SELLERS.iter().zip(&mut self.owed) {
                let cents = *owed * 3 / 5;
                *owed -= cents;
                if cents > 0 {
                    let payout = [Leg { alias: EXTERNAL, cents }];
                    self.past.push(transfer("Weekly payout", seller.alias, &payout, Some(Time(now))));
                }
            }
        }
    }

    /// Returns a random customer's order. If their wallet is short, a top-up is added to `past` first.
    fn order(&mut self, seller: usize, at: Option<Time>) -> Value {
        let buyer = self.rng.usize(..CUSTOMERS);
        let cents = self.rng.u64(1_200..14_000) / 25 * 25;
        if self.wallets[buyer] < cents {
            self.wallets[buyer] += TOP_UP_CENTS;
            let top_up = [Leg { alias: &customer(buyer), cents: TOP_UP_CENTS }];
            self.past.push(transfer("Card top-up", EXTERNAL, &top_up, at));
        }
        let fee = cents * FEE_PERCENT / 100;
        self.wallets[buyer] -= cents;
        self.owed[seller] += cents - fee;
        self.orders += 1;
        let legs = [Leg { alias: SELLERS[seller].alias, cents: cents - fee }, Leg { alias: FEES, cents: fee }];
        let mut order = transfer(&format!("Order {}", self.orders), &customer(buyer), &legs, at);
        order["metadata"] = json!({"order": self.orders.to_string(), "channel": self.rng.choice(["web", "app"])});
        order
    }
}

fn customer(index: usize) -> String {
    format!("@customer:{}", 1001 + index)
}

fn transfer(description: &str, from: &str, to: &[Leg], at: Option<Time>) -> Value {
    let dollars = |cents: u64| format!("{}.{:02}", cents / 100, cents % 100);
    let leg_json =
        |leg: &Leg| json!({"accountAlias": leg.alias, "amount": {"asset": "USD", "value": dollars(leg.cents)}});
    let total = to.iter().map(|leg| leg.cents).sum();
    let from = [leg_json(&Leg { alias: from, cents: total })];
    let to = Vec::from_iter(to.iter().map(leg_json));
    let send = json!({"asset": "USD", "value": dollars(total), "source": {"from": from}, "distribute": {"to": to}});
    json!({"description": description, "transactionDate": at, "send": send})
}
