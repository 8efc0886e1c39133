//! What the clients asked, and what they were told.

use std::sync::Arc;

use crate::error::Result;
use crate::ids::PostingId;
use crate::posting::{Action, Position, Posting, Transaction};
use crate::values::Amount;

#[derive(Default)]
pub struct History {
    pub calls: Vec<Call>,
    /// The calls that have ended, in the order in which they did.
    pub ended: Vec<usize>,
}

pub struct Call {
    pub ledger: usize,
    pub request: Request,
    /// How many calls had ended when it began.
    pub ended_before: usize,
    /// `None` if its replica crashed, or its client gave up.
    pub answer: Option<Result<Answer>>,
}

#[derive(Clone, Debug)]
pub enum Request {
    Post { action: Box<Action>, key: ClientKey },
    ReadBalance { account: usize },
    ReadTransaction { id: PostingId },
    ChangeRule { account: usize, allows_sending: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientKey {
    None,
    Given(u64),
    Implied(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Posted { posting: Arc<Posting>, is_replay: bool },
    Balance(Position),
    Transaction(Option<TransactionState>),
    Changed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TransactionState {
    settlement: Option<PostingId>,
    refunded: Amount,
}

impl TransactionState {
    pub fn of(transaction: Transaction) -> Self {
        Self { settlement: transaction.settlement.as_ref().map(|it| it.id), refunded: transaction.refunded() }
    }
}

impl History {
    /// Returns the call's number.
    pub fn begin(&mut self, ledger: usize, request: Request) -> usize {
        self.calls.push(Call { ledger, request, ended_before: self.ended.len(), answer: None });
        self.calls.len() - 1
    }

    pub fn end(&mut self, call: usize, answer: Result<Answer>) {
        self.calls[call].answer = Some(answer);
        self.ended.push(call);
    }

    /// The postings that a ledger's clients have been told of.
    pub fn acknowledged(&self, ledger: usize) -> impl Iterator<Item = &Arc<Posting>> {
        self.calls.iter().filter(move |call| call.ledger == ledger).filter_map(|call| match &call.answer {
            Some(Ok(Answer::Posted { posting, .. })) => Some(posting),
            _ => None,
        })
    }
}
