//! What the journal keeps. Fields are stored by position: add one at the end, with `#[serde(default)]`.

use std::sync::Arc;

use poem_openapi::Enum;
use sea_orm::{DeriveActiveEnum, EnumIter};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Direction, Identity, Position, Stamp, stamp};
use crate::values::{Amount, Metadata, Time};

/// One step of a transaction, decided and final.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Posting {
    pub id: Uuid,
    pub kind: Kind,
    /// The transaction that this posting commits, cancels or reverts.
    pub subject: Option<Uuid>,
    pub asset: String,
    pub amount: Amount,
    pub recorded_at: Time,
    pub effective_at: Time,
    /// Sources, then destinations, each in the order sent.
    pub legs: Vec<Leg>,
    pub operations: Vec<Operation>,
    pub labels: Labels,
    pub claim: Option<Claim>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumIter, DeriveActiveEnum)]
#[sea_orm(rs_type = "i16", db_type = "SmallInteger")]
pub enum Kind {
    Direct = 0,
    Hold = 1,
    Commit = 2,
    Cancel = 3,
    Revert = 4,
}

impl Kind {
    /// These end a hold and go by its id. Every other posting is a transaction of its own.
    pub const SETTLING: [Self; 2] = [Self::Commit, Self::Cancel];

    pub fn settles(self) -> bool {
        Self::SETTLING.contains(&self)
    }
}

/// A balance's part in a transaction. A debit leg is a source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leg<B = Arc<Identity>> {
    pub balance: B,
    pub side: Direction,
    pub amount: Amount,
    pub labels: Labels,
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
}

/// The caller's words about a transaction or a leg. They move no money, and the hash leaves them out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Labels {
    pub description: String,
    pub chart: String,
    pub route: String,
    pub route_id: Option<Uuid>,
    pub metadata: Option<Metadata>,
}

/// A posting's hold on an idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// A digest of the ledger's id and the key.
    pub key: Uuid,
    /// A digest of the route and the body.
    pub fingerprint: Uuid,
    pub expires_at: Option<Time>,
}

impl Posting {
    pub fn stamp(&self) -> Stamp {
        Stamp { id: self.id, time: self.recorded_at }
    }

    /// The id that clients know this posting by.
    pub fn transaction_id(&self) -> Uuid {
        self.subject.filter(|_| self.kind.settles()).unwrap_or(self.id)
    }

    /// Each operation with its id and its leg.
    pub fn moves(&self) -> impl Iterator<Item = (Uuid, &Leg, &Operation)> {
        self.operations.iter().enumerate().map(|(index, operation)| {
            (stamp::operation_id(self.id, index), &self.legs[operation.leg as usize], operation)
        })
    }

    /// Roughly the bytes that it takes in memory, which is more than it takes encoded.
    pub fn weight(&self) -> usize {
        let legs = self.legs.iter().map(|leg| {
            let address = &leg.balance.address;
            size_of::<Leg>() + size_of::<Operation>() + address.alias.len() + address.key.len() + leg.labels.weight()
        });
        size_of::<Self>() + self.labels.weight() + legs.sum::<usize>()
    }
}

impl Labels {
    fn weight(&self) -> usize {
        self.description.len()
            + self.chart.len()
            + self.route.len()
            + self.metadata.as_ref().map_or(0, Metadata::weight)
    }
}
