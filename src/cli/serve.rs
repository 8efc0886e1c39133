//! Starts the server and its background work, and stops them in order.

use std::io;
use std::time::Duration;

use anyhow::Context;
use poem::Route;
use poem::endpoint::make_sync;
use poem::http::uri::Scheme;
use poem::listener::{Acceptor, TcpAcceptor};
use poem::web::{LocalAddr, RemoteAddr};
use tokio::net::{TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::api::{self, Service};
use crate::auth::{Auth, Issuer, Provider};
use crate::settings::Settings;
use crate::telemetry;
use crate::tenancy::{Platform, registry};

/// For requests in flight. With the time for recording what is left, it stays under Kubernetes' 30 seconds of grace.
const STOP_PATIENCE: Duration = Duration::from_secs(12);
const CONNECTION_IDLE_MAX: Duration = Duration::from_secs(300);
const BACKLOG: u32 = 4096;

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let (address, location) = (settings.address()?, settings.database.location()?);
    serve_metrics(&settings)?;
    let (platform, mut background) = Platform::start(location, settings.wiring()?, settings.policy()).await?;
    let auth = if settings.access.is_on() { Some(auth(&settings, &platform).await?) } else { None };
    let listener = listen(address).with_context(|| format!("SERVER_ADDRESS: cannot listen on {address}"))?;
    let address = listener.local_addr()?;

    let (signalled, leaving, delay) = (stop_signal()?, CancellationToken::new(), settings.shutdown_delay());
    let stop = async {
        signalled.await;
        leaving.cancel();
        tokio::time::sleep(delay).await;
    };
    let server =
        poem::Server::new_with_acceptor(Prompt(TcpAcceptor::from_tokio(listener)?)).idle_timeout(CONNECTION_IDLE_MAX);
    let endpoint =
        crate::console::beside(api::endpoint(Service { platform: platform.clone(), auth, leaving: leaving.clone() }));
    println!("Partida is listening on http://{address}\nThe API docs are at http://{address}{}", api::DOCS_PATH);
    println!("The console is at http://{address}{}", crate::console::PATH);
    tokio::select! {
        served = server.run_with_graceful_shutdown(endpoint, stop, Some(STOP_PATIENCE)) => served?,
        ended = &mut background => return ended?,
    }
    platform.stop().await;
    Ok(())
}

/// Only delivers events.
pub async fn forward(settings: Settings) -> anyhow::Result<()> {
    serve_metrics(&settings)?;
    let wiring = settings.forwarder_wiring()?;
    let (platform, mut background) = Platform::start(settings.database.location()?, wiring, settings.policy()).await?;
    let signalled = stop_signal()?;
    println!("Partida is forwarding events");
    tokio::select! {
    () = signalled => platform.stop().await,
    ended = &mut background => return ended?,
    }
    Ok(())
}

fn serve_metrics(settings: &Settings) -> anyhow::Result<()> {
    telemetry::start_metrics();
    if let Some(address) = settings.telemetry.metrics_address()? {
        let listener = listen(address).with_context(|| format!("METRICS_ADDRESS: cannot listen on {address}"))?;
        tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
        let routes = Route::new()
            .at("/metrics", poem::get(make_sync(|_| telemetry::render())))
            .at("/health", poem::get(make_sync(|_| "healthy")));
        tokio::spawn(
            poem::Server::new_with_acceptor(Prompt(TcpAcceptor::from_tokio(listener)?))
                .idle_timeout(CONNECTION_IDLE_MAX)
                .run(routes),
        );
    }
    Ok(())
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

async fn auth(settings: &Settings, platform: &Platform) -> anyhow::Result<Auth> {
    let key = registry::signing_key(&platform.main.db).await?;
    let issuer = Issuer::new(&key, settings.access.token_lifetime(), platform.directory.clone())?;
    Ok(Auth::new(issuer, settings.access.provider()?.map(Provider::new).transpose()?))
}

fn listen(address: std::net::SocketAddr) -> io::Result<tokio::net::TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Sends answers without Nagle's delay, and does not spin when the process is out of file descriptors.
struct Prompt(TcpAcceptor);

impl Acceptor for Prompt {
    type Io = TcpStream;

    fn local_addr(&self) -> Vec<LocalAddr> {
        self.0.local_addr()
    }

    async fn accept(&mut self) -> io::Result<(TcpStream, LocalAddr, RemoteAddr, Scheme)> {
        let accepted = self.0.accept().await;
        match &accepted {
            Ok((stream, ..)) => stream.set_nodelay(true)?,
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
        accepted
    }
}
