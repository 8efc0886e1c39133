//! The command-line flags that say how to read a file.

use anyhow::Context;
use clap::Args;
use encoding_rs::Encoding;

use super::column::Column;

#[derive(Args, Default)]
pub struct SheetOptions {
    /// Read the column with this title as another, such as 'Posting Date=date' or 'Note=metadata.note'.
    /// A column can also be named by its place, as column5
    #[arg(long, value_name = "TITLE=COLUMN", value_parser = parse_renaming)]
    pub map: Vec<Renaming>,
    /// Leave out the column with this title, or in this place
    #[arg(long, value_name = "TITLE")]
    pub ignore: Vec<String>,
    /// The value on every line of a column that the file lacks, such as asset=USD
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = parse_fixed_value)]
    pub set: Vec<FixedValue>,
    /// For a file that is not UTF-8 and has no byte-order mark, such as windows-1252 or shift_jis
    #[arg(long, value_parser = parse_encoding)]
    pub encoding: Option<&'static Encoding>,
}

#[derive(Clone)]
pub struct Renaming {
    pub title: String,
    pub column: String,
}

#[derive(Clone)]
pub struct FixedValue {
    pub column: String,
    pub value: String,
}

impl SheetOptions {
    pub fn has_fixed_value(&self, column: &Column) -> bool {
        self.set.iter().any(|fixed| column.has_name(&fixed.column))
    }
}

/// Splits at the last `=`, since a title may contain one.
fn parse_renaming(text: &str) -> anyhow::Result<Renaming> {
    let (title, column) = text.rsplit_once('=').context("must be like 'Posting Date=date'")?;
    Ok(Renaming { title: title.into(), column: column.into() })
}

fn parse_fixed_value(text: &str) -> anyhow::Result<FixedValue> {
    let parts = text.split_once('=').filter(|(_, value)| !value.trim().is_empty());
    let (column, value) = parts.context("must have a column and a value, like asset=USD")?;
    Ok(FixedValue { column: column.into(), value: value.into() })
}

fn parse_encoding(label: &str) -> anyhow::Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes()).context("is not the name of an encoding")
}
