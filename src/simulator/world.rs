//! One run: its seed chooses the deployment, the load and the faults.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use chrono::DateTime;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::broker::Broker;
use super::database::{Database, ledger_id};
use super::history::{ClientKey, History, Request};
use super::network::{Network, up_to};
use super::redis::Redis;
use super::replica::{Mode, Replica, Services, Settings};
use super::{clients, faults, lock, promises};
use crate::error::Code;
use crate::posting::tests::transfer;
use crate::protocol::{Rule, TAKEN_OUT};
use crate::testing::FAKE_CLOCK;

/// No fault lasts this long, and nor does the recovery from one.
const SETTLING_TIME: Duration = Duration::from_secs(30);
/// Within this time every replica has thawed, and has looked at each ledger.
const NOTICING_TIME: Duration = Duration::from_secs(10);

pub struct Run {
    pub seed: u64,
    pub log: Vec<String>,
    pub verdict: anyhow::Result<()>,
}

pub struct World {
    pub services: Services,
    pub settings: Settings,
    pub ledgers: usize,
    /// The longest that a client rests between two requests.
    pub pause_ms_max: u64,
    pub replicas: Mutex<Vec<Replica>>,
    pub history: Mutex<History>,
    log: Mutex<Vec<String>>,
    started_at: Instant,
}

pub fn run(seed: u64, without: Option<Rule>) -> Run {
    fastrand::seed(seed);
    TAKEN_OUT.set(without);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = World::choose();
        let verdict = world.play().await;
        Run { seed, log: std::mem::take(&mut lock(&world.log)), verdict }
    })
}

fn one_of<T: Copy, const N: usize>(choices: [T; N]) -> T {
    choices[fastrand::usize(..N)]
}

impl World {
    fn choose() -> Self {
        let started_at = Instant::now();
        // Replicas' clocks disagree, so the time of day may go back from one reading to the next.
        let skew_ms_max = one_of([0, 200]);
        let epoch = DateTime::from_timestamp_secs(1_800_000_000).unwrap();
        FAKE_CLOCK.set(Some(Box::new(move || epoch + started_at.elapsed() + up_to(skew_ms_max))));

        let ledgers = one_of([1, 1, 2]);
        let network =
            Network { one_in: one_of([u32::MAX, 1000, 100]), delay_ms_max: one_of([1, 3, 10]), outages: Vec::new() };
        let services = Services {
            network: Arc::new(network.into()),
            database: Arc::new(Database::new(ledgers).into()),
            redis: Arc::new(Redis::new().into()),
            broker: Arc::new(Broker::new().into()),
        };
        let settings = Settings {
            mode: one_of([Mode::Sync, Mode::Sync, Mode::Async, Mode::Async, Mode::Mixed]),
            tail_bytes: one_of([1 << 20, 1 << 20, 1 << 20, 5000]),
        };
        let replicas =
            Vec::from_iter((0..one_of([1, 2, 2, 3, 3])).map(|number| Replica::start(number, &services, settings)));
        Self {
            services,
            settings,
            ledgers,
            pause_ms_max: one_of([5, 30, 150]),
            replicas: replicas.into(),
            history: Mutex::default(),
            log: Mutex::default(),
            started_at,
        }
    }

    async fn play(&self) -> anyhow::Result<()> {
        let kinds = faults::choose_kinds();
        self.note(format_args!("{} replicas, {:?}, {kinds:?}", lock(&self.replicas).len(), self.settings));
        let clients = join_all((0..fastrand::usize(2..6)).map(|_| clients::run(self, 6)));
        tokio::select! {
            biased;
            _ = clients => {}
            () = faults::run(self, &kinds) => {}
        }
        let settled = self.settle().await;
        let is_destructive = kinds.iter().any(|kind| faults::DESTRUCTIVE.contains(kind));
        if is_destructive {
            sleep(NOTICING_TIME).await;
        }
        let database = lock(&self.services.database);
        for entry in database.ledgers.iter().flat_map(|ledger| &ledger.entries) {
            let ids = Vec::from_iter(entry.postings.iter().map(|posting| posting.id.0));
            self.note(format_args!("entry {} is recorded with {ids:?}", entry.number));
        }
        let check = if is_destructive { promises::check_kept_or_halted } else { promises::check };
        check(&database, &lock(&self.history)).and(settled)
    }

    /// Once the faults have ended, every ledger must take a posting again, and record all that it has.
    async fn settle(&self) -> anyhow::Result<()> {
        lock(&self.services.network).one_in = u32::MAX;
        let deadline = Instant::now() + SETTLING_TIME;
        let pause = async |what| {
            ensure!(Instant::now() < deadline, "{what}, long after the last fault");
            sleep(Duration::from_millis(200)).await;
            Ok(())
        };
        for ledger in 0..self.ledgers {
            let action = transfer(&vec![(0, 1)], &vec![(1, 1)], false)?;
            let request = Request::Post { action: action.into(), key: ClientKey::Given(0) };
            while !clients::send(self, ledger, &request, 1).await {
                pause("a ledger takes no posting").await?;
            }
        }
        while !lock(&self.services.broker).is_empty() {
            pause("the queue is not empty").await?;
        }
        let journals = lock(&self.replicas)[0].journals.clone();
        for ledger in 0..self.ledgers {
            while journals.record_all(ledger_id(ledger)).await.is_err_and(|error| error.code != Code::Halted) {
                pause("a tail cannot be recorded").await?;
            }
        }
        Ok(())
    }

    pub fn note(&self, what: fmt::Arguments) {
        lock(&self.log).push(format!("{:6} ms: {what}", self.started_at.elapsed().as_millis()));
    }
}
