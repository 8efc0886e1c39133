//! A CSV file as spreadsheets save it, read as rows with their line numbers.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

use anyhow::{bail, ensure};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use csv::{ReaderBuilder, StringRecord};
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::header::{Column, Header, Row};
use super::{Fault, Options};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// Titles and export details may come before the header.
const ROWS_TO_HEADER_MAX: usize = 50;
/// Counted from the first byte that is not ASCII. A later byte that does not fit is a fault on its line.
const ENCODING_SAMPLE_BYTES: usize = 1 << 18;

pub struct Sheet {
    text: Text,
    separator: u8,
    header_line: u64,
    pub header: Header,
}

impl Sheet {
    /// The header is the first row that names the columns, and the separator is the one with which it does.
    pub fn open(options: &Options, columns: &'static [Column]) -> anyhow::Result<Self> {
        let file = File::open(&options.file)?;
        ensure!(file.metadata()?.is_file(), "must be a regular file, since it is read twice");
        ensure!(file.metadata()?.len() > 0, "the file is empty");
        let text = Text { encoding: options.encoding.map_or_else(|| encoding_of(&file), Ok)?, file };

        let mut nearest = Header::lacking(columns, &StringRecord::new(), &options.set);
        let mut found = None;
        'search: for separator in SEPARATORS {
            for record in text.records(separator)?.take(ROWS_TO_HEADER_MAX) {
                let (line, record) = record?;
                let lacking = Header::lacking(columns, &record, &options.set);
                if lacking.is_empty() {
                    found = Some((separator, line, Header::new(columns, &record, &options.set)?));
                    break 'search;
                }
                nearest = std::cmp::min_by_key(nearest, lacking, Vec::len);
            }
        }
        let Some((separator, header_line, header)) = found else {
            bail!(
                "no header names the column `{}`. Save the sheet as CSV with such a header, \
                 or give every line one value with --set {}=VALUE",
                nearest.join("` or `"),
                nearest[0]
            );
        };
        Ok(Self { text, separator, header_line, header })
    }

    /// What was decided about the file that its owner might not expect.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let encoding = (self.text.encoding != UTF_8).then(|| format!("Reading it as {}.", self.text.encoding.name()));
        let title = (self.header_line > 1).then(|| format!("The header is on line {}.", self.header_line));
        let ignored = self.header.ignored.iter().map(|name| format!("The column {name:?} is ignored."));
        encoding.into_iter().chain(title).chain(ignored)
    }

    /// Starts from the top, and leaves out rows that are empty.
    pub fn rows(&self) -> io::Result<impl Iterator<Item = csv::Result<(u64, Result<Row, Fault>)>>> {
        let records = self.text.records(self.separator)?;
        let below = records.filter(|record| !record.as_ref().is_ok_and(|(line, _)| *line <= self.header_line));
        Ok(below.map(|record| record.map(|(line, record)| (line, self.row(line, &record)))))
    }

    /// A separator or a quote out of place shifts cells or swallows lines, and what is left may look sound.
    fn row(&self, line: u64, record: &StringRecord) -> Result<Row, Fault> {
        let (width, separator) = (self.header.width, char::from(self.separator));
        let holds_a_row = |cell: &str| cell.lines().skip(1).any(|rest| rest.split(separator).count() >= width.max(2));
        if record.iter().any(holds_a_row) {
            return Err("a quote is not closed, and takes in the lines below.".into());
        }
        if record.iter().any(|cell| cell.starts_with(" \"")) {
            return Err("a space stands before an opening quote. Remove the space.".into());
        }
        if record.len() != width {
            let advice = if record.len() > width {
                format!("Put a cell that contains {separator:?} in quotes")
            } else {
                "Complete the line, or delete it if it is a note".into()
            };
            return Err(format!("the header has {width} cells, and this line {}. {advice}.", record.len()));
        }
        if record.as_slice().contains(char::REPLACEMENT_CHARACTER) {
            return Err(format!("some of it is not {}. Name the file's --encoding.", self.text.encoding.name()));
        }
        self.header.row(line, record)
    }

    pub fn bytes(&self) -> io::Result<u64> {
        Ok(self.text.file.metadata()?.len())
    }

    pub fn bytes_read(&self) -> io::Result<u64> {
        (&self.text.file).stream_position()
    }
}

fn encoding_of(file: &File) -> anyhow::Result<&'static Encoding> {
    let mut reader = BufReader::new(file);
    if let Some((encoding, _)) = Encoding::for_bom(reader.fill_buf()?) {
        return Ok(encoding);
    }
    ensure!(!reader.fill_buf()?.starts_with(b"PK\x03\x04"), "this is a workbook. Save its sheet as CSV");
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let mut sampled = 0;
    while sampled < ENCODING_SAMPLE_BYTES {
        let bytes = reader.fill_buf()?;
        let length = bytes.len();
        if detector.feed(bytes, length == 0) {
            sampled += length;
        }
        if length == 0 {
            break;
        }
        reader.consume(length);
    }
    let encoding = detector.guess(None, Utf8Detection::Allow);
    ensure!(
        encoding == UTF_8 || encoding == WINDOWS_1252,
        "the text is not UTF-8. Save it as \"CSV UTF-8\", or name its encoding, which may be --encoding {}",
        encoding.name()
    );
    Ok(encoding)
}

struct Text {
    file: File,
    encoding: &'static Encoding,
}

impl Text {
    /// The records that are not blank, each with the line that it starts on.
    fn records(&self, separator: u8) -> io::Result<impl Iterator<Item = csv::Result<(u64, StringRecord)>>> {
        (&self.file).rewind()?;
        let text = DecodeReaderBytesBuilder::new().encoding(Some(self.encoding)).bom_override(true).build(&self.file);
        let text = LineFeeds { text: text.chain(&b"\n"[..]), is_after_return: false, has_ended: false };
        let mut reader = ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text);
        let records = std::iter::from_fn(move || {
            let record = reader.records().next()?;
            // Counted back from its end, as a record's own position is that of the blank lines before it.
            let start = |record: &StringRecord| {
                let end = reader.position().line() - u64::from(!reader.get_ref().has_ended);
                end - record.as_slice().matches('\n').count() as u64
            };
            Some(record.map(|record| (start(&record), record)))
        });
        Ok(records.filter(|record| !record.as_ref().is_ok_and(|(_, record)| record.as_slice().trim().is_empty())))
    }
}

/// Makes every line end a line feed, which is all that `csv` counts lines by.
struct LineFeeds<R> {
    text: R,
    is_after_return: bool,
    /// While there are records, only a quote that is never closed reads this far.
    has_ended: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, mut kept) = (self.text.read(buffer)?, 0);
            for index in 0..read {
                let byte = buffer[index];
                if !(self.is_after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.is_after_return = byte == b'\r';
            }
            self.has_ended = read == 0;
            if kept > 0 || self.has_ended {
                return Ok(kept);
            }
        }
    }
}
