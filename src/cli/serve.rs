//! Starts the server and its background work, and stops them in order.

use std::io;
use std::time::Duration;

use anyhow::Context;
use poem::Route;
use poem::endpoint::make_sync;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::databases;
use super::listener::Listener;

use crate::auth::{Auth, Issuer, Keys, Provider};
use crate::http::Service;
use crate::journal::live;
use crate::registry::token_key;
use crate::settings::Settings;
use crate::tenancy::Platform;
use crate::terminal::printable;
use crate::{api, memory, telemetry};

/// Requests in flight have this long to finish. It leaves time to record their postings within the 30 seconds that
/// Kubernetes gives a pod to stop.
const STOP_TIMEOUT: Duration = Duration::from_secs(12);

pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let address = settings.address()?;
    let location = settings.database.location()?;
    memory::set_budget(settings.memory_budget_bytes());
    if let Some(redis) = settings.redis.address()? {
        live::check_redis(redis).await?;
    }
    serve_metrics(&settings)?;
    let (platform, mut background) = Platform::start(location.clone(), settings.services()?, settings.policy()).await?;
    let auth = start_auth(&settings, &platform).await?;
    let (listener, address) =
        Listener::bind(address).with_context(|| format!("SERVER_ADDRESS: cannot listen on {address}"))?;

    let signalled = stop_signal()?;
    let leaving = CancellationToken::new();
    let stop = async {
        signalled.await;
        leaving.cancel();
        tokio::time::sleep(settings.shutdown_delay()).await;
    };
    let allowed_origins = settings.access.allowed_origins()?;
    let service = Service { platform: platform.clone(), auth, allowed_origins, leaving: leaving.clone() };
    let endpoint = crate::console::with_console(api::endpoint(service));
    // These are written at once, since a script may stop reading after the first line.
    let greeting = [
        format!("Partida is listening on http://{address}"),
        format!("The API docs are at http://{address}{}", crate::http::DOCS_PATH),
        format!("The console is at http://{address}{}", crate::console::PATH),
        format!("The books are in {}", printable(&location.to_string())),
    ];
    println!("{}", greeting.join("\n"));
    tokio::select! {
        () = listener.serve(endpoint, settings.client_timeout(), stop, STOP_TIMEOUT) => {}
        ended = &mut background => return ended?,
    }
    platform.stop().await;
    Ok(())
}

/// Runs a process that only delivers events, and serves no API.
pub async fn forward(settings: Settings) -> anyhow::Result<()> {
    memory::set_budget(settings.memory_budget_bytes());
    serve_metrics(&settings)?;
    // Starting the platform would create a database in a mistyped folder.
    databases::existing_or_empty(&settings).await?;
    let location = settings.database.location()?;
    let services = settings.forwarder_services()?;
    let (platform, mut background) = Platform::start(location.clone(), services, settings.policy()).await?;
    let signalled = stop_signal()?;
    println!("Partida is forwarding events from {}", printable(&location.to_string()));
    tokio::select! {
        () = signalled => platform.stop().await,
        ended = &mut background => return ended?,
    }
    Ok(())
}

fn serve_metrics(settings: &Settings) -> anyhow::Result<()> {
    telemetry::start_metrics();
    if let Some(address) = settings.telemetry.metrics_address()? {
        let (listener, address) =
            Listener::bind(address).with_context(|| format!("METRICS_ADDRESS: cannot listen on {address}"))?;
        tracing::info!("metrics are at http://{address}/metrics");
        let routes = Route::new()
            .at("/metrics", poem::get(make_sync(|_| telemetry::render())))
            .at("/health", poem::get(make_sync(|_| "healthy")));
        tokio::spawn(listener.serve(routes, settings.client_timeout(), std::future::pending(), Duration::ZERO));
    }
    Ok(())
}

fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Returns `None` if authentication is off. Expired keys are removed in the background either way.
async fn start_auth(settings: &Settings, platform: &Platform) -> anyhow::Result<Option<Auth>> {
    let db = &platform.main.db;
    let token_lifetime = settings.access.token_lifetime();
    let keys = Keys::open(db.clone(), platform.directory.clone(), token_lifetime).await?;
    tokio::spawn(token_key::remove_expired(db.clone(), token_lifetime));
    let provider = settings.access.provider()?.map(Provider::new).transpose()?;
    Ok(settings.access.is_on().then(|| Auth::new(Issuer::new(keys, platform.directory.clone()), provider)))
}
