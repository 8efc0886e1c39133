//! The one client of a ledger that changes its rules. It tries each change at once, on both replicas.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use harness::client::{Book, Request};
use serde_json::{Value, json};

use super::gates::{Gate, State, date};
use super::ledger::{Ledger, ROUTES};
use super::order::{ACCOUNTS, Action, Order, Terms, alias};
use super::retry::{Answer, insist_patiently};

/// Never forbidden anything, so that it can always show that postings are accepted.
pub const FREE_ACCOUNT: usize = 0;

pub struct Warden {
    ledger: Arc<Ledger>,
    rng: Rng,
    accounts: usize,
}

impl Warden {
    pub fn new(ledger: Arc<Ledger>, rng: Rng) -> Self {
        Self { ledger, rng, accounts: ACCOUNTS }
    }

    pub async fn act(&mut self) {
        let account = self.rng.usize(FREE_ACCOUNT + 1..ACCOUNTS);
        let (sending, receiving) = (Gate::Sending(account), Gate::Receiving(account));
        let [account_path, balance_path] = self.paths(account).await;
        let (from, to) = (payment(account, FREE_ACCOUNT), payment(FREE_ACCOUNT, account));
        match self.rng.u8(..6) {
            0 => self.forbid(&[sending, receiving], &account_path, ("blocked", true), from).await,
            1 => self.forbid(&[sending], &balance_path, ("allowSending", false), from).await,
            2 => self.forbid(&[receiving], &balance_path, ("allowReceiving", false), to).await,
            3 => self.close_period(to).await,
            _ => self.delete_under_a_payment().await,
        }
    }

    /// Sets a flag and sets it back.
    async fn forbid(&mut self, gates: &[Gate], path: &str, (flag, forbidding): (&str, bool), trial: Order) {
        for (value, state) in [(forbidding, State::Shut), (!forbidding, State::Open)] {
            self.ledger.model().gates.set(gates, State::Changing);
            let replica = self.rng.usize(..2);
            self.change(replica, |book| book.patch(path, json!({flag: value}))).await.reply.expect(200);
            self.ledger.model().gates.set(gates, state);
            self.try_everywhere(&trial).await;
        }
    }

    async fn close_period(&mut self, trial: Order) {
        let (period, replica) = (self.ledger.model().gates.first_open_period, self.rng.usize(..2));
        self.ledger.model().gates.set(&[Gate::Period(period)], State::Changing);
        let body = json!({"closedThrough": date(period), "description": period.to_string()});
        assert_done(self.change(replica, |book| book.post("/periods", &body)).await, 201, "P014");
        {
            let mut model = self.ledger.model();
            model.gates.set(&[Gate::Period(period)], State::Shut);
            model.gates.first_open_period += 1;
            model.facts.push(("period.created".into(), period.to_string()));
        }
        self.try_everywhere(&trial.on(Terms::Dated(period))).await;
    }

    /// Pays a new account on one replica while the other deletes it, or its balance. Only one of them may succeed.
    async fn delete_under_a_payment(&mut self) {
        let (account, replica) = (self.accounts, self.rng.usize(..2));
        self.accounts += 1;
        let body = json!({"assetCode": "USD", "type": "deposit", "alias": alias(account)});
        assert_done(self.change(replica, |book| book.post("/accounts", &body)).await, 201, "0020");
        let [account_path, balance_path] = self.paths(account).await;
        let (path, not_empty) = if self.rng.bool() { (account_path, "0012") } else { (balance_path, "0093") };

        let delete = async || self.change(replica, |book| book.delete(&path)).await;
        let gift = Order::new(Action::Fund, account, account, 1);
        let (paid, mut deletion) = tokio::join!(self.ledger.place(&gift, ROUTES[1 - replica]), delete());
        if paid.is_ok() {
            deletion.reply.refused(400, not_empty);
            self.ledger.place(&payment(account, FREE_ACCOUNT), ROUTES[1 - replica]).await.expect("it can be emptied");
            deletion = delete().await;
        }
        assert_done(deletion, 204, "0007");
        let late = self.ledger.place(&Order::new(Action::Fund, account, account, 1), ROUTES[1 - replica]).await;
        assert!(late.is_err(), "{} was paid after its deletion", alias(account));
    }

    /// The model judges the outcomes.
    async fn try_everywhere(&self, trial: &Order) {
        let [first, second] = [(); 2].map(|()| payment(trial.from, trial.to).on(trial.terms));
        let _outcomes = self.ledger.race(&first, &second).await;
    }

    /// Those of an account and of its balance.
    async fn paths(&self, account: usize) -> [String; 2] {
        let list = self.ledger.read(ROUTES[0], |book| book.balances(&alias(account))).await;
        let id = |field: &str| list["items"][0].get(field).and_then(Value::as_str).expect("a balance");
        [format!("/accounts/{}", id("accountId")), format!("/balances/{}", id("id"))]
    }

    async fn change(&self, replica: usize, request: impl Fn(&Book) -> Request) -> Answer {
        self.ledger.tally.rule_changes.fetch_add(1, Relaxed);
        insist_patiently(|attempt| request(&self.ledger.books[(replica + attempt) % 2])).await
    }
}

fn payment(from: usize, to: usize) -> Order {
    Order::new(Action::Pay, from, to, 1)
}

/// A retry may be refused because an earlier attempt did the work.
#[track_caller]
fn assert_done(Answer { reply, retries, .. }: Answer, status: u16, already_done: &str) {
    assert!(reply.status == status || (retries > 0 && reply.code() == already_done), "{reply}");
}
