//! The HTTP server's sockets and connections.
//!
//! poem's own server is not used, because it polls a connection once more after that has failed. hyper then ends the
//! response whose body broke off as if it were whole.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::Version;
use hyper::body::Body as _;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use poem::Endpoint;
use poem::http::uri::Scheme;
use poem::web::{LocalAddr, RemoteAddr};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::peer::{BUFFER_BYTES_MAX, GROWN_BYTES, Peer, SMALL_BYTES};
use super::response_body::ResponseBody;
use crate::http::upload::ClientTimeout;
use crate::memory::usage::Usage;

const BACKLOG: u32 = 4096;
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
/// The listener pauses after a failure to accept, so that a process without file descriptors does not spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Listener(TcpListener);

impl Listener {
    /// Returns the listener and its actual address, in which port 0 has become the port that the system chose.
    pub fn bind(address: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        if address.is_ipv6() {
            // `[::]` then takes IPv4 too, whatever the machine's default is.
            SockRef::from(&socket).set_only_v6(false)?;
        }
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let address = socket.local_addr()?;
        Ok((Self(socket.listen(BACKLOG)?), address))
    }

    /// Serves HTTP/1 and HTTP/2 until `stop` ends. Requests in flight then have `stop_timeout` to finish.
    pub async fn serve(
        self,
        endpoint: impl Endpoint + 'static,
        client_timeout: Duration,
        stop: impl Future<Output = ()>,
        stop_timeout: Duration,
    ) {
        let endpoint = Arc::new(endpoint);
        let stopping = CancellationToken::new();
        let mut connections = JoinSet::new();
        let mut stop = pin!(stop);
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some(_) = connections.join_next() => {}
                accepted = self.0.accept() => match accepted {
                    Ok((stream, _)) => {
                        let stopping = stopping.child_token();
                        connections.spawn(serve_connection(stream, endpoint.clone(), client_timeout, stopping));
                    }
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
            }
        }
        drop(self);
        stopping.cancel();
        let all_closed = async { while connections.join_next().await.is_some() {} };
        let _ = timeout(stop_timeout, all_closed).await;
    }
}

/// Serves one connection until it ends or is cut off. An error concerns only this client, so the caller ignores it.
async fn serve_connection(
    stream: TcpStream,
    endpoint: Arc<impl Endpoint + 'static>,
    client_timeout: Duration,
    stopping: CancellationToken,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let local = stream.local_addr()?;
    let remote = stream.peer_addr()?;
    let peer = Arc::new(Peer::default());
    let service = service_fn(|request| {
        let mut request =
            poem::Request::from((request, LocalAddr(local.into()), RemoteAddr(remote.into()), Scheme::HTTP));
        request.set_data(ClientTimeout(client_timeout));
        let endpoint = endpoint.clone();
        let peer = peer.clone();
        let stopping = stopping.clone();
        async move { Ok::<_, Infallible>(respond(&endpoint, request, peer, &stopping).await) }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    // A client that closes its own side after the request still gets the answer.
    builder.http1().half_close(true).max_buf_size(BUFFER_BYTES_MAX);
    builder.http2().max_send_buf_size(BUFFER_BYTES_MAX);
    let socket = Socket::new(stream, client_timeout)?;
    let mut served = pin!(builder.serve_connection(TokioIo::new(socket), service));
    let mut cut_off = pin!(peer.wait_for_cut_off(client_timeout));
    tokio::select! {
        biased;
        ended = served.as_mut() => return ended,
        () = cut_off.as_mut() => return Ok(()),
        () = stopping.cancelled() => served.as_mut().graceful_shutdown(),
    }
    // A graceful shutdown waits for the answers in flight, so a client that stalls must still be cut off.
    tokio::select! {
        biased;
        ended = served => ended,
        () = cut_off => Ok(()),
    }
}

/// Answers one request. It cancels `stopping` if this is to be the connection's last answer.
async fn respond(
    endpoint: &impl Endpoint,
    request: poem::Request,
    peer: Arc<Peer>,
    stopping: &CancellationToken,
) -> hyper::Response<ResponseBody> {
    peer.note_request();
    let version = request.version();
    let head_bytes = head_bytes(&request);
    let peer_to_admit = peer.clone();
    let usage = Usage::unauthenticated(Box::new(move |tenant_id| peer_to_admit.note_tenant(tenant_id)));
    let mut response: hyper::Response<_> = usage.run(pin!(endpoint.get_response(request))).await.into();

    let has_small_answer = response.body().size_hint().exact().is_some_and(|bytes| bytes as usize <= SMALL_BYTES);
    // A request's body reserves several times its length, so a large usage is the sign of a large body.
    let have_buffers_grown = head_bytes > SMALL_BYTES || usage.needed() > BUFFER_BYTES_MAX || !has_small_answer;
    let connection_bytes = if have_buffers_grown { GROWN_BYTES } else { SMALL_BYTES };
    if !peer.try_keep_open(connection_bytes) {
        if version < Version::HTTP_2 {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        stopping.cancel();
    }
    response.map(|body| ResponseBody::new(body, usage, peer))
}

/// Estimates the size of a request's line and headers.
fn head_bytes(request: &poem::Request) -> usize {
    let target_bytes = request.uri().path_and_query().map_or(0, |target| target.as_str().len());
    let header_bytes: usize = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
    target_bytes + header_bytes
}

/// A socket that fails once nothing has moved either way for [`IDLE_TIMEOUT`], or a write has waited for too long.
///
/// Unless it is shut down in order, it ends with a reset, even if the process is killed. That matters in HTTP/1.0,
/// which some proxies speak: there, an orderly end is the only sign that a streamed response is complete.
struct Socket {
    stream: TcpStream,
    idle_timer: Pin<Box<Sleep>>,
    write_timeout: Duration,
    /// Runs while a write waits for the client to read.
    write_timer: Option<Pin<Box<Sleep>>>,
}

impl Socket {
    fn new(stream: TcpStream, write_timeout: Duration) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        stream.set_zero_linger()?;
        Ok(Self { stream, idle_timer: Box::pin(sleep(IDLE_TIMEOUT)), write_timeout, write_timer: None })
    }

    /// Passes on the result of a read or a write, unless the socket has been idle for too long.
    fn apply_idle_timeout<T>(&mut self, context: &mut Context, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if progress.is_ready() {
            self.idle_timer.as_mut().reset(Instant::now() + IDLE_TIMEOUT);
        } else if self.idle_timer.as_mut().poll(context).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        progress
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.apply_idle_timeout(context, read)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        if written.is_ready() {
            self.write_timer = None;
        } else {
            let write_timeout = self.write_timeout;
            let timer = self.write_timer.get_or_insert_with(|| Box::pin(sleep(write_timeout)));
            if timer.as_mut().poll(context).is_ready() {
                return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
            }
        }
        self.apply_idle_timeout(context, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        SockRef::from(&self.stream).set_linger(None)?;
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_connection_ends_only_when_it_is_idle_both_ways() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let (listener, address) = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let _far = TcpStream::connect(address).await.unwrap();
    let (near, _) = listener.0.accept().await.unwrap();
    near.writable().await.unwrap();
    let mut connection = Socket::new(near, IDLE_TIMEOUT).unwrap();
    let began = Instant::now();
    sleep(IDLE_TIMEOUT / 2).await;
    connection.write_all(b"still here").await.unwrap();
    assert_eq!(connection.read_u8().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!(began.elapsed().as_secs(), (IDLE_TIMEOUT / 2 + IDLE_TIMEOUT).as_secs());
}
