//! Finds the row that has the titles, and surveys the columns below it.

use std::cmp::Reverse;

use super::column::{Column, Target};
use super::layout::Width;
use super::mapping::FirstValue;
use super::options::SheetOptions;
use super::records::{Record, RecordStart, Records, StrayQuote, cells_of_line};
use super::titles::Titles;
use crate::import::Fault;
use crate::values::currency;

const SEPARATORS: [char; 4] = [',', ';', '\t', '|'];
/// Titles and export details may come before the header.
const ROWS_TO_HEADER_MAX: usize = 50;

pub struct HeaderRow {
    pub separator: char,
    pub start: RecordStart,
    /// Where the rows below it start.
    pub first_row: RecordStart,
    pub titles: Titles,
    stray_quote: Option<StrayQuote>,
}

impl HeaderRow {
    /// The header is the first row that names the required columns, and the separator is the one with which it does.
    /// If there is none, this is the row that comes nearest, so that the user can be told how to rename its titles.
    /// `None` if every row is blank.
    pub fn find(text: &str, columns: &'static [Column], options: &SheetOptions) -> Option<Self> {
        let mut candidates = Vec::new();
        for separator in SEPARATORS {
            let mut records = Records { text, separator, next: RecordStart::START };
            for _ in 0..ROWS_TO_HEADER_MAX {
                let Some(Record { start, raw, cells }) = records.find(|record| !record.is_blank()) else { break };
                let stray_quote = cells.as_ref().err().copied();
                let titles = Titles::new(&cells.unwrap_or_else(|_| cells_of_line(raw, separator)));
                candidates.push(Self { separator, start, first_row: records.next, titles, stray_quote });
            }
        }
        let required = columns.iter().filter(|column| column.required.is_some()).count();
        candidates.into_iter().min_by_key(|candidate| {
            let missing_required = candidate.titles.missing_required(columns, options).len();
            // Among rows that lack as many, the first that is too wide for a title is the likeliest.
            let titles = candidate.titles.0.iter().filter(|title| !title.is_empty()).count();
            (missing_required, Reverse(if missing_required == 0 { 0 } else { titles.min(required) }))
        })
    }

    /// In a file without a header, renaming the cells of the first row would lose that row.
    pub fn check(&self, columns: &'static [Column], first_values: &[Option<FirstValue>]) -> Result<(), Fault> {
        let line = self.start.line;
        if let Some(stray) = self.stray_quote {
            return Err(format!("line {line}: {stray}"));
        }
        let signs_of_data = self.titles.0.iter().zip(first_values).flat_map(|(title, content)| {
            let is_number = title.contains(char::is_numeric) && !title.contains(char::is_alphabetic);
            let recurs = content.as_ref().is_some_and(|content| content.text == *title);
            [is_number, recurs, title.starts_with('@'), currency::is_known(title)]
        });
        let has_known_title = self.titles.0.iter().any(|title| Target::of(columns, title).is_some());
        if !has_known_title && signs_of_data.filter(|&is_sign| is_sign).count() > 1 {
            let required = Vec::from_iter(columns.iter().filter(|column| column.required.is_some()).map(Column::name));
            return Err(format!(
                "line {line}: it looks like data, and no header is above it. Add a first line that names the columns, \
                 among them {}.",
                required.join(", ")
            ));
        }
        Ok(())
    }

    pub fn rows<'a>(&self, text: &'a str) -> impl Iterator<Item = Record<'a>> + use<'a> {
        Records { text, separator: self.separator, next: self.first_row }.filter(|record| !record.is_blank())
    }

    pub fn width(&self, text: &str) -> Width {
        let header = self.titles.0.len();
        let titled = self.titles.0.iter().rposition(|title| !title.is_empty()).map_or(0, |last| last + 1);
        let narrowest = self.rows(text).filter_map(|record| Some(record.cells.ok()?.len())).min();
        Width { titled, header, table: header.max(narrowest.unwrap_or(0)) }
    }

    /// What each column has in it.
    pub fn first_values(&self, text: &str, width: Width) -> Vec<Option<FirstValue>> {
        let mut first_values = vec![None; width.table];
        for record in self.rows(text) {
            let cells = record.cells.unwrap_or_default();
            // Such a row is at fault by itself, and says nothing about the columns.
            if cells.len() < width.titled || cells.iter().skip(width.table).any(|cell| !cell.trim().is_empty()) {
                continue;
            }
            for (content, cell) in first_values.iter_mut().zip(cells) {
                if content.is_none() && !cell.trim().is_empty() {
                    *content = Some(FirstValue { line: record.start.line, text: cell.trim().into() });
                }
            }
        }
        first_values
    }
}
