//! The tables beside the journal, which only some postings have rows in.

pub mod tag {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "tags")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub digest: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub ledger: i32,
    }

    crate::store::tables::no_relations!();
}

pub mod message {
    use sea_orm::entity::prelude::*;

    use crate::ids::PostingId;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "messages")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: PostingId,
        pub is_held: bool,
        pub body: String,
    }

    crate::store::tables::no_relations!();
}

pub mod expiry {
    use sea_orm::entity::prelude::*;

    use crate::ids::PostingId;
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "expiries")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: PostingId,
        pub due_at: Time,
    }

    crate::store::tables::no_relations!();
}

pub mod amendment {
    use sea_orm::entity::prelude::*;

    use crate::values::{Metadata, Time};

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "amendments")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub description: String,
        pub metadata: Option<Metadata>,
        pub updated_at: Time,
    }

    crate::store::tables::no_relations!();
}

pub mod parked {
    use sea_orm::entity::prelude::*;

    use crate::ids::EpochId;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "parked")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        #[sea_orm(primary_key, auto_increment = false)]
        pub epoch: EpochId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub number: i64,
        pub body: Vec<u8>,
    }

    crate::store::tables::no_relations!();
}

pub mod quarantine {
    use sea_orm::entity::prelude::*;

    use crate::ids::{EpochId, LedgerId};
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "quarantine")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub created_at: Time,
        pub tenant_id: String,
        pub ledger_id: Option<LedgerId>,
        pub epoch: Option<EpochId>,
        pub last_entry: Option<i64>,
        pub reason: String,
        pub body: Vec<u8>,
    }

    crate::store::tables::no_relations!();
}
