//! The tables of reconciliation: a bank's statements, their lines, and what those are matched with.

pub mod bank_statement {
    use poem_openapi::Object;
    use sea_orm::FromJsonQueryResult;
    use sea_orm::entity::prelude::*;
    use serde::{Deserialize, Serialize};

    use crate::ids::{AccountId, BalanceId, LedgerId};
    use crate::posting::Direction;
    use crate::values::{Amount, Day, Time, Total};

    /// A file that was stored.
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel, Object)]
    #[sea_orm(table_name = "bank_statements")]
    #[oai(rename = "BankStatement", rename_all = "camelCase")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub ledger_id: LedgerId,
        pub account_id: AccountId,
        pub balance_id: BalanceId,
        /// Counts the statements of one balance, from 1.
        pub sequence: i64,
        pub first_day: Day,
        pub last_day: Day,
        #[oai(nullable)]
        pub opening_balance: Option<Amount>,
        #[oai(nullable)]
        pub closing_balance: Option<Amount>,
        pub lines: i64,
        /// Those that no earlier statement had.
        pub new_lines: i64,
        pub created_at: Time,
        /// The side of the books on which money that comes into the bank account stands.
        pub side: Direction,
        #[oai(skip)]
        pub history: History,
        /// The bank's number of the account, if a file has told it.
        #[oai(nullable)]
        pub bank_account: Option<String>,
        /// The flags that are remembered for the next table, as a query string.
        pub options: String,
    }

    /// What the statements of a balance say together, up to one of them.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
    pub struct History {
        pub first_day: Day,
        pub last_day: Day,
        /// The bank's balance before all lines, once any statement has told a balance.
        pub opening: Option<Total>,
        pub sum_of_lines: Total,
    }

    crate::store::tables::no_relations!();
}

pub mod bank_line {
    use sea_orm::entity::prelude::*;

    use crate::ids::{BalanceId, LedgerId};
    use crate::values::{Amount, Day};

    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "bank_lines")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger_id: LedgerId,
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub balance_id: BalanceId,
        /// The first statement that had it.
        pub statement_id: Uuid,
        /// Somebody has undone a match of it, so it is matched only by hand.
        pub was_unmatched: bool,
        pub day: Day,
        pub amount: Amount,
        pub reference: String,
        pub payment_reference: String,
        pub description: String,
    }

    crate::store::tables::no_relations!();
}

pub mod bank_match {
    use sea_orm::entity::prelude::*;

    use crate::ids::LedgerId;
    use crate::values::Day;

    /// One member of a match. The primary key keeps it from being in two.
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "bank_matches")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub ledger_id: LedgerId,
        /// That of a bank line or of an operation.
        #[sea_orm(primary_key, auto_increment = false)]
        pub id: Uuid,
        pub match_id: Uuid,
        pub is_line: bool,
        /// Of the match's latest member. Until then its other members are in transit.
        pub last_day: Day,
    }

    crate::store::tables::no_relations!();
}
