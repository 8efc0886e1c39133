//! Carries a process's calls to the services. A call may be slow, or get lost on its way there or back.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::lock;
use crate::error::{Error, Result};

const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// A message that stalls may arrive long after its sender has given up.
const STALL_MS_MAX: u64 = 3000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Database,
    Redis,
    Broker,
}

pub struct Network {
    /// Of this many messages, one is lost and one stalls.
    pub one_in: u32,
    pub delay_ms_max: u64,
    pub outages: Vec<Outage>,
}

pub struct Outage {
    pub service: Service,
    /// The one replica that cannot reach it, or `None` for all.
    pub replica: Option<usize>,
    pub until: Instant,
}

/// One life of a replica, from its start to its crash.
pub struct Process {
    pub replica: usize,
    pub crashed: CancellationToken,
    frozen_until: Mutex<Instant>,
    network: Arc<Mutex<Network>>,
}

impl Process {
    pub fn start(replica: usize, network: Arc<Mutex<Network>>) -> Arc<Self> {
        Arc::new(Self { replica, crashed: CancellationToken::new(), frozen_until: Mutex::new(Instant::now()), network })
    }

    pub fn freeze(&self, duration: Duration) {
        *lock(&self.frozen_until) = Instant::now() + duration;
    }

    /// Waits while the process is frozen, and for ever once it has crashed.
    pub async fn running(&self) {
        let frozen_until = *lock(&self.frozen_until);
        if frozen_until > Instant::now() {
            sleep_until(frozen_until).await;
        }
        if self.crashed.is_cancelled() {
            std::future::pending::<()>().await;
        }
    }

    /// `work` is what the service does. Once it is sent, it goes on whatever becomes of its caller.
    pub async fn call<T: Send + 'static>(
        self: &Arc<Self>,
        service: Service,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.running().await;
        let process = self.clone();
        let round_trip = tokio::spawn(async move {
            process.travel(service).await?;
            let answer = work.await;
            process.travel(service).await.and(answer)
        });
        let answer = timeout(CALL_TIMEOUT, round_trip).await;
        self.running().await;
        answer.map_err(|_| failure(service, "no answer in time"))?.map_err(Error::internal)?
    }

    async fn travel(&self, service: Service) -> Result<()> {
        let (one_in, delay_ms_max) = {
            let network = lock(&self.network);
            (network.one_in, network.delay_ms_max)
        };
        let is_stalled = fastrand::u32(..one_in) == 0;
        match fastrand::u64(..=if is_stalled { STALL_MS_MAX } else { delay_ms_max }) {
            0 => {}
            delay => sleep(Duration::from_millis(delay)).await,
        }
        let is_cut_off = lock(&self.network).outages.iter().any(|outage| {
            outage.service == service
                && outage.replica.is_none_or(|replica| replica == self.replica)
                && Instant::now() < outage.until
        });
        if is_cut_off || fastrand::u32(..one_in) == 0 { Err(failure(service, "the connection broke")) } else { Ok(()) }
    }
}

pub fn failure(service: Service, cause: &str) -> Error {
    Error::unavailable(&format!("{service:?}"), cause)
}

/// Up to this many milliseconds.
pub fn up_to(millis: u64) -> Duration {
    Duration::from_millis(fastrand::u64(..=millis))
}
