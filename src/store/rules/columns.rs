//! The columns that the posting rules read, of the tables that clients edit.
//!
//! The rules read those tables only through these models, and every patch and delete is compared through them. So a
//! column that is added here gets its barrier with no further code.

use sea_orm::{ActiveModelTrait, EntityName, EntityTrait, IdenStatic, Iterable, ModelTrait, TryIntoModel};

use crate::store::sql;

/// Whether the rules could tell two versions of an entity's row apart. New rows need no such test, because a sequencer
/// never remembers that a row is absent. Closed periods are the exception, and take their own barrier.
pub fn differ_for_rules<M: ModelTrait>(old: &M, new: &M) -> bool {
    differ_in::<ledger::Entity, M>(old, new)
        || differ_in::<account::Entity, M>(old, new)
        || differ_in::<asset::Entity, M>(old, new)
        || differ_in::<transaction_route::Entity, M>(old, new)
        || differ_in::<operation_route::Entity, M>(old, new)
}

/// The rules of an account's row concern no other account.
pub fn is_account<M: ModelTrait>() -> bool {
    M::Entity::default().table_name() == account::Entity.table_name()
}

fn differ_in<Narrow, M>(old: &M, new: &M) -> bool
where
    Narrow: EntityTrait<Model: PartialEq, ActiveModel: TryIntoModel<Narrow::Model>>,
    M: ModelTrait,
{
    let narrowed = |row: &M| {
        let mut narrow = <Narrow::ActiveModel as ActiveModelTrait>::default();
        for column in Narrow::Column::iter() {
            let own = sql::column::<M::Entity>(column.as_str()).expect("an entity has every column of its table");
            narrow.set(column, row.get(own));
        }
        narrow.try_into_model().expect("every column has been set")
    };
    Narrow::default().table_name() == M::Entity::default().table_name() && narrowed(old) != narrowed(new)
}

pub mod ledger {
    use sea_orm::entity::prelude::*;

    use crate::ids::LedgerId;
    use crate::posting::LedgerSettings;
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "ledgers")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: LedgerId,
        pub settings: LedgerSettings,
        pub deleted_at: Option<Time>,
    }

    crate::store::tables::no_relations!();
}

pub mod period {
    use sea_orm::entity::prelude::*;

    use crate::ids::LedgerId;
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "periods")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub ledger_id: LedgerId,
        pub closed_through: Time,
    }

    crate::store::tables::no_relations!();
}

pub mod account {
    use sea_orm::FromJsonQueryResult;
    use sea_orm::entity::prelude::*;
    use serde::{Deserialize, Serialize};

    use crate::ids::AccountId;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "accounts")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: AccountId,
        pub blocked: bool,
        pub status: Status,
    }

    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
    pub struct Status {
        pub code: String,
    }

    crate::store::tables::no_relations!();
}

pub mod asset {
    use sea_orm::entity::prelude::*;

    use crate::ids::LedgerId;
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "assets")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub ledger_id: LedgerId,
        pub r#type: String,
        pub code: String,
        pub scale: Option<i16>,
        pub deleted_at: Option<Time>,
    }

    crate::store::tables::no_relations!();
}

pub mod transaction_route {
    use sea_orm::FromJsonQueryResult;
    use sea_orm::entity::prelude::*;
    use serde::{Deserialize, Serialize};

    use crate::ids::{LedgerId, RouteId};
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "transaction_routes")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: RouteId,
        pub ledger_id: LedgerId,
        pub operation_route_ids: RouteIds,
        pub deleted_at: Option<Time>,
    }

    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
    pub struct RouteIds(pub Vec<RouteId>);

    crate::store::tables::no_relations!();
}

pub mod operation_route {
    use sea_orm::entity::prelude::*;

    use crate::ids::RouteId;
    use crate::posting::{AccountRule, AccountingEntries, RouteType};

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "operation_routes")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: RouteId,
        pub operation_type: RouteType,
        pub account: Option<AccountRule>,
        pub accounting_entries: Option<AccountingEntries>,
    }

    crate::store::tables::no_relations!();
}
