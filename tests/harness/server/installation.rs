//! An installation is a set of settings and the data that they point at.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::process::Role;
use super::{Outcome, Server, binary, finish, from_test_runner};
use crate::client::until;

/// Six installations of three replicas, at 15 connections each, fit the limit of 300 that `scripts/services` sets.
static POSTGRES_SEATS: Semaphore = Semaphore::const_new(6);

/// The settings that name the exchanges of transactions, overdrafts, entities and messages.
pub const EVENT_EXCHANGES: [&str; 4] = [
    "RABBITMQ_TRANSACTION_EVENTS_EXCHANGE",
    "RABBITMQ_OVERDRAFT_EVENTS_EXCHANGE",
    "RABBITMQ_ENTITY_EVENTS_EXCHANGE",
    "RABBITMQ_MESSAGES_EXCHANGE",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Embedded,
    Postgres,
    /// PostgreSQL and Redis.
    Redis,
    /// PostgreSQL, Redis and RabbitMQ, in async mode.
    Async,
}

/// Clones, and the variants made by [`with`](Self::with), share their data and their working folder.
#[derive(Clone)]
pub struct Installation {
    settings: BTreeMap<String, String>,
    folder: Arc<TempDir>,
    /// A server or [`prepare`](Self::prepare) has created the database.
    is_prepared: Arc<AtomicBool>,
    seat: Option<Arc<SemaphorePermit<'static>>>,
}

impl Installation {
    /// An empty installation on the services that the `TEST_*` variables name.
    pub async fn new(shape: Shape) -> Self {
        match shape {
            Shape::Embedded => Self::embedded(),
            Shape::Postgres => Self::embedded().with_database().await,
            Shape::Redis => Self::embedded().with_database().await.with_redis(),
            Shape::Async => Self::embedded().with_database().await.with_redis().with_queue(),
        }
    }

    pub fn embedded() -> Self {
        let folder = Arc::new(TempDir::with_prefix("partida-").expect("a temporary folder"));
        Self { settings: BTreeMap::new(), folder, is_prepared: Arc::default(), seat: None }
            .with("SERVER_ADDRESS", "127.0.0.1:0")
            .with("DATA_DIR", "data")
    }

    /// An installation on services of the caller's own.
    pub fn from_settings(settings: impl IntoIterator<Item = (impl AsRef<str>, impl ToString)>) -> Self {
        Self::embedded().with_all(settings)
    }

    pub fn with(&self, name: &str, value: impl ToString) -> Self {
        self.with_all([(name, value)])
    }

    pub fn with_all(&self, settings: impl IntoIterator<Item = (impl AsRef<str>, impl ToString)>) -> Self {
        let mut variant = self.clone();
        variant.settings.extend(settings.into_iter().map(|(name, value)| (name.as_ref().into(), value.to_string())));
        variant
    }

    pub fn without(&self, name: &str) -> Self {
        let mut variant = self.clone();
        variant.settings.remove(name);
        variant
    }

    async fn with_database(mut self) -> Self {
        self.seat = Some(Arc::new(POSTGRES_SEATS.acquire().await.expect("the semaphore stays open")));
        self.with_new_database().await
    }

    /// An empty PostgreSQL installation that shares this one's seat. Tests that each held one seat and waited for a
    /// second could wait for ever.
    pub async fn neighbour(&self) -> Self {
        match &self.seat {
            Some(seat) => Self { seat: Some(seat.clone()), ..Self::embedded() }.with_new_database().await,
            None => Self::new(Shape::Postgres).await,
        }
    }

    async fn with_new_database(&self) -> Self {
        let (url, name) = (from_test_runner("TEST_POSTGRES_URL"), unique_name());
        self.with("DATABASE_URL", &url).sql(&format!("CREATE DATABASE {name}")).await;
        let mut url = reqwest::Url::parse(&url).expect("TEST_POSTGRES_URL is a URL");
        url.set_path(&name);
        self.with("DATABASE_URL", url)
    }

    pub fn with_redis(&self) -> Self {
        self.with("REDIS_URL", from_test_runner("TEST_REDIS_URL"))
    }

    /// Async mode on the test broker, with a queue that nothing else uses.
    pub fn with_queue(&self) -> Self {
        self.with_queue_at(&from_test_runner("TEST_RABBITMQ_URL"))
    }

    pub fn with_queue_at(&self, broker_url: &str) -> Self {
        let name = unique_name();
        self.with_broker_at(broker_url).with_all([
            ("RABBITMQ_TRANSACTION_ASYNC", "true"),
            ("RABBITMQ_TRANSACTION_BALANCE_OPERATION_KEY", &name),
            ("RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE", &name),
        ])
    }

    /// Events go to the test broker, on exchanges that nothing else uses. The mode stays as it is.
    pub fn with_broker(&self) -> Self {
        self.with_broker_at(&from_test_runner("TEST_RABBITMQ_URL"))
    }

    pub fn with_broker_at(&self, broker_url: &str) -> Self {
        self.with("RABBITMQ_URL", broker_url).with_all(EVENT_EXCHANGES.map(|setting| (setting, unique_name())))
    }

    /// Webhooks may call the test's own receivers.
    pub fn with_loopback_webhooks(&self) -> Self {
        self.with("WEBHOOK_ALLOWED_NETWORKS", "127.0.0.1/32")
    }

    pub fn setting(&self, name: &str) -> &str {
        self.settings.get(name).unwrap_or_else(|| panic!("{name} is not set"))
    }

    /// The working folder of every process of this installation.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub async fn start(&self) -> Server {
        self.try_start().await.unwrap_or_else(|outcome| panic!("the server did not start: {outcome}"))
    }

    /// A server that listens, or how it exited instead.
    pub async fn try_start(&self) -> Result<Server, Outcome> {
        let server = Server::start(self.clone(), Role::Api).await?;
        self.is_prepared.store(true, Ordering::Relaxed);
        Ok(server)
    }

    /// A server that does not listen yet, and has logged this as the reason.
    pub async fn start_waiting(&self, reason: &str) -> Server {
        let mut server = Server::spawn(self.clone(), Role::Api);
        until(&format!("the server logs `{reason}`"), async || server.log().contains(reason)).await;
        assert!(server.is_running() && server.stdout().is_empty(), "{}", server.stdout());
        server
    }

    /// Creates the database unless a server has, because the other commands refuse to.
    pub async fn prepare(&self) {
        if !self.is_prepared.swap(true, Ordering::Relaxed) {
            self.run(&["migrate"]).await.success();
        }
    }

    /// A running `partida forward`. It has no API, and so no URL.
    pub async fn forward(&self) -> Server {
        let started = Server::start(self.clone(), Role::Forwarder).await;
        started.unwrap_or_else(|outcome| panic!("the forwarder did not start: {outcome}"))
    }

    /// Runs a subcommand of `partida` to its end.
    pub async fn run(&self, arguments: &[&str]) -> Outcome {
        let mut command = self.command(binary());
        command.args(arguments);
        finish(command).await
    }

    /// Runs `partida tenant`, which must succeed, and returns its JSON. `arguments` are split at spaces.
    pub async fn registry(&self, arguments: &str) -> serde_json::Value {
        self.prepare().await;
        let arguments: Vec<_> = ["tenant"].into_iter().chain(arguments.split(' ')).chain(["--json"]).collect();
        serde_json::from_str(&self.run(&arguments).await.success()).expect("the command prints JSON")
    }

    /// Asserts that `partida verify` finds nothing wrong.
    pub async fn verify(&self) {
        self.run(&["verify"]).await.success();
    }

    /// Runs SQL that must succeed, and returns a line per row with `|` between the columns.
    pub async fn sql(&self, statement: &str) -> String {
        let mut command;
        if let Some(url) = self.settings.get("DATABASE_URL") {
            command = Command::new("psql");
            command.args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set", "ON_ERROR_STOP=1"]);
            command.args(["-d", url, "-c", statement]);
        } else {
            let file = self.folder().join(self.setting("DATA_DIR")).join("partida.db");
            command = Command::new("sqlite3");
            command.args(["-batch", "-list", "-noheader", "-cmd", ".timeout 10000"]).arg(file).arg(statement);
        }
        finish(command).await.success()
    }

    /// Has PostgreSQL note these settings of each session that writes an account or a posting.
    pub async fn watch_settings(&self, names: &[&str]) {
        let values = Vec::from_iter(names.iter().map(|name| format!("current_setting('{name}')"))).join(", ");
        let watch = format!(
            "SET lock_timeout = 0; CREATE TABLE seen (settings text); \
             CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql \
             AS $$ BEGIN INSERT INTO seen VALUES (concat_ws(',', {values})); RETURN NULL; END $$; \
             CREATE TRIGGER note AFTER INSERT ON accounts EXECUTE FUNCTION note(); \
             CREATE TRIGGER note AFTER INSERT ON postings EXECUTE FUNCTION note()"
        );
        self.sql(&watch).await;
    }

    /// A line for each combination of settings since the last call.
    pub async fn settings_seen(&self) -> String {
        self.sql("WITH taken AS (DELETE FROM seen RETURNING settings) SELECT DISTINCT settings FROM taken").await
    }

    /// Fills the empty database from a dump, which may be too long to be an argument of a command.
    pub async fn restore(&self, dump: &str) {
        let file = self.folder().join("dump.sql");
        std::fs::write(&file, dump).expect("a file for the dump");
        if self.settings.contains_key("DATABASE_URL") {
            self.sql(&format!("\\include '{}'", file.display())).await;
        } else {
            std::fs::create_dir(self.folder().join(self.setting("DATA_DIR"))).expect("a data folder");
            self.sql(&format!(".read '{}'", file.display())).await;
        }
    }

    /// Runs one command on the Redis of `REDIS_URL`.
    pub async fn redis(&self, arguments: &[&str]) -> String {
        let mut command = Command::new("redis-cli");
        command.args(["--raw", "-u", self.setting("REDIS_URL")]).args(arguments);
        finish(command).await.success()
    }

    /// The key in Redis of one part of a ledger's live state, such as `balances`.
    pub async fn redis_key(&self, ledger: &str, part: &str) -> String {
        let owner = format!("SELECT name || ':' || tenant_id FROM installation, journals WHERE ledger_id = '{ledger}'");
        format!("partida:{}:{{{ledger}}}:{part}", self.sql(&owner).await)
    }

    /// A new database with a dump of this one, and otherwise the same settings.
    pub async fn copy(&self) -> Self {
        let mut dump = Command::new("pg_dump");
        dump.args(["--no-owner", self.setting("DATABASE_URL")]);
        let copy = self.with_new_database().await;
        copy.restore(&finish(dump).await.success()).await;
        copy
    }

    /// The environment is cleared so that the developer's own settings cannot reach a test.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.settings).current_dir(self.folder());
        command
    }
}

pub(crate) fn unique_name() -> String {
    format!("partida_{:016x}", fastrand::u64(..))
}
