//! Private instances of PostgreSQL, Redis and RabbitMQ, for tests that kill, pause and restore them.
//!
//! `scripts/services serve` knows how to launch each one. It crashes the service when its input ends, so nothing
//! outlives a test, however the test ends.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use reqwest::Url;
use tempfile::TempDir;

use crate::server::finish;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/services");

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Postgres,
    /// Its one setting is the URL of its primary.
    Standby,
    PgBouncer,
    Redis,
    Sentinel,
    RabbitMq,
}

pub struct Service {
    kind: Kind,
    supervisor: Option<Child>,
    url: String,
    folder: TempDir,
}

impl Service {
    /// `settings` are lines of the service's own configuration file.
    pub async fn start(kind: Kind, settings: &[&str]) -> Self {
        let mut service = Self::stopped(kind);
        service.serve(settings).await;
        service
    }

    /// A service that speaks TLS only.
    pub async fn start_with_tls(kind: Kind, certificate: &Path, key: &Path) -> Self {
        let mut service = Self::stopped(kind);
        copy(certificate, &service.path("server.crt")).await;
        copy(key, &service.path("server.key")).await;
        service.serve(&[]).await;
        service
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn port(&self) -> u16 {
        Url::parse(&self.url).ok().and_then(|url| url.port()).expect("a URL with a port")
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// A crash: the service gets no chance to save anything.
    pub fn kill(&mut self) {
        if let Some(mut supervisor) = self.supervisor.take() {
            // Waiting closes its input first.
            supervisor.wait().expect("a child can be waited for");
        }
    }

    /// Kills the service if it still runs, and starts it on the same port and data.
    pub async fn restart(&mut self) {
        self.kill();
        self.serve(&[]).await;
    }

    pub async fn pause(&mut self) {
        self.signal("STOP").await;
    }

    pub async fn resume(&mut self) {
        self.signal("CONT").await;
    }

    /// Keeps a copy of the data as a crash would leave it now.
    pub async fn snapshot(&mut self) {
        self.pause().await;
        copy(&self.path("data"), &self.path("snapshot")).await;
        self.resume().await;
    }

    /// Another PostgreSQL, on a copy of this one's files.
    pub async fn start_copy(&mut self) -> Self {
        self.snapshot().await;
        let mut copy = Self::start(self.kind, &[]).await;
        std::fs::rename(self.path("snapshot"), copy.path("snapshot")).expect("a snapshot was taken");
        std::fs::remove_file(copy.path("snapshot/postmaster.pid")).expect("the original runs");
        // It has the copy's port.
        std::fs::rename(copy.path("data/postgresql.conf"), copy.path("snapshot/postgresql.conf")).expect("settings");
        copy.restore().await;
        copy
    }

    /// Kills the service and starts it from the snapshot, which is used up.
    pub async fn restore(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.path("data")).expect("the data can be removed");
        std::fs::rename(self.path("snapshot"), self.path("data")).expect("a snapshot was taken");
        self.serve(&[]).await;
    }

    /// Runs `redis-cli` or `rabbitmqctl` on this service. `arguments` are split at spaces.
    pub async fn control(&self, arguments: &str) -> String {
        let mut command;
        if let Kind::RabbitMq = self.kind {
            command = Command::new(SCRIPT);
            command.arg("rabbitmqctl").arg(self.folder.path());
        } else {
            command = Command::new("redis-cli");
            command.args(["--raw", "-u", &self.url]);
        }
        command.args(arguments.split(' '));
        finish(command).await.success()
    }

    fn stopped(kind: Kind) -> Self {
        // The script looks into folders of this name for the ports that are spoken for.
        let folder = TempDir::with_prefix("partida-service-").expect("a temporary folder");
        Self { kind, supervisor: None, url: String::new(), folder }
    }

    async fn serve(&mut self, settings: &[&str]) {
        let mut command = Command::new(SCRIPT);
        command.arg("serve").arg(format!("{:?}", self.kind).to_lowercase()).arg(self.folder.path()).args(settings);
        self.supervisor = Some(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the script runs"));
        self.url = self.answer().await;
    }

    async fn signal(&mut self, name: &str) {
        let input = self.supervisor().stdin.as_mut().expect("a pipe");
        writeln!(input, "{name}").expect("the supervisor listens");
        self.answer().await;
    }

    /// The supervisor writes one line when the service is ready, and one for each signal.
    async fn answer(&mut self) -> String {
        let mut output = self.supervisor().stdout.take().expect("a pipe");
        let read = move || (BufReader::new(&mut output).lines().next(), output);
        let (line, output) = tokio::task::spawn_blocking(read).await.expect("reading does not panic");
        self.supervisor().stdout = Some(output);
        line.and_then(Result::ok).unwrap_or_else(|| panic!("{:?} is not running: see above for why", self.kind))
    }

    fn supervisor(&mut self) -> &mut Child {
        self.supervisor.as_mut().expect("the service is running")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Keeps owners and modes, which PostgreSQL checks.
async fn copy(from: &Path, to: &Path) {
    let mut command = Command::new("cp");
    command.arg("-a").args([from, to]);
    finish(command).await.success();
}
