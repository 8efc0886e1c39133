//! One replica: the real journals and their supervisor, connected to the services in memory.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;

use super::network::{Network, Process};
use super::{broker, database, redis};
use crate::ids::DEFAULT_TENANT;
use crate::journal::queue::bulk::BulkRecorder;
use crate::journal::{Journals, Limits, live};
use crate::store::Database;
use crate::upkeep;

/// Sequencers go idle by the real clock, so here they never do.
const NEVER: Duration = Duration::from_hours(24);

pub struct Services {
    pub network: Arc<Mutex<Network>>,
    pub database: Arc<Mutex<database::Database>>,
    pub redis: Arc<Mutex<redis::Redis>>,
    pub broker: Arc<Mutex<broker::Broker>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub mode: Mode,
    pub tail_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Sync,
    Async,
    /// Only the first replica is in sync mode, as while an operator changes the setting.
    Mixed,
}

#[derive(Clone)]
pub struct Replica {
    pub process: Arc<Process>,
    pub journals: Arc<Journals>,
    pub database: database::Connection,
}

impl Replica {
    pub fn start(number: usize, services: &Services, Settings { mode, tail_bytes }: Settings) -> Self {
        let process = Process::start(number, services.network.clone());
        let database = database::Connection { process: process.clone(), database: services.database.clone() };
        let redis = Arc::new(redis::Connection::new(process.clone(), services.redis.clone()));
        let is_async = mode == Mode::Async || (mode == Mode::Mixed && number > 0);
        let broker = Arc::new(broker::Connection::new(process.clone(), services.broker.clone(), is_async));
        let journals = Journals::start(
            Database::unconnected(),
            Box::new(database.clone()),
            live::Redis::through(redis, NEVER).live_state("simulated"),
            (mode != Mode::Sync).then(|| broker.clone() as _),
            Limits { tail_bytes, idle: NEVER, bulk_statement_rows: usize::MAX },
        );

        let supervised = journals.clone();
        tokio::spawn(async move { upkeep::supervise(&supervised, watch::Sender::default()).await });
        if mode != Mode::Sync {
            let recorder = BulkRecorder { journals: journals.clone(), tenant_id: DEFAULT_TENANT.into() };
            tokio::spawn(async move { broker.consume(&recorder).await });
        }
        Self { process, journals, database }
    }
}
