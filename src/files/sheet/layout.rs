//! Checks that a record has its cells under the right titles.
//!
//! A misplaced separator or quote shifts cells or swallows lines, and what is left may still look valid.

use std::borrow::Cow;

use super::column::{Requirement, Target};
use super::mapping::Mapping;
use super::records::{Malformed, Record, cells_of_line};
use crate::files::Fault;
use crate::files::options::skip_flag;

pub struct Layout {
    separator: char,
    is_loose: bool,
    width: Width,
    required: Vec<RequiredCell>,
    /// The amount's position, if a comma in it would go unnoticed because every line is wider than the header.
    splittable_amount: Option<usize>,
}

/// How many cells the lines of a file have.
#[derive(Clone, Copy)]
pub struct Width {
    /// The number of cells up to the header's last title.
    pub titled: usize,
    /// The number of cells in the header, which is more than `titled` if it ends in a separator.
    pub header: usize,
    /// The number of cells in the header or, if every line has more, in the narrowest line.
    pub table: usize,
}

struct RequiredCell {
    position: usize,
    requirement: Requirement,
}

impl Layout {
    pub fn new(separator: char, is_loose: bool, mut width: Width, mapping: &Mapping) -> Self {
        let mut required = Vec::new();
        for field in mapping.fields.values() {
            let Some(position) = field.position() else { continue };
            // `--map` can give a column the title that it lacks.
            width.titled = width.titled.max(position + 1);
            if let Target::Column(column) = field.target
                && let Some(requirement) = column.requirement
            {
                required.push(RequiredCell { position, requirement });
            }
        }
        let is_splittable = separator == ',' && width.table > width.header.max(width.titled);
        let splittable_amount =
            mapping.fields.get("amount").and_then(|field| field.position()).filter(|_| is_splittable);
        Self { separator, is_loose, width, required, splittable_amount }
    }

    /// Returns the record's cells, or a fault if they do not fit the table.
    pub fn cells<'a>(&self, record: Record<'a>) -> Result<Vec<Cow<'a, str>>, Fault> {
        let mut cells = record.cells.map_err(|stray| stray.to_string())?;
        // Two stray quotes can make a well-formed cell of the end of one line and the start of another.
        if record.raw.contains('\n') && record.raw.lines().filter(|line| self.is_data(line)).count() > 1 {
            return Err(Malformed::NotClosed.to_string());
        }
        if self.is_loose {
            self.fit_to_width(&mut cells);
        }
        let miscounted = |advice: &str| {
            Err(format!("the header has {} cells, and this line {}. {advice}.", self.width.header, cells.len()))
        };
        if cells.len() < self.width.titled {
            return miscounted(&format!(
                "Complete the line, or say --loose if its last cells are empty. If it is a note, say {}",
                skip_row_flag(&cells)
            ));
        }
        if cells.len() > self.width.table && !self.ends_in_spare_separators(&cells) {
            return miscounted(&format!(
                "Put a cell that contains '{}' in quotes, or give the further column a title. \
                 If the last column is free text, say --loose",
                self.separator
            ));
        }
        if let Some([whole, next, ..]) = self.splittable_amount.map(|position| &cells[position..])
            && is_split_number(whole, next)
        {
            return Err(format!(
                "{whole},{next} could be one amount, since the line has more cells than the header. \
                 If it is, put it in quotes. If not, end the header with a comma too."
            ));
        }
        Ok(cells)
    }

    /// Fills a short row up, and joins the surplus of a long one to its last cell. That must not be a required one,
    /// since the surplus may be a part of it or a column of its own.
    fn fit_to_width(&self, cells: &mut Vec<Cow<str>>) {
        let last = self.width.table.saturating_sub(1);
        while cells.pop_if(|cell| cell.trim().is_empty()).is_some() {}
        if cells.len() > self.width.table && self.required.iter().all(|cell| cell.position != last) {
            cells[last] = cells[last..].join(&self.separator.to_string()).into();
            cells.truncate(self.width.table);
        }
        cells.resize(cells.len().max(self.width.table), "".into());
    }

    /// Whether all cells after the last required one are empty, which shows that no separator has shifted them.
    fn ends_in_spare_separators(&self, cells: &[Cow<str>]) -> bool {
        let after_required = self.required.iter().map(|cell| cell.position + 1).max().unwrap_or(0);
        cells[after_required..].iter().all(|cell| cell.trim().is_empty())
    }

    /// Whether a line of the file, taken by itself, is one of the table's rows and not a title or a piece of prose.
    pub fn is_data(&self, line: &str) -> bool {
        let cells = cells_of_line(line, self.separator);
        let non_empty =
            |required: &RequiredCell| Some(cells.get(required.position)?.trim()).filter(|text| !text.is_empty());
        let is_plausible = |required: &RequiredCell| {
            let mut alternatives =
                self.required.iter().filter(|other| other.requirement.name == required.requirement.name);
            alternatives.any(|cell| non_empty(cell).is_some_and(cell.requirement.is_plausible))
        };
        // A row with a mistake in it still has a table's form, whereas prose has a space after its commas.
        let is_tabular = cells.len() >= self.width.titled
            && self
                .required
                .iter()
                .all(|required| required.requirement.is_on_every_line && non_empty(required).is_some())
            && !cells.iter().any(|cell| cell.starts_with(' '));
        !self.required.is_empty() && (is_tabular || self.required.iter().all(is_plausible))
    }
}

/// The flag that leaves this row out. It names the first cell that has letters, since a date or an amount may recur.
pub fn skip_row_flag(cells: &[Cow<str>]) -> String {
    let mut filled = cells.iter().filter(|cell| !cell.trim().is_empty());
    let telling = filled.clone().find(|cell| cell.contains(char::is_alphabetic)).or(filled.next());
    skip_flag(telling.map_or("", |cell| cell))
}

/// Whether two cells could be one number that was split at its comma, as in `12,50` and `1,250.50`.
fn is_split_number(whole: &str, next: &str) -> bool {
    let digits = next.split('.').next().unwrap_or(next);
    whole.ends_with(|character: char| character.is_ascii_digit())
        && (1..=3).contains(&digits.len())
        && digits.bytes().all(|byte| byte.is_ascii_digit())
}
