//! Everyone who works on the ledgers during a storm: clients, wardens and the readers of the feeds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use harness::server::Server;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::clients::Client;
use super::events::Stream;
use super::ledger::{Ledger, Tally};
use super::order::{ACCOUNTS, Action, Order};
use super::warden::{FREE_ACCOUNT, Warden};

/// Low enough that about one payment in fifteen finds too little money.
const OPENING_BALANCE: i64 = 250;
/// Of wardens and readers, who would otherwise take the processor from the postings.
const PAUSE: Duration = Duration::from_millis(100);
/// Of the busy ledger's warden.
const LONG_PAUSE: Duration = Duration::from_secs(1);
/// Of everyone, while the crowd eases off.
const EASING_PAUSE: Duration = Duration::from_secs(3);
/// They outlast the 1.5 s after which a replica's keeper, too, tries to record a tail that has stalled.
const BYSTANDER_ROUNDS: usize = 15;
/// Less than the 5 s for which a statement may wait, and enough for three attempts on a slow machine.
const BYSTANDER_WAIT_MAX: Duration = Duration::from_secs(4);

pub struct Crowd {
    /// Several, because the ledgers of a database share writes and drains.
    ledgers: Vec<Arc<Ledger>>,
    pace: Arc<Pace>,
}

#[derive(Default)]
struct Pace {
    is_stopped: AtomicBool,
    is_easing: AtomicBool,
}

impl Pace {
    fn goes_on(&self) -> bool {
        !self.is_stopped.load(Relaxed)
    }

    async fn rest(&self, usual: Duration) {
        let pause = if self.is_easing.load(Relaxed) { EASING_PAUSE } else { usual };
        if !pause.is_zero() {
            sleep(pause).await;
        }
    }
}

impl Crowd {
    /// One ledger for each of `owners`.
    pub async fn open(owners: &[harness::client::Client], replicas: &[Server; 2]) -> Self {
        let ledgers = join_all(owners.iter().map(async |owner| Arc::new(Ledger::open(owner, replicas).await))).await;
        for ledger in &ledgers {
            for account in 0..ACCOUNTS {
                let funding = Order::new(Action::Fund, account, account, OPENING_BALANCE);
                ledger.place(&funding, &[0]).await.expect("an account can be funded");
            }
        }
        Self { ledgers, pace: Arc::default() }
    }

    /// Returns what each feed has shown after [`stop`](Self::stop), and panics as soon as anyone does.
    pub async fn work(&self, seed: u64, count: u64) -> Vec<Stream> {
        let (mut workers, mut seeds) = (JoinSet::new(), Rng::with_seed(seed));
        for number in 0..count {
            // The first ledger is busy and the others quiet.
            let ledger = self.ledgers.get(number as usize % 8).unwrap_or(&self.ledgers[0]).clone();
            let mut client = Client::new(ledger, seeds.fork());
            let pace = self.pace.clone();
            workers.spawn(async move {
                while pace.goes_on() {
                    client.act().await;
                    pace.rest(Duration::ZERO).await;
                }
            });
        }
        for (number, ledger) in self.ledgers.iter().enumerate() {
            // A change of rules records the tail, which could hide a loss. So the busy ledger has them less often.
            let pause = if number == 0 { LONG_PAUSE } else { PAUSE };
            let mut warden = Warden::new(ledger.clone(), seeds.fork());
            let pace = self.pace.clone();
            workers.spawn(async move {
                while pace.goes_on() {
                    warden.act().await;
                    pace.rest(pause).await;
                }
            });
        }
        tokio::join!(workers.join_all(), join_all(self.ledgers.iter().map(|ledger| self.follow(ledger)))).1
    }

    pub fn stop(&self) {
        self.pace.is_stopped.store(true, Relaxed);
    }

    pub fn ease_off(&self, is_easing: bool) {
        self.pace.is_easing.store(is_easing, Relaxed);
    }

    pub fn postings(&self) -> u64 {
        self.total(|tally| &tally.postings)
    }

    /// Returns when each replica has accepted a new posting on each ledger.
    pub async fn post_everywhere(&self) {
        post_on_each_replica(&self.ledgers).await;
    }

    pub fn busiest_ledger(&self) -> &str {
        &self.ledgers[0].books[0].ledger
    }

    /// Asserts that the quiet ledgers take postings, without waiting for a statement of the busy one to be given up.
    pub async fn watch_bystanders(&self) {
        for _ in 0..BYSTANDER_ROUNDS {
            let posted = timeout(BYSTANDER_WAIT_MAX, post_on_each_replica(&self.ledgers[1..])).await;
            posted.expect("a bystander waited for the busiest ledger");
            sleep(PAUSE).await;
        }
    }

    /// Checks all that the clients saw and the feeds showed, and says how much that was.
    pub async fn finish(&self, streams: &mut [Stream]) -> String {
        for (ledger, stream) in self.ledgers.iter().zip(&mut *streams) {
            ledger.check().await;
            stream.check(ledger).await;
        }
        let (postings, refusals) = (self.postings(), self.total(|tally| &tally.refusals));
        let (reads, retries) = (self.total(|tally| &tally.reads), self.total(|tally| &tally.retries));
        let changes = self.total(|tally| &tally.rule_changes);
        let events: usize = streams.iter().map(|stream| stream.events.len()).sum();
        format!(
            "{postings} postings, {refusals} refusals, {reads} reads, {retries} retries, \
             {changes} changes of rules, {events} events"
        )
    }

    async fn follow(&self, ledger: &Ledger) -> Stream {
        let mut stream = Stream::of(ledger);
        while self.pace.goes_on() {
            stream.catch_up(ledger).await;
            self.pace.rest(PAUSE).await;
        }
        stream
    }

    fn total(&self, counter: impl Fn(&Tally) -> &AtomicU64) -> u64 {
        self.ledgers.iter().map(|ledger| counter(&ledger.tally).load(Relaxed)).sum()
    }
}

async fn post_on_each_replica(ledgers: &[Arc<Ledger>]) {
    let post = async |ledger: &Ledger, replica| {
        let funding = Order::new(Action::Fund, FREE_ACCOUNT, FREE_ACCOUNT, 1);
        ledger.place(&funding, &[replica]).await.expect("nothing forbids it");
    };
    join_all(ledgers.iter().flat_map(|ledger| [post(ledger, 0), post(ledger, 1)])).await;
}
