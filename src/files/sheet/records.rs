//! Splits CSV text into records and cells.
//!
//! The `csv` crate makes some sense of every quote and reports none that is out of place, which joins lines without
//! a word. Here a quote opens a cell only at its start, and must close it at its end. In a cell that does not start
//! with a quote, a quote is an ordinary character.

use std::borrow::Cow;

/// No spreadsheet has more columns. The limit keeps a line of nothing but separators from taking much memory.
const CELLS_MAX: usize = 1 << 14;

/// Where a record starts, so that it can be read again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RecordStart {
    pub line: usize,
    pub offset: usize,
}

impl RecordStart {
    pub const START: Self = Self { line: 1, offset: 0 };

    /// Where the next record starts, if the one that starts here has this text.
    pub fn after(self, raw: &str) -> Self {
        Self { line: self.line + raw.matches('\n').count() + 1, offset: self.offset + raw.len() + 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error(
        "a quote is not closed, and takes in the lines below. \
         In a quoted cell each quote of the text is doubled, as in \"Pipe 3\"\"\". Or say --loose."
    )]
    NotClosed,
    #[error(
        "text follows the quote that closes a cell. \
         Put the whole cell in quotes and double those within, as in \"\"\"Rent\"\" for May\". Or say --loose."
    )]
    TextAfterClosing,
    #[error("it has more cells than a spreadsheet can.")]
    TooManyCells,
}

#[derive(Debug)]
pub struct Record<'a> {
    pub start: RecordStart,
    /// The record as the file has it: one line, or several if a quoted cell spans them.
    pub raw: &'a str,
    pub cells: Result<Vec<Cow<'a, str>>, Malformed>,
}

impl Record<'_> {
    pub fn is_blank(&self) -> bool {
        self.cells.as_ref().is_ok_and(|cells| cells.iter().all(|cell| cell.trim().is_empty()))
    }
}

pub struct Records<'a> {
    /// The whole file, whose lines must end in line feeds.
    pub text: &'a str,
    pub separator: char,
    /// A line with a stray quote is split as [`cells_of_line`] does.
    pub is_loose: bool,
    pub next: RecordStart,
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let start = self.next;
        let text = self.text.get(start.offset..).filter(|text| !text.is_empty())?;
        let mut rest = text;
        let mut cells = Vec::new();
        let cells = loop {
            let has_room = cells.len() <= CELLS_MAX;
            match if has_room { take_cell(&mut rest, self.separator) } else { Err(Malformed::TooManyCells) } {
                Ok(cell) => cells.push(cell),
                Err(_) if self.is_loose => {
                    let line;
                    (line, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
                    break Ok(cells_of_line(line, self.separator));
                }
                Err(stray) => {
                    // The lines below are read as records of their own, so that their faults are found as well.
                    rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                    break Err(stray);
                }
            }
            match rest.strip_prefix(self.separator) {
                Some(after) => rest = after,
                None => break Ok(cells),
            }
        };
        let raw = &text[..text.len() - rest.len()];
        self.next = start.after(raw);
        Some(Record { start, raw, cells })
    }
}

/// Splits one line into cells, and takes any stray quotes for ordinary characters.
pub fn cells_of_line(mut line: &str, separator: char) -> Vec<Cow<'_, str>> {
    let mut cells = Vec::new();
    loop {
        cells.push(take_cell(&mut line, separator).unwrap_or_else(|_| take_unquoted(&mut line, separator).into()));
        match line.strip_prefix(separator) {
            Some(after) if cells.len() <= CELLS_MAX => line = after,
            _ => return cells,
        }
    }
}

/// Takes the first cell, and advances `text` to the separator or line end after it. An error leaves `text` unchanged.
fn take_cell<'a>(text: &mut &'a str, separator: char) -> Result<Cow<'a, str>, Malformed> {
    let Some(opened) = text.trim_start_matches(' ').strip_prefix('"') else {
        return Ok(take_unquoted(text, separator).into());
    };
    let mut length = 0;
    loop {
        length += opened[length..].find('"').ok_or(Malformed::NotClosed)?;
        if !opened[length..].starts_with("\"\"") {
            break;
        }
        length += 2;
    }
    let content = &opened[..length];
    let after = opened[length + 1..].trim_start_matches(' ');
    if !(after.is_empty() || after.starts_with([separator, '\n'])) {
        // A quote on a later line was most likely meant to open a cell of that line.
        return Err(if content.contains('\n') { Malformed::NotClosed } else { Malformed::TextAfterClosing });
    }
    *text = after;
    Ok(content.replace("\"\"", "\"").into())
}

fn take_unquoted<'a>(text: &mut &'a str, separator: char) -> &'a str {
    let (cell, after) = text.split_at(text.find([separator, '\n']).unwrap_or(text.len()));
    *text = after;
    cell
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn records(text: &str) -> Records<'_> {
        Records { text, separator: ',', is_loose: false, next: RecordStart::START }
    }

    #[test]
    fn a_quote_is_read_where_it_has_one_meaning() {
        for (text, meant) in [
            (r#"Pipe 3",a "b" c,d"""#, [r#"Pipe 3""#, r#"a "b" c"#, r#"d"""#]),
            (r#""Pipe 3""","",x"#, [r#"Pipe 3""#, "", "x"]),
            ("a, \"b, c\" ,\"d\ne\"", ["a", "b, c", "d\ne"]),
        ] {
            assert_eq!(records(text).next().unwrap().cells.unwrap(), meant, "{text}");
        }
    }

    #[test]
    fn a_stray_quote_spoils_only_its_own_line() {
        for (text, stray) in [
            ("a,\"Pipe 3\"\",5\nb,\"Rent\",7", Malformed::NotClosed),
            ("a,\"Open,5\nb,Rent,7", Malformed::NotClosed),
            ("a,\"Pipe\" 3,5\nb,Rent,7", Malformed::TextAfterClosing),
        ] {
            let [first, second] = Vec::from_iter(records(text)).try_into().unwrap();
            assert_eq!(first.cells, Err(stray), "{text}");
            assert_eq!(second.start.line, 2);
            assert_eq!(second.cells.unwrap(), ["b", "Rent", "7"]);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn what_a_writer_of_csv_wrote_is_read_back(
            rows in prop::collection::vec(prop::collection::vec("[aé ,\"\n]{0,6}", 3), 1..5),
        ) {
            let mut writer = csv::Writer::from_writer(Vec::new());
            for row in &rows {
                writer.write_record(row).unwrap();
            }
            let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
            prop_assert_eq!(Vec::from_iter(records(&text).map(|record| record.cells.unwrap())), rows);
        }

        #[test]
        fn every_line_of_any_text_is_in_exactly_one_record(text in "[aé ,\"\n]{0,30}|(?s:.{0,30})") {
            let mut lines = text.split('\n').zip(1..);
            for record in records(&text) {
                for (raw, number) in record.raw.split('\n').zip(record.start.line..) {
                    prop_assert_eq!(lines.next(), Some((raw, number)));
                    prop_assert!(!cells_of_line(raw, ',').is_empty());
                }
            }
            prop_assert!(lines.all(|(line, _)| line.is_empty()));
        }
    }
}
