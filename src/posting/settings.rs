//! What a ledger as a whole asks of its postings.

use poem_openapi::Object;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::values::Time;

#[derive(Clone, Copy, Debug, Default)]
pub struct LedgerRules {
    pub is_deleted: bool,
    pub validates_routes: bool,
    pub closed_through: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
pub struct LedgerSettings {
    pub accounting: Accounting,
}

#[derive(Clone, Debug, Default, PartialEq, Object, Serialize, Deserialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Accounting {
    /// A new account's type must be registered, or `external`.
    pub validate_account_type: bool,
    /// Every transaction must follow a transaction route.
    pub validate_routes: bool,
}
