//! A ledger that is ready for postings.

use std::ops::Deref;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Client, Request};
use crate::server::Server;

pub const EXTERNAL: &str = "@external/USD";

/// A ledger with the asset USD, in an organization of its own. It is also a client for the paths below the ledger's.
#[derive(Clone)]
pub struct Book {
    pub organization: String,
    pub ledger: String,
    client: Client,
}

impl Book {
    pub async fn open(server: &Server) -> Self {
        Self::open_as(&server.client()).await
    }

    /// Opens it as the tenant whose token the client has.
    pub async fn open_as(client: &Client) -> Self {
        let organization = json!({"legalName": "Acme", "legalDocument": "1"});
        let organization = client.post("/v1/organizations", organization).await.created();
        let ledgers = format!("/v1/organizations/{organization}/ledgers");
        let ledger = client.post(&ledgers, json!({"name": "Main"})).await.created();
        let book = Self { client: client.under(&format!("{ledgers}/{ledger}")), organization, ledger };
        book.post("/assets", json!({"name": "US dollar", "type": "currency", "code": "USD"})).await.created();
        book
    }

    /// The same ledger, through another server.
    pub fn on(&self, server: &Server) -> Self {
        Self { client: self.client.via(server), ..self.clone() }
    }

    /// Creates an account and returns its id.
    pub async fn account(&self, alias: &str) -> String {
        self.post("/accounts", json!({"assetCode": "USD", "type": "deposit", "alias": alias})).await.created()
    }

    /// The path of an account's first balance.
    pub async fn balance_path(&self, alias: &str) -> String {
        format!("/balances/{}", self.balances(alias).await.expect(200)["items"][0]["id"].as_str().expect("a balance"))
    }

    pub fn fund(&self, alias: &str, value: impl ToString) -> Request {
        self.pay(EXTERNAL, alias, value)
    }

    pub fn pay(&self, from: &str, to: &str, value: impl ToString) -> Request {
        self.send(transfer(from, to, value))
    }

    pub fn hold(&self, from: &str, to: &str, value: impl ToString) -> Request {
        let mut body = transfer(from, to, value);
        body["pending"] = true.into();
        self.send(body)
    }

    pub fn send(&self, transaction: impl ToString) -> Request {
        self.post("/transactions/json", transaction)
    }

    /// `action` is `commit`, `cancel` or `revert`.
    pub fn act(&self, transaction: &str, action: &str) -> Request {
        self.request(Method::POST, &format!("/transactions/{transaction}/{action}"))
    }

    pub fn transaction(&self, id: &str) -> Request {
        self.get(&format!("/transactions/{id}"))
    }

    /// Asks for a list whose one item is the account's balance.
    pub fn balances(&self, alias: &str) -> Request {
        match alias.strip_prefix("@external/") {
            Some(code) => self.get(&format!("/accounts/external/{code}/balances")),
            None => self.get(&format!("/accounts/alias/{alias}/balances")),
        }
    }

    /// What is available and what is on hold.
    pub async fn balance(&self, alias: &str) -> [String; 2] {
        let list = self.balances(alias).await.expect(200);
        ["available", "onHold"].map(|field| list["items"][0][field].as_str().expect("an amount").to_owned())
    }

    pub async fn available(&self, alias: &str) -> String {
        let [available, _] = self.balance(alias).await;
        available
    }

    /// The number of transactions recorded, which may lag in async mode.
    pub async fn count(&self) -> usize {
        let all_time = "start_date=2000-01-01T00:00:00Z&end_date=2200-01-01T00:00:00Z";
        let reply = self.request(Method::HEAD, &format!("/transactions/metrics/count?{all_time}")).await;
        reply.header("X-Total-Count").parse().unwrap_or_else(|_| panic!("no count: {reply}"))
    }
}

impl Deref for Book {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

/// The body of a transaction with one leg on each side.
pub fn transfer(from: &str, to: &str, value: impl ToString) -> Value {
    let value = value.to_string();
    split(&value, &[(from, &value)], &[(to, &value)])
}

/// The body of a transaction. A leg is an alias and an amount (`"2.5"`), a share (`"30%"`) or `"remaining"`.
pub fn split(value: &str, from: &[(&str, &str)], to: &[(&str, &str)]) -> Value {
    let leg = |&(alias, part): &(&str, &str)| match part.strip_suffix('%') {
        Some(share) => json!({"accountAlias": alias, "share": {"percentage": share.parse::<i64>().expect("a share")}}),
        None if part == "remaining" => json!({"accountAlias": alias, "remaining": "remaining"}),
        None => json!({"accountAlias": alias, "amount": {"asset": "USD", "value": part}}),
    };
    let [from, to] = [from, to].map(|side| side.iter().map(leg).collect::<Value>());
    json!({"send": {"asset": "USD", "value": value, "source": {"from": from}, "distribute": {"to": to}}})
}

/// A batch of payments to `wallet` that takes a hundred times its length as a tree. Each has a message of 60 KB.
pub fn batch_of_nested_objects(transactions: usize) -> String {
    let nested = format!("{}0{}", r#"{"":"#.repeat(20), "}".repeat(20));
    let mut item = transfer(EXTERNAL, "wallet", 1);
    item["messages"] = json!([{"topic": "nested", "payload": "PAYLOAD"}]);
    let item = item.to_string().replace(r#""PAYLOAD""#, &format!("[{}]", vec![nested; 600].join(",")));
    format!(r#"{{"atomic":true,"transactions":[{}]}}"#, vec![item; transactions].join(","))
}

/// The body of a deposit with 300 keys of metadata, each of which is a row to write.
pub fn tagged_transfer(to: &str) -> Value {
    let metadata = Value::from_iter((0..100).map(|key| (format!("k{key}"), key)));
    let mut deposit = transfer(EXTERNAL, to, 1);
    for owner in ["", "/send/source/from/0", "/send/distribute/to/0"] {
        deposit.pointer_mut(owner).expect("a part of the body")["metadata"] = metadata.clone();
    }
    deposit
}
