//! Formats JSON so that it is safe to print to a terminal.

use serde::Serialize;

use crate::terminal::printable;

/// Returns indented JSON in which unsafe characters are `\u` escapes, so that programs still read the same value.
pub fn printable_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut shown = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        let text = character.to_string();
        // A line feed in a string is escaped already, so this one belongs to the indentation.
        if character == '\n' || printable(&text) == text {
            shown.push(character);
        } else {
            shown.extend(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    Ok(shown)
}
