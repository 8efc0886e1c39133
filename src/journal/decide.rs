//! Decides the waiting requests one after another, each seeing those before it. No I/O.

use std::sync::Arc;

use super::lookup::RecordedFacts;
use super::request::{Command, Decision, Item, Key, Receipt, Receipts, Request};
use super::working_set::{PostingIndex, WorkingSet};
use crate::error::{Code, Error, Result};
use crate::ids::{PostingId, RouteId};
use crate::posting::{
    self, Address, Balance, Books, Entry, Extra, KeyClaim, Kind, LedgerRules, LegRoute, Position, Posting, Precision,
    Refusal, Stamp, Transaction,
};
use crate::values::Time;

/// An entry takes no more requests once it has this size, which keeps it far below any broker's message limit.
const ENTRY_BYTES_MAX: usize = 1 << 20;

pub struct Decided {
    /// These are for the first requests of the batch. Any others did not fit the entry, and wait for the next.
    pub decisions: Vec<Decision>,
    /// `None` if nothing was posted.
    pub entry: Option<Arc<Entry>>,
}

/// While the unrecorded entries take `tail_bytes_max` or more, repeats are still answered but nothing new is posted.
pub fn decide(ledger: &WorkingSet, facts: &RecordedFacts, requests: &[Request], tail_bytes_max: usize) -> Decided {
    let mut draft = Draft {
        ledger,
        facts,
        is_tail_full: ledger.is_full(tail_bytes_max, facts.recorded),
        now: Time::now(),
        stamp: ledger.head.stamp,
        postings: Vec::new(),
        index: PostingIndex::default(),
        bytes: 0,
    };
    let mut decisions = Vec::with_capacity(requests.len());
    for request in requests {
        decisions.push(request.command().map_or(Decision::Read, |command| Decision::Command(draft.carry_out(command))));
        if draft.bytes >= ENTRY_BYTES_MAX {
            break;
        }
    }
    let entry = (!draft.postings.is_empty()).then(|| Arc::new(Entry::after(ledger.head, draft.postings)));
    Decided { decisions, entry }
}

/// The entry that is being made. The rules see the books in three layers: this entry, the tail and the database.
struct Draft<'a> {
    ledger: &'a WorkingSet,
    facts: &'a RecordedFacts,
    is_tail_full: bool,
    now: Time,
    /// The last stamp that was given out.
    stamp: Stamp,
    postings: Vec<Arc<Posting>>,
    index: PostingIndex,
    bytes: usize,
}

impl Draft<'_> {
    fn carry_out(&mut self, command: &Command) -> Result<Receipts> {
        if let Some(key) = command.batch_key()
            && let Some(batch) = self.earlier_use(key)?
        {
            return self.replay_batch(&batch);
        }
        let count_before = self.postings.len();
        let result = self.post_items(command);
        if self.postings.len() > count_before {
            match (&result, command.batch_key()) {
                (Ok(_), _) if command.is_dry => self.roll_back_to(count_before),
                (Err(_), _) => self.roll_back_to(count_before),
                (Ok(receipts), Some(key)) => self.remember_batch(key, receipts),
                (Ok(_), None) => {}
            }
        }
        result
    }

    fn post_items(&mut self, command: &Command) -> Result<Receipts> {
        let mut receipts = Vec::with_capacity(command.items.len());
        for (position, item) in (0..).zip(&command.items) {
            match (self.post(item, command), &command.batch) {
                (Err(error), None) => return Err(error),
                // Only a refusal is the item's own. After anything else the client should send the batch again.
                (Err(error), Some(_)) if error.code == Code::Busy || error.cause.is_some() => return Err(error),
                (Err(error), Some(batch)) if batch.is_atomic => {
                    return Err(Error { position: Some(position), ..error });
                }
                (receipt_or_refusal, _) => receipts.push(receipt_or_refusal),
            }
        }
        Ok(receipts)
    }

    fn post(&mut self, item: &Item, command: &Command) -> Result<Receipt> {
        if let Some(key) = &item.key
            && let Some(earlier) = self.earlier_use(key)?
        {
            return self.replay(earlier);
        }
        if self.is_tail_full {
            return Err(Code::Busy.because("The ledger's postings are not being recorded as fast as they come."));
        }
        let stamp = self.next_stamp();
        let action = item.action.as_ref().map_err(Error::clone)?;
        let mut posting = posting::decide(action, self, stamp)?;
        if let Some(id) = &command.request_id {
            posting.extra.get_or_insert_default().request_id = Some(id.clone());
        }
        let posting = self.add(posting, item.key.as_ref());
        self.receipt(posting)
    }

    /// The posting that this key has made already. Fails if that was for another request, or if the key is only
    /// implied.
    fn earlier_use(&self, key: &Key) -> Result<Option<Arc<Posting>>> {
        let Some(earlier) = self.layers().find_map(|layer| layer.claims.get(&key.digest)) else { return Ok(None) };
        let now = self.now.max(self.stamp.time);
        let Some(claim) = earlier.claim.filter(|claim| claim.expires_at.is_none_or(|expiry| now < expiry)) else {
            return Ok(None);
        };
        if key.is_given && claim.fingerprint == key.fingerprint {
            return Ok(Some(earlier.clone()));
        }
        let id = earlier.posted_items().next().unwrap_or(earlier.transaction_id());
        let message = if key.is_given {
            format!("This idempotency key was used for another request, which posted transaction {id}.")
        } else {
            format!(
                "An equal request has just been posted as transaction {id}. \
                 To post it again, send an X-Idempotency key."
            )
        };
        Err(Error { transaction_id: Some(id), ..Code::Repeated.because(message) })
    }

    /// Keeps the answer to a client's batch under its key.
    fn remember_batch(&mut self, key: &Key, receipts: &Receipts) {
        let outcomes = receipts.iter().map(|receipt| match receipt {
            Ok(receipt) => Ok(receipt.posting.id),
            Err(error) => Err(Refusal::of(error)),
        });
        let extra = Extra { outcomes: outcomes.collect(), ..Extra::default() };
        let batch = Posting { extra: Some(Box::new(extra)), ..Posting::blank(Kind::Batch, self.next_stamp()) };
        self.add(batch, Some(key));
    }

    fn replay_batch(&self, batch: &Posting) -> Result<Receipts> {
        let mut receipts = Vec::new();
        for outcome in batch.outcomes() {
            receipts.push(match outcome {
                Ok(id) => Ok(self.replay(self.opening(*id)?)?),
                Err(refusal) => Err(refusal.to_error()?),
            });
        }
        Ok(receipts)
    }

    fn replay(&self, posting: Arc<Posting>) -> Result<Receipt> {
        Ok(Receipt { is_replay: true, ..self.receipt(posting)? })
    }

    fn receipt(&self, posting: Arc<Posting>) -> Result<Receipt> {
        let opening = if posting.kind.settles() { self.opening(posting.transaction_id())? } else { posting.clone() };
        Ok(Receipt { posting, opening, is_replay: false })
    }

    fn opening(&self, id: PostingId) -> Result<Arc<Posting>> {
        Ok(self.transaction(id).ok_or_else(|| Error::internal(format!("transaction {id} is missing")))?.opening)
    }

    fn add(&mut self, mut posting: Posting, key: Option<&Key>) -> Arc<Posting> {
        posting.claim = key.map(|key| KeyClaim {
            key: key.digest,
            fingerprint: key.fingerprint,
            expires_at: key.lifetime.and_then(|lifetime| posting.recorded_at.checked_add(lifetime)),
        });
        let posting = Arc::new(posting);
        self.bytes += posting.estimated_bytes();
        self.index.add(&posting);
        self.postings.push(posting.clone());
        posting
    }

    /// Keeps only the first `count` postings.
    fn roll_back_to(&mut self, count: usize) {
        self.bytes -= self.postings.drain(count..).map(|posting| posting.estimated_bytes()).sum::<usize>();
        self.index = PostingIndex::default();
        for posting in &self.postings {
            self.index.add(posting);
        }
    }

    fn next_stamp(&mut self) -> Stamp {
        self.stamp = self.stamp.next(self.now, fastrand::u128(..));
        self.stamp
    }

    /// The newest comes first.
    fn layers(&self) -> impl Iterator<Item = &PostingIndex> {
        [&self.index, &self.ledger.index, &self.facts.postings].into_iter()
    }
}

impl Books for Draft<'_> {
    fn rules(&self) -> LedgerRules {
        self.ledger.rules.ledger.clone().unwrap_or_default()
    }

    fn balance(&self, address: &Address) -> Option<&Balance> {
        self.ledger.rules.balance(address)
    }

    fn position(&self, balance: &Balance) -> Position {
        let unrecorded = [&self.index, &self.ledger.index]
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
