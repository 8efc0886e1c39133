//! What clients create and look up. Each file has one entity: its row, its bodies, its rules and its routes.

pub mod account;
pub mod asset;
pub mod balance;
mod crud;
pub mod ledger;
pub mod organization;

use poem_openapi::Object;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

/// Free text. An account whose code is `INACTIVE` or `BLOCKED` does not transact.
#[derive(Clone, Debug, PartialEq, Object, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Status {
    #[oai(default, validator(max_length = 100))]
    pub code: String,
    #[oai(nullable, validator(max_length = 256))]
    pub description: Option<String>,
}

impl Status {
    fn or_active(sent: Option<Self>) -> Self {
        let Self { code, description } = sent.unwrap_or(Self { code: String::new(), description: None });
        Self { code: if code.is_empty() { "ACTIVE".into() } else { code }, description }
    }
}
