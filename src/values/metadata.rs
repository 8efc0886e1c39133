//! The metadata that clients attach to entities and transactions, and its limits.

use std::sync::Arc;

use poem_openapi::types::MaybeUndefined;
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Map, Value};

use crate::error::{Code, Result};

/// Under this key an import keeps a line's reference, and reconciliation looks for one.
pub const REFERENCE_KEY: &str = "reference";
const KEYS_MAX: usize = 100;
/// No nesting is accepted at all. But from this depth on, the refusal has a different error code, as in Midaz.
const DEPTH_MAX: usize = 10;
const KEY_BYTES_MAX: usize = 100;
const VALUE_BYTES_MAX: usize = 2000;
/// PostgreSQL writes a number out in full, so a short number with a large exponent would take much room.
const EXPONENT_MAX: u16 = 400;

/// The caller's own flat map of strings, numbers and flags. Numbers keep all their digits.
#[derive(Clone, Debug, Default, PartialEq, Eq, FromJsonQueryResult)]
pub struct Metadata(Arc<Map<String, Value>>);

impl Metadata {
    /// Refuses a map that breaks a limit or that a database could not store. `field` names it in the error.
    pub fn check(map: &Map<String, Value>, field: impl std::fmt::Display) -> Result<()> {
        if map.len() > KEYS_MAX {
            return Err(Code::TooManyKeys.field(field, format!("must have at most {KEYS_MAX} keys")));
        }
        for (key, value) in map {
            if key.len() > KEY_BYTES_MAX {
                return Err(Code::MetadataKeyTooLong.field(field, format!("has a key over {KEY_BYTES_MAX} bytes")));
            }
            if key.contains('\0') {
                return Err(Code::InvalidField.field(field, "has a key that contains NUL"));
            }
            let (code, problem) = match value {
                _ if depth(value) >= DEPTH_MAX => (Code::TooDeep, "must be a string, a number or a boolean".into()),
                Value::Object(_) => (Code::NestedMetadata, "must be a string, a number or a boolean".into()),
                Value::Array(_) => (Code::MetadataValueTooLong, "must be a string, a number or a boolean".into()),
                Value::String(text) if text.contains('\0') => (Code::InvalidField, "must not contain NUL".into()),
                _ if text_bytes(value) > VALUE_BYTES_MAX => {
                    (Code::MetadataValueTooLong, format!("must be at most {VALUE_BYTES_MAX} bytes"))
                }
                Value::Number(number) if exponent(number.as_str()).is_none_or(|exponent| exponent > EXPONENT_MAX) => {
                    (Code::InvalidField, format!("must have an exponent within ±{EXPONENT_MAX}"))
                }
                _ => continue,
            };
            return Err(code.field(format_args!("{field}.{key}"), problem));
        }
        Ok(())
    }

    /// Prepares a client's map for storing: it drops the nulls, and returns `None` if nothing is left.
    pub fn stored(sent: Option<Self>) -> Option<Self> {
        let mut metadata = sent?;
        Arc::make_mut(&mut metadata.0).retain(|_, value| !value.is_null());
        (!metadata.0.is_empty()).then_some(metadata)
    }

    /// The value of a key, with a number or a flag as JSON writes it.
    pub fn text(&self, key: &str) -> Option<String> {
        self.0.get(key).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    }

    /// Applies a PATCH: a null value removes its key, and a null in place of the map removes all.
    pub fn merge(stored: &mut Option<Self>, sent: MaybeUndefined<Self>) -> Result<()> {
        match sent {
            MaybeUndefined::Undefined => {}
            MaybeUndefined::Null => *stored = None,
            MaybeUndefined::Value(sent) => {
                let mut merged = stored.take().unwrap_or_default();
                Arc::make_mut(&mut merged.0).extend(Arc::unwrap_or_clone(sent.0));
                *stored = Self::stored(Some(merged));
            }
        }
        match stored {
            Some(merged) => Self::check(&merged.0, "metadata"),
            None => Ok(()),
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter()
    }

    /// Yields the pairs whose value is a string.
    pub fn strings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    /// Estimates the bytes that the map takes in memory, even after PostgreSQL has written its numbers out in full.
    pub fn estimated_bytes(&self) -> usize {
        self.0.iter().map(|(key, value)| 64 + key.len() + text_bytes(value) + expanded_zeros(value)).sum()
    }
}

fn depth(value: &Value) -> usize {
    let Value::Object(map) = value else { return 0 };
    1 + map.values().map(depth).max().unwrap_or(0)
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Number(number) => number.as_str().len(),
        _ => 0,
    }
}

/// Returns the most zeros that a number can gain by being written out.
fn expanded_zeros(value: &Value) -> usize {
    let Value::Number(number) = value else { return 0 };
    exponent(number.as_str()).map_or(0, usize::from)
}

/// Returns a number's exponent without its sign, or `None` if it is far too large.
fn exponent(number: &str) -> Option<u16> {
    let exponent = number.split_once(['e', 'E']).map_or("0", |(_, exponent)| exponent);
    exponent.parse().ok().map(i16::unsigned_abs)
}

/// Metadata is a map in JSON, but JSON text in MessagePack, which has no number of unlimited precision.
impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        serializer.serialize_str(&serde_json::to_string(&self.0).map_err(ser::Error::custom)?)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return Arc::deserialize(deserializer).map(Self);
        }
        serde_json::from_str(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}

super::api_type!(
    Metadata,
    MetaSchema {
        additional_properties: Some(Box::new(MetaSchemaRef::Inline(Box::new(MetaSchema::ANY)))),
        max_properties: Some(KEYS_MAX),
        nullable: true,
        ..MetaSchema::new("object")
    },
    is_named: true
);
