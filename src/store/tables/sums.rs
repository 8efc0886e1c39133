//! The tables that only make reports faster: the running sums of backdated operations, which
//! [`crate::store::history`] keeps, and the pages of [`crate::store::turnover`].

use std::ops::{AddAssign, Sub};

use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::values::Total;

/// What some operations together did to their balance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Sums {
    pub operations: i64,
    /// How many of them had a debt before or after.
    pub with_debt: i64,
    pub version: i64,
    /// The change to what is available, less the change to what is owed.
    pub net: Total,
    pub on_hold: Total,
}

impl AddAssign<&Self> for Sums {
    fn add_assign(&mut self, other: &Self) {
        self.operations += other.operations;
        self.with_debt += other.with_debt;
        self.version += other.version;
        self.net += &other.net;
        self.on_hold += &other.on_hold;
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            operations: self.operations - other.operations,
            with_debt: self.with_debt - other.with_debt,
            version: self.version - other.version,
            net: self.net - other.net,
            on_hold: self.on_hold - other.on_hold,
        }
    }
}

pub mod by_date {
    use sea_orm::entity::prelude::*;

    use crate::ids::OperationId;
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "sums_by_date")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub balance: i64,
        /// Operations with higher ids are not counted, whatever their dates.
        #[sea_orm(primary_key, auto_increment = false)]
        pub through: OperationId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub effective_at: Time,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: OperationId,
        pub sums: super::Sums,
    }

    crate::store::tables::no_relations!();
}

pub mod by_id {
    use sea_orm::entity::prelude::*;

    use crate::ids::OperationId;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "sums_by_id")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub balance: i64,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: OperationId,
        pub sums: super::Sums,
    }

    crate::store::tables::no_relations!();
}

pub mod turnover_page {
    use sea_orm::entity::prelude::*;

    use crate::ids::PostingId;
    use crate::values::Time;

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "turnover_pages")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger: i32,
        /// Its last posting. It starts after that of the page before.
        #[sea_orm(primary_key, auto_increment = false)]
        pub through: PostingId,
        /// When the last posting was recorded.
        pub recorded_at: Time,
        /// The earliest date of its legs.
        pub first_date: Time,
        pub legs: Vec<u8>,
    }

    crate::store::tables::no_relations!();
}
