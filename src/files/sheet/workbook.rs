//! Turns a sheet of an XLSX workbook into CSV text, so that one reader serves both.

use std::io::{self, Cursor, Read};

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};
use chrono::{NaiveDate, NaiveTime};
use zip::ZipArchive;

use crate::files::Fault;
use crate::files::amount::DecimalMark;
use crate::files::options::SheetOptions;

pub const SEPARATOR: char = '\t';
const XLSX_START: &[u8] = b"PK\x03\x04";
/// Limits on what a workbook unpacks to. Sheets are read as a stream, and its other parts are kept in memory.
const UNPACKED_BYTES_MAX: u64 = 512 << 20;
const SHARED_STRINGS_BYTES_MAX: u64 = 64 << 20;
const OTHER_PART_BYTES_MAX: u64 = 8 << 20;
const TEXT_BYTES_MAX: usize = 96 << 20;
/// These are the limits of a spreadsheet.
const ROWS_MAX: usize = 1 << 20;
const COLUMNS_MAX: usize = 1 << 14;
const SIGNIFICANT_DIGITS: usize = 15;

pub fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(XLSX_START)
}

/// How large the workbook says that it is unpacked. [`to_text`] holds it to that.
pub fn unpacked_bytes(bytes: &[u8]) -> usize {
    let declared = ZipArchive::new(Cursor::new(bytes)).ok().and_then(|archive| archive.decompressed_size());
    declared.unwrap_or_default().min(UNPACKED_BYTES_MAX.into()) as usize
}

/// Each row becomes a line with the same number, and each cell is quoted.
pub fn to_text(bytes: &[u8], options: &SheetOptions) -> Result<String, Fault> {
    check_size(bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(unreadable)?;
    let name = choose_sheet(&mut workbook, options.sheet.as_deref())?;
    let mut cells = workbook.worksheet_cells_reader(&name).map_err(unreadable)?;
    let mut writer = RowWriter::default();
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        let (row, column) = cell.get_position();
        writer.write([row as usize, column as usize], &cell_text(cell.get_value(), options.decimal_mark))?;
    }
    writer.finish()
}

fn unreadable(error: impl std::fmt::Display) -> Fault {
    format!("This is not an XLSX workbook that can be read: {:.200}. Save it as XLSX or CSV.", error.to_string())
}

fn too_large() -> Fault {
    "This workbook is too large when it is unpacked. Save its sheet as CSV.".into()
}

/// A small file can unpack to gigabytes, and can misstate its size.
fn check_size(bytes: &[u8]) -> Result<(), Fault> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(unreadable)?;
    let mut total: u64 = 0;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(unreadable)?;
        let name = String::from_utf8_lossy(part.name_raw()).to_lowercase();
        let bytes_max = match name.rsplit(['/', '\\']).next().unwrap_or_default() {
            "sharedstrings.xml" => SHARED_STRINGS_BYTES_MAX,
            file if file.ends_with(".rels") || ["styles.xml", "workbook.xml"].contains(&file) => OTHER_PART_BYTES_MAX,
            _ => UNPACKED_BYTES_MAX,
        };
        let declared = part.size();
        total = total.saturating_add(declared);
        if declared > bytes_max
            || total > UNPACKED_BYTES_MAX
            || io::copy(&mut part.take(declared + 1), &mut io::sink()).map_err(unreadable)? > declared
        {
            return Err(too_large());
        }
    }
    Ok(())
}

/// The sheet that was named, or else the only visible one that has anything in it.
fn choose_sheet(workbook: &mut Xlsx<Cursor<&[u8]>>, wanted: Option<&str>) -> Result<String, Fault> {
    let mut sheets = workbook.sheets_metadata().to_vec();
    sheets.retain(|sheet| sheet.typ == SheetType::WorkSheet);
    let listed = Vec::from_iter(sheets.iter().map(|sheet| sheet.name.as_str())).join(", ");
    let mut found = Vec::new();
    for sheet in sheets {
        let is_meant = match wanted {
            Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
            None => sheet.visible == SheetVisible::Visible && has_content(workbook, &sheet.name)?,
        };
        found.extend(is_meant.then_some(sheet.name));
        if found.len() > 1 {
            break;
        }
    }
    let unclear = |_| format!("The workbook has the sheets {listed:.300}. Say which to read with --sheet NAME.");
    found.try_into().map(|[name]: [String; 1]| name).map_err(unclear)
}

fn has_content(workbook: &mut Xlsx<Cursor<&[u8]>>, name: &str) -> Result<bool, Fault> {
    let mut cells = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
    while let Some(cell) = cells.next_cell().map_err(unreadable)? {
        if *cell.get_value() != DataRef::Empty {
            return Ok(true);
        }
    }
    Ok(false)
}

fn cell_text(value: &DataRef, mark: Option<DecimalMark>) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number_text(*number, mark),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::Error(error) => error.to_string(),
        DataRef::DateTime(date) => {
            let (year, month, day, hour, minute, second, milli) = date.to_ymd_hms_milli();
            let day = NaiveDate::from_ymd_opt(year.into(), month.into(), day.into());
            match day.zip(NaiveTime::from_hms_milli_opt(hour.into(), minute.into(), second.into(), milli.into())) {
                Some((day, NaiveTime::MIN)) => day.to_string(),
                Some((day, time)) => day.and_time(time).to_string(),
                None => date.as_f64().to_string(),
            }
        }
    }
}

/// Writes a number as the spreadsheet shows it, so that 0.1 + 0.2 is 0.3, and in a form that reads only one way.
fn number_text(number: f64, mark: Option<DecimalMark>) -> String {
    let mut text = number.to_string();
    if text.len() > SIGNIFICANT_DIGITS {
        let with_exponent = format!("{number:.*e}", SIGNIFICANT_DIGITS - 1);
        // A longer number has lost digits. With its exponent it is refused as an amount and as a reference.
        if number.abs() >= 10_f64.powi(SIGNIFICANT_DIGITS as i32) {
            return with_exponent.replace('e', "E+");
        }
        text = with_exponent.parse().unwrap_or(number).to_string();
    }
    if text.split_once('.').is_some_and(|(_, decimals)| decimals.len() == 3) {
        text.push('0');
    }
    if mark == Some(DecimalMark::Comma) { text.replace('.', ",") } else { text }
}

/// Collects cells, which come row by row, into lines.
#[derive(Default)]
struct RowWriter {
    /// The text of each row, and the number of separators in it.
    rows: Vec<(String, usize)>,
    bytes: usize,
}

impl RowWriter {
    fn write(&mut self, [row, column]: [usize; 2], text: &str) -> Result<(), Fault> {
        if text.is_empty() {
            return Ok(());
        }
        if row >= ROWS_MAX || column >= COLUMNS_MAX || self.bytes > TEXT_BYTES_MAX {
            return Err(too_large());
        }
        self.rows.resize(self.rows.len().max(row + 1), Default::default());
        let (line, separators) = &mut self.rows[row];
        if !line.is_empty() && column <= *separators {
            return Err(unreadable("its cells are out of order"));
        }
        let length_before = line.len();
        line.extend(std::iter::repeat_n(SEPARATOR, column - *separators));
        line.extend(["\"", &text.replace('"', "\"\"").replace("\r\n", " ").replace(['\r', '\n'], " "), "\""]);
        *separators = column;
        self.bytes += line.len() - length_before;
        Ok(())
    }

    /// Gives every line that has cells the width of the widest.
    fn finish(self) -> Result<String, Fault> {
        let widest = self.rows.iter().map(|&(_, separators)| separators).max().unwrap_or_default();
        let mut text = String::with_capacity(self.bytes + self.rows.len());
        for (line, separators) in self.rows {
            text += &line;
            text.extend(std::iter::repeat_n(SEPARATOR, if line.is_empty() { 0 } else { widest - separators }));
            text.push('\n');
            if text.len() > TEXT_BYTES_MAX {
                return Err(too_large());
            }
        }
        Ok(text)
    }
}
