//! A CSV file as spreadsheets and banks save it, read as rows of named cells. It knows nothing of ledgers.

mod choices;
pub mod column;
mod header;
mod heading;
mod records;
mod row;
mod shape;
#[cfg(test)]
mod tests;
mod text;
mod titles;

use foldhash::HashSet;

pub use self::choices::Choices;
use self::column::Column;
use self::header::Table;
pub use self::header::{Header, Source};
use self::heading::Heading;
pub use self::records::Place;
use self::records::{Records, StrayQuote, cells_of_line};
pub use self::row::{Row, composed, needs_guard, unguarded};
use self::shape::Shape;
use super::Fault;

/// It keeps the file's text and makes rows of it on demand, which takes far less memory than the rows would.
pub struct Sheet {
    text: String,
    heading: Heading,
    shape: Shape,
    pub header: Header,
}

impl Sheet {
    /// Fails for what is wrong with the file as a whole. What is wrong with one row comes with that row.
    pub fn new(bytes: &[u8], columns: &'static [Column], choices: &Choices) -> Result<Self, Vec<Fault>> {
        let text = text::decode(bytes, choices.encoding).map_err(|fault| vec![fault])?;
        let mut heading = Heading::find(&text, columns, choices).ok_or_else(|| vec!["The file is empty.".into()])?;
        let width = heading.width(&text);
        heading.titles.0.resize(width.table, String::new());
        let contents = heading.contents(&text, width);
        heading.check(columns, &contents).map_err(|fault| vec![fault])?;
        let header = Table { columns, choices, titles: &heading.titles, contents: &contents }.header()?;
        let shape = Shape::new(heading.separator, width, &header);
        let sheet = Self { text, heading, shape, header };
        sheet.check_top().map_err(|fault| vec![fault])?;
        Ok(sheet)
    }

    /// Nothing above the first row is imported, so none of it may be data.
    fn check_top(&self) -> Result<(), Fault> {
        let header_line = self.header_line();
        let top = self.text.lines().zip(1..self.heading.below.line);
        let titles =
            HashSet::from_iter(self.heading.titles.0.iter().map(String::as_str).filter(|title| !title.is_empty()));
        let has_title =
            |line| cells_of_line(line, self.heading.separator).iter().any(|cell| titles.contains(cell.trim()));
        for (line, number) in top.filter(|(line, _)| self.shape.is_data(line)) {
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
        self.heading.place.line
    }

    /// Where the file has a title that names this column, whatever `--map` and `--ignore` make of it.
    pub fn position_of_title(&self, column: &Column) -> Option<usize> {
        self.heading.titles.0.iter().position(|title| column.is_called(title))
    }

    /// Where each row is that is not blank.
    pub fn places(&self) -> Vec<Place> {
        self.heading.rows(&self.text).map(|record| record.place).collect()
    }

    /// `place` is one of [`Self::places`].
    pub fn row(&self, place: Place) -> Result<Row<'_>, Fault> {
        let mut records = Records { text: &self.text, separator: self.heading.separator, next: place };
        let record = records.next().expect("a record starts at each place");
        Row::new(&self.header, self.shape.cells(record)?)
    }
}
