//! What the clients do: they pay, hold, settle, revert, repeat themselves and read, often racing each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use futures_util::future::join_all;
use harness::server::Server;
use tokio::task::JoinSet;

use super::ledger::{ACCOUNTS, Ledger, Outcome, Tally};
use super::order::{Action, Order};

/// Low enough that about one payment in fifteen finds too little money.
const OPENING_BALANCE: i64 = 300;
const AMOUNT_MAX: i64 = 40;

/// The replicas that a request goes to, in turn.
const ROUTES: [&[usize]; 2] = [&[0, 1], &[1, 0]];

pub struct Crowd {
    /// Several, because the ledgers of a database share writes and drains.
    ledgers: Vec<Arc<Ledger>>,
    is_stopped: Arc<AtomicBool>,
}

impl Crowd {
    /// One ledger for each of `owners`.
    pub async fn open(owners: &[harness::client::Client], replicas: &[Server; 2]) -> Self {
        let ledgers = join_all(owners.iter().map(async |owner| Arc::new(Ledger::open(owner, replicas).await))).await;
        for ledger in &ledgers {
            for account in 0..ACCOUNTS {
                ledger.place(&Order::new(Action::Fund, account, account, OPENING_BALANCE), &[0]).await;
            }
        }
        Self { ledgers, is_stopped: Arc::default() }
    }

    /// Returns after [`stop`](Self::stop), and panics as soon as a client does.
    pub async fn work(&self, seed: u64, count: u64) {
        let (mut clients, mut seeds) = (JoinSet::new(), Rng::with_seed(seed));
        for number in 0..count {
            // The first ledger is busy and the others quiet.
            let ledger = self.ledgers.get(number as usize % 8).unwrap_or(&self.ledgers[0]).clone();
            let (mut client, is_stopped) =
                (Client { ledger, rng: seeds.fork(), past: Vec::new() }, self.is_stopped.clone());
            clients.spawn(async move {
                while !is_stopped.load(Relaxed) {
                    client.act().await;
                }
            });
        }
        clients.join_all().await;
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Relaxed);
    }

    pub fn postings(&self) -> u64 {
        self.total(|tally| &tally.postings)
    }

    /// Returns when each replica has accepted a new posting on each ledger.
    pub async fn post_everywhere(&self) {
        let post = async |ledger: &Ledger, replica| ledger.place(&Order::new(Action::Fund, 0, 0, 1), &[replica]).await;
        join_all(self.ledgers.iter().flat_map(|ledger| [post(ledger, 0), post(ledger, 1)])).await;
    }

    /// Checks all that the clients saw, and says how much that was.
    pub async fn finish(&self) -> String {
        for ledger in &self.ledgers {
            ledger.check().await;
        }
        let (postings, refusals) = (self.postings(), self.total(|tally| &tally.refusals));
        let (reads, retries) = (self.total(|tally| &tally.reads), self.total(|tally| &tally.retries));
        format!("{postings} postings, {refusals} refusals, {reads} reads, {retries} retries")
    }

    fn total(&self, counter: impl Fn(&Tally) -> &AtomicU64) -> u64 {
        self.ledgers.iter().map(|ledger| counter(&ledger.tally).load(Relaxed)).sum()
    }
}

struct Client {
    ledger: Arc<Ledger>,
    rng: Rng,
    /// Payments that were acknowledged and not yet reverted, with their transactions' ids.
    past: Vec<(Order, String)>,
}

impl Client {
    async fn act(&mut self) {
        let route = self.route();
        match self.rng.u8(..100) {
            0..74 => self.pay().await,
            74..84 => self.hold_and_settle().await,
            84..88 => self.revert().await,
            88..92 => self.look_back().await,
            _ => self.ledger.read_balance(self.rng.usize(..ACCOUNTS), route).await,
        }
    }

    async fn pay(&mut self) {
        let (order, route) = (self.order(Action::Pay), self.route());
        if let Outcome::Posted { id } = self.ledger.place(&order, route).await {
            self.past.push((order, id));
        }
    }

    async fn hold_and_settle(&mut self) {
        let (hold, route) = (self.order(Action::Hold), self.route());
        let Outcome::Posted { id } = self.ledger.place(&hold, route).await else { return };
        let mut rivals = [(Action::Commit(id.clone()), "APPROVED"), (Action::Cancel(id.clone()), "CANCELED")];
        self.rng.shuffle(&mut rivals);
        let [(first, first_status), (second, second_status)] = rivals;
        if self.rng.u8(..3) > 0 {
            let route = self.route();
            let outcome = self.ledger.place(&hold.then(first), route).await;
            return assert!(matches!(outcome, Outcome::Posted { .. }), "the hold {id} could not be settled");
        }
        let status = match self.race(hold.then(first), hold.then(second)).await {
            (Outcome::Posted { .. }, Outcome::Refused { .. }) => first_status,
            (Outcome::Refused { .. }, Outcome::Posted { .. }) => second_status,
            outcomes => panic!("the hold {id} was not settled exactly once: {outcomes:?}"),
        };
        let read = self.ledger.read_status(&id, route).await;
        // A commit that is still in the queue may read as created.
        assert!(read == status || (read == "CREATED" && status == "APPROVED"), "{id} is {status} but reads {read}");
    }

    /// Reverts a payment twice at once, under two keys.
    async fn revert(&mut self) {
        let Some((payment, id)) = self.recall() else { return };
        let revert = || payment.then(Action::Revert(id.clone()));
        match self.race(revert(), revert()).await {
            (Outcome::Posted { .. }, Outcome::Posted { .. }) => panic!("{id} was reverted twice"),
            (Outcome::Refused { code: first }, Outcome::Refused { code: second }) if first == second => {
                assert_eq!(first, "0018", "{id} is said to be reverted, but by no acknowledged request");
            }
            _ => {}
        }
    }

    /// Reads an old payment by its id, and sends it again with its key.
    async fn look_back(&mut self) {
        let Some((payment, id)) = self.recall() else { return };
        let status = self.ledger.read_status(&id, ROUTES[0]).await;
        assert!(status == "APPROVED" || status == "CREATED", "{id} is {status}");
        let route = self.route();
        self.ledger.repeat(&payment, &id, route).await;
    }

    async fn race(&self, first: Order, second: Order) -> (Outcome, Outcome) {
        tokio::join!(self.ledger.place(&first, ROUTES[0]), self.ledger.place(&second, ROUTES[1]))
    }

    /// The latest payment, which is likely still in the tail, or any.
    fn recall(&mut self) -> Option<(Order, String)> {
        let latest = self.past.len().checked_sub(1)?;
        let index = if self.rng.bool() { latest } else { self.rng.usize(..=latest) };
        Some(self.past.swap_remove(index))
    }

    fn order(&mut self, action: Action) -> Order {
        let from = self.rng.usize(..ACCOUNTS);
        let to = (from + self.rng.usize(1..ACCOUNTS)) % ACCOUNTS;
        Order::new(action, from, to, self.rng.i64(1..=AMOUNT_MAX))
    }

    fn route(&mut self) -> &'static [usize] {
        ROUTES[self.rng.usize(..2)]
    }
}
