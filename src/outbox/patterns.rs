//! Which types of events a webhook or a reader of the feed wants.

use sea_orm::{FromJsonQueryResult, Iterable};
use serde::{Deserialize, Serialize};

use super::event::{MESSAGE, OVERDRAFT_TYPES, type_of};
use crate::error::{Code, Result};
use crate::posting::Kind;
use crate::values::api_type;

const ENTITIES: [&str; 17] = [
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
    "bank_statement",
    "bank_match",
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

    /// Refuses a pattern that no type matches, because a misspelt one would silently get nothing.
    pub fn checked(self, field: &str, code: Code) -> Result<Self> {
        let types = event_types();
        if let Some(unknown) = self.0.iter().find(|pattern| !types.iter().any(|kind| matches(pattern, kind))) {
            return Err(code.field(field, format!("has `{unknown:.100}`, which no type of event matches")));
        }
        if self.0.len() > PATTERNS_MAX {
            return Err(code.field(field, format!("must have at most {PATTERNS_MAX} types")));
        }
        Ok(self)
    }
}

fn event_types() -> Vec<String> {
    let mut types = Vec::new();
    for entity in ENTITIES {
        types.extend(["created", "updated", "deleted"].map(|action| format!("{entity}.{action}")));
    }
    types.extend(Kind::iter().filter_map(type_of).map(String::from));
    types.extend(OVERDRAFT_TYPES.map(String::from));
    types.push(MESSAGE.into());
    types
}

fn matches(pattern: &str, kind: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == kind, |prefix| kind.starts_with(prefix))
}
