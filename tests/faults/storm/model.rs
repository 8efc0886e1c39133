//! All that the clients know of one ledger. Each answer is checked as far as it can be when it arrives.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, Utc};
use serde_json::Value;

use super::checker::{Balance, Claim, History, Sent, Step};
use super::gates::{Gates, State};
use super::order::{ACCOUNTS, Action, Grounds, Order, Terms, alias, overdraft_limit};

/// By account.
pub type Sending = BTreeMap<usize, Sent>;

/// An event's type, and the transaction, message or period that it is about.
pub type Fact = (String, String);

#[derive(Default)]
pub struct Model {
    pub gates: Gates,
    /// The events that must be published, and no others of their types.
    pub facts: Vec<Fact>,
    pub transactions: usize,
    /// By id.
    pub open_holds: HashMap<String, (Order, Sending)>,
    refunded: HashMap<String, i64>,
    accounts: BTreeMap<usize, History>,
}

impl Model {
    pub fn history(&mut self, account: usize) -> &mut History {
        self.accounts.entry(account).or_default()
    }

    pub fn sending(&mut self, orders: &[Order]) -> Sending {
        let accounts = orders.iter().flat_map(|order| [order.from, order.to]);
        accounts.map(|account| (account, self.history(account).sending())).collect()
    }

    /// Takes in the transaction that an order was answered with, which has the operations of that step alone.
    pub fn accepted(&mut self, order: &Order, sent: &Sending, transaction: &Value) {
        let is_shut = |gate: &_| self.gates.has_stayed(*gate, State::Shut, sent[&order.to].at);
        assert_eq!(order.gates().into_iter().find(is_shut), None, "{order:?} passed a shut gate");
        assert!(meets_terms(order, transaction), "{order:?} was accepted against its terms: {transaction}");
        let id = transaction["id"].as_str().expect("a transaction has an id");
        for (account, change) in order.changes() {
            let (before, after, operations) = movement(transaction, account);
            if order.terms == Terms::DryRun {
                assert_eq!((balance(after).available - balance(before).available, 0), change, "{transaction}");
                self.history(account).saw(Claim::Is(balance(before)), sent[&account]);
                continue;
            }
            self.history(account).posted(Step { change, operations, after: balance(after), sent: sent[&account] });
            self.facts
                .extend(overdraft_event(before, after).map(|name| (format!("balance.overdraft.{name}"), id.into())));
        }
        if order.terms != Terms::DryRun {
            self.posted(order, sent, id);
        }
    }

    /// `earlier` are the orders that the refusal supposed to be posted, and then took back.
    /// Returns whether the same order could be accepted at another time.
    pub fn refused(&mut self, order: &Order, earlier: &[Order], sent: &Sending, status: u64, code: &str) -> bool {
        let sent = sent[&order.from];
        match order.grounds(status, code).unwrap_or_else(|| panic!("{order:?} was refused with {status} {code}")) {
            Grounds::Payer(Claim::HasLessThan(amount)) => {
                let changes = earlier.iter().flat_map(Order::changes).filter(|(account, _)| *account == order.from);
                let supposed: i64 = changes.map(|(_, (available, _))| available).sum();
                self.history(order.from).saw(Claim::HasLessThan(amount - supposed), sent);
            }
            Grounds::Payer(claim) => self.history(order.from).saw(claim, sent),
            Grounds::AnyShut(gates) => {
                let are_open = gates.iter().all(|&gate| self.gates.has_stayed(gate, State::Open, sent.at));
                assert!(!are_open, "{order:?} was refused with {code} while its gates were open");
            }
            Grounds::Lasting => return false,
        }
        true
    }

    /// Every order must have its outcome, and every account that is left must have been read since.
    pub fn check(&mut self, ledger: &str) {
        for (&account, history) in &mut self.accounts {
            if let Err(error) = history.check(overdraft_limit(account)) {
                panic!("{} of ledger {ledger}: {error:#}", alias(account));
            }
            assert!(account < ACCOUNTS || history.last().available == 0, "{} was deleted with money", alias(account));
        }
    }

    fn posted(&mut self, order: &Order, sent: &Sending, id: &str) {
        let event = match &order.action {
            Action::Fund | Action::Pay => "created",
            Action::Hold => "held",
            Action::Commit(_) => "committed",
            Action::Cancel(_) => "cancelled",
            Action::Revert(_) => "reverted",
        };
        self.facts.push((format!("transaction.{event}"), id.into()));
        match &order.action {
            Action::Hold => drop(self.open_holds.insert(id.into(), (order.clone(), sent.clone()))),
            Action::Commit(hold) | Action::Cancel(hold) => {
                assert!(self.open_holds.remove(hold).is_some(), "the hold {hold} was settled twice");
            }
            Action::Revert(payment) => {
                let refunded = self.refunded.entry(payment.clone()).or_default();
                *refunded += order.amount;
                assert!(*refunded <= order.whole(), "{payment} was refunded by more than was paid");
            }
            Action::Fund | Action::Pay => {}
        }
        if !matches!(order.action, Action::Hold) {
            self.facts.extend(order.message.clone().map(|payload| ("message".into(), payload)));
        }
        self.transactions += usize::from(!matches!(order.action, Action::Commit(_) | Action::Cancel(_)));
    }
}

fn meets_terms(order: &Order, transaction: &Value) -> bool {
    let posted_at = || transaction["updatedAt"].as_str()?.parse::<DateTime<Utc>>().ok();
    match (&order.action, order.terms) {
        (_, Terms::AtVersion(version)) => balance(movement(transaction, order.from).0).version == version,
        (_, Terms::Floor(floor)) => balance(movement(transaction, order.from).1).available >= floor,
        (Action::Commit(_), Terms::Expires(at)) => posted_at().is_some_and(|time| time <= at),
        // No client cancels a hold that expires.
        (Action::Cancel(_), Terms::Expires(at)) => posted_at().is_some_and(|time| time >= at),
        _ => true,
    }
}

/// An account's figures before and after a posting, and the number of operations between them.
fn movement(transaction: &Value, account: usize) -> (&Value, &Value, usize) {
    let alias = alias(account);
    let operations = transaction["operations"].as_array().expect("a transaction has operations").iter();
    let own: Vec<_> = operations.filter(|it| it["accountAlias"] == alias && it["balanceKey"] == "default").collect();
    let (Some(first), Some(last)) = (own.first(), own.last()) else { panic!("no operation on {alias}: {transaction}") };
    (&first["balance"], &last["balanceAfter"], own.len())
}

fn overdraft_event(before: &Value, after: &Value) -> Option<&'static str> {
    match (amount(before, "overdraftUsed"), amount(after, "overdraftUsed")) {
        (before, after) if before == after => None,
        (before, after) if before < after => Some("drawn"),
        (_, 0) => Some("cleared"),
        _ => Some("repaid"),
    }
}

pub fn balance(figures: &Value) -> Balance {
    let [available, on_hold, debt] = ["available", "onHold", "overdraftUsed"].map(|field| amount(figures, field));
    assert!(available.min(debt) == 0, "a balance has money or debt, and not both: {figures}");
    Balance { version: figures["version"].as_u64().expect("a version") as usize, available: available - debt, on_hold }
}

fn amount(figures: &Value, field: &str) -> i64 {
    figures[field].as_str().and_then(|text| text.parse().ok()).unwrap_or_else(|| panic!("no {field}: {figures}"))
}
