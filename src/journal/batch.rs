//! Decides a batch of requests one after another, each seeing those before it. No I/O.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use uuid::Uuid;

use super::Entry;
use super::lookup::Facts;
use super::view::{Index, Unrecorded, View};
use crate::error::{Code, Error, Result};
use crate::posting::{self, Action, Address, Balance, Books, Claim, Position, Posting, Stamp, Transaction};
use crate::values::Time;

/// An entry takes no more postings once it has this weight, which keeps it far below any broker's message limit.
const ENTRY_BYTES_MAX: usize = 1 << 20;

pub struct Command {
    pub action: Action,
    pub key: Option<Key>,
}

/// What makes a command happen at most once.
pub struct Key {
    digest_of_request: Uuid,
    pub(super) digest: Uuid,
    lifetime: Option<Duration>,
    is_given: bool,
}

impl Key {
    /// The client's own key. `request` is the route and the body, in a canonical form.
    pub fn given(ledger_id: Uuid, key: &[u8], request: &[u8], lifetime: Option<Duration>) -> Self {
        Self {
            digest: digest(&[b"key", ledger_id.as_bytes(), key]),
            digest_of_request: digest(&[request]),
            lifetime,
            is_given: true,
        }
    }

    /// Stands in for a key that was not sent, so that an equal request within the window is refused.
    pub fn implied(ledger_id: Uuid, request: &[u8], window: Duration) -> Self {
        let digest_of_request = digest(&[request]);
        let digest = digest(&[b"req", ledger_id.as_bytes(), digest_of_request.as_bytes()]);
        Self { digest, digest_of_request, lifetime: Some(window), is_given: false }
    }
}

fn digest(parts: &[&[u8]]) -> Uuid {
    let (mut hasher, mut bytes) = (blake3::Hasher::new(), [0; 16]);
    parts.iter().fold(&mut hasher, |hasher, part| hasher.update(part)).finalize_xof().fill(&mut bytes);
    Uuid::from_bytes(bytes)
}

pub struct Receipt {
    pub posting: Arc<Posting>,
    /// The posting that opened the transaction: the hold if this one settles it, else this one.
    pub opening: Arc<Posting>,
    pub is_replay: bool,
}

pub enum Request {
    Post(Box<Command>, oneshot::Sender<Result<Receipt>>),
    Read(oneshot::Sender<Result<Unrecorded>>),
}

/// `None` for a read, which is answered with the tail.
pub type Decision = Option<Result<Receipt>>;

impl Request {
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Post(command, _) => Some(command),
            Self::Read(_) => None,
        }
    }

    pub fn is_abandoned(&self) -> bool {
        match self {
            Self::Post(_, reply) => reply.is_closed(),
            Self::Read(reply) => reply.is_closed(),
        }
    }

    pub fn answer(self, decision: Decision, tail: &Unrecorded) {
        match (self, decision) {
            (Self::Post(_, reply), Some(decision)) => drop(reply.send(decision)),
            (Self::Read(reply), _) => drop(reply.send(Ok(tail.clone()))),
            (Self::Post(..), None) => unreachable!("every command is decided"),
        }
    }

    /// Answers that the decision could not be made durable, or that there was none.
    pub fn fail(self, decision: Decision, error: &Error) {
        match (self, decision) {
            (Self::Post(_, reply), Some(Ok(receipt))) => {
                drop(reply.send(Err(error.leaves_unknown(receipt.opening.id))))
            }
            (Self::Post(_, reply), _) => drop(reply.send(Err(error.clone()))),
            (Self::Read(reply), _) => drop(reply.send(Err(error.clone()))),
        }
    }
}

pub struct Decided {
    /// For the first requests of the batch. Any others did not fit the entry and wait for the next.
    pub decisions: Vec<Decision>,
    pub entry: Option<Arc<Entry>>,
}

/// With `is_full`, repeats are still answered but nothing new is posted.
pub fn decide(view: &View, facts: &Facts, requests: &[Request], is_full: bool) -> Decided {
    let mut draft = Draft { view, facts, is_full, index: Index::default(), postings: Vec::new(), weight: 0 };
    let (now, mut stamp, mut decisions) = (Time::now(), view.head.stamp, Vec::with_capacity(requests.len()));
    for request in requests {
        stamp = stamp.next(now, fastrand::u128(..));
        decisions.push(request.command().map(|command| draft.post(command, stamp)));
        if draft.weight >= ENTRY_BYTES_MAX {
            break;
        }
    }
    let entry = (!draft.postings.is_empty()).then(|| Arc::new(Entry::after(view.head, draft.postings)));
    Decided { decisions, entry }
}

/// The books in three layers: this batch, the tail, the database.
struct Draft<'a> {
    view: &'a View,
    facts: &'a Facts,
    is_full: bool,
    index: Index,
    postings: Vec<Arc<Posting>>,
    weight: usize,
}

impl Draft<'_> {
    fn post(&mut self, Command { action, key }: &Command, stamp: Stamp) -> Result<Receipt> {
        if let Some(first) = key.as_ref().map_or(Ok(None), |key| self.repeat_of(key, stamp.time))? {
            return self.receipt(first, true);
        }
        if self.is_full {
            return Err(Code::Busy.because("The ledger's postings are not being recorded as fast as they come."));
        }
        let claim = key.as_ref().map(|key| Claim {
            key: key.digest,
            fingerprint: key.digest_of_request,
            expires_at: key.lifetime.and_then(|lifetime| stamp.time.checked_add(lifetime)),
        });
        let posting = Arc::new(Posting { claim, ..posting::decide(action, self, stamp)? });
        self.weight += posting.weight();
        self.index.add(&posting);
        self.postings.push(posting.clone());
        self.receipt(posting, false)
    }

    /// The posting that this key has made already, if the request is the same one.
    fn repeat_of(&self, key: &Key, now: Time) -> Result<Option<Arc<Posting>>> {
        let Some(first) = self.layers().find_map(|layer| layer.claims.get(&key.digest)) else { return Ok(None) };
        let id = first.transaction_id();
        let message = match first.claim.filter(|claim| claim.expires_at.is_none_or(|expiry| now < expiry)) {
            None => return Ok(None),
            Some(_) if !key.is_given => format!(
                "An equal request has just been posted as transaction {id}. \
                 To post it again, send an X-Idempotency key."
            ),
            Some(claim) if claim.fingerprint == key.digest_of_request => return Ok(Some(first.clone())),
            Some(_) => format!("This X-Idempotency key was used for another request, which posted transaction {id}."),
        };
        Err(Error { transaction_id: Some(id), ..Code::Repeated.because(message) })
    }

    fn receipt(&self, posting: Arc<Posting>, is_replay: bool) -> Result<Receipt> {
        let opening = match posting.kind.settles() {
            true => {
                self.transaction(posting.transaction_id())
                    .ok_or_else(|| Error::internal("a settlement has no hold"))?
                    .opening
            }
            false => posting.clone(),
        };
        Ok(Receipt { posting, opening, is_replay })
    }

    fn layers(&self) -> impl Iterator<Item = &Index> {
        [&self.index, &self.view.tail, &self.facts.postings].into_iter()
    }
}

impl Books for Draft<'_> {
    fn balance(&self, address: &Address) -> Option<&Balance> {
        self.view.balance(address)
    }

    fn position(&self, balance: &Balance) -> Position {
        let unrecorded =
            [&self.index, &self.view.tail].into_iter().find_map(|layer| layer.positions.get(&balance.identity.number));
        *unrecorded.unwrap_or(&balance.position)
    }

    fn transaction(&self, id: Uuid) -> Option<Transaction> {
        Transaction::assemble(id, self.layers().flat_map(|layer| layer.about(id)))
    }
}
