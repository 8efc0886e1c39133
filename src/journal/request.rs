//! What is asked of a sequencer, and what it answers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::Span;
use uuid::Uuid;

use super::intake::Waiting;
use super::working_set::Tail;
use crate::error::{Error, Result};
use crate::ids::{Fingerprint, KeyDigest, LedgerId, PostingId};
use crate::memory::usage;
use crate::posting::{Action, Posting};
use crate::protocol::Rule;

/// One item, or a client's batch of items, which all go into one entry.
pub struct Command {
    pub items: Vec<Item>,
    pub batch: Option<BatchOptions>,
    /// The items are decided, and none is posted.
    pub is_dry: bool,
    /// Deciding it would block a thread that serves other requests.
    pub is_large: bool,
    pub request_id: Option<String>,
    pub span: Span,
}

pub struct Item {
    /// An item of a batch may have been refused before it got here.
    pub action: Result<Action>,
    pub key: Option<Key>,
}

pub struct BatchOptions {
    pub is_atomic: bool,
    pub key: Option<Key>,
}

impl Command {
    pub fn single(action: Action, key: Option<Key>) -> Self {
        Self::new(vec![Item { action: Ok(action), key }], None)
    }

    pub fn batch(items: Vec<Item>, batch: BatchOptions) -> Self {
        Self::new(items, Some(batch))
    }

    fn new(items: Vec<Item>, batch: Option<BatchOptions>) -> Self {
        Self { items, batch, is_dry: false, is_large: usage::is_large(), request_id: None, span: Span::current() }
    }

    pub(super) fn actions(&self) -> impl Iterator<Item = &Action> {
        self.items.iter().flat_map(|order| &order.action)
    }

    pub(super) fn batch_key(&self) -> Option<&Key> {
        self.batch.as_ref()?.key.as_ref()
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.items.iter().flat_map(|order| &order.key).chain(self.batch_key())
    }
}

/// What makes a command happen at most once.
pub struct Key {
    pub(super) digest: KeyDigest,
    pub(super) fingerprint: Fingerprint,
    pub(super) lifetime: Option<Duration>,
    pub(super) is_given: bool,
}

impl Key {
    /// The client's own key. `request` is the route and the body, in a canonical form.
    pub fn given(ledger_id: LedgerId, key: &[u8], request: &[u8], lifetime: Option<Duration>) -> Self {
        Self {
            digest: KeyDigest(digest(&[b"key", ledger_id.0.as_bytes(), key])),
            fingerprint: Fingerprint(digest(&[request])),
            lifetime,
            is_given: true,
        }
    }

    /// Stands in for a key that was not sent, so that an equal request within the window is refused.
    pub fn implied(ledger_id: LedgerId, request: &[u8], window: Duration) -> Self {
        let fingerprint = Fingerprint(digest(&[request]));
        let digest = KeyDigest(digest(&[b"req", ledger_id.0.as_bytes(), fingerprint.0.as_bytes()]));
        Self { digest, fingerprint, lifetime: Some(window), is_given: false }
    }
}

/// The first 128 bits of the BLAKE3 of the parts.
pub fn digest(parts: &[&[u8]]) -> Uuid {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    let mut bytes = [0; 16];
    hasher.finalize_xof().fill(&mut bytes);
    Uuid::from_bytes(bytes)
}

pub struct Receipt {
    pub posting: Arc<Posting>,
    /// The posting that opened the transaction: the hold if this one settles it, else this one.
    pub opening: Arc<Posting>,
    pub is_replay: bool,
}

/// There is one for each item. Only a batch that is not atomic has refusals among them.
pub type Receipts = Vec<Result<Receipt>>;

pub enum Request {
    Post(Box<Command>, oneshot::Sender<Result<Receipts>>),
    Read(oneshot::Sender<Result<Tail>>),
}

pub enum Decision {
    /// A read is answered with the tail.
    Read,
    Command(Result<Receipts>),
}

impl Decision {
    /// Every answer rests on the entries before it: a repeat on the first posting, a read or a refusal on the head.
    pub fn waits_for_durability(&self) -> bool {
        match self {
            Self::Read | Self::Command(Err(_)) => Rule::Reads.is_kept(),
            Self::Command(Ok(receipts)) => {
                Rule::ReplayWaits.is_kept() || receipts.iter().flatten().any(|receipt| !receipt.is_replay)
            }
        }
    }

    /// The transaction of the first item that was posted, if any was.
    fn first_transaction(&self) -> Option<PostingId> {
        let Self::Command(Ok(receipts)) = self else { return None };
        receipts.iter().find_map(|receipt| Some(receipt.as_ref().ok()?.opening.id))
    }
}

impl Request {
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Post(command, _) => Some(command),
            Self::Read(_) => None,
        }
    }

    /// A client that has gone away is no error.
    pub fn answer(self, decision: Decision, tail: &Tail) {
        match (self, decision) {
            (Self::Post(_, reply), Decision::Command(result)) => _ = reply.send(result),
            (Self::Read(reply), _) => _ = reply.send(Ok(tail.clone())),
            (Self::Post(..), Decision::Read) => unreachable!("every command is decided"),
        }
    }

    /// Answers that the decision could not be made durable, or that there was none.
    pub fn fail(self, decision: Option<Decision>, error: &Error) {
        match self {
            Self::Post(command, reply) => {
                let in_doubt = decision.and_then(|decision| decision.first_transaction()).filter(|_| !command.is_dry);
                _ = reply.send(Err(in_doubt.map_or_else(|| error.clone(), |id| error.leaves_unknown(id))));
            }
            Self::Read(reply) => _ = reply.send(Err(error.clone())),
        }
    }
}

impl Waiting for Request {
    fn size(&self) -> usize {
        self.command().map_or(1, |command| command.items.len())
    }

    fn is_abandoned(&self) -> bool {
        match self {
            Self::Post(_, reply) => reply.is_closed(),
            Self::Read(reply) => reply.is_closed(),
        }
    }
}
