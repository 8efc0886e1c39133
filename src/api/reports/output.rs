//! A report on its way out: JSON or CSV, streamed. A failure halfway breaks the connection, so no part passes for the whole.

use std::marker::PhantomData;

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use poem::http::header;
use poem::{Body, IntoResponse, Response};
use poem_openapi::registry::{MetaMediaType, MetaResponses, Registry};
use poem_openapi::types::Type;
use poem_openapi::{ApiResponse, Enum};

use crate::api::Reply;
use crate::error::{Error, Result};

const CSV: &str = "text/csv; charset=utf-8";
/// Without it, Excel reads UTF-8 as something else.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Default, PartialEq, Enum)]
#[oai(rename = "ReportFormat", rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Csv,
}

pub struct Report<T>(Response, PhantomData<fn() -> T>);

impl<T> Report<T> {
    pub fn json(chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        Self(Response::builder().content_type("application/json").body(body(chunks)), PhantomData)
    }

    pub fn csv(name: &str, columns: &str, chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Self {
        let first = stream::iter([Ok([BYTE_ORDER_MARK, columns.as_bytes(), b"\r\n"].concat())]);
        let download = Response::builder()
            .content_type(CSV)
            .header(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}.csv\""));
        Self(download.body(body(first.chain(chunks))), PhantomData)
    }
}

fn body(chunks: impl Stream<Item = Result<Vec<u8>>> + Send + 'static) -> Body {
    Body::from_bytes_stream(
        chunks.inspect_err(|error| tracing::error!("a report broke off: {error}")).map_err(std::io::Error::other),
    )
}

pub fn csv_rows<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row)).map_err(Error::internal)?;
    writer.into_inner().map_err(Error::internal)
}

/// A cell with a user's text, which a spreadsheet must not take for a formula.
pub fn text(text: &str) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text.into() }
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
