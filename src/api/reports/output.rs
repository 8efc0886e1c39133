//! A report as a response, in JSON or CSV. A stream that fails halfway ends in an error, so that a client cannot
//! mistake a part for the whole.

use std::marker::PhantomData;

use futures_util::{Stream, StreamExt, stream};
use poem::http::header;
use poem::{IntoResponse, Response};
use poem_openapi::registry::{MetaMediaType, MetaResponses, Registry};
use poem_openapi::types::Type;
use poem_openapi::{ApiResponse, Enum};
use serde::Serialize;

use crate::error::Result;
use crate::http::Reply;
use crate::http::reply::streamed_body;
use crate::values::Total;

const CSV: &str = "text/csv; charset=utf-8";
/// Without this at the start of a file, Excel reads UTF-8 as another encoding.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Default, PartialEq, Enum)]
#[oai(rename = "ReportFormat", rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

/// A response that the OpenAPI document describes as either the JSON of a `T` or CSV.
pub struct Report<T>(Response, PhantomData<fn() -> T>);

impl<T> Report<T> {
    pub fn whole(report: &T) -> Self
    where
        T: Serialize,
    {
        Self(Reply::<T>::serialized(report).into_response(), PhantomData)
    }

    pub fn json(chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        Self(Reply::<T>::streamed(chunks).into_response(), PhantomData)
    }

    pub fn csv(name: &str, columns: &str, chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        let first = stream::iter([Ok([BYTE_ORDER_MARK, columns.as_bytes(), b"\r\n"].concat())]);
        let download = Response::builder()
            .content_type(CSV)
            .header(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""));
        Self(download.body(streamed_body(first.chain(chunks))), PhantomData)
    }
}

/// A cell as CSV has it. Whether it is quoted depends on what it is and not on how it looks, which the `csv` crate
/// cannot do: `007` may be a description.
pub struct Cell(String);

impl Cell {
    pub fn figure(figure: &Total) -> Self {
        Self(figure.to_string())
    }

    /// Text that a spreadsheet could take for a formula gets a `'` in front.
    pub fn text(text: impl ToString) -> Self {
        let text = text.to_string();
        let is_formula = text.starts_with(['\t', '\r', '\n'])
            || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        let guard = if is_formula { "'" } else { "" };
        Self(format!("\"{guard}{}\"", text.replace('"', "\"\"")))
    }

    pub fn optional_text(text: Option<impl ToString>) -> Self {
        text.map_or_else(Self::empty, Self::text)
    }

    pub fn empty() -> Self {
        Self::text("")
    }
}

pub fn csv_rows<const N: usize>(rows: impl IntoIterator<Item = [Cell; N]>) -> Vec<u8> {
    let lines = rows.into_iter().map(|row| row.map(|cell| cell.0).join(",") + "\r\n");
    String::from_iter(lines).into_bytes()
}

impl<T> IntoResponse for Report<T> {
    fn into_response(self) -> Response {
        self.0
    }
}

impl<T: Type> ApiResponse for Report<T> {
    fn meta() -> MetaResponses {
        let mut meta = Reply::<T>::meta();
        meta.responses[0].content.push(MetaMediaType { content_type: "text/csv", schema: String::schema_ref() });
        meta
    }

    fn register(registry: &mut Registry) {
        T::register(registry);
    }
}
