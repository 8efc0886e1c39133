//! The cells of one line, by the names of their columns.

use std::borrow::Cow;
use std::fmt::Display;

use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::column::{Column, Target};
use super::layout::skip_row_flag;
use super::mapping::{Mapping, Source};
use crate::files::Fault;
use crate::values::Metadata;

pub struct Row<'a> {
    /// Every cell as the file has it, in the file's order.
    raw: Vec<Cow<'a, str>>,
    cells: Vec<Cell>,
    /// The metadata cells that are not empty.
    pub metadata: Map<String, Value>,
}

struct Cell {
    column: &'static str,
    text: String,
}

impl<'a> Row<'a> {
    /// Names and checks the cells. `raw` must have a cell for each column that the mapping uses.
    pub fn new(mapping: &Mapping, raw: Vec<Cow<'a, str>>) -> Result<Self, Fault> {
        let mut cells = Vec::with_capacity(mapping.fields.len());
        let mut metadata = Map::new();
        for (name, field) in &mapping.fields {
            let cell: &str = match &field.source {
                Source::ByTitle(position) | Source::Renamed(position) => &raw[*position],
                Source::Fixed(value) => value,
            };
            let mut text = to_nfc(unescaped(cell));
            if let Target::Column(column @ Column { is_prose: true, .. }) = field.target {
                for more in field.continued_at.iter().map(|&position| unescaped(&raw[position])) {
                    text.extend([" ", &to_nfc(more)]);
                }
                cells.push(Cell { column: column.name(), text });
                continue;
            }
            let fault = |problem: &str| Err(format!("`{name}` {problem}."));
            if text.contains(|character: char| character.is_control() && !character.is_whitespace()) {
                return fault("contains a control character");
            }
            if text.contains(char::REPLACEMENT_CHARACTER) {
                return fault("contains \u{fffd}, which a program left for a character that it could not read");
            }
            match &field.target {
                Target::Column(column)
                    if text.is_empty() && column.requirement.is_some_and(|it| it.is_on_every_line) =>
                {
                    return fault(&format!(
                        "is empty. Fill it in or, if the line is a total or a note, say {}",
                        skip_row_flag(&raw)
                    ));
                }
                Target::Column(column) if text.chars().count() > column.characters_max => {
                    return fault(&format!("is longer than {} characters", column.characters_max));
                }
                Target::Column(column) => cells.push(Cell { column: column.name(), text }),
                Target::Metadata(_) if text.is_empty() => {}
                Target::Metadata(key) => {
                    metadata.insert(key.clone(), text.into());
                }
            }
        }
        Metadata::check(&metadata, "metadata").map_err(|error| error.message)?;
        Ok(Self { raw, cells, metadata })
    }

    /// Returns a cell's text, or `None` if the file has no such column.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells.iter().find(|cell| cell.column == column).map(|cell| cell.text.as_str())
    }

    /// Returns a cell's text, or `None` if it is empty or the file has no such column.
    pub fn non_empty(&self, column: &str) -> Option<&str> {
        self.get(column).filter(|text| !text.is_empty())
    }

    pub fn text(&self, column: &str) -> &str {
        self.get(column).unwrap_or_default()
    }

    /// Returns the cell at this position with any formula escape left in, whether or not its column is used.
    pub fn raw(&self, position: usize) -> String {
        to_nfc(self.raw[position].trim())
    }

    /// The flag that leaves this row out.
    pub fn skip_flag(&self) -> String {
        skip_row_flag(&self.raw)
    }

    /// Builds a message that names the column, quotes the cell and ends with `problem`.
    pub fn fault(&self, column: &str, problem: impl Display) -> Fault {
        format!("`{column}` \"{:.256}\" {problem}.", self.text(column))
    }
}

/// Whether a spreadsheet would take this text for a formula. Partida's reports put an apostrophe before such text.
pub fn looks_like_formula(text: &str) -> bool {
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

/// Removes what exports add to keep a spreadsheet from evaluating a cell, as in `'@wallet` and `="007"`.
pub fn unescaped(cell: &str) -> &str {
    let cell = cell.trim();
    let after_apostrophe = cell.strip_prefix('\'').filter(|text| looks_like_formula(text));
    let in_formula =
        cell.strip_prefix("=\"").and_then(|text| text.strip_suffix('"')).filter(|text| !text.contains('"'));
    after_apostrophe.or(in_formula).unwrap_or(cell).trim()
}

/// Joins accents to their letters. macOS keeps them apart, and a line must make the same request wherever it was saved.
pub fn to_nfc(text: &str) -> String {
    if text.is_ascii() { text.into() } else { text.nfc().collect() }
}
