//! A request on a connection of its own, for a client that is slow to send or to read.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{PATIENCE, Request};

pub struct Exchange(BufReader<TcpStream>);

impl Exchange {
    pub async fn send(request: &Request) -> io::Result<Self> {
        Self::send_all_but(request, 0).await
    }

    /// The last `withheld` bytes are never sent.
    pub async fn send_all_but(request: &Request, withheld: usize) -> io::Result<Self> {
        let (address, bytes) = request.on_the_wire();
        let mut stream = TcpStream::connect(address).await?;
        stream.write_all(&bytes[..bytes.len() - withheld]).await?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Reads the next line that has a status, and no more than a few kilobytes beyond it.
    pub async fn status(&mut self) -> io::Result<u16> {
        let mut line = String::new();
        while line.trim().is_empty() && timeout(PATIENCE, self.0.read_line(&mut line)).await?? > 0 {}
        line.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    /// Reads the headers that follow a status, as they were sent.
    pub async fn headers(&mut self) -> io::Result<String> {
        let mut lines = String::new();
        while timeout(PATIENCE, self.0.read_line(&mut lines)).await?? > "\r\n".len() {}
        Ok(lines)
    }

    /// Reads the rest and throws it away. It fails if the server has broken the connection off.
    pub async fn finish(mut self) -> io::Result<()> {
        timeout(PATIENCE, tokio::io::copy_buf(&mut self.0, &mut tokio::io::sink())).await?.map(drop)
    }

    /// Whether the server has reset the connection. It reads nothing.
    pub fn was_cut_off(&self) -> bool {
        self.0.get_ref().peer_addr().is_err()
    }
}
