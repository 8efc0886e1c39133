//! Reports that come as pages of JSON, or as one CSV file.

use futures_util::future::OptionFuture;
use futures_util::{Stream, stream};
use serde::de::DeserializeOwned;

use super::output::Format;
use crate::error::{Code, Result};
use crate::http::page::read_cursor;
use crate::http::pagination;
use crate::reports::spawned;
use crate::values::Time;

const LIMIT_DEFAULT: u64 = 100;
const LIMIT_MAX: u64 = 1000;

pub struct Paging<Progress> {
    pub limit: u64,
    /// What the cursor says.
    pub resumed: Option<Progress>,
}

impl<Progress: DeserializeOwned> Paging<Progress> {
    pub fn parse(limit: Option<u64>, cursor: Option<&str>, format: Option<Format>) -> Result<Self> {
        let cursor = cursor.filter(|cursor| !cursor.is_empty());
        if format == Some(Format::Csv) && (limit.is_some() || cursor.is_some()) {
            let name = if limit.is_some() { "limit" } else { "cursor" };
            return Err(Code::InvalidParameter.field(name, "cannot go with CSV, which has the whole period"));
        }
        let limit = pagination::limit(limit.map(|limit| limit.to_string()).as_deref(), LIMIT_DEFAULT, LIMIT_MAX)?;
        Ok(Self { limit, resumed: cursor.map(read_cursor).transpose()? })
    }
}

/// Dates that are sent with a cursor must be those of the first page.
pub fn check_dates([start, end]: [Option<Time>; 2], first_start: Option<Time>, first_end: Time) -> Result<()> {
    if start.is_some_and(|start| Some(start) != first_start) || end.is_some_and(|end| end != first_end) {
        return Err(Code::InvalidParameter.field("cursor", "is from a report of another period"));
    }
    Ok(())
}

/// Reads one page after another for a CSV file. `next_rows` gives the reader back if more pages follow.
pub fn csv_pages<Reader, Read>(
    reader: Reader,
    next_rows: impl Fn(Reader) -> Read,
) -> impl Stream<Item = Result<Vec<u8>>>
where
    Reader: Send + 'static,
    Read: Future<Output = Result<(Vec<u8>, Option<Reader>)>> + Send + 'static,
{
    stream::try_unfold(Some(reader), move |reader| {
        let read = OptionFuture::from(reader.map(&next_rows).map(spawned));
        async { read.await.transpose() }
    })
}
