//! What is asked of a sequencer, and what it answers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tracing::Span;
use uuid::Uuid;

use super::working_set::Tail;
use crate::error::{Error, Result};
use crate::ids::{KeyDigest, LedgerId, RequestDigest};
use crate::memory::usage;
use crate::posting::{Action, Posting};

/// One order, or a batch of them that goes into one entry.
pub struct Command {
    pub items: Vec<Item>,
    pub batch: Option<BatchOptions>,
    /// Decides the orders and posts none.
    pub is_dry: bool,
    /// Deciding it would hold up a thread that serves other requests.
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
    pub(super) digest_of_request: RequestDigest,
    pub(super) lifetime: Option<Duration>,
    pub(super) is_given: bool,
}

impl Key {
    /// The client's own key. `request` is the route and the body, in a canonical form.
    pub fn given(ledger_id: LedgerId, key: &[u8], request: &[u8], lifetime: Option<Duration>) -> Self {
        Self {
            digest: KeyDigest(digest(&[b"key", ledger_id.0.as_bytes(), key])),
            digest_of_request: RequestDigest(digest(&[request])),
            lifetime,
            is_given: true,
        }
    }

    /// Stands in for a key that was not sent, so that an equal request within the window is refused.
    pub fn implied(ledger_id: LedgerId, request: &[u8], window: Duration) -> Self {
        let digest_of_request = RequestDigest(digest(&[request]));
        let digest = KeyDigest(digest(&[b"req", ledger_id.0.as_bytes(), digest_of_request.0.as_bytes()]));
        Self { digest, digest_of_request, lifetime: Some(window), is_given: false }
    }
}

pub fn digest(parts: &[&[u8]]) -> Uuid {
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

/// One for each order. Only a batch that is not atomic has refusals among them.
pub type Receipts = Vec<Result<Receipt>>;

pub enum Request {
    Post(Box<Command>, oneshot::Sender<Result<Receipts>>),
    Read(oneshot::Sender<Result<Tail>>),
}

/// `None` for a read, which is answered with the tail.
pub type Decision = Option<Result<Receipts>>;

impl Request {
    pub fn command(&self) -> Option<&Command> {
        match self {
            Self::Post(command, _) => Some(command),
            Self::Read(_) => None,
        }
    }

    /// A read counts as one.
    pub fn items(&self) -> usize {
        self.command().map_or(1, |command| command.items.len())
    }

    pub fn is_abandoned(&self) -> bool {
        match self {
            Self::Post(_, reply) => reply.is_closed(),
            Self::Read(reply) => reply.is_closed(),
        }
    }

    pub fn answer(self, decision: Decision, tail: &Tail) {
        match (self, decision) {
            (Self::Post(_, reply), Some(decision)) => drop(reply.send(decision)),
            (Self::Read(reply), _) => drop(reply.send(Ok(tail.clone()))),
            (Self::Post(..), None) => unreachable!("every command is decided"),
        }
    }

    /// Answers that the decision could not be made durable, or that there was none.
    pub fn fail(self, decision: Decision, error: &Error) {
        let posted = decision.into_iter().flatten().flatten().flatten().next();
        match (self, posted) {
            (Self::Post(command, reply), Some(receipt)) if !command.is_dry => {
                drop(reply.send(Err(error.leaves_unknown(receipt.opening.id))))
            }
            (Self::Post(_, reply), _) => drop(reply.send(Err(error.clone()))),
            (Self::Read(reply), _) => drop(reply.send(Err(error.clone()))),
        }
    }
}
