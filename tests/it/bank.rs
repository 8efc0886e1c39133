//! Where most behaviours start: a server of their own and a ledger with a little money.

use std::collections::BTreeMap;
use std::ops::Deref;

use futures_util::future::join_all;
use harness::client::{Book, Client, EXTERNAL, Reply, Request, until};
use harness::server::{Installation, Server, Shape};
use serde_json::{Value, json};

pub const UNKNOWN_ID: &str = "01900000-0000-7000-8000-00000000dead";

/// A ledger in which `wallet` has 100, and `shop` and `fees` have nothing.
pub struct Bank {
    pub server: Server,
    book: Book,
}

impl Bank {
    pub async fn open(shape: Shape) -> Self {
        Self::at(&Installation::new(shape).await).await
    }

    pub async fn at(installation: &Installation) -> Self {
        let server = installation.start().await;
        let book = Book::open(&server).await;
        for alias in ["wallet", "shop", "fees"] {
            book.account(alias).await;
        }
        book.fund("wallet", 100).await.created();
        Self { server, book }
    }

    pub fn installation(&self) -> &Installation {
        self.server.installation()
    }

    /// The ledger through a second replica, which runs while it is kept, or without Redis through the same server.
    pub async fn elsewhere(&self, shape: Shape) -> (Book, Option<Server>) {
        let has_replicas = matches!(shape, Shape::Redis | Shape::Async);
        let replica = if has_replicas { Some(self.installation().start().await) } else { None };
        (self.on(replica.as_ref().unwrap_or(&self.server)), replica)
    }

    /// What `wallet`, `shop` and `fees` have available.
    pub async fn funds(&self) -> [String; 3] {
        [self.available("wallet").await, self.available("shop").await, self.available("fees").await]
    }

    /// Every balance with its version, so that two equal snapshots have no posting between them.
    pub async fn snapshot(&self) -> Vec<Value> {
        let replies = at_once(["wallet", "shop", "fees", EXTERNAL].map(|alias| self.balances(alias))).await;
        let state = |list: Value| json!(["available", "onHold", "version"].map(|field| &list["items"][0][field]));
        replies.into_iter().map(|reply| state(reply.expect(200))).collect()
    }

    /// Asserts that a request is refused and moves nothing, and returns the error.
    pub async fn refuses(&self, request: Request, status: u16, code: &str) -> Value {
        let before = self.snapshot().await;
        let reply = request.await;
        assert_eq!(self.snapshot().await, before, "{reply}");
        reply.refused(status, code)
    }

    /// Asserts that the database comes to hold this many transactions, the opening one included, and is sound.
    pub async fn audit(&self, transactions: usize) {
        recorded(self, transactions).await;
        self.installation().verify().await;
    }
}

impl Deref for Bank {
    type Target = Book;

    fn deref(&self) -> &Book {
        &self.book
    }
}

/// Waits until lists show this many transactions.
pub async fn recorded(book: &Book, transactions: usize) {
    until("every transaction is recorded", async || book.count().await >= transactions).await;
    assert_eq!(book.count().await, transactions);
}

/// Reads a transaction, which is there at once, and waits for it to leave the status `CREATED`.
pub async fn stored(ledger: &Client, id: &str) -> Value {
    let read = async || ledger.get(&format!("/transactions/{id}")).await.expect(200);
    until("the transaction is recorded", async || read().await["status"]["code"] != "CREATED").await;
    read().await
}

pub async fn at_once(requests: impl IntoIterator<Item = Request>) -> Vec<Reply> {
    join_all(requests.into_iter().map(Request::into_future)).await
}

/// How often each status and error code came back, like `["1 x 201", "9 x 409 0020"]`.
pub fn tally(replies: &[Reply]) -> Vec<String> {
    let mut counts = BTreeMap::new();
    for reply in replies {
        *counts.entry((reply.status, if reply.is_error() { reply.code() } else { "" })).or_insert(0) += 1;
    }
    counts.iter().map(|((status, code), count)| format!("{count} x {status} {code}").trim_end().into()).collect()
}

/// A transaction's operations, like `["wallet DEBIT 5", "shop CREDIT 5"]`.
pub fn operations(transaction: &Value) -> Vec<String> {
    let line = |it: &Value| [&it["accountAlias"], &it["type"], &it["amount"]["value"]].map(text).join(" ");
    transaction["operations"].as_array().expect("operations").iter().map(line).collect()
}

/// One field of every item of a list.
pub fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list["items"].as_array().expect("items").iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// `base` with the fields of `changes` set.
pub fn with(base: &Value, changes: Value) -> Value {
    let mut fields = base.as_object().expect("an object").clone();
    fields.extend(changes.as_object().expect("an object").clone());
    fields.into()
}

/// Asserts that `actual` has every field of `expected`, at any depth.
#[track_caller]
pub fn assert_includes(actual: &Value, expected: &Value) {
    fn includes(actual: &Value, expected: &Value) -> bool {
        match expected.as_object() {
            Some(fields) => fields.iter().all(|(name, value)| includes(&actual[name], value)),
            None => actual == expected,
        }
    }
    assert!(includes(actual, expected), "{actual}\ndoes not include\n{expected}");
}
