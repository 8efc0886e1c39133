//! The envelope of a list, and cursors.

use base64::prelude::*;
use poem_openapi::Object;
use poem_openapi::types::{ParseFromJSON, ToJSON};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Result};

pub const LIMIT_DEFAULT: u64 = 10;

#[derive(Object, Serialize)]
#[oai(skip_serializing_if_is_none)]
pub struct Page<T: ParseFromJSON + ToJSON> {
    pub items: Vec<T>,
    pub(super) limit: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) page: Option<u64>,
    /// Absent on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) next_cursor: Option<String>,
    /// Absent on the first page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) prev_cursor: Option<String>,
}

impl<T: ParseFromJSON + ToJSON> Page<T> {
    /// Makes the one page of a list that is not paged.
    pub fn whole(items: Vec<T>) -> Self {
        Self { items, limit: LIMIT_DEFAULT, page: None, next_cursor: None, prev_cursor: None }
    }

    /// The same page, with other items that stand for its own.
    pub fn with_items<U: ParseFromJSON + ToJSON>(self, items: Vec<U>) -> Page<U> {
        let Self { limit, page, next_cursor, prev_cursor, .. } = self;
        Page { items, limit, page, next_cursor, prev_cursor }
    }

    /// Returns this page's JSON before and after its items, so that they can be streamed in between.
    pub fn json_around_items(self) -> [Vec<u8>; 2]
    where
        T: Serialize,
    {
        const START: &str = r#"{"items":["#;
        let empty = crate::store::json(&Self { items: Vec::new(), ..self });
        [START.into(), empty[START.len()..].into()]
    }
}

pub fn write_cursor(position: &impl Serialize) -> String {
    BASE64_STANDARD.encode(serde_json::json!(position).to_string())
}

pub fn read_cursor<T: DeserializeOwned>(text: &str) -> Result<T> {
    // A `+` that the client did not escape arrives as a space.
    let json = BASE64_STANDARD.decode(text.replace(' ', "+")).map_err(|_| invalid_cursor())?;
    serde_json::from_slice(&json).map_err(|_| invalid_cursor())
}

pub fn invalid_cursor() -> crate::error::Error {
    Code::InvalidParameter.field("cursor", "must be a cursor from an earlier page")
}
