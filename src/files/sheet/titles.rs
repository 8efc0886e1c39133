//! The titles in a file's header, and how the command line names them.

use std::borrow::Cow;

use super::column::{Column, normalize_title, unmet_requirements};
use crate::files::options::SheetOptions;

/// Messages cut a title after this many characters, and suggest naming such a column by its position.
const SHOWN_CHARACTERS_MAX: usize = 60;

/// The title of each column of the file. It is empty for a column that has none.
pub struct Titles(Vec<String>);

impl Titles {
    pub fn new(cells: &[Cow<str>]) -> Self {
        Self(cells.iter().map(|cell| super::to_nfc(cell.trim())).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        self.0.iter().map(String::as_str)
    }

    pub fn get(&self, position: usize) -> &str {
        &self.0[position]
    }

    /// Makes room for the columns that the rows have and the header does not.
    pub fn resize(&mut self, width: usize) {
        self.0.resize(width, String::new());
    }

    /// Finds the columns that a flag names: by their exact title, else by their normalized title, else as `column5`.
    pub fn find_columns(&self, name: &str) -> Vec<usize> {
        let exact = self.positions_where(|title| !title.is_empty() && title == name.trim());
        if !exact.is_empty() {
            return exact;
        }
        let normalized = normalize_title(name);
        let similar = self.positions_where(|title| !normalized.is_empty() && normalize_title(title) == normalized);
        if !similar.is_empty() {
            return similar;
        }
        match normalized.strip_prefix("column").map(str::parse::<usize>) {
            Some(Ok(number)) if (1..=self.len()).contains(&number) => vec![number - 1],
            _ => Vec::new(),
        }
    }

    fn positions_where(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<usize> {
        (0..self.len()).filter(|&position| is_wanted(self.get(position))).collect()
    }

    /// Returns the requirements that neither these titles nor the flags meet.
    pub fn missing_required(&self, columns: &'static [Column], options: &SheetOptions) -> Vec<&'static str> {
        let is_given = |column: &Column| {
            let mut renamings = options.map.iter().filter(|renaming| column.has_name(&renaming.column));
            options.set.iter().any(|fixed| column.has_name(&fixed.column))
                || self.0.iter().any(|title| !title.is_empty() && column.has_name(title))
                || renamings.any(|renaming| !self.find_columns(&renaming.title).is_empty())
        };
        unmet_requirements(columns, is_given)
    }

    /// Describes a column for a message, as in `column 3, "Amount",`.
    pub fn describe(&self, position: usize) -> String {
        match self.0[position].as_str() {
            "" => format!("column {}, which has no title,", position + 1),
            title => format!("column {}, \"{title:.SHOWN_CHARACTERS_MAX$}\",", position + 1),
        }
    }

    /// Returns a name for `--map` and `--ignore` that means only this column, and is safe in a shell's single quotes.
    pub fn flag_name(&self, position: usize) -> String {
        let title = &self.0[position];
        let is_plain = title.starts_with(char::is_alphanumeric)
            && title.chars().count() <= SHOWN_CHARACTERS_MAX
            && !title.contains(|character: char| character.is_control() || character == '\'');
        let is_unique = || self.0.iter().filter(|other| *other == title).count() == 1;
        if is_plain && is_unique() { title.clone() } else { format!("column{}", position + 1) }
    }
}
