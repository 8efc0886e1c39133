//! Finds the row that has the titles, and measures the columns below it.

use std::cmp::Reverse;

use super::column::{Column, Target, unmet_requirements};
use super::layout::Width;
use super::mapping::FirstValue;
use super::records::{Malformed, Record, RecordStart, Records, cells_of_line};
use super::titles::Titles;
use crate::files::Fault;
use crate::files::options::SheetOptions;
use crate::values::currency;

pub const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// The header is looked for among this many rows, since captions and export details may come before it.
const ROWS_TO_HEADER_MAX: usize = 50;

pub struct HeaderRow {
    pub separator: char,
    pub start: RecordStart,
    /// Where the rows below the header start.
    pub first_row: RecordStart,
    pub titles: Titles,
    malformed: Option<Malformed>,
}

impl HeaderRow {
    /// The header is the first row that names the required columns, and the separator is the one with which it does.
    /// If there is none, this is the row that comes nearest, so that the user can be told how to rename its titles.
    /// Returns `None` if every row is blank.
    pub fn find(text: &str, separators: &[char], columns: &'static [Column], options: &SheetOptions) -> Option<Self> {
        let candidates = separators.iter().flat_map(|&separator| {
            let records = Records { text, separator, is_loose: options.loose, next: RecordStart::START };
            let records = records.filter(move |record| !record.is_blank() && !is_skipped(record, separator, options));
            let count = if options.no_header { 1 } else { ROWS_TO_HEADER_MAX };
            records.take(count).map(move |record| Self::of_record(record, separator, options.no_header))
        });
        let required_count = unmet_requirements(columns, |_| false).len();
        candidates.min_by_key(|candidate| {
            let missing = candidate.titles.missing_required(columns, options).len();
            // Among rows that miss equally many, prefer the first with enough cells for a header over a caption.
            let title_count = candidate.titles.iter().filter(|title| !title.is_empty()).count();
            let width = if missing == 0 { 0 } else { title_count.min(required_count) };
            (missing, Reverse(if options.no_header { candidate.titles.len() } else { width }))
        })
    }

    /// If the record `is_data`, the header is an imaginary row of empty titles above it.
    fn of_record(record: Record, separator: char, is_data: bool) -> Self {
        let Record { start, raw, cells } = record;
        let malformed = cells.as_ref().err().copied();
        let mut cells = cells.unwrap_or_else(|_| cells_of_line(raw, separator));
        if is_data {
            cells.fill("".into());
        }
        let first_row = if is_data { start } else { start.after(raw) };
        Self { separator, start, first_row, titles: Titles::new(&cells), malformed }
    }

    /// Refuses a header that has a stray quote or looks like data. Using a row of data as the header would lose it.
    pub fn check(&self, columns: &'static [Column], first_values: &[Option<FirstValue>]) -> Result<(), Fault> {
        let line = self.start.line;
        if let Some(stray) = self.malformed {
            return Err(format!("line {line}: {stray}"));
        }
        let has_known_title = self.titles.iter().any(|title| Target::of(columns, title).is_some());
        if !has_known_title && self.count_signs_of_data(first_values) > 1 {
            let required = unmet_requirements(columns, |_| false);
            return Err(format!(
                "line {line}: it looks like data, and no header is above it. Add a first line that names the columns, \
                 among them {}. Or say --no-header, and name each as in --map column1=NAME.",
                required.join(", ")
            ));
        }
        Ok(())
    }

    /// Counts the reasons to think that these titles are really the cells of a row of data.
    fn count_signs_of_data(&self, first_values: &[Option<FirstValue>]) -> usize {
        let mut count = 0;
        for (title, first_value) in self.titles.iter().zip(first_values) {
            let is_number = title.contains(char::is_numeric) && !title.contains(char::is_alphabetic);
            let recurs_below = first_value.as_ref().is_some_and(|value| value.text == title);
            let signs = [is_number, recurs_below, title.starts_with('@'), currency::is_known(title)];
            count += signs.into_iter().filter(|&is_present| is_present).count();
        }
        count
    }

    /// The rows below the header, without those that are blank or that `--skip` leaves out.
    pub fn rows<'a>(&self, text: &'a str, options: &'a SheetOptions) -> impl Iterator<Item = Record<'a>> + use<'a> {
        let separator = self.separator;
        let records = Records { text, separator, is_loose: options.loose, next: self.first_row };
        records.filter(move |record| !record.is_blank() && !is_skipped(record, separator, options))
    }

    pub fn width(&self, text: &str, options: &SheetOptions) -> Width {
        let header = self.titles.len();
        let titled = self.titles.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1);
        let narrowest = self.rows(text, options).filter_map(|record| Some(record.cells.ok()?.len())).min();
        Width { titled, header, table: header.max(narrowest.unwrap_or(0)) }
    }

    /// Finds the first cell of each column that is not empty.
    pub fn first_values(&self, text: &str, options: &SheetOptions, width: Width) -> Vec<Option<FirstValue>> {
        let mut first_values = vec![None; width.table];
        for record in self.rows(text, options) {
            let cells = record.cells.unwrap_or_default();
            // A row with too few or too many cells gets its own fault later, and says nothing about the columns.
            let has_surplus = cells.iter().skip(width.table).any(|cell| !cell.trim().is_empty());
            if !options.loose && (cells.len() < width.titled || has_surplus) {
                continue;
            }
            for (first_value, cell) in first_values.iter_mut().zip(cells) {
                if first_value.is_none() && !cell.trim().is_empty() {
                    *first_value = Some(FirstValue { line: record.start.line, text: cell.trim().into() });
                }
            }
        }
        first_values
    }
}

fn is_skipped(record: &Record, separator: char, options: &SheetOptions) -> bool {
    match &record.cells {
        Ok(cells) => options.skips(cells),
        Err(_) => options.skips(&cells_of_line(record.raw, separator)),
    }
}
