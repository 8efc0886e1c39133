//! The requests that move money, what each should do, and why it may be refused.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use chrono::{DateTime, Utc};
use harness::client::{Book, EXTERNAL, Request, transfer};
use serde_json::{Value, json};

use super::checker::Claim;
use super::gates::{Gate, date};

/// The accounts that all clients use. Those with higher numbers are opened only to be deleted.
pub const ACCOUNTS: usize = 16;

/// Commit, cancel and revert hold the id of their transaction.
#[derive(Clone, Debug)]
pub enum Action {
    Fund,
    Pay,
    Hold,
    Commit(String),
    Cancel(String),
    Revert(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Terms {
    Plain,
    DryRun,
    /// Conditions on the payer's balance.
    AtVersion(usize),
    Floor(i64),
    /// Backdated to the last moment of this period.
    Dated(u32),
    /// Of a hold, and of what settles it.
    Expires(DateTime<Utc>),
    /// Of a commit or revert that names its amount: what was held or paid.
    PartOf(i64),
}

/// What must have been so for a refusal to be right.
pub enum Grounds {
    Payer(Claim),
    AnyShut(Vec<Gate>),
    /// Something that never changes back, such as a hold being settled.
    Lasting,
}

/// The money goes from account `from` to account `to`, in a revert too. Funding has no use for `from`.
#[derive(Clone, Debug)]
pub struct Order {
    pub action: Action,
    pub from: usize,
    pub to: usize,
    pub amount: i64,
    pub terms: Terms,
    /// The payload of the message that goes out when the payee is paid.
    pub message: Option<String>,
    pub key: u64,
}

impl Order {
    pub fn new(action: Action, from: usize, to: usize, amount: i64) -> Self {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        let key = KEYS.fetch_add(1, Relaxed);
        let message = (key.is_multiple_of(8) && matches!(action, Action::Pay | Action::Hold)).then(|| key.to_string());
        Self { action, from, to, amount, terms: Terms::Plain, message, key }
    }

    pub fn on(self, terms: Terms) -> Self {
        Self { terms, ..self }
    }

    /// An order, with a key of its own, to act on the transaction that this one made.
    pub fn then(&self, action: Action) -> Self {
        let next = Self::new(action, self.from, self.to, self.amount);
        match next.action {
            Action::Revert(_) => Self { from: self.to, to: self.from, ..next },
            Action::Commit(_) => Self { message: self.message.clone(), ..next.on(self.terms) },
            _ => next.on(self.terms),
        }
    }

    pub fn in_part(self, amount: i64) -> Self {
        Self { amount, terms: Terms::PartOf(self.amount), ..self }
    }

    /// What was held or paid.
    pub fn whole(&self) -> i64 {
        if let Terms::PartOf(whole) = self.terms { whole } else { self.amount }
    }

    pub fn request(&self, book: &Book) -> Request {
        let act = |id, action| match self.terms {
            Terms::PartOf(_) => book.act(id, action).body(json!({"amount": self.amount.to_string()}).to_string()),
            _ => book.act(id, action),
        };
        let request = match &self.action {
            Action::Fund | Action::Pay | Action::Hold => book.send(self.body()),
            Action::Commit(id) => act(id, "commit"),
            Action::Cancel(id) => act(id, "cancel"),
            Action::Revert(id) => act(id, "revert"),
        };
        request.key(self.key)
    }

    /// The body of a new transaction.
    pub fn body(&self) -> Value {
        let from = if let Action::Fund = self.action { EXTERNAL.into() } else { alias(self.from) };
        let mut body = transfer(&from, &alias(self.to), self.amount);
        body["pending"] = matches!(self.action, Action::Hold).into();
        if let Some(payload) = &self.message {
            body["messages"] = json!([{"topic": "paid", "payload": payload}]);
        }
        let payer = &mut body["send"]["source"]["from"][0];
        match self.terms {
            Terms::AtVersion(version) => payer["conditions"] = json!({"version": version}),
            Terms::Floor(floor) => payer["conditions"] = json!({"floor": floor.to_string()}),
            Terms::DryRun => body["dryRun"] = true.into(),
            Terms::Dated(period) => body["transactionDate"] = date(period).into(),
            Terms::Expires(at) => body["expiresAt"] = at.to_rfc3339().into(),
            Terms::Plain | Terms::PartOf(_) => {}
        }
        body
    }

    /// What it adds to the available amount and to the amount on hold of each account, the payer's first.
    pub fn changes(&self) -> Vec<(usize, (i64, i64))> {
        let (&Self { from, to, amount, .. }, whole) = (self, self.whole());
        match self.action {
            Action::Fund => vec![(to, (amount, 0))],
            Action::Pay | Action::Revert(_) => vec![(from, (-amount, 0)), (to, (amount, 0))],
            Action::Hold => vec![(from, (-amount, amount))],
            Action::Commit(_) => vec![(from, (whole - amount, -whole)), (to, (amount, 0))],
            Action::Cancel(_) => vec![(from, (amount, -amount))],
        }
    }

    /// The gates that must be open for it.
    pub fn gates(&self) -> Vec<Gate> {
        let accounts = vec![Gate::Sending(self.from), Gate::Receiving(self.to)];
        match (&self.action, self.terms) {
            (Action::Cancel(_), _) => Vec::new(),
            (Action::Fund, _) => vec![Gate::Receiving(self.to)],
            (_, Terms::Dated(period)) => [accounts, vec![Gate::Period(period)]].concat(),
            _ => accounts,
        }
    }

    /// Nothing, if this order can never be refused in this way.
    pub fn grounds(&self, status: u64, code: &str) -> Option<Grounds> {
        use Action::*;
        let limit = overdraft_limit(self.from);
        let lacks_funds = code == if limit == 0 { "0018" } else { "0167" };
        Some(match (&self.action, self.terms, status, code) {
            (Pay | Hold | Revert(_), _, 422, _) if lacks_funds => {
                Grounds::Payer(Claim::HasLessThan(self.amount - limit))
            }
            (_, Terms::Floor(floor), 422, "P011") => Grounds::Payer(Claim::HasLessThan(self.amount + floor)),
            (_, Terms::AtVersion(version), 422, "P011") => Grounds::Payer(Claim::IsNotAt { version }),
            (_, Terms::Dated(period), 422, "P014") => Grounds::AnyShut(vec![Gate::Period(period)]),
            (_, _, 400, "0024") => Grounds::AnyShut(self.clone().on(Terms::Plain).gates()),
            (Hold, Terms::Expires(at), 400, "0047") if at <= Utc::now() => Grounds::Lasting,
            (Commit(_), Terms::Expires(at), 422, "P010") if at <= Utc::now() => Grounds::Lasting,
            (Fund, _, 422, "0019") if self.to >= ACCOUNTS => Grounds::Lasting,
            (Commit(_) | Cancel(_), _, 422, "0099") => Grounds::Lasting,
            (Revert(_), _, 400, "0087") | (Revert(_), Terms::PartOf(_), 422, "P012") => Grounds::Lasting,
            _ => return None,
        })
    }
}

/// What one request carries.
#[derive(Clone, Debug)]
pub enum Parcel {
    One(Order),
    Batch { is_atomic: bool, payments: Vec<Order> },
}

impl Parcel {
    pub fn orders(&self) -> &[Order] {
        match self {
            Self::One(order) => std::slice::from_ref(order),
            Self::Batch { payments, .. } => payments,
        }
    }

    pub fn request(&self, book: &Book) -> Request {
        match self {
            Self::One(order) => order.request(book),
            Self::Batch { is_atomic, payments } => {
                let body =
                    json!({"atomic": is_atomic, "transactions": payments.iter().map(Order::body).collect::<Value>()});
                book.post("/transactions/batch", body).key(payments[0].key)
            }
        }
    }
}

pub fn alias(account: usize) -> String {
    format!("account-{account}")
}

pub fn overdraft_limit(account: usize) -> i64 {
    if account < ACCOUNTS / 2 { 60 } else { 0 }
}
