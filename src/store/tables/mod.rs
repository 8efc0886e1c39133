//! The tables of the journal, of balances and of events. Each table that clients edit is with its entity.

pub mod balance;
mod bank;
mod events;
pub mod journal;
mod side;
pub mod sums;

pub use bank::{bank_line, bank_match, bank_statement};
pub use events::{change, stream};
pub use side::{amendment, expiry, message, parked, quarantine, tag};
pub use sums::turnover_page;

/// A journal's compact key within one database.
pub type LedgerNumber = i32;

pub mod entry {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "entries")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub number: i64,
        pub hash: Vec<u8>,
    }

    super::no_relations!();
}

pub mod posting {
    use sea_orm::entity::prelude::*;

    use crate::ids::{Fingerprint, KeyDigest, PostingId, RouteId};
    use crate::posting::Kind;
    use crate::values::{Amount, Metadata, Time};

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "postings")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: PostingId,
        pub entry: i64,
        pub kind: Kind,
        pub subject: Option<PostingId>,
        pub asset: String,
        pub amount: Amount,
        pub recorded_at: Time,
        pub effective_at: Time,
        /// This is JSON. It names the balances, which is how the posting's operations are found.
        pub legs: String,
        pub key: Option<KeyDigest>,
        pub fingerprint: Option<Fingerprint>,
        pub key_expires_at: Option<Time>,
        pub description: String,
        pub chart: String,
        pub route: String,
        pub route_id: Option<RouteId>,
        pub metadata: Option<Metadata>,
        /// Roughly what the posting takes in memory, so that a page of large ones can be kept short.
        pub kilobytes: i16,
        /// The JSON of an [`Extra`](crate::posting::Extra).
        pub extra: Option<String>,
    }

    super::no_relations!();
}

pub mod operation {
    use sea_orm::entity::prelude::*;

    use crate::ids::{OperationId, RouteId};
    use crate::posting::{Direction, OperationType};
    use crate::values::{Amount, Metadata, Time};

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "operations")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub balance: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: OperationId,
        pub ledger: i32,
        pub leg: i16,
        pub kind: OperationType,
        pub direction: Direction,
        pub amount: Amount,
        pub effective_at: Time,
        pub backdated: bool,
        pub available_before: Amount,
        pub on_hold_before: Amount,
        pub overdraft_used_before: Amount,
        pub version: i64,
        pub available: Amount,
        pub on_hold: Amount,
        pub overdraft_used: Amount,
        pub description: String,
        pub chart: String,
        pub route: String,
        pub route_id: Option<RouteId>,
        pub metadata: Option<Metadata>,
        /// It belongs to an annotation, which leaves even the version as it was.
        pub noted: bool,
        pub route_code: Option<String>,
        pub route_description: Option<String>,
    }

    super::no_relations!();
}

/// What sea-orm asks of an entity that has no relations and no hooks.
macro_rules! no_relations {
    () => {
        #[derive(Copy, Clone, Debug, sea_orm::EnumIter, sea_orm::DeriveRelation)]
        pub enum Relation {}

        impl sea_orm::ActiveModelBehavior for ActiveModel {}
    };
}
pub(crate) use no_relations;
