//! The titles in a file's header, and how the command line names them.

use std::borrow::Cow;

use super::column::{Column, normalize_title};
use super::options::SheetOptions;

/// A longer title is cut in messages, so it is named by its place there.
const SHOWN_CHARACTERS_MAX: usize = 60;

/// One for each column of the file. A column without a title has an empty one.
pub struct Titles(pub Vec<String>);

impl Titles {
    pub fn new(cells: &[Cow<str>]) -> Self {
        Self(cells.iter().map(|cell| cell.trim().into()).collect())
    }

    /// The columns that a flag names: by their exact title if any has it, else by its letters, else by their place.
    pub fn find_columns(&self, name: &str) -> Vec<usize> {
        let having = |is_it: &dyn Fn(&str) -> bool| {
            Vec::from_iter((0..self.0.len()).filter(|&position| is_it(&self.0[position])))
        };
        let wanted = normalize_title(name);
        let exact = having(&|title| !title.is_empty() && title == name.trim());
        let alike = having(&|title| !wanted.is_empty() && normalize_title(title) == wanted);
        let number = wanted.strip_prefix("column").and_then(|number| number.parse::<usize>().ok());
        let placed =
            Vec::from_iter(number.and_then(|number| number.checked_sub(1)).filter(|&position| position < self.0.len()));
        [exact, alike, placed].into_iter().find(|found| !found.is_empty()).unwrap_or_default()
    }

    /// The required columns that neither these titles nor the flags give. A header lacks none.
    pub fn missing_required(&self, columns: &'static [Column], options: &SheetOptions) -> Vec<&'static Column> {
        let is_given = |column: &Column| {
            let mut renamings = options.map.iter().filter(|renaming| column.has_name(&renaming.column));
            options.has_fixed_value(column)
                || self.0.iter().any(|title| column.has_name(title))
                || renamings.any(|renaming| !self.find_columns(&renaming.title).is_empty())
        };
        columns.iter().filter(|column| column.required.is_some() && !is_given(column)).collect()
    }

    /// How a message speaks of a column.
    pub fn describe(&self, position: usize) -> String {
        match self.0[position].as_str() {
            "" => format!("column {}, which has no title,", position + 1),
            title => format!("column {}, \"{title:.SHOWN_CHARACTERS_MAX$}\",", position + 1),
        }
    }

    /// A name for `--map` and `--ignore` that means this column alone, and is safe between single quotes in a shell.
    pub fn flag_name(&self, position: usize) -> String {
        let title = &self.0[position];
        let is_plain = title.starts_with(char::is_alphanumeric)
            && title.chars().count() <= SHOWN_CHARACTERS_MAX
            && !title.contains(|character: char| character.is_control() || character == '\'');
        let is_unique = || self.0.iter().filter(|other| *other == title).count() == 1;
        if is_plain && is_unique() { title.clone() } else { format!("column{}", position + 1) }
    }
}
