//! The type of a setting whose value is text.

use std::ops::Deref;

use serde::Deserialize;

/// Text that is never empty: an empty variable fails to parse, and so counts as unset. It has no `Debug`, because it
/// may be a secret.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Text(String);

impl TryFrom<String> for Text {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.is_empty() { Err("is empty") } else { Ok(Self(text)) }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
