//! The tables of the outbox.

pub mod stream {
    use sea_orm::entity::prelude::*;

    use crate::ids::{OrganizationId, PostingId, StreamId};

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "streams")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: StreamId,
        pub tenant_id: String,
        pub organization_id: Option<OrganizationId>,
        pub changes: i64,
        pub kept_after_change: i64,
        pub kept_after_posting: PostingId,
    }

    crate::store::tables::no_relations!();
}

pub mod change {
    use sea_orm::entity::prelude::*;

    use crate::ids::{PostingId, StreamId};
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "outbox")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub stream: StreamId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub number: i64,
        pub after_posting: PostingId,
        pub created_at: Time,
        pub event: String,
    }

    crate::store::tables::no_relations!();
}
