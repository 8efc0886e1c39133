//! An answer on its way to the socket.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use http_body_util::combinators::BoxBody;
use hyper::body::{Body, Bytes, Frame, SizeHint};

use super::peer::Peer;
use crate::memory::usage::Usage;

/// hyper copies what it is given into a buffer that lasts as long as the connection, and asks for more as that empties.
const PIECE_BYTES: usize = 32 << 10;

/// A body that keeps its request's memory reserved until the last piece has been taken.
pub struct ResponseBody {
    body: BoxBody<Bytes, io::Error>,
    /// What is left of the body's last chunk.
    rest: Bytes,
    /// It waits for the client, and not for its body's next chunk.
    is_ready: bool,
    peer: Arc<Peer>,
    _usage: Usage,
}

impl ResponseBody {
    /// A stream keeps all that its request has reserved, since its work goes on.
    pub fn new(body: BoxBody<Bytes, io::Error>, usage: Usage, peer: Arc<Peer>) -> Self {
        if let Some(bytes) = body.size_hint().exact() {
            usage.keep_only(bytes as usize);
        }
        peer.note_readiness(true);
        Self { body, rest: Bytes::new(), is_ready: true, peer, _usage: usage }
    }

    fn set_ready(&mut self, is_ready: bool) {
        if std::mem::replace(&mut self.is_ready, is_ready) != is_ready {
            self.peer.note_readiness(is_ready);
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
        let unread = self.body.size_hint().exact();
        unread.map_or_else(SizeHint::new, |bytes| SizeHint::with_exact(bytes + self.rest.len() as u64))
    }
}
