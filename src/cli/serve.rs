//! Starts the server and its background work, and stops them in order.

use std::io;
use std::time::Duration;

use anyhow::Context;
use poem::http::uri::Scheme;
use poem::listener::{Acceptor, TcpAcceptor};
use poem::web::{LocalAddr, RemoteAddr};
use tokio::net::{TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::broker::Broker;
use crate::recording::bulk::BulkRecorder;
use crate::settings::Settings;
use crate::store::{Database, Lock};
use crate::tenancy::Tenant;
use crate::{api, upkeep};

/// For requests in flight, and again for recording what is left. Together under Kubernetes' 30 seconds of grace.
const STOP_PATIENCE: Duration = Duration::from_secs(12);
const CONNECTION_IDLE_MAX: Duration = Duration::from_secs(300);
const BACKLOG: u32 = 4096;

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let (address, location) = (settings.server.address()?, settings.database.location()?);
    let (broker, has_redis) = (settings.broker.settings()?.map(Broker::new), settings.redis.address()?.is_some());
    let (sync, rows_max) = (settings.redis.sync(), settings.broker.statement_rows_max());

    let mut lock = Lock::take(&location, has_redis).await?;
    let db = Database::connect(location).await?;
    db.migrate().await?;
    let journals = super::journals(&settings, db, broker.clone())?;
    let listener = listen(address).with_context(|| format!("SERVER_ADDRESS: cannot listen on {address}"))?;
    let address = listener.local_addr()?;

    let mut background = JoinSet::new();
    background.spawn(upkeep::run(journals.clone(), sync));
    if let Some(broker) = broker {
        let journals = journals.clone();
        background.spawn(async move {
            tokio::join!(broker.watch_health(), broker.consume(|| BulkRecorder::new(journals.clone(), rows_max)));
        });
    }

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    let server =
        poem::Server::new_with_acceptor(Prompt(TcpAcceptor::from_tokio(listener)?)).idle_timeout(CONNECTION_IDLE_MAX);
    let endpoint = api::endpoint(Tenant::only(journals.clone(), settings.server.policy()));
    println!("Partida is listening on http://{address}\nThe API docs are at http://{address}{}", api::DOCS_PATH);
    tokio::select! {
        served = server.run_with_graceful_shutdown(endpoint, stop, Some(STOP_PATIENCE)) => served?,
        taken = lock.keep() => return Err(taken),
        Some(ended) = background.join_next() => anyhow::bail!("background work stopped: {ended:?}"),
    }

    let finish = async {
        journals.finish().await;
        background.shutdown().await;
        if has_redis { Ok(()) } else { upkeep::finish(&journals, sync).await }
    };
    if !matches!(tokio::time::timeout(STOP_PATIENCE, finish).await, Ok(Ok(()))) {
        tracing::warn!("stopping before everything is recorded; the next start will recover it");
    }
    Ok(())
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
