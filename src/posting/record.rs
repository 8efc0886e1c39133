//! What the journal keeps. Fields are stored by position: add one at the end, with `#[serde(default)]`.

use std::sync::Arc;

use poem_openapi::Enum;
use sea_orm::{DeriveActiveEnum, EnumIter};
use serde::{Deserialize, Serialize};

use super::{BalanceIdentity, Direction, Position, Refusal, Rubric, Stamp};
use crate::ids::{AccountId, Fingerprint, KeyDigest, OperationId, PostingId, RouteId};
use crate::values::{Amount, Metadata, Time};

/// One step of a transaction, decided and final.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posting {
    pub id: PostingId,
    pub kind: Kind,
    /// The transaction that this posting commits, cancels or reverts.
    pub subject: Option<PostingId>,
    pub asset: String,
    pub amount: Amount,
    pub recorded_at: Time,
    pub effective_at: Time,
    /// First the sources and then the destinations, in the order sent. A leg on a mirror follows for each change to a
    /// debt.
    pub legs: Vec<Leg>,
    pub operations: Vec<Operation>,
    pub labels: Labels,
    pub claim: Option<KeyClaim>,
    pub extra: Option<Box<Extra>>,
    /// The database keeps these apart, and only for a time. A posting that is read from it has none.
    pub messages: Vec<Message>,
}

/// The fields that few postings have, boxed so that the others stay small.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    /// When a hold is cancelled, if it is still open.
    pub expires_at: Option<Time>,
    /// The client's `X-Request-Id`, for the headers of events.
    pub request_id: Option<String>,
    /// For a client's batch: each item's posting, or its refusal.
    pub outcomes: Vec<Result<PostingId, Refusal>>,
    /// For a barrier whose change concerns only one account and its balances. Fields are stored by position, so
    /// only the last may be left out like this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only_account: Option<AccountId>,
}

/// A message of the client's own, which is forwarded if its transaction goes through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub topic: String,
    /// This is JSON text.
    pub payload: String,
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumIter, DeriveActiveEnum)]
#[sea_orm(rs_type = "i16", db_type = "SmallInteger")]
pub enum Kind {
    Direct = 0,
    Hold = 1,
    Commit = 2,
    Cancel = 3,
    Revert = 4,
    /// An annotation, which moves nothing.
    Note = 5,
    Block = 6,
    Unblock = 7,
    /// It has no legs. The rules may have changed here.
    Barrier = 8,
    /// It has no legs, and claims the key of a client's batch, whose postings come before it.
    Batch = 9,
}

impl Kind {
    /// These end a hold. Clients know them by the id of that hold.
    pub const SETTLING: [Self; 2] = [Self::Commit, Self::Cancel];

    /// Every other kind opens a transaction.
    pub const UNLISTED: [Self; 4] = [Self::Commit, Self::Cancel, Self::Barrier, Self::Batch];

    /// These move money for good. A hold only sets it aside, and an annotation moves none.
    pub const PAYING: [Self; 5] = [Self::Direct, Self::Commit, Self::Revert, Self::Block, Self::Unblock];

    pub fn opens(self) -> bool {
        !Self::UNLISTED.contains(&self)
    }

    pub fn settles(self) -> bool {
        Self::SETTLING.contains(&self)
    }
}

/// A balance's part in a transaction. A debit leg is a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leg<B = Arc<BalanceIdentity>> {
    pub balance: B,
    pub side: Direction,
    pub amount: Amount,
    pub labels: Labels,
    /// What a commit of part of a hold gives back to this source.
    pub released: Amount,
}

impl<B> Leg<B> {
    pub fn new(balance: B, side: Direction, amount: Amount, labels: Labels) -> Self {
        Self { balance, side, amount, labels, released: Amount::ZERO }
    }
}

/// One change to the balance of one leg.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub leg: i16,
    pub kind: OperationType,
    pub direction: Direction,
    pub amount: Amount,
    pub before: Position,
    pub after: Position,
    pub rubric: Option<Rubric>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Enum, EnumIter, DeriveActiveEnum)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[oai(rename_all = "SCREAMING_SNAKE_CASE")]
#[sea_orm(rs_type = "i16", db_type = "SmallInteger")]
pub enum OperationType {
    Debit = 0,
    Credit = 1,
    OnHold = 2,
    Release = 3,
    Block = 4,
    Unblock = 5,
    Overdraft = 6,
}

/// What the client has written about a transaction or a leg. It moves no money, and is not hashed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub description: String,
    pub chart: String,
    pub route: String,
    pub route_id: Option<RouteId>,
    pub metadata: Option<Metadata>,
}

/// A posting's use of an idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeyClaim {
    pub key: KeyDigest,
    pub fingerprint: Fingerprint,
    pub expires_at: Option<Time>,
}

impl Posting {
    /// A posting with nothing in it yet.
    pub fn blank(kind: Kind, stamp: Stamp) -> Self {
        Self {
            id: stamp.id,
            kind,
            subject: None,
            asset: String::new(),
            amount: Amount::ZERO,
            recorded_at: stamp.time,
            effective_at: stamp.time,
            legs: Vec::new(),
            operations: Vec::new(),
            labels: Labels::default(),
            claim: None,
            extra: None,
            messages: Vec::new(),
        }
    }

    /// The legs that the client named, which are all but those on mirrors.
    pub fn client_legs(&self) -> impl Iterator<Item = &Leg> + Clone {
        self.legs.iter().filter(|leg| !leg.balance.address.is_mirror())
    }

    pub fn expires_at(&self) -> Option<Time> {
        self.extra.as_ref()?.expires_at
    }

    pub fn outcomes(&self) -> &[Result<PostingId, Refusal>] {
        self.extra.as_ref().map_or(&[], |extra| &extra.outcomes)
    }

    /// For a client's batch, the postings of the items that were not refused.
    pub fn posted_items(&self) -> impl Iterator<Item = PostingId> {
        self.outcomes().iter().filter_map(|outcome| outcome.as_ref().ok()).copied()
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { id: self.id, time: self.recorded_at }
    }

    /// The id that clients know this posting by.
    pub fn transaction_id(&self) -> PostingId {
        self.subject.filter(|_| self.kind.settles()).unwrap_or(self.id)
    }

    /// Each operation with its id and its leg.
    pub fn operations_with_legs(&self) -> impl Iterator<Item = (OperationId, &Leg, &Operation)> {
        self.operations
            .iter()
            .enumerate()
            .map(|(index, operation)| (self.id.operation(index), &self.legs[operation.leg as usize], operation))
    }

    /// Roughly the bytes that it takes in memory, which is more than it takes encoded.
    pub fn estimated_bytes(&self) -> usize {
        let legs = self.legs.iter().map(|leg| {
            let address = &leg.balance.address;
            size_of::<Leg>()
                + size_of::<Operation>()
                + address.alias.len()
                + address.key.len()
                + leg.labels.estimated_bytes()
        });
        let rubrics =
            self.operations.iter().flat_map(|operation| &operation.rubric).map(|rubric| rubric.description.len());
        let messages = self
            .messages
            .iter()
            .map(|message| message.payload.len() + message.metadata.as_ref().map_or(0, Metadata::estimated_bytes));
        let refusals = self.outcomes().iter().filter_map(|outcome| outcome.as_ref().err());
        let refusals = refusals.map(Refusal::estimated_bytes);
        size_of::<Self>()
            + self.asset.len()
            + self.labels.estimated_bytes()
            + size_of_val(self.outcomes())
            + legs.chain(rubrics).chain(messages).chain(refusals).sum::<usize>()
    }
}

impl Labels {
    pub fn metadata_keys(&self) -> usize {
        self.metadata.as_ref().map_or(0, Metadata::count)
    }

    pub fn estimated_bytes(&self) -> usize {
        self.description.len()
            + self.chart.len()
            + self.route.len()
            + self.metadata.as_ref().map_or(0, Metadata::estimated_bytes)
    }
}
