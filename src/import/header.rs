//! Which cell of a row means what.

use anyhow::{Context, ensure};
use csv::StringRecord;
use serde_json::{Map, Value};
use unicode_normalization::UnicodeNormalization;

use super::Fault;
use crate::values::Metadata;

const METADATA: &str = "metadata.";

pub struct Column {
    /// The first is its own, and the rest are what else a header may call it.
    pub names: &'static [&'static str],
    pub is_required: bool,
    pub characters_max: usize,
}

impl Column {
    pub const fn required(names: &'static [&'static str], characters_max: usize) -> Self {
        Self { names, is_required: true, characters_max }
    }

    pub const fn optional(names: &'static [&'static str], characters_max: usize) -> Self {
        Self { names, is_required: false, characters_max }
    }

    /// Case, spaces and punctuation do not count.
    fn is_called(&self, title: &str) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.names.iter().any(|name| letters(name) == letters(title))
    }
}

enum Meaning {
    Column(&'static Column),
    Metadata(String),
}

impl Meaning {
    fn of(columns: &'static [Column], title: &str) -> Option<Self> {
        match title.trim().split_at_checked(METADATA.len()) {
            Some((prefix, key)) if prefix.eq_ignore_ascii_case(METADATA) => Some(Self::Metadata(key.into())),
            _ => columns.iter().find(|column| column.is_called(title)).map(Self::Column),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Column(column) => column.names[0].into(),
            Self::Metadata(key) => format!("{METADATA}{key}"),
        }
    }
}

enum Source {
    Cell(usize),
    /// From `--set`.
    Fixed(String),
}

pub struct Header {
    fields: Vec<(Meaning, Source)>,
    pub width: usize,
    pub ignored: Vec<String>,
}

impl Header {
    /// The required columns that are neither among the titles nor set.
    pub fn lacking(columns: &[Column], titles: &StringRecord, set: &[(String, String)]) -> Vec<&'static str> {
        let given = || titles.iter().chain(set.iter().map(|(title, _)| title.as_str()));
        let lacking =
            columns.iter().filter(|column| column.is_required && !given().any(|title| column.is_called(title)));
        lacking.map(|column| column.names[0]).collect()
    }

    pub fn new(columns: &'static [Column], titles: &StringRecord, set: &[(String, String)]) -> anyhow::Result<Self> {
        let mut header = Self { fields: Vec::new(), width: titles.len(), ignored: Vec::new() };
        for (index, title) in titles.iter().enumerate().filter(|(_, title)| !title.trim().is_empty()) {
            match Meaning::of(columns, title) {
                Some(meaning) => header.add(meaning, Source::Cell(index))?,
                None => header.ignored.push(title.trim().into()),
            }
        }
        for (title, value) in set {
            let meaning = Meaning::of(columns, title).with_context(|| format!("--set {title} names no column"))?;
            header.add(meaning, Source::Fixed(value.clone()))?;
        }
        Ok(header)
    }

    fn add(&mut self, meaning: Meaning, source: Source) -> anyhow::Result<()> {
        let name = meaning.name();
        ensure!(!self.has(&name), "`{name}` is given twice. Keep one");
        self.fields.push((meaning, source));
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.fields.iter().any(|(meaning, _)| meaning.name() == name)
    }

    /// `record` is as wide as the header.
    pub fn row(&self, line: u64, record: &StringRecord) -> Result<Row, Fault> {
        let mut row = Row { line, cells: Vec::new(), metadata: Map::new() };
        for (meaning, source) in &self.fields {
            let text = match source {
                Source::Cell(index) => &record[*index],
                Source::Fixed(value) => value,
            };
            // A line must make the same request wherever it was saved, and macOS keeps accents apart.
            let text: String = if text.is_ascii() { text.trim().into() } else { text.trim().nfc().collect() };
            let fault = |problem: &str| Err(format!("`{}` {problem}.", meaning.name()));
            match meaning {
                _ if text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
                    return fault("contains a control character");
                }
                Meaning::Column(column) if column.is_required && text.is_empty() => {
                    return fault("is empty. Fill it in, or delete the line if it is a total or a note");
                }
                Meaning::Column(column) if text.chars().count() > column.characters_max => {
                    return fault(&format!("is longer than {} characters", column.characters_max));
                }
                Meaning::Column(column) => row.cells.push((column.names[0], text)),
                Meaning::Metadata(_) if text.is_empty() => {}
                Meaning::Metadata(key) => drop(row.metadata.insert(key.clone(), text.into())),
            }
        }
        Metadata::check(&row.metadata, "metadata").map_err(|error| error.message)?;
        Ok(row)
    }
}

pub struct Row {
    pub line: u64,
    cells: Vec<(&'static str, String)>,
    pub metadata: Map<String, Value>,
}

impl Row {
    /// `None` if the file has no such column.
    pub fn get(&self, column: &str) -> Option<&str> {
        self.cells.iter().find(|(name, _)| *name == column).map(|(_, text)| text.as_str())
    }

    pub fn text(&self, column: &str) -> &str {
        self.get(column).unwrap_or_default()
    }

    /// `problem` continues a sentence that starts with the cell.
    pub fn fault(&self, column: &str, problem: impl std::fmt::Display) -> Fault {
        format!("`{column}` {:?} {problem}.", self.text(column))
    }
}
