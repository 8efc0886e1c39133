//! A batch's body, split so that only one of its transactions is parsed into a tree of values at a time.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::bodies;
use crate::error::Result;
use crate::http::body;
use crate::values::json::Text;

const ITEMS_FIELD: &str = "transactions";
/// The memory for a pointer to one field or item, including the spare capacity of its collection.
const PART_BYTES: usize = 64;

pub struct BatchBody<'a> {
    /// The body with a placeholder for its items, so that it can be checked against the schema. If the items are
    /// missing, malformed or too many, this is the whole body, and the check refuses it.
    pub envelope: Value,
    /// The unparsed transactions. Enough memory has been reserved to parse them one after another.
    pub items: Vec<&'a RawValue>,
}

impl<'a> BatchBody<'a> {
    pub async fn split(bytes: &'a [u8], items_max: usize) -> Result<Self> {
        let commas = bytes.iter().filter(|&&byte| byte == b',').count();
        crate::memory::usage::reserve(PART_BYTES * commas).await?;
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(bytes).unwrap_or_default();
        let items: Option<Vec<&RawValue>> =
            fields.remove(ITEMS_FIELD).and_then(|items| serde_json::from_str(items.get()).ok());
        let Some(items) = items.filter(|items| (1..=items_max).contains(&items.len())) else {
            return Ok(Self { envelope: body::json(bytes).await?, items: Vec::new() });
        };
        let tree_bytes = |part: &&RawValue| body::tree_bytes(part.get().as_bytes());
        let largest_item = items.iter().map(tree_bytes).max().unwrap_or_default();
        body::reserve_tree(largest_item + fields.values().map(tree_bytes).sum::<usize>()).await?;

        let mut envelope = Map::from_iter([(ITEMS_FIELD.into(), vec![bodies::example()].into())]);
        for (name, value) in fields {
            envelope.insert(name, body::parse_reserved_json(value.get().as_bytes())?);
        }
        Ok(Self { envelope: envelope.into(), items })
    }
}

/// Returns the fields of the body, with its items in the place of the placeholder.
pub fn rejoin<'a>(envelope: &'a Value, items: &[Text]) -> BTreeMap<&'a str, Text> {
    let fields = envelope.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), text(value)));
    fields.chain([(ITEMS_FIELD, text(&items))]).collect()
}

pub fn text(json: &impl serde::Serialize) -> Text {
    Text::of(json).expect("JSON can be written as JSON")
}
