//! The requests that move money, and what each should do.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use harness::client::{Book, Request};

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

/// The money goes from account `from` to account `to`, in a revert too. Funding has no use for `from`.
#[derive(Clone, Debug)]
pub struct Order {
    pub action: Action,
    pub from: usize,
    pub to: usize,
    pub amount: i64,
    key: u64,
}

impl Order {
    pub fn new(action: Action, from: usize, to: usize, amount: i64) -> Self {
        static KEYS: AtomicU64 = AtomicU64::new(0);
        Self { action, from, to, amount, key: KEYS.fetch_add(1, Relaxed) }
    }

    /// An order, with a key of its own, to act on the transaction that this one made.
    pub fn then(&self, action: Action) -> Self {
        match action {
            Action::Revert(_) => Self::new(action, self.to, self.from, self.amount),
            _ => Self::new(action, self.from, self.to, self.amount),
        }
    }

    pub fn request(&self, book: &Book) -> Request {
        let request = match &self.action {
            Action::Fund => book.fund(&alias(self.to), self.amount),
            Action::Pay => book.pay(&alias(self.from), &alias(self.to), self.amount),
            Action::Hold => book.hold(&alias(self.from), &alias(self.to), self.amount),
            Action::Commit(id) => book.act(id, "commit"),
            Action::Cancel(id) => book.act(id, "cancel"),
            Action::Revert(id) => book.act(id, "revert"),
        };
        request.key(self.key)
    }

    /// What it adds to the available amount and to the amount on hold of each account, the payer's first.
    pub fn changes(&self) -> Vec<(usize, (i64, i64))> {
        let &Self { from, to, amount, .. } = self;
        match self.action {
            Action::Fund => vec![(to, (amount, 0))],
            Action::Pay | Action::Revert(_) => vec![(from, (-amount, 0)), (to, (amount, 0))],
            Action::Hold => vec![(from, (-amount, amount))],
            Action::Commit(_) => vec![(from, (0, -amount)), (to, (amount, 0))],
            Action::Cancel(_) => vec![(from, (amount, -amount))],
        }
    }

    pub fn may_be_refused_with(&self, status: u16, code: &str) -> bool {
        matches!(
            (&self.action, status, code),
            (Action::Pay | Action::Hold | Action::Revert(_), 422, "0018")
                | (Action::Commit(_) | Action::Cancel(_), 422, "0099")
                | (Action::Revert(_), 400, "0087")
        )
    }
}

pub fn alias(account: usize) -> String {
    format!("account-{account}")
}
