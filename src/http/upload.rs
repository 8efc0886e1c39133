//! Reads a request's body, within the memory budget and without waiting long for a silent client.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use hyper::body::Bytes;
use poem::http::header;
use poem::{Body, Request};
use tokio::time::timeout;

use crate::error::{Code, Result};
use crate::memory::usage;

/// Memory has about this many copies of a body: as it came, in canonical form, in postings, in an entry and in the
/// answer.
const COPIES: usize = 6;
/// How long a client may go on sending a body that has been refused.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// How long a client may keep the server waiting for its next bytes. The listener gives it to each request.
#[derive(Clone, Copy)]
pub struct ClientTimeout(pub Duration);

pub async fn read(request: &Request, body: Body, bytes_max: usize) -> Result<Vec<u8>> {
    let silence_max = request.data().map_or(Duration::MAX, |&ClientTimeout(timeout)| timeout);
    let declared = request.header(header::CONTENT_LENGTH).and_then(|text| text.parse().ok()).unwrap_or(0);
    let mut chunks = Box::pin(body.into_bytes_stream());
    let mut bytes = Vec::new();
    let mut reserved = 0;
    let mut chunk = Bytes::new();
    loop {
        let length = Ord::max(declared, bytes.len() + chunk.len());
        if let Err(refusal) = make_room(length, &mut reserved, bytes_max).await {
            discard(Body::from_bytes_stream(chunks));
            return Err(refusal);
        }
        bytes.reserve(length - bytes.len());
        bytes.extend_from_slice(&chunk);
        chunk = match timeout(silence_max, chunks.next()).await {
            Ok(Some(Ok(chunk))) => chunk,
            Ok(None) => return Ok(bytes),
            Ok(Some(Err(error))) => {
                return Err(Code::MalformedBody.because(format!("The body could not be read: {error}.")));
            }
            Err(_) => return Err(Code::BodyTooSlow.because(format!("No more of the body came for {silence_max:?}."))),
        };
    }
}

/// Reserves memory for a body of `length` bytes, of which `reserved` have memory already.
async fn make_room(length: usize, reserved: &mut usize, bytes_max: usize) -> Result<()> {
    if length > bytes_max {
        return Err(Code::BodyTooLarge.because(format!("This body may have at most {bytes_max} bytes.")));
    }
    if length > *reserved {
        let more = length - *reserved;
        *reserved = length;
        usage::reserve(COPIES * more).await?;
    }
    Ok(())
}

/// Lets a client finish sending. Most read the refusal only then, and would otherwise see a broken connection.
pub fn discard(body: Body) {
    if !body.is_empty() {
        tokio::spawn(timeout(DISCARD_TIMEOUT, async {
            let mut chunks = pin!(body.into_bytes_stream());
            while let Some(Ok(_)) = chunks.next().await {}
        }));
    }
}
