//! A batch's body, taken apart so that only one of its transactions is a tree of values at a time.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::bodies;
use crate::error::Result;
use crate::http::body;
use crate::values::json::Text;

const ITEMS_FIELD: &str = "transactions";
/// A pointer to a field or an item, with the room that its collection has to spare.
const PART_BYTES: usize = 64;

pub struct BatchBody<'a> {
    /// With a stand-in for the items, so that it can be checked. It is the whole body if there are no items to take out.
    pub envelope: Value,
    /// The memory for parsing them, one after another, is reserved.
    pub items: Vec<&'a RawValue>,
}

impl<'a> BatchBody<'a> {
    pub async fn split(bytes: &'a [u8], items_max: usize) -> Result<Self> {
        crate::memory::usage::reserve(PART_BYTES * bytes.iter().filter(|&&byte| byte == b',').count()).await?;
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(bytes).unwrap_or_default();
        let items = fields.remove(ITEMS_FIELD).and_then(|items| serde_json::from_str::<Vec<_>>(items.get()).ok());
        let Some(items): Option<Vec<&RawValue>> = items.filter(|items| (1..=items_max).contains(&items.len())) else {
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

/// The fields of the body, with its items in the place of the stand-in.
pub fn rejoin<'a>(envelope: &'a Value, items: &[Text]) -> BTreeMap<&'a str, Text> {
    let fields = envelope.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), text(value)));
    fields.chain([(ITEMS_FIELD, text(&items))]).collect()
}

pub fn text(json: &impl serde::Serialize) -> Text {
    Text::of(json).expect("JSON can be written as JSON")
}
