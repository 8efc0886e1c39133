//! The replicas and services of a storm, and how each fault is brought about and ended.

use std::process::Stdio;
use std::time::Duration;

use futures_util::future::OptionFuture;
use harness::client::{Client, Credentials};
use harness::server::{Installation, Server};
use harness::services::{Kind, Service};
use harness::tap::Tap;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::crowd::Crowd;
use super::events::Subscriber;
use super::schedule::{Fault, Round};
use super::sentinel::{MASTER_NAME, WatchedRedis};
use crate::rig::{Mode, Recording};

/// How long postings pile up before a fault takes them away.
const BUILD_UP: Duration = Duration::from_millis(200);

/// Short waits, so that the replicas are back on the queue in time for the next fault.
const BROKER_SETTINGS: [(&str, &str); 3] = [
    ("RABBITMQ_OPERATION_TIMEOUT", "1s"),
    ("RABBITMQ_CIRCUIT_BREAKER_TIMEOUT", "1"),
    ("RABBITMQ_CIRCUIT_BREAKER_HEALTH_CHECK_INTERVAL", "1"),
];

pub struct Site {
    pub replicas: [Server; 2],
    pub installation: Installation,
    recording: Recording,
    postgres: Service,
    redis: WatchedRedis,
    deposed_redis: Option<Service>,
    broker: Option<Service>,
    lock: Option<Child>,
}

impl Site {
    pub async fn start(mode: Mode, has_tenants: bool) -> Self {
        let (postgres, redis, broker) = tokio::join!(
            // Frequent checkpoints keep the replay after a crash short.
            Service::start(Kind::Postgres, &["max_wal_size=256MB", "shared_buffers=512MB"]),
            WatchedRedis::start(),
            OptionFuture::from((mode == Mode::Async).then(|| Service::start(Kind::RabbitMq, &[]))),
        );
        let mut installation = Installation::from_settings([
            ("DATABASE_URL", postgres.url()),
            ("REDIS_HOST", &redis.sentinel.address()),
            ("REDIS_MASTER_NAME", MASTER_NAME),
        ])
        .with_loopback_webhooks();
        if let Some(broker) = &broker {
            installation = installation.with_queue_at(broker.url()).with_all(BROKER_SETTINGS);
        }
        if has_tenants {
            installation.sql("CREATE DATABASE apart").await;
            let apart = format!("{}/apart", postgres.url().rsplit_once('/').expect("a database").0);
            installation = installation.with("MULTI_TENANT_ENABLED", true).with("TENANT_SECRET_APART", apart);
        }
        let replicas = [installation.start().await, installation.start().await];
        let recording = Recording::control(&installation).await;
        Self { replicas, installation, recording, postgres, redis, deposed_redis: None, broker, lock: None }
    }

    /// The default tenant, or two in the main database and one in a database of its own, each with its own queue.
    pub async fn tenants(&self, are_several: bool) -> Vec<(Client, Subscriber)> {
        if !are_several {
            return vec![self.subscribe("default", self.replicas[0].client()).await];
        }
        let mut tenants = Vec::new();
        for arguments in ["busy", "quiet", "apart --database-secret APART"] {
            let credentials = Credentials::of_new_tenant(&self.installation, arguments).await;
            tenants.push(self.subscribe(&credentials.tenant, credentials.login(&self.replicas[0]).await).await);
        }
        tenants
    }

    /// Returns when every service and replica is back.
    pub async fn suffer(&mut self, round: &Round, crowd: &Crowd) {
        for &fault in &round.faults {
            self.begin(fault, round.replica, crowd).await;
        }
        sleep(round.lasts).await;
        if round.faults == [Fault::LedgerLocked] {
            crowd.watch_bystanders().await;
        }
        for &fault in round.faults.iter().rev() {
            // Postings go on without the broker, and at full speed would leave it no processor to start on.
            crowd.ease_off(fault == Fault::BrokerKilled);
            self.end(fault, round.replica).await;
            crowd.ease_off(false);
        }
    }

    async fn subscribe(&self, tenant: &str, client: Client) -> (Client, Subscriber) {
        let tap = OptionFuture::from(self.broker.as_ref().map(|_| Tap::on_tenant(&self.installation, tenant))).await;
        let subscriber = Subscriber::start(&client, tap).await;
        (client, subscriber)
    }

    async fn begin(&mut self, fault: Fault, replica: usize, crowd: &Crowd) {
        match fault {
            Fault::LedgerLocked => self.lock = Some(self.lock_journal(crowd.busiest_ledger()).await),
            Fault::ModeSwitched => self.roll_out(&self.installation.with("RABBITMQ_TRANSACTION_ASYNC", false)).await,
            Fault::ReplicaKilled => self.replicas[replica].kill(),
            Fault::ReplicaPaused => self.replicas[replica].pause(),
            Fault::RedisLostWithBacklog => {
                self.recording.stall().await;
                sleep(BUILD_UP).await;
                self.tell_redis("FLUSHALL").await;
            }
            Fault::RedisFlushed => self.tell_redis("FLUSHALL").await,
            Fault::RedisKilled => self.redis.primary.kill(),
            Fault::RedisRolledBack => {
                self.redis.primary.snapshot().await;
                sleep(BUILD_UP).await;
                self.redis.primary.restore().await;
            }
            Fault::RedisOutOfMemory => self.tell_redis("CONFIG SET maxmemory 1").await,
            Fault::RedisFailedOver => self.deposed_redis = Some(self.redis.fail_over().await),
            Fault::PostgresRestarted => self.postgres.kill(),
            Fault::PostgresPaused => self.postgres.pause().await,
            Fault::BrokerAlarmed => drop(self.broker().control("set_vm_memory_high_watermark 0").await),
            Fault::BrokerKilled => self.broker().kill(),
            Fault::BrokerPaused => self.broker().pause().await,
        }
    }

    async fn end(&mut self, fault: Fault, replica: usize) {
        match fault {
            Fault::LedgerLocked => self.lock = None,
            Fault::ModeSwitched => self.roll_out(&self.installation.clone()).await,
            Fault::ReplicaKilled => self.replicas[replica].restart().await,
            Fault::ReplicaPaused => self.replicas[replica].resume(),
            Fault::RedisLostWithBacklog => self.recording.resume().await,
            Fault::RedisFlushed | Fault::RedisRolledBack => {}
            Fault::RedisKilled => self.redis.primary.restart().await,
            Fault::RedisOutOfMemory => self.tell_redis("CONFIG SET maxmemory 0").await,
            Fault::RedisFailedOver => self.deposed_redis = None,
            Fault::PostgresRestarted => self.postgres.restart().await,
            Fault::PostgresPaused => self.postgres.resume().await,
            Fault::BrokerAlarmed => drop(self.broker().control("set_vm_memory_high_watermark 0.4").await),
            Fault::BrokerKilled => self.broker().restart().await,
            Fault::BrokerPaused => self.broker().resume().await,
        }
    }

    /// Does what a slow change of rules does, until the process is dropped.
    async fn lock_journal(&self, ledger: &str) -> Child {
        let lock = format!("BEGIN; SELECT 'locked' FROM journals WHERE ledger_id = '{ledger}' FOR UPDATE");
        let mut psql = Command::new("psql");
        psql.args(["-XqAt", "-d", self.postgres.url(), "-c", &lock, "-f", "-"]);
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().expect("psql runs");
        let answer = BufReader::new(psql.stdout.as_mut().expect("a pipe")).lines().next_line().await;
        assert_eq!(answer.expect("psql answers").as_deref(), Some("locked"));
        psql
    }

    /// A rolling restart, in the middle of which the replicas run in different modes.
    async fn roll_out(&mut self, installation: &Installation) {
        for replica in &mut self.replicas {
            replica.terminate().await.success();
            replica.restart_as(installation).await;
        }
    }

    async fn tell_redis(&self, command: &str) {
        assert_eq!(self.redis.primary.control(command).await, "OK");
    }

    fn broker(&mut self) -> &mut Service {
        self.broker.as_mut().expect("only async mode has faults of the broker")
    }
}
