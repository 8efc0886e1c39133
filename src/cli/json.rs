//! JSON on its way to a terminal.

use serde::Serialize;

use crate::terminal::printable;

/// Indented JSON that is safe to print. JSON's own escapes keep its meaning for the programs that read it.
pub fn printable_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut shown = String::new();
    for character in serde_json::to_string_pretty(value)?.chars() {
        let text = character.to_string();
        // A line feed in a string is escaped already, so this one is of the layout.
        if character == '\n' || printable(&text) == text {
            shown.push(character);
        } else {
            shown.extend(text.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    Ok(shown)
}
