//! A loopback TCP proxy that can hold, delay or cut the traffic between a server and one of its services.

use std::time::Duration;

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::client::until;

#[derive(Default)]
struct Rules {
    target: String,
    is_cut: bool,
    /// Connections made before the last cut are closed.
    cuts: usize,
    delay: Duration,
    hold_at: Option<String>,
    is_holding: bool,
}

pub struct Proxy {
    url: Url,
    rules: watch::Sender<Rules>,
    listener: JoinHandle<()>,
}

impl Proxy {
    pub async fn to(service_url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let mut url = Url::parse(service_url).expect("a service's URL");
        url.set_host(Some("127.0.0.1")).expect("a URL with a host");
        url.set_port(listener.local_addr().ok().map(|address| address.port())).expect("a URL with a host");
        let rules = watch::Sender::new(Rules { target: address(service_url), ..Rules::default() });
        Self { url, listener: tokio::spawn(accept(listener, rules.clone())), rules }
    }

    /// The service's URL, by way of the proxy.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Closes every connection, dropping what was held, and closes new ones at once.
    pub fn cut(&self) {
        self.rules.send_modify(|rules| (rules.is_cut, rules.cuts) = (true, rules.cuts + 1));
    }

    /// Closes every connection, and leads new ones to another service.
    pub fn redirect(&self, service_url: &str) {
        self.rules.send_modify(|rules| (rules.target, rules.cuts) = (address(service_url), rules.cuts + 1));
    }

    /// Leads new connections to another service, as a changed DNS name does.
    pub fn reroute(&self, service_url: &str) {
        self.rules.send_modify(|rules| rules.target = address(service_url));
    }

    /// Delays everything on its way to the service.
    pub fn delay(&self, delay: Duration) {
        self.rules.send_modify(|rules| rules.delay = delay);
    }

    /// Holds back a connection from the moment it sends `text` to the service. With `""`, that is every connection.
    pub fn hold_at(&self, text: &str) {
        self.rules.send_modify(|rules| (rules.hold_at, rules.is_holding) = (Some(text.into()), false));
    }

    /// Waits until something is being held.
    pub async fn holding(&self) {
        until("the proxy holds something back", async || self.rules.borrow().is_holding).await;
    }

    /// Ends any cut, delay or hold. What was held goes on to the service.
    pub fn mend(&self) {
        self.rules.send_modify(|rules| (rules.is_cut, rules.delay, rules.hold_at) = (false, Duration::ZERO, None));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

fn address(url: &str) -> String {
    let url = Url::parse(url).expect("a service's URL");
    format!("{}:{}", url.host_str().expect("a URL with a host"), url.port().expect("a URL with a port"))
}

async fn accept(listener: TcpListener, rules: watch::Sender<Rules>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(relay(client, rules.clone()));
    }
}

async fn relay(mut client: TcpStream, rules: watch::Sender<Rules>) -> std::io::Result<()> {
    let mut changes = rules.subscribe();
    let (target, cuts) = match &*rules.borrow() {
        Rules { is_cut: true, .. } => return Ok(()),
        rules => (rules.target.clone(), rules.cuts),
    };
    let mut service = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    service.set_nodelay(true)?;
    let ((from_client, mut to_client), (mut from_service, to_service)) = (client.split(), service.split());
    tokio::select! {
        biased;
        _ = changes.wait_for(|rules| rules.cuts != cuts) => Ok(()),
        sent = send(from_client, to_service, &rules) => sent,
        received = tokio::io::copy(&mut from_service, &mut to_client) => received.map(drop),
    }
}

async fn send(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, rules: &watch::Sender<Rules>) -> std::io::Result<()> {
    let mut buffer = Vec::with_capacity(1 << 16);
    while from.read_buf(&mut buffer).await? > 0 {
        let is_held =
            rules.borrow().hold_at.as_ref().is_some_and(|text| String::from_utf8_lossy(&buffer).contains(text));
        if is_held {
            rules.send_modify(|rules| rules.is_holding = true);
            let _ = rules.subscribe().wait_for(|rules| rules.hold_at.is_none()).await;
        }
        let delay = rules.borrow().delay;
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
        to.write_all(&buffer).await?;
        buffer.clear();
    }
    Ok(())
}
