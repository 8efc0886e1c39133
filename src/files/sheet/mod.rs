//! Reads a CSV or XLSX file, as spreadsheets and banks save it, into rows of named cells. It knows nothing of ledgers.
//!
//! The bytes become text, for XLSX through `workbook`, which `records` splits into cells. `header_row` finds the
//! titles, and `mapping` decides what each column is for. `layout` then checks that a record fits the table, and `row`
//! names its cells.

pub mod column;
mod header_row;
mod layout;
mod mapping;
mod records;
mod row;
#[cfg(test)]
mod tests;
mod titles;
pub mod workbook;

use foldhash::HashSet;

use self::column::Column;
use self::header_row::{HeaderRow, SEPARATORS};
use self::layout::{Layout, skip_row_flag};
use self::mapping::Mapper;
pub use self::mapping::{Mapping, Source};
pub use self::records::RecordStart;
use self::records::{Malformed, Record, Records, cells_of_line};
pub use self::row::{Row, looks_like_formula, to_nfc, unescaped};
use super::options::SheetOptions;
use super::{Fault, text};

/// A CSV file. It keeps the text and parses each row on demand, which takes far less memory than keeping the rows.
pub struct Sheet {
    text: String,
    header_row: HeaderRow,
    layout: Layout,
    pub options: SheetOptions,
    pub mapping: Mapping,
}

impl Sheet {
    /// Fails if something is wrong with the file as a whole. A fault in one row is reported by [`Self::row`].
    pub fn new(bytes: &[u8], columns: &'static [Column], options: &SheetOptions) -> Result<Self, Vec<Fault>> {
        let (text, separators) = match (workbook::is_workbook(bytes), &options.sheet) {
            (true, _) => (workbook::to_text(bytes, options), &[workbook::SEPARATOR][..]),
            (false, None) => {
                (text::decode(bytes, options.encoding).map(|text| text::with_line_feeds(&text)), &SEPARATORS[..])
            }
            (false, Some(_)) => return Err(vec!["--sheet is for a workbook, and this file is none.".into()]),
        };
        let text = text.map_err(|fault| vec![fault])?;
        let mut header_row =
            HeaderRow::find(&text, separators, columns, options).ok_or_else(|| vec!["The file is empty.".into()])?;
        let width = header_row.width(&text, options);
        header_row.titles.resize(width.table);
        let first_values = header_row.first_values(&text, options, width);
        header_row.check(columns, &first_values).map_err(|fault| vec![fault])?;
        let mapping = Mapper { columns, options, titles: &header_row.titles, first_values: &first_values }.mapping()?;
        let layout = Layout::new(header_row.separator, options.loose, width, &mapping);
        let sheet = Self { text, header_row, layout, options: options.clone(), mapping };
        sheet.check_no_data_is_skipped().map_err(|fault| vec![fault])?;
        Ok(sheet)
    }

    /// Refuses a file that has data above its first row, since that data would not be imported.
    fn check_no_data_is_skipped(&self) -> Result<(), Fault> {
        let header_line = self.header_line();
        let top = self.text.lines().zip(1..self.header_row.first_row.line);
        let titles: HashSet<&str> = self.header_row.titles.iter().filter(|title| !title.is_empty()).collect();
        let has_title =
            |line| cells_of_line(line, self.header_row.separator).iter().any(|cell| titles.contains(cell.trim()));
        for (line, number) in top {
            let cells = cells_of_line(line, self.header_row.separator);
            if !self.layout.is_data(line) || self.options.skips(&cells) {
                continue;
            }
            if number < header_line {
                return Err(format!(
                    "line {number}: it looks like data, but the header is below it, on line {header_line}. \
                     Move the header to the top, or leave this line out with {}.",
                    skip_row_flag(&cells)
                ));
            }
            if number > header_line && !has_title(line) {
                return Err(format!("line {header_line}: {}", Malformed::NotClosed));
            }
        }
        Ok(())
    }

    pub fn header_line(&self) -> usize {
        self.header_row.start.line
    }

    /// Finds the title that names this column, regardless of `--map` and `--ignore`.
    pub fn position_of_title(&self, column: &Column) -> Option<usize> {
        self.header_row.titles.iter().position(|title| column.has_name(title))
    }

    /// Returns where each row starts. Blank rows are left out.
    pub fn starts(&self) -> Vec<RecordStart> {
        self.header_row.rows(&self.text, &self.options).map(|record| record.start).collect()
    }

    /// Parses every row, and gives it with the number of its line.
    pub fn rows(&self) -> impl Iterator<Item = (usize, Result<Row<'_>, Fault>)> {
        self.header_row.rows(&self.text, &self.options).map(|record| (record.start.line, self.row_of(record)))
    }

    /// Parses the row at `start`, which must be one of [`Self::starts`].
    pub fn row(&self, start: RecordStart) -> Result<Row<'_>, Fault> {
        let HeaderRow { separator, .. } = self.header_row;
        let mut records = Records { text: &self.text, separator, is_loose: self.options.loose, next: start };
        self.row_of(records.next().expect("a record starts at each place"))
    }

    fn row_of<'a>(&self, record: Record<'a>) -> Result<Row<'a>, Fault> {
        Row::new(&self.mapping, self.layout.cells(record)?)
    }
}
