//! One ledger as its clients reach it: each request is retried to an answer, and each answer goes into the model.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use harness::client::{Book, Client, Reply, Request, eventually, until};
use harness::server::Server;
use serde_json::{Value, json};

use super::checker::Claim;
use super::model::{Model, Sending, balance};
use super::order::{ACCOUNTS, Action, Order, Parcel, Terms, alias, overdraft_limit};
use super::retry::{Answer, insist};

/// The replicas that a request goes to, in turn.
pub const ROUTES: [&[usize]; 2] = [&[0, 1], &[1, 0]];

pub struct Ledger {
    /// One for each replica.
    pub books: [Book; 2],
    model: Mutex<Model>,
    /// Requests refused after an attempt with no known outcome, which may yet be carried out.
    doubts: Mutex<Vec<(Parcel, Sending)>>,
    pub tally: Tally,
}

#[derive(Default)]
pub struct Tally {
    pub postings: AtomicU64,
    pub refusals: AtomicU64,
    pub reads: AtomicU64,
    pub retries: AtomicU64,
    pub rule_changes: AtomicU64,
}

/// The transaction's id, or the refusal's code.
pub type Outcome = Result<String, String>;

impl Ledger {
    pub async fn open(owner: &Client, replicas: &[Server; 2]) -> Self {
        let book = Book::open_as(owner).await;
        for account in 0..ACCOUNTS {
            book.account(&alias(account)).await;
            if let limit @ 1.. = overdraft_limit(account) {
                let settings =
                    json!({"allowOverdraft": true, "overdraftLimitEnabled": true, "overdraftLimit": limit.to_string()});
                book.patch(&book.balance_path(&alias(account)).await, json!({"settings": settings})).await.expect(200);
            }
        }
        let books = replicas.each_ref().map(|replica| book.on(replica));
        Self { books, model: Mutex::default(), doubts: Mutex::default(), tally: Tally::default() }
    }

    /// Sends an order to `replicas` in turn until one gives an answer.
    pub async fn place(&self, order: &Order, replicas: &[usize]) -> Outcome {
        self.send(Parcel::One(order.clone()), replicas).await.remove(0)
    }

    /// Sends two orders at once, to different replicas.
    pub async fn race(&self, first: &Order, second: &Order) -> (Outcome, Outcome) {
        tokio::join!(self.place(first, ROUTES[0]), self.place(second, ROUTES[1]))
    }

    /// A refused atomic batch has one outcome.
    pub async fn send(&self, parcel: Parcel, replicas: &[usize]) -> Vec<Outcome> {
        let sent = self.model().sending(parcel.orders());
        let answer = self.ask(replicas, |book| parcel.request(book)).await;
        assert!(answer.explains_replay(), "{parcel:?} was posted by an attempt that said otherwise: {answer:?}");
        self.note(parcel, sent, answer)
    }

    /// Sends an acknowledged order again.
    pub async fn repeat(&self, order: &Order, id: &str, replicas: &[usize]) {
        let Answer { reply, .. } = self.ask(replicas, |book| order.request(book)).await;
        assert!(reply.status == 201 && reply.replayed() && reply.body["id"] == id, "{order:?} was {id}, now {reply}");
    }

    pub async fn read_balance(&self, account: usize, replicas: &[usize]) {
        let sent = self.model().history(account).sending();
        let list = self.read(replicas, |book| book.balances(&alias(account))).await;
        self.model().history(account).saw(Claim::Is(balance(&list["items"][0])), sent);
    }

    pub async fn read_status(&self, id: &str, replicas: &[usize]) -> String {
        let transaction = self.read(replicas, |book| book.transaction(id)).await;
        transaction["status"]["code"].as_str().expect("a transaction has a status").to_owned()
    }

    pub async fn read(&self, replicas: &[usize], request: impl Fn(&Book) -> Request) -> Value {
        self.tally.reads.fetch_add(1, Relaxed);
        self.ask(replicas, request).await.reply.expect(200)
    }

    /// Once the faults are over and the clients have stopped: learns what is still unknown, and checks it all.
    pub async fn check(&self) {
        let doubts = std::mem::take(&mut *self.doubts.lock().expect("no holder panics"));
        for (parcel, sent) in doubts {
            let answer = self.ask(ROUTES[0], |book| parcel.request(book)).await;
            self.note(parcel, sent, answer);
        }
        self.await_expiries().await;
        for account in 0..ACCOUNTS {
            self.read_balance(account, &[0]).await;
            self.read_balance(account, &[1]).await;
        }
        self.model().check(&self.books[0].ledger);
        let acknowledged = self.model().transactions;
        until("every transaction is recorded", async || self.books[0].count().await >= acknowledged).await;
        assert_eq!(self.books[1].count().await, acknowledged);
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().expect("no holder panics")
    }

    /// An expiry is the one posting that answers no request, so it is read from its transaction.
    async fn await_expiries(&self) {
        let holds = self.model().open_holds.clone();
        for (id, (hold, sent)) in holds.iter().filter(|(_, (hold, _))| matches!(hold.terms, Terms::Expires(_))) {
            let is_cancelled = |transaction: &Value| transaction["status"]["code"] == "CANCELED";
            let read = async || Some(self.read(ROUTES[0], |book| book.transaction(id)).await).filter(is_cancelled);
            let mut expiry = eventually(&format!("the hold {id} expires"), read).await;
            let operations = expiry["operations"].as_array_mut().expect("a transaction has operations");
            operations.retain(|operation| operation["type"] == "RELEASE");
            self.model().accepted(&hold.then(Action::Cancel(id.clone())), sent, &expiry);
        }
    }

    fn note(&self, parcel: Parcel, sent: Sending, Answer { reply, unknowns, .. }: Answer) -> Vec<Outcome> {
        let (mut model, mut may_change) = (self.model(), false);
        let mut outcomes = Vec::new();
        for Verdict { order, earlier, status, body } in verdicts(&parcel, &reply) {
            if status == if order.terms == Terms::DryRun { 200 } else { 201 } {
                model.accepted(order, &sent, body);
                (if status == 200 { &self.tally.reads } else { &self.tally.postings }).fetch_add(1, Relaxed);
                outcomes.push(Ok(body["id"].as_str().expect("a transaction has an id").to_owned()));
            } else {
                let code = body["code"].as_str().unwrap_or_else(|| panic!("{parcel:?}: {reply}"));
                may_change |= model.refused(order, earlier, &sent, status, code);
                self.tally.refusals.fetch_add(1, Relaxed);
                outcomes.push(Err(code.to_owned()));
            }
        }
        if may_change && reply.status != 201 && !unknowns.is_empty() {
            self.doubts.lock().expect("no holder panics").push((parcel, sent));
        }
        outcomes
    }

    async fn ask(&self, replicas: &[usize], request: impl Fn(&Book) -> Request) -> Answer {
        let answer = insist(|attempt| request(&self.books[replicas[attempt % replicas.len()]])).await;
        self.tally.retries.fetch_add(answer.retries as u64, Relaxed);
        answer
    }
}

/// What a reply says of one order.
struct Verdict<'a> {
    order: &'a Order,
    /// The orders before it in an atomic batch that it brought down.
    earlier: &'a [Order],
    status: u64,
    /// The transaction or the error.
    body: &'a Value,
}

fn verdicts<'a>(parcel: &'a Parcel, reply: &'a Reply) -> Vec<Verdict<'a>> {
    assert!(reply.status < 400 || reply.is_error(), "{parcel:?}: {reply}");
    let (orders, status, body) = (parcel.orders(), reply.status.into(), &reply.body);
    match (parcel, body["results"].as_array(), body["position"].as_u64()) {
        (Parcel::One(order), ..) => vec![Verdict { order, earlier: &[], status, body }],
        (Parcel::Batch { is_atomic: true, .. }, None, Some(position)) => {
            let (earlier, rest) = orders.split_at(position as usize);
            vec![Verdict { order: &rest[0], earlier, status, body }]
        }
        (Parcel::Batch { is_atomic, .. }, Some(results), None) if results.len() == orders.len() => {
            let verdict = |(order, result): (_, &'a Value)| {
                let status = result["status"].as_u64().expect("a result has a status");
                assert!(status == 201 || !is_atomic, "an atomic batch was posted in part: {reply}");
                Verdict {
                    order,
                    earlier: &[],
                    status,
                    body: &result[if status == 201 { "transaction" } else { "error" }],
                }
            };
            orders.iter().zip(results).map(verdict).collect()
        }
        _ => panic!("{parcel:?}: {reply}"),
    }
}
