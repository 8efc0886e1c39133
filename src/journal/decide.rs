//! Decides the waiting requests one after another, each seeing those before it. No I/O.

use std::sync::Arc;

use super::lookup::RecordedFacts;
use super::request::{Command, Decision, Item, Key, Receipt, Receipts, Request};
use super::working_set::{PostingIndex, WorkingSet};
use crate::error::{Code, Error, Result};
use crate::ids::{PostingId, RouteId};
use crate::posting::{
    self, Address, Balance, Books, Entry, Extra, KeyClaim, Kind, LedgerRules, LegRoute, Position, Posting, Precision,
    Stamp, Transaction,
};
use crate::values::Time;

/// An entry takes no more requests once it has this weight, which keeps it far below any broker's message limit.
const ENTRY_BYTES_MAX: usize = 1 << 20;

pub struct Decided {
    /// For the first requests of the batch. Any others did not fit the entry and wait for the next.
    pub decisions: Vec<Decision>,
    pub entry: Option<Arc<Entry>>,
}

/// With `is_full`, repeats are still answered but nothing new is posted.
pub fn decide(ledger: &WorkingSet, facts: &RecordedFacts, requests: &[Request], is_full: bool) -> Decided {
    let (now, stamp) = (Time::now(), ledger.head.stamp);
    let mut draft =
        Draft { ledger, facts, is_full, now, stamp, index: PostingIndex::default(), postings: Vec::new(), weight: 0 };
    let mut decisions = Vec::with_capacity(requests.len());
    for request in requests {
        decisions.push(request.command().map(|command| draft.carry_out(command)));
        if draft.weight >= ENTRY_BYTES_MAX {
            break;
        }
    }
    let entry = (!draft.postings.is_empty()).then(|| Arc::new(Entry::after(ledger.head, draft.postings)));
    Decided { decisions, entry }
}

/// The books in three layers: this batch, the tail, the database.
struct Draft<'a> {
    ledger: &'a WorkingSet,
    facts: &'a RecordedFacts,
    is_full: bool,
    now: Time,
    stamp: Stamp,
    index: PostingIndex,
    postings: Vec<Arc<Posting>>,
    weight: usize,
}

impl Draft<'_> {
    fn carry_out(&mut self, command: &Command) -> Result<Receipts> {
        let key = command.batch_key();
        if let Some(batch) = self.repeat_of(key)? {
            return batch.outcomes().iter().map(|outcome| self.outcome_again(outcome)).collect();
        }
        let before = self.postings.len();
        let receipts = self.post_all(command);
        match &receipts {
            _ if self.postings.len() == before => {}
            Ok(receipts) if !command.is_dry => key.into_iter().for_each(|key| self.remember(key, receipts)),
            _ => self.take_back(before),
        }
        receipts
    }

    fn post_all(&mut self, command: &Command) -> Result<Receipts> {
        let posts =
            (0..).zip(&command.items).map(|(position, order)| match (self.post(order, command), &command.batch) {
                (Err(error), None) => Err(error),
                // Only a refusal is the item's own. Anything else is for the client to try again.
                (Err(error), Some(_)) if error.code == Code::Busy || error.cause.is_some() => Err(error),
                (Err(error), Some(batch)) if batch.is_atomic => Err(Error { position: Some(position), ..error }),
                (result, _) => Ok(result),
            });
        posts.collect()
    }

    fn post(&mut self, Item { action, key }: &Item, command: &Command) -> Result<Receipt> {
        let key = key.as_ref();
        if let Some(first) = self.repeat_of(key)? {
            return self.receipt(first, true);
        }
        if self.is_full {
            return Err(Code::Busy.because("The ledger's postings are not being recorded as fast as they come."));
        }
        let stamp = self.next_stamp();
        let mut posting = posting::decide(action.as_ref().map_err(Error::clone)?, self, stamp)?;
        if let Some(id) = &command.request_id {
            posting.extra.get_or_insert_default().request_id = Some(id.clone());
        }
        let posting = self.add(posting, key);
        self.receipt(posting, false)
    }

    /// Keeps a batch's answer under its key.
    fn remember(&mut self, key: &Key, receipts: &Receipts) {
        let outcomes = receipts.iter().map(|receipt| receipt.as_ref().map(|it| it.posting.id).map_err(Error::clone));
        let extra = Some(Box::new(Extra { outcomes: outcomes.collect(), ..Extra::default() }));
        let batch = Posting { extra, ..Posting::blank(Kind::Batch, self.next_stamp()) };
        self.add(batch, Some(key));
    }

    fn outcome_again(&self, outcome: &Result<PostingId>) -> Result<Result<Receipt>> {
        match outcome {
            Ok(id) => self.receipt(self.opening(*id)?, true).map(Ok),
            Err(refusal) => Ok(Err(refusal.clone())),
        }
    }

    fn add(&mut self, mut posting: Posting, key: Option<&Key>) -> Arc<Posting> {
        posting.claim = key.map(|key| KeyClaim {
            key: key.digest,
            fingerprint: key.digest_of_request,
            expires_at: key.lifetime.and_then(|lifetime| posting.recorded_at.checked_add(lifetime)),
        });
        let posting = Arc::new(posting);
        self.weight += posting.estimated_bytes();
        self.index.add(&posting);
        self.postings.push(posting.clone());
        posting
    }

    fn take_back(&mut self, kept: usize) {
        self.weight -= self.postings.drain(kept..).map(|posting| posting.estimated_bytes()).sum::<usize>();
        self.index = PostingIndex::default();
        self.postings.iter().for_each(|posting| self.index.add(posting));
    }

    fn next_stamp(&mut self) -> Stamp {
        self.stamp = self.stamp.next(self.now, fastrand::u128(..));
        self.stamp
    }

    /// The posting that this key has made already, if the request is the same one.
    fn repeat_of(&self, key: Option<&Key>) -> Result<Option<Arc<Posting>>> {
        let first = key.and_then(|key| self.layers().find_map(|layer| layer.claims.get(&key.digest)));
        let Some((key, first)) = key.zip(first) else { return Ok(None) };
        let id = first.outcomes().iter().flatten().next().copied().unwrap_or(first.transaction_id());
        let now = self.now.max(self.stamp.time);
        let message = match first.claim.filter(|claim| claim.expires_at.is_none_or(|expiry| now < expiry)) {
            None => return Ok(None),
            Some(_) if !key.is_given => format!(
                "An equal request has just been posted as transaction {id}. \
                 To post it again, send an X-Idempotency key."
            ),
            Some(claim) if claim.fingerprint == key.digest_of_request => return Ok(Some(first.clone())),
            Some(_) => format!("This idempotency key was used for another request, which posted transaction {id}."),
        };
        Err(Error { transaction_id: Some(id), ..Code::Repeated.because(message) })
    }

    fn receipt(&self, posting: Arc<Posting>, is_replay: bool) -> Result<Receipt> {
        let opening = if posting.kind.settles() { self.opening(posting.transaction_id())? } else { posting.clone() };
        Ok(Receipt { posting, opening, is_replay })
    }

    fn opening(&self, id: PostingId) -> Result<Arc<Posting>> {
        Ok(self.transaction(id).ok_or_else(|| Error::internal(format!("transaction {id} is missing")))?.opening)
    }

    fn layers(&self) -> impl Iterator<Item = &PostingIndex> {
        [&self.index, &self.ledger.tail, &self.facts.postings].into_iter()
    }
}

impl Books for Draft<'_> {
    fn rules(&self) -> LedgerRules {
        self.ledger.rules.ledger.unwrap_or_default()
    }

    fn balance(&self, address: &Address) -> Option<&Balance> {
        self.ledger.rules.balance(address)
    }

    fn position(&self, balance: &Balance) -> Position {
        let unrecorded = [&self.index, &self.ledger.tail]
            .into_iter()
            .find_map(|layer| layer.positions.get(&balance.identity.number));
        *unrecorded.unwrap_or(&balance.position)
    }

    fn precision(&self, asset: &str) -> Precision {
        self.ledger.rules.precisions.get(asset).copied().unwrap_or_default()
    }

    fn transaction(&self, id: PostingId) -> Option<Transaction> {
        Transaction::assemble(id, self.layers().flat_map(|layer| layer.about(id)))
    }

    fn route(&self, id: RouteId) -> Option<&[LegRoute]> {
        self.ledger.rules.routes.get(&id).map(Vec::as_slice)
    }
}
