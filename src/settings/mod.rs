//! Reads the settings from the environment or from `.env`.
//!
//! The doc comments on the fields of the `Config` structs become the comments of `.env.example`.

mod access;
mod address;
mod broker;
mod database;
mod env_file;
mod events;
mod example;
mod redis;
mod telemetry;
mod text;

use std::net::{Ipv4Addr, SocketAddr};
use std::num::{NonZeroU16, NonZeroU32};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use confique::Config;
use tokio::sync::Semaphore;

use self::address::{all_interfaces, resolve};
pub use self::env_file::read_env_file;
pub use self::example::example;
use self::text::Text;
use crate::journal::{Limits, live};
use crate::registry::Secrets;
use crate::tenancy::{Policy, Services};

#[derive(Config)]
pub struct Settings {
    /// Server
    #[config(nested)]
    server: Server,
    /// Tenants and authentication. With nothing set, there is one tenant and no token is needed.
    #[config(nested)]
    pub access: access::Access,
    /// Database. With nothing set, SQLite in DATA_DIR.
    #[config(nested)]
    pub database: database::Database,
    /// Redis, for more than one replica. It needs PostgreSQL. With nothing set, live state is in memory.
    #[config(nested)]
    pub redis: redis::Redis,
    /// RabbitMQ, for async mode. With nothing set, every posting is written directly.
    #[config(nested)]
    broker: broker::Broker,
    /// Events
    #[config(nested)]
    events: events::Events,
    /// The log, metrics and traces
    #[config(nested)]
    pub telemetry: telemetry::Telemetry,
    /// Midaz's settings for protection. One that asks for more than Partida gives stops the start.
    #[config(nested)]
    protection: Protection,
}

#[derive(Config)]
pub struct Server {
    /// Where to listen: without authentication, on loopback only. `:3002` means everywhere that is allowed.
    #[config(env = "SERVER_ADDRESS", default = "127.0.0.1:3002")]
    address: Text,
    /// After SIGTERM, requests are still served for this long while /readyz fails, so that a load balancer can move on.
    #[config(env = "SHUTDOWN_DELAY_SECONDS", default = 0)]
    shutdown_delay: u16,
    /// The largest `limit` of a list.
    #[config(
        env = "MAX_PAGINATION_LIMIT",
        default = 100,
        validate(page_size_max.get() <= 1000, "must be at most 1000")
    )]
    page_size_max: NonZeroU16,
    /// A transaction without a key is refused if an equal one without a key was posted this recently. 0 turns that off.
    #[config(env = "DUPLICATE_WINDOW_SECONDS", default = 300)]
    duplicate_window: u32,
    /// Unused for this long, a balance leaves Redis, and a ledger leaves Redis and memory.
    #[config(env = "LEDGER_IDLE_SECONDS", default = 60)]
    idle: NonZeroU32,
    /// While this much of a ledger's journal is not yet recorded, its postings get 429.
    #[config(env = "JOURNAL_TAIL_MB", default = 32)]
    tail_mb: NonZeroU16,
    /// For connections, requests, answers, tails, caches and events on their way. Give the process about twice as much.
    #[config(env = "MEMORY_BUDGET_MB", default = 432, validate(*memory_mb >= 32, "must be at least 32"))]
    memory_mb: u32,
    /// A client that sends nothing of its request, or takes nothing of its answer, for this long is cut off.
    #[config(env = "CLIENT_TIMEOUT_SECONDS", default = 30)]
    client_timeout: NonZeroU32,
}

#[derive(Config)]
pub struct Protection {
    /// `saas` demands TLS to every service, and to webhooks.
    #[config(env = "DEPLOYMENT_MODE", default = "local")]
    deployment_mode: Text,
    /// `false` demands the same.
    #[config(env = "ALLOW_INSECURE_TLS", default = true)]
    allows_plaintext: bool,
    /// Not supported.
    #[config(env = "REDIS_USE_GCP_IAM", default = false)]
    gcp_iam: bool,
    /// Not supported. The journal's hash chain is the audit trail.
    #[config(env = "AUDIT_LOG_ENABLED", default = false)]
    audit_log: bool,
}

impl Settings {
    pub fn load() -> anyhow::Result<Self> {
        let settings = Self::builder().env().load()?;
        ensure!(
            settings.redis.address()?.is_none() || settings.database.is_postgres(),
            "REDIS_URL or REDIS_HOST: Redis needs DATABASE_URL"
        );
        settings.protection.check()?;
        settings.access.provider()?;
        settings.access.allowed_origins()?;
        settings.check_tls()?;
        Ok(settings)
    }

    pub fn address(&self) -> anyhow::Result<SocketAddr> {
        let has_authentication = self.access.is_on();
        let default_ip = if has_authentication { all_interfaces() } else { Ipv4Addr::LOCALHOST.into() };
        let text = &*self.server.address;
        let found = resolve("SERVER_ADDRESS", text, default_ip)?;
        let allowed = found.filter(|address| has_authentication || address.ip().is_loopback());
        allowed.with_context(|| {
            format!("SERVER_ADDRESS: `{text}` is not a loopback address, which needs AUTH_ENABLED=true")
        })
    }

    pub fn policy(&self) -> Policy {
        Policy {
            has_many_tenants: self.access.has_many_tenants,
            allowance: self.access.allowance(),
            page_size_max: self.server.page_size_max.get().into(),
            duplicate_window: Duration::from_secs(self.server.duplicate_window.into()),
        }
    }

    pub fn services(&self) -> anyhow::Result<Services> {
        let idle = seconds(self.server.idle);
        let redis = self.redis.address()?.map(|address| live::Redis::new(address, idle)).transpose()?;
        Ok(Services { redis, only_forwards: false, ..self.forwarder_services()? })
    }

    /// Returns the services of a process that only forwards events, and so has no live state.
    pub fn forwarder_services(&self) -> anyhow::Result<Services> {
        let tail_bytes = usize::from(self.server.tail_mb.get()) << 20;
        let idle = seconds(self.server.idle);
        let slots = || Arc::new(Semaphore::new(self.access.brokers_max.get().into()));
        Ok(Services {
            redis: None,
            broker: self.broker.settings()?,
            broker_slots: self.access.has_many_tenants.then(slots),
            limits: Limits { tail_bytes, idle, bulk_statement_rows: self.broker.statement_rows_max() },
            sync: self.redis.sync(),
            outbox: self.events.settings(self.protection.demands_tls())?,
            secrets: self.secrets()?,
            only_forwards: true,
        })
    }

    pub fn secrets(&self) -> anyhow::Result<Secrets> {
        Ok(Secrets {
            folder: self.access.secrets_folder(),
            demands_tls: self.protection.demands_tls(),
            main_database: self.database.location()?,
        })
    }

    pub fn memory_budget_bytes(&self) -> usize {
        (self.server.memory_mb as usize) << 20
    }

    pub fn client_timeout(&self) -> Duration {
        seconds(self.server.client_timeout)
    }

    pub fn shutdown_delay(&self) -> Duration {
        Duration::from_secs(self.server.shutdown_delay.into())
    }

    fn check_tls(&self) -> anyhow::Result<()> {
        let Some(demand) = self.protection.setting_that_demands_tls() else { return Ok(()) };
        let plaintext = [
            ("PostgreSQL", self.database.is_plaintext()?),
            ("Redis", self.redis.is_plaintext()?),
            ("RabbitMQ", self.broker.is_plaintext()?),
        ];
        for (service, is_plaintext) in plaintext {
            ensure!(!is_plaintext, "{demand} demands TLS, but the settings for {service} do not");
        }
        Ok(())
    }
}

impl Protection {
    /// Returns the setting that demands TLS, spelt as a message quotes it, or `None` if plaintext is allowed.
    fn setting_that_demands_tls(&self) -> Option<&str> {
        if self.deployment_mode.eq_ignore_ascii_case("saas") {
            Some("DEPLOYMENT_MODE=saas")
        } else if !self.allows_plaintext {
            Some("ALLOW_INSECURE_TLS=false")
        } else {
            None
        }
    }

    fn demands_tls(&self) -> bool {
        self.setting_that_demands_tls().is_some()
    }

    fn check(&self) -> anyhow::Result<()> {
        ensure!(!self.gcp_iam, "REDIS_USE_GCP_IAM: Partida logs in to Redis with a password");
        ensure!(!self.audit_log, "AUDIT_LOG_ENABLED: Partida publishes no audit log");
        Ok(())
    }
}

fn seconds(count: NonZeroU32) -> Duration {
    Duration::from_secs(count.get().into())
}

fn millis(count: NonZeroU32) -> Duration {
    Duration::from_millis(count.get().into())
}
