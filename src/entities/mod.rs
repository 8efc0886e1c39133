//! What clients create and look up. Each file has one entity: its row, its bodies, its rules and its routes.

pub mod account;
pub mod account_type;
pub mod asset;
pub mod asset_rate;
pub mod balance;
pub mod change;
pub mod create;
pub mod crud;
mod gathering;
pub mod ledger;
pub mod metadata_index;
pub mod operation_route;
pub mod organization;
pub mod period;
pub mod portfolio;
mod prelude;
pub mod scope;
pub mod segment;
pub mod transaction_route;
pub mod webhook;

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
    /// Returns the status of a new entity, whose code is `ACTIVE` unless another was sent.
    fn or_active(sent: Option<Self>) -> Self {
        let Self { code, description } = sent.unwrap_or(Self { code: String::new(), description: None });
        Self { code: if code.is_empty() { "ACTIVE".into() } else { code }, description }
    }

    /// Applies the status of a PATCH. One that has a code replaces this one whole.
    fn replace(&mut self, sent: Option<Self>) {
        match sent {
            Some(Self { code, description: None }) if code.is_empty() => {}
            // A description alone must not make a stopped account active.
            Some(Self { code, description }) if code.is_empty() => self.description = description,
            Some(sent) => *self = sent,
            None => {}
        }
    }
}

/// Applies a text field of a PATCH, if it was sent. An empty text never gets here, since `Body` has removed it.
pub fn patch_text(text: &mut String, sent: Option<String>) {
    if let Some(sent) = sent {
        *text = sent;
    }
}
