//! The body of an answer on its way to the socket, which is handed to hyper in small pieces.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http_body_util::combinators::BoxBody;
use hyper::body::{Body, Bytes, Frame, SizeHint};

use super::peer::Peer;
use crate::memory::usage::Usage;

/// Pieces are small because hyper copies each into a buffer that lasts as long as the connection.
const PIECE_BYTES: usize = 32 << 10;

/// A body that keeps its request's memory reserved until the last piece has been taken.
pub struct ResponseBody {
    body: BoxBody<Bytes, io::Error>,
    /// This is what hyper has not yet taken of the body's current chunk.
    rest: Bytes,
    /// This is true while the answer waits for the client, and false while it waits for its own next chunk.
    is_ready: bool,
    peer: Arc<Peer>,
    _usage: Usage,
}

impl ResponseBody {
    /// A complete body keeps only its own size reserved. A stream keeps all that its request reserved, to work with.
    pub fn new(body: BoxBody<Bytes, io::Error>, usage: Usage, peer: Arc<Peer>) -> Self {
        if let Some(bytes) = body.size_hint().exact() {
            usage.keep_only(bytes as usize);
        }
        peer.note_answer_ready();
        Self { body, rest: Bytes::new(), is_ready: true, peer, _usage: usage }
    }

    fn set_ready(&mut self, is_ready: bool) {
        if is_ready == self.is_ready {
            return;
        }
        self.is_ready = is_ready;
        if is_ready {
            self.peer.note_answer_ready();
        } else {
            self.peer.note_answer_not_ready();
        }
    }
}

impl Drop for ResponseBody {
    fn drop(&mut self) {
        self.set_ready(false);
        self.peer.note_piece_taken();
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.rest.is_empty() {
            let frame = Pin::new(&mut self.body).poll_frame(context)?;
            self.set_ready(frame.is_ready());
            match ready!(frame).map(Frame::into_data) {
                Some(Ok(chunk)) => self.rest = chunk,
                Some(Err(trailers)) => return Poll::Ready(Some(Ok(trailers))),
                None => return Poll::Ready(None),
            }
        }
        self.peer.note_piece_taken();
        let length = self.rest.len().min(PIECE_BYTES);
        Poll::Ready(Some(Ok(Frame::data(self.rest.split_to(length)))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.body.size_hint().exact() {
            Some(unread) => SizeHint::with_exact(unread + self.rest.len() as u64),
            None => SizeHint::new(),
        }
    }
}
