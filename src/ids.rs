//! Each kind of id has a type of its own, so that one cannot be passed for another.
//!
//! All are UUIDs in the database, in JSON and in the queue. Code that serves several kinds, such as tags and the pages
//! of lists, takes a plain [`Uuid`].

use std::fmt::{self, Display};
use std::str::FromStr;

use poem_openapi::NewType;
use sea_orm::{DbErr, DeriveValueType, TryFromU64};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// The tenant that the first migration creates. Unless there are many, it is the only one served.
pub const DEFAULT_TENANT: &str = "default";

macro_rules! id_types {
    ($($name:ident,)*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(DeriveValueType, NewType)]
        #[oai(from_multipart = false, to_header = false)]
        #[serde(transparent)]
        pub struct $name(pub Uuid);

        impl From<Uuid> for $name {
            fn from(id: Uuid) -> Self {
                Self(id)
            }
        }

        impl From<$name> for Uuid {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
                self.0.fmt(out)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, uuid::Error> {
                text.parse().map(Self)
            }
        }

        // sea-orm asks this of every primary key.
        impl TryFromU64 for $name {
            fn try_from_u64(number: u64) -> Result<Self, DbErr> {
                Uuid::try_from_u64(number).map(Self)
            }
        }
    )*};
}

// These have plain comments, because a doc comment would become part of the OpenAPI document.
id_types! {
    OrganizationId,
    LedgerId,
    AccountId,
    BalanceId,
    PortfolioId,
    SegmentId,
    // A transaction's labels name a transaction route with it, and a leg's labels an operation route.
    RouteId,
    // These rise along a journal. A transaction has the id of the posting that opened it.
    PostingId,
    // It is its posting's id plus its place among that posting's operations.
    OperationId,
    // Says which live state may extend a journal.
    EpochId,
    // A digest of a ledger's id and an idempotency key.
    KeyDigest,
    // A digest of a request's route and body.
    Fingerprint,
    // A ledger's stream of events has the ledger's id. A tenant's own stream has a digest of the tenant's id.
    StreamId,
    WebhookId,
    DeliveryId,
}

impl From<LedgerId> for StreamId {
    fn from(id: LedgerId) -> Self {
        Self(id.0)
    }
}

/// What the path of a ledger names.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LedgerIds {
    pub organization_id: OrganizationId,
    pub ledger_id: LedgerId,
}
