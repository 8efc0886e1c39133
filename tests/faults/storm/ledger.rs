//! One ledger as its clients know it: each request is retried to an answer, and each answer goes into a history.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use harness::client::{Book, Client, Reply, Request, until};
use harness::server::Server;
use serde_json::Value;

use super::checker::{Balance, Claim, History, Sent, Step};
use super::order::{Action, Order, alias};
use super::retry::{Answer, insist};

pub const ACCOUNTS: usize = 16;

pub struct Ledger {
    /// One for each replica.
    books: [Book; 2],
    accounts: [Mutex<History>; ACCOUNTS],
    /// Orders refused after an attempt with no known outcome, which may yet be carried out.
    doubts: Mutex<Vec<(Order, Vec<Sent>)>>,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub postings: AtomicU64,
    pub refusals: AtomicU64,
    pub reads: AtomicU64,
    pub retries: AtomicU64,
    transactions: AtomicU64,
}

#[derive(Debug)]
pub enum Outcome {
    Posted { id: String },
    Refused { code: String },
}

impl Ledger {
    pub async fn open(owner: &Client, replicas: &[Server; 2]) -> Self {
        let book = Book::open_as(owner).await;
        for account in 0..ACCOUNTS {
            book.account(&alias(account)).await;
        }
        let books = replicas.each_ref().map(|replica| book.on(replica));
        Self { books, accounts: Default::default(), doubts: Mutex::default(), tally: Tally::default() }
    }

    /// Sends an order to `replicas` in turn until one gives an answer.
    pub async fn place(&self, order: &Order, replicas: &[usize]) -> Outcome {
        let sent = order.changes().iter().map(|&(account, _)| self.history(account).sending()).collect();
        let answer = self.ask(replicas, |book| order.request(book)).await;
        assert!(answer.explains_replay(), "{order:?} was posted by an attempt that said otherwise: {answer:?}");
        self.note(order, sent, answer)
    }

    /// Sends an acknowledged order again.
    pub async fn repeat(&self, order: &Order, id: &str, replicas: &[usize]) {
        let Answer { reply, .. } = self.ask(replicas, |book| order.request(book)).await;
        assert!(reply.status == 201 && reply.replayed() && reply.body["id"] == id, "{order:?} was {id}, now {reply}");
    }

    pub async fn read_balance(&self, account: usize, replicas: &[usize]) {
        let sent = self.history(account).sending();
        let list = self.read(replicas, |book| book.balances(&alias(account))).await;
        self.history(account).saw(Claim::Is(balance(&list["items"][0])), sent);
    }

    pub async fn read_status(&self, id: &str, replicas: &[usize]) -> String {
        let transaction = self.read(replicas, |book| book.transaction(id)).await;
        transaction["status"]["code"].as_str().expect("a transaction has a status").to_owned()
    }

    /// Once the faults are over and the clients have stopped: learns what is still unknown, and checks it all.
    pub async fn check(&self) {
        let doubts = std::mem::take(&mut *self.doubts.lock().expect("no holder panics"));
        for (order, sent) in doubts {
            self.note(&order, sent, self.ask(&[0, 1], |book| order.request(book)).await);
        }
        for account in 0..ACCOUNTS {
            self.read_balance(account, &[0]).await;
            self.read_balance(account, &[1]).await;
            if let Err(error) = self.history(account).check() {
                panic!("{} of ledger {}: {error:#}", alias(account), self.books[0].ledger);
            }
        }
        let acknowledged = self.tally.transactions.load(Relaxed) as usize;
        until("every transaction is recorded", async || self.books[0].count().await >= acknowledged).await;
        assert_eq!(self.books[1].count().await, acknowledged);
    }

    fn note(&self, order: &Order, sent: Vec<Sent>, Answer { reply, unknowns, .. }: Answer) -> Outcome {
        if reply.status == 201 {
            return self.posted(order, &sent, &reply);
        }
        assert!(reply.is_error() && order.may_be_refused_with(reply.status, reply.code()), "{order:?}: {reply}");
        if reply.code() == "0018" {
            self.history(order.from).saw(Claim::CannotPay(order.amount), sent[0]);
        }
        if !unknowns.is_empty() {
            self.doubts.lock().expect("no holder panics").push((order.clone(), sent));
        }
        self.tally.refusals.fetch_add(1, Relaxed);
        Outcome::Refused { code: reply.code().to_owned() }
    }

    fn posted(&self, order: &Order, sent: &[Sent], reply: &Reply) -> Outcome {
        let operations = reply.body["operations"].as_array().expect("a transaction has operations");
        for ((account, change), &sent) in order.changes().into_iter().zip(sent) {
            let alias = alias(account);
            let operation = operations.iter().find(|operation| operation["accountAlias"] == alias);
            let operation = operation.unwrap_or_else(|| panic!("{order:?} has no operation on {alias}: {reply}"));
            self.history(account).posted(Step { change, after: balance(&operation["balanceAfter"]), sent });
        }
        self.tally.postings.fetch_add(1, Relaxed);
        if !matches!(order.action, Action::Commit(_) | Action::Cancel(_)) {
            self.tally.transactions.fetch_add(1, Relaxed);
        }
        Outcome::Posted { id: reply.body["id"].as_str().expect("a transaction has an id").to_owned() }
    }

    async fn read(&self, replicas: &[usize], request: impl Fn(&Book) -> Request) -> Value {
        self.tally.reads.fetch_add(1, Relaxed);
        self.ask(replicas, request).await.reply.expect(200)
    }

    async fn ask(&self, replicas: &[usize], request: impl Fn(&Book) -> Request) -> Answer {
        let answer = insist(|attempt| request(&self.books[replicas[attempt % replicas.len()]])).await;
        self.tally.retries.fetch_add(answer.retries as u64, Relaxed);
        answer
    }

    fn history(&self, account: usize) -> MutexGuard<'_, History> {
        self.accounts[account].lock().expect("no holder panics")
    }
}

fn balance(json: &Value) -> Balance {
    let amount = |field: &str| json[field].as_str()?.parse().ok();
    let parse = || {
        let version = json["version"].as_u64()? as usize;
        Some(Balance { version, available: amount("available")?, on_hold: amount("onHold")? })
    };
    parse().unwrap_or_else(|| panic!("not a balance: {json}"))
}
