//! Writes `.env.example` from the settings themselves.

use confique::Config;
use confique::meta::{Expr, Field, FieldKind, LeafKind};

use super::Settings;

const HEADER: &str =
    "# Every setting, with its default. The environment wins over .env, and an empty value counts as unset.";

pub fn example() -> String {
    let mut lines = vec![HEADER.to_owned()];
    for field in Settings::META.fields {
        describe(field, &mut lines);
    }
    lines.join("\n") + "\n"
}

/// Appends the lines of one setting, or of a section and all its settings.
fn describe(field: &Field, lines: &mut Vec<String>) {
    let comment = if matches!(field.kind, FieldKind::Nested { .. }) { "\n##" } else { "#" };
    let doc = field.doc.join("");
    if !doc.is_empty() {
        lines.push(format!("\n{comment}{doc}"));
    }
    match field.kind {
        FieldKind::Nested { meta } => {
            for field in meta.fields {
                describe(field, lines);
            }
        }
        FieldKind::Leaf { env, kind } => {
            let default = match kind {
                LeafKind::Required { default: Some(Expr::Str(text)) } => text.to_owned(),
                LeafKind::Required { default: Some(other) } => serde_json::json!(other).to_string(),
                _ => String::new(),
            };
            lines.push(format!("{}={default}", env.unwrap_or_default()));
        }
    }
}

#[cfg(test)]
#[test]
fn the_committed_example_is_current() {
    assert!(example() == include_str!("../../.env.example"), "run `cargo run -- settings > .env.example`");
}
