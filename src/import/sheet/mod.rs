//! A CSV file as spreadsheets and banks save it, read as rows of named cells. It knows nothing of ledgers.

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

/// It keeps the file's text and makes rows of it on demand, which takes far less memory than the rows would.
pub struct Sheet {
    text: String,
    header_row: HeaderRow,
    layout: Layout,
    pub mapping: Mapping,
}

impl Sheet {
    /// Fails for what is wrong with the file as a whole. What is wrong with one row comes with that row.
    pub fn new(bytes: &[u8], columns: &'static [Column], options: &SheetOptions) -> Result<Self, Vec<Fault>> {
        let text = encoding::decode(bytes, options.encoding).map_err(|fault| vec![fault])?;
        let mut header_row =
            HeaderRow::find(&text, columns, options).ok_or_else(|| vec!["The file is empty.".into()])?;
        let width = header_row.width(&text);
        header_row.titles.0.resize(width.table, String::new());
        let first_values = header_row.first_values(&text, width);
        header_row.check(columns, &first_values).map_err(|fault| vec![fault])?;
        let mapping = Mapper { columns, options, titles: &header_row.titles, first_values: &first_values }.mapping()?;
        let layout = Layout::new(header_row.separator, width, &mapping);
        let sheet = Self { text, header_row, layout, mapping };
        sheet.check_no_data_is_skipped().map_err(|fault| vec![fault])?;
        Ok(sheet)
    }

    /// Nothing above the first row is imported, so none of it may be data.
    fn check_no_data_is_skipped(&self) -> Result<(), Fault> {
        let header_line = self.header_line();
        let top = self.text.lines().zip(1..self.header_row.first_row.line);
        let titles =
            HashSet::from_iter(self.header_row.titles.0.iter().map(String::as_str).filter(|title| !title.is_empty()));
        let has_title =
            |line| cells_of_line(line, self.header_row.separator).iter().any(|cell| titles.contains(cell.trim()));
        for (line, number) in top.filter(|(line, _)| self.layout.is_data(line)) {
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

    /// Where the file has a title that names this column, whatever `--map` and `--ignore` make of it.
    pub fn position_of_title(&self, column: &Column) -> Option<usize> {
        self.header_row.titles.0.iter().position(|title| column.has_name(title))
    }

    /// Where each row is that is not blank.
    pub fn starts(&self) -> Vec<RecordStart> {
        self.header_row.rows(&self.text).map(|record| record.start).collect()
    }

    /// `place` is one of [`Self::places`].
    pub fn row(&self, start: RecordStart) -> Result<Row<'_>, Fault> {
        let mut records = Records { text: &self.text, separator: self.header_row.separator, next: start };
        let record = records.next().expect("a record starts at each place");
        Row::new(&self.mapping, self.layout.cells(record)?)
    }
}
