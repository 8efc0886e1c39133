//! The flags that say how to read a file. The API takes them as query parameters.

use std::fmt::{self, Display};
use std::str::FromStr;

use clap::Args;
use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::amount::DecimalMark;
use super::date::DateOrder;
use crate::values::text_type;

#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SheetOptions {
    /// Read the column with this title as another, such as 'Posting Date=date'.
    /// A column can also be named by its place, as column5
    #[arg(long, value_name = "TITLE=COLUMN")]
    pub map: Vec<Renaming>,
    /// Leave out the column with this title, or in this place
    #[arg(long, value_name = "TITLE")]
    pub ignore: Vec<String>,
    /// Leave out every column that is not known
    #[arg(long)]
    pub ignore_others: bool,
    /// The value on every line of a column that the file lacks, such as asset=USD
    #[arg(long, value_name = "COLUMN=VALUE")]
    pub set: Vec<FixedValue>,
    /// Leave out the rows that have a cell with this text, such as Total. With * at its end, it is the cell's start
    #[arg(long, value_name = "TEXT")]
    pub skip: Vec<String>,
    /// The file has no header, so --map names its columns by their places
    #[arg(long)]
    pub no_header: bool,
    /// Take stray quotes for ordinary characters, missing cells for empty ones, and surplus cells for more of the last
    #[arg(long)]
    pub loose: bool,
    /// The sheet to read, if a workbook has several
    #[arg(long, value_name = "NAME")]
    pub sheet: Option<String>,
    /// For a file that is not UTF-8 and has no byte-order mark, such as windows-1252 or shift_jis
    #[arg(long)]
    pub encoding: Option<EncodingName>,
    /// For amounts that read two ways, such as 1.234
    #[arg(long)]
    pub decimal_mark: Option<DecimalMark>,
    /// For dates that read two ways, such as 01/02/2024
    #[arg(long)]
    pub date_order: Option<DateOrder>,
}

impl SheetOptions {
    pub fn skips(&self, cells: &[impl AsRef<str>]) -> bool {
        self.skip.iter().any(|skipped| {
            let skipped = skipped.trim().to_lowercase();
            let mut cells = cells.iter().map(|cell| cell.as_ref().trim().to_lowercase());
            match skipped.strip_suffix('*') {
                Some(start) => cells.any(|cell| cell.starts_with(start)),
                None => cells.any(|cell| cell == skipped),
            }
        })
    }
}

/// The flag that leaves out a row which has this cell, quoted for a shell.
pub fn skip_flag(cell: &str) -> String {
    const SHOWN_CHARACTERS_MAX: usize = 30;
    let cell = cell.trim();
    let is_plain = |character: &char| !character.is_control() && *character != '\'';
    let start = String::from_iter(cell.chars().take_while(is_plain).take(SHOWN_CHARACTERS_MAX));
    format!("--skip '{start}{}'", if start == cell { "" } else { "*" })
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Renaming {
    pub title: String,
    pub column: String,
}

impl FromStr for Renaming {
    type Err = &'static str;

    /// Splits at the last `=`, since a title may contain one.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (title, column) = text.rsplit_once('=').ok_or("must be like 'Posting Date=date'")?;
        Ok(Self { title: title.into(), column: column.into() })
    }
}

impl Display for Renaming {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.title, self.column)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct FixedValue {
    pub column: String,
    pub value: String,
}

impl FromStr for FixedValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').filter(|(_, value)| !value.trim().is_empty());
        let (column, value) = parts.ok_or("must have a column and a value, like asset=USD")?;
        Ok(Self { column: column.into(), value: value.into() })
    }
}

impl Display for FixedValue {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}={}", self.column, self.value)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EncodingName(pub &'static Encoding);

impl FromStr for EncodingName {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self).ok_or("is not the name of an encoding")
    }
}

impl Display for EncodingName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.0.name())
    }
}

text_type!(Renaming);
text_type!(FixedValue);
text_type!(EncodingName);
