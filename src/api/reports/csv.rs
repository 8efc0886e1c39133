//! A report as a CSV file for a spreadsheet. Its name and the last columns of each row say what it is and for when.

use futures_util::{Stream, StreamExt, stream};
use poem::Response;
use poem::http::header;

use crate::error::Result;
use crate::files::sheet::looks_like_formula;
use crate::http::reply::streamed_body;
use crate::reports::heading::Heading;
use crate::values::{Calendar, Time, Total, WrittenTime};

/// Without this at the start of a file, Excel reads UTF-8 as another encoding.
const BYTE_ORDER_MARK: &str = "\u{feff}";
const HEADING_COLUMNS: &str = "report,report_start,report_end,timezone";

/// A cell as CSV has it. Whether it is quoted depends on what it is and not on how it looks, which the `csv` crate
/// cannot do: `007` may be a description.
pub struct Cell(String);

impl Cell {
    pub fn figure(figure: impl Into<Total>) -> Self {
        Self(figure.into().to_string())
    }

    pub fn optional_figure(figure: Option<impl Into<Total>>) -> Self {
        figure.map_or_else(Self::empty, Self::figure)
    }

    pub fn count(count: impl Into<u64>) -> Self {
        Self(count.into().to_string())
    }

    /// Text that a spreadsheet could take for a formula gets a `'` in front.
    pub fn text(text: impl ToString) -> Self {
        let mut text = text.to_string();
        if text.contains('"') {
            text = text.replace('"', "\"\"");
        }
        let guard = if looks_like_formula(&text) { "'" } else { "" };
        Self(["\"", guard, &text, "\""].concat())
    }

    pub fn optional_text(text: Option<impl ToString>) -> Self {
        text.map_or_else(Self::empty, Self::text)
    }

    pub fn empty() -> Self {
        Self::text("")
    }
}

/// Writes the rows of one report.
#[derive(Clone)]
pub struct Csv {
    calendar: Calendar,
    file_name: String,
    /// The cells that every row ends with, and the end of its line.
    row_end: String,
}

impl Csv {
    pub fn new(Heading { report, timezone, start_date, end_date, calendar }: &Heading) -> Self {
        // A bound is shown as a day if it is just where that day starts or ends.
        let shown = |time: Time, bound: fn(&Calendar, WrittenTime) -> Time| match calendar.day_of(time) {
            day if bound(calendar, day.into()) == time => day.to_string(),
            _ => calendar.local_text(time),
        };
        let start = start_date.map(|start| shown(start, Calendar::start));
        let end = shown(*end_date, Calendar::end);
        let cells = [Cell::text(report), Cell::optional_text(start), Cell::text(end), Cell::text(timezone)];
        Self {
            calendar: calendar.clone(),
            file_name: format!("{report}-{}.csv", calendar.day_of(*end_date)),
            row_end: cells.map(|cell| cell.0).join(",") + "\r\n",
        }
    }

    /// A moment as the ledger's clocks showed it, with its offset.
    pub fn time(&self, time: Time) -> Cell {
        Cell::text(self.calendar.local_text(time))
    }

    pub fn rows<const N: usize>(&self, rows: impl IntoIterator<Item = [Cell; N]>) -> Vec<u8> {
        let mut text = String::new();
        for row in rows {
            text.extend(row.iter().flat_map(|cell| [&cell.0, ","]));
            text += &self.row_end;
        }
        text.into_bytes()
    }

    /// `chunks` come from [`Csv::rows`].
    pub fn download(&self, columns: &str, chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Response {
        let header_row = format!("{BYTE_ORDER_MARK}{columns},{HEADING_COLUMNS}\r\n");
        Response::builder()
            .content_type("text/csv; charset=utf-8")
            .header(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}\"", self.file_name))
            .body(streamed_body(stream::iter([Ok(header_row.into_bytes())]).chain(chunks)))
    }
}
