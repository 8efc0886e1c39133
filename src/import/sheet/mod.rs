//! Reads a CSV file, as spreadsheets and banks save it, into rows of named cells. It knows nothing of ledgers.
//!
//! `encoding` turns the bytes into text, which `records` splits into cells. `header_row` finds the titles, and
//! `mapping` decides what each column is for. `layout` then checks that a record fits the table, and `row` names its
//! cells.

pub mod column;
mod encoding;
mod header_row;
mod layout;
mod mapping;
mod options;
mod records;
mod row;
#[cfg(test)]
mod tests;
mod titles;

use foldhash::HashSet;

use self::column::Column;
use self::header_row::HeaderRow;
use self::layout::Layout;
use self::mapping::Mapper;
pub use self::mapping::{Mapping, Source};
pub use self::options::SheetOptions;
pub use self::records::RecordStart;
use self::records::{Records, StrayQuote, cells_of_line};
pub use self::row::{Row, looks_like_formula, to_nfc, unescaped};
use super::Fault;

/// A CSV file. It keeps the text and parses each row on demand, which takes far less memory than keeping the rows.
pub struct Sheet {
    text: String,
    header_row: HeaderRow,
    layout: Layout,
    pub mapping: Mapping,
}

impl Sheet {
    /// Fails if something is wrong with the file as a whole. A fault in one row is reported by [`Self::row`].
    pub fn new(bytes: &[u8], columns: &'static [Column], options: &SheetOptions) -> Result<Self, Vec<Fault>> {
        let text = encoding::decode(bytes, options.encoding).map_err(|fault| vec![fault])?;
        let mut header_row =
            HeaderRow::find(&text, columns, options).ok_or_else(|| vec!["The file is empty.".into()])?;
        let width = header_row.width(&text);
        header_row.titles.resize(width.table);
        let first_values = header_row.first_values(&text, width);
        header_row.check(columns, &first_values).map_err(|fault| vec![fault])?;
        let mapping = Mapper { columns, options, titles: &header_row.titles, first_values: &first_values }.mapping()?;
        let layout = Layout::new(header_row.separator, width, &mapping);
        let sheet = Self { text, header_row, layout, mapping };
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
            if !self.layout.is_data(line) {
                continue;
            }
            if number < header_line {
                return Err(format!(
                    "line {number}: it looks like data, but the header is below it, on line {header_line}. \
                     Move the header to the top, or delete this line."
                ));
            }
            if number > header_line && !has_title(line) {
                return Err(format!("line {header_line}: {}", StrayQuote::NotClosed));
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
        self.header_row.rows(&self.text).map(|record| record.start).collect()
    }

    /// Parses the row at `start`, which must be one of [`Self::starts`].
    pub fn row(&self, start: RecordStart) -> Result<Row<'_>, Fault> {
        let mut records = Records { text: &self.text, separator: self.header_row.separator, next: start };
        let record = records.next().expect("a record starts at each place");
        Row::new(&self.mapping, self.layout.cells(record)?)
    }
}
