//! What a client does: it pays, holds, settles, refunds, repeats itself and reads, often racing itself.

use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta, Utc};
use fastrand::Rng;

use super::ledger::{Ledger, ROUTES};
use super::order::{ACCOUNTS, Action, Order, Parcel, Terms};

const AMOUNT_MAX: i64 = 40;

pub struct Client {
    ledger: Arc<Ledger>,
    rng: Rng,
    /// Payments that were acknowledged and not yet reverted, with their transactions' ids.
    past: Vec<(Order, String)>,
}

impl Client {
    pub fn new(ledger: Arc<Ledger>, rng: Rng) -> Self {
        Self { ledger, rng, past: Vec::new() }
    }

    pub async fn act(&mut self) {
        let route = self.route();
        match self.rng.u8(..100) {
            0..66 => self.pay().await,
            66..71 => self.pay_in_batch().await,
            71..80 => self.hold_and_settle().await,
            80..83 => self.hold_briefly().await,
            83..88 => self.refund().await,
            88..92 => self.look_back().await,
            _ => self.ledger.read_balance(self.rng.usize(..ACCOUNTS), route).await,
        }
    }

    async fn pay(&mut self) {
        let (order, route) = (self.order(Action::Pay), self.route());
        let terms = match self.rng.u8(..20) {
            0 => Terms::DryRun,
            1 => Terms::AtVersion(self.ledger.model().history(order.from).sending().known_version),
            2 => Terms::Floor(self.rng.i64(-AMOUNT_MAX..5 * AMOUNT_MAX)),
            3 => Terms::Dated(self.ledger.model().gates.first_open_period.saturating_sub(self.rng.u32(..2))),
            _ => Terms::Plain,
        };
        let order = order.on(terms);
        match self.ledger.place(&order, route).await {
            Ok(id) if terms != Terms::DryRun => self.past.push((order, id)),
            _ => {}
        }
    }

    async fn pay_in_batch(&mut self) {
        let payments = (0..self.rng.usize(2..=5)).map(|_| self.order(Action::Pay)).collect();
        let (batch, route) = (Parcel::Batch { is_atomic: self.rng.bool(), payments }, self.route());
        self.ledger.send(batch, route).await;
    }

    async fn hold_and_settle(&mut self) {
        let (hold, route) = (self.order(Action::Hold), self.route());
        let Ok(id) = self.ledger.place(&hold, route).await else { return };
        let commit = self.maybe_in_part(hold.then(Action::Commit(id.clone())));
        let mut rivals = [(commit, "APPROVED"), (hold.then(Action::Cancel(id.clone())), "CANCELED")];
        self.rng.shuffle(&mut rivals);
        let [(first, first_status), (second, second_status)] = rivals;
        if self.rng.u8(..3) > 0 {
            let route = self.route();
            let outcome = self.ledger.place(&first, route).await;
            return assert!(outcome.is_ok() || outcome == Err("0024".into()), "the hold {id} could not be settled");
        }
        let status = match self.ledger.race(&first, &second).await {
            (Ok(_), Err(_)) => first_status,
            (Err(_), Ok(_)) => second_status,
            // An abandoned attempt of the forbidden commit may have come through since. The end will tell.
            (Err(first), Err(second)) if first == "0024" || second == "0024" => return,
            outcomes => panic!("the hold {id} was not settled exactly once: {outcomes:?}"),
        };
        let read = self.ledger.read_status(&id, route).await;
        // A commit that is still in the queue may read as created.
        assert!(read == status || (read == "CREATED" && status == "APPROVED"), "{id} is {status} but reads {read}");
    }

    /// The hold is left to expire, or its commit races with that.
    async fn hold_briefly(&mut self) {
        let expiry = Utc::now().trunc_subsecs(3) + TimeDelta::milliseconds(self.rng.i64(100..800));
        let (hold, route) = (self.order(Action::Hold).on(Terms::Expires(expiry)), self.route());
        let Ok(id) = self.ledger.place(&hold, route).await else { return };
        if self.rng.bool() {
            let route = self.route();
            let _either = self.ledger.place(&hold.then(Action::Commit(id)), route).await;
        }
    }

    /// Refunds a payment twice at once, under two keys: in full, or in parts that may add up to too much.
    async fn refund(&mut self) {
        let Some((payment, id)) = self.recall() else { return };
        let is_partial = self.rng.bool();
        let [first, second] = [(); 2].map(|()| match payment.then(Action::Revert(id.clone())) {
            refund if is_partial => refund.in_part(self.rng.i64(1..=payment.amount)),
            refund => refund,
        });
        let outcomes: [_; 2] = self.ledger.race(&first, &second).await.into();
        let too_much = outcomes.iter().filter(|it| matches!(it, Err(code) if code == "0087" || code == "P012")).count();
        let allowed = usize::from(first.amount + second.amount > payment.amount);
        assert!(too_much <= allowed, "{id} is said to be refunded, but by no acknowledged request: {outcomes:?}");
    }

    /// Reads an old payment by its id, and sends it again with its key.
    async fn look_back(&mut self) {
        let Some((payment, id)) = self.recall() else { return };
        let status = self.ledger.read_status(&id, ROUTES[0]).await;
        assert!(status == "APPROVED" || status == "CREATED", "{id} is {status}");
        let route = self.route();
        self.ledger.repeat(&payment, &id, route).await;
    }

    /// The latest payment, which is likely still in the tail, or any.
    fn recall(&mut self) -> Option<(Order, String)> {
        let latest = self.past.len().checked_sub(1)?;
        let index = if self.rng.bool() { latest } else { self.rng.usize(..=latest) };
        Some(self.past.swap_remove(index))
    }

    fn maybe_in_part(&mut self, order: Order) -> Order {
        let part = self.rng.i64(1..=order.amount);
        if self.rng.bool() { order.in_part(part) } else { order }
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
