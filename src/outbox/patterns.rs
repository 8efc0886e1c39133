//! Which types of events a webhook or a reader of the feed wants.

use sea_orm::{FromJsonQueryResult, Iterable};
use serde::{Deserialize, Serialize};

use super::event::{MESSAGE, OVERDRAFT_TYPES, type_of};
use crate::error::{Code, Result};
use crate::posting::Kind;
use crate::values::api_type;

const ENTITIES: [&str; 15] = [
    "organization",
    "ledger",
    "asset",
    "asset_rate",
    "portfolio",
    "segment",
    "account_type",
    "account",
    "balance",
    "operation_route",
    "transaction_route",
    "transaction",
    "operation",
    "period",
    "metadata_index",
];
const PATTERNS_MAX: usize = 64;

/// Types of events, or prefixes that end in `*`. None at all means every type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Patterns(pub Vec<String>);

api_type!(
    Patterns,
    MetaSchema {
        description: Some("Types of events, or prefixes such as `transaction.*`. If there are none, every event."),
        items: Some(Box::new(String::schema_ref())),
        max_items: Some(PATTERNS_MAX),
        ..MetaSchema::new("array")
    }
);

impl Patterns {
    pub fn admit(&self, kind: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|pattern| matches(pattern, kind))
    }

    /// A misspelt pattern would silently get nothing.
    pub fn checked(self, field: &str, code: Code) -> Result<Self> {
        let changes = ENTITIES
            .iter()
            .flat_map(|entity| ["created", "updated", "deleted"].map(|action| format!("{entity}.{action}")));
        let of_postings = Kind::iter().filter_map(type_of).chain(OVERDRAFT_TYPES).chain([MESSAGE]);
        let types: Vec<_> = changes.chain(of_postings.map(String::from)).collect();
        match self.0.iter().find(|pattern| !types.iter().any(|kind| matches(pattern, kind))) {
            Some(unknown) => Err(code.field(field, format!("has `{unknown:.100}`, which no type of event matches"))),
            None if self.0.len() > PATTERNS_MAX => {
                Err(code.field(field, format!("must have at most {PATTERNS_MAX} types")))
            }
            None => Ok(self),
        }
    }
}

fn matches(pattern: &str, kind: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == kind, |prefix| kind.starts_with(prefix))
}
