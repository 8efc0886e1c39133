//! The sockets under the HTTP server.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use poem::http::uri::Scheme;
use poem::listener::{Acceptor, TcpAcceptor};
use poem::web::{LocalAddr, RemoteAddr};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::{Instant, Sleep, sleep};

const BACKLOG: u32 = 4096;
const IDLE_MAX: Duration = Duration::from_secs(300);
/// After a failure to accept, so that a process without file descriptors does not spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Listener(TcpAcceptor);

impl Listener {
    /// Also returns the address, which tells what port 0 has become.
    pub fn bind(address: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let address = socket.local_addr()?;
        Ok((Self(TcpAcceptor::from_tokio(socket.listen(BACKLOG)?)?), address))
    }
}

impl Acceptor for Listener {
    type Io = Connection;

    fn local_addr(&self) -> Vec<LocalAddr> {
        self.0.local_addr()
    }

    async fn accept(&mut self) -> io::Result<(Connection, LocalAddr, RemoteAddr, Scheme)> {
        let accepted = self.0.accept().await;
        if accepted.is_err() {
            sleep(ACCEPT_PAUSE).await;
        }
        let (stream, local, remote, scheme) = accepted?;
        stream.set_nodelay(true)?;
        Ok((Connection::new(stream), local, remote, scheme))
    }
}

/// Fails once nothing has moved either way for [`IDLE_MAX`]. poem's own idle timeout wakes a second task at every
/// read and write.
pub struct Connection<S = TcpStream> {
    stream: S,
    idle: Pin<Box<Sleep>>,
}

impl<S> Connection<S> {
    fn new(stream: S) -> Self {
        Self { stream, idle: Box::pin(sleep(IDLE_MAX)) }
    }

    fn watch<T>(&mut self, context: &mut Context, progress: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        if progress.is_pending() {
            return self.idle.as_mut().poll(context).map(|()| Err(io::ErrorKind::TimedOut.into()));
        }
        self.idle.as_mut().reset(Instant::now() + IDLE_MAX);
        progress
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Connection<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.watch(context, read)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Connection<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.watch(context, written)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

#[cfg(test)]
#[tokio::test(start_paused = true)]
async fn a_connection_ends_only_when_it_is_idle_both_ways() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let ((near, _far), began) = (tokio::io::duplex(64), Instant::now());
    let mut connection = Connection::new(near);
    sleep(IDLE_MAX / 2).await;
    connection.write_all(b"still here").await.unwrap();
    assert_eq!(connection.read_u8().await.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!(began.elapsed().as_secs(), (IDLE_MAX / 2 + IDLE_MAX).as_secs());
}
