//! An answer on its way to the socket.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body_util::combinators::BoxBody;
use hyper::body::{Body, Bytes, Frame, SizeHint};

use crate::memory::usage::Usage;

/// hyper copies what it is given into a buffer that lasts as long as the connection, and asks for more as that empties.
const PIECE_BYTES: usize = 32 << 10;

/// A body that keeps its request's memory reserved until the last piece has been taken.
pub struct Outgoing {
    body: BoxBody<Bytes, io::Error>,
    /// What is left of the body's last chunk.
    rest: Bytes,
    _usage: Usage,
}

impl Outgoing {
    /// A stream keeps all that its request has reserved, since its work goes on.
    pub fn new(body: BoxBody<Bytes, io::Error>, usage: Usage) -> Self {
        if let Some(bytes) = body.size_hint().exact() {
            usage.settle(bytes as usize);
        }
        Self { body, rest: Bytes::new(), _usage: usage }
    }
}

impl Body for Outgoing {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.rest.is_empty() {
            match ready!(Pin::new(&mut self.body).poll_frame(context)?).map(Frame::into_data) {
                Some(Ok(chunk)) => self.rest = chunk,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        let length = self.rest.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let unread = self.body.size_hint().exact();
        unread.map_or_else(SizeHint::new, |bytes| SizeHint::with_exact(bytes + self.rest.len() as u64))
    }
}
