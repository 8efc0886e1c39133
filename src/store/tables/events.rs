//! The tables of the outbox.

pub mod stream {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "streams")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub tenant_id: String,
        pub organization_id: Option<Uuid>,
        pub changes: i64,
        pub kept_after_change: i64,
        pub kept_after_posting: Uuid,
    }

    crate::store::tables::no_relations!();
}

pub mod change {
    use sea_orm::entity::prelude::*;

    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "outbox")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub stream: Uuid,
        #[sea_orm(primary_key, auto_increment = false)]
        pub number: i64,
        pub after_posting: Uuid,
        pub created_at: Time,
        pub event: String,
    }

    crate::store::tables::no_relations!();
}
