//! Child processes: servers that run until told to stop, and commands that run to their end.

use std::fmt;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::{Installation, from_test_runner};
use crate::client::{Address, Client, eventually};

/// Long enough for a debug build to verify a large ledger on a busy machine.
const COMMAND_TIME_MAX: Duration = Duration::from_secs(900);

/// The binary under test.
pub fn binary() -> PathBuf {
    from_test_runner("PARTIDA_BIN").into()
}

/// How a process ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts an exit status of 0 and returns the trimmed standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "{self}");
        self.stdout.trim().to_owned()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}\n-- stdout\n{}\n-- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}

/// Runs any program to its end.
pub async fn finish(command: Command) -> Outcome {
    let program = command.get_program().display().to_string();
    let mut command = tokio::process::Command::from(command);
    let output = tokio::time::timeout(COMMAND_TIME_MAX, command.stdin(Stdio::null()).kill_on_drop(true).output())
        .await
        .unwrap_or_else(|_| panic!("{program} did not finish"))
        .unwrap_or_else(|error| panic!("cannot run {program} (tests/run installs what the tests need): {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Outcome { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Api,
    Forwarder,
}

/// A running `partida`. It is killed when dropped, and shows the end of its log if the test is failing.
pub struct Server {
    child: Child,
    output: TempDir,
    address: Address,
    installation: Installation,
    role: Role,
}

impl Server {
    pub(super) async fn start(installation: Installation, role: Role) -> Result<Self, Outcome> {
        let mut server = Self::spawn(installation, role);
        server.listening().await.map(|()| server)
    }

    pub(super) fn spawn(installation: Installation, role: Role) -> Self {
        let output = TempDir::with_prefix("partida-log-").expect("a temporary folder");
        let child = spawn(&installation, role, &output);
        Self { child, output, address: Address::default(), installation, role }
    }

    pub fn installation(&self) -> &Installation {
        &self.installation
    }

    pub fn url(&self) -> String {
        self.address.get().expect("the server is running")
    }

    /// A client that follows this server through its restarts.
    pub fn client(&self) -> Client {
        Client::new(self.address.clone())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The most memory that has been resident since the last start.
    pub fn peak_mib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("the server runs, on Linux");
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok());
        kib.map(|kib: u64| kib >> 10).expect("the status has the peak")
    }

    /// Standard output since the last start.
    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    /// Standard error, across restarts.
    pub fn log(&self) -> String {
        self.read("stderr")
    }

    pub fn is_running(&mut self) -> bool {
        self.exit_status().is_none()
    }

    /// `kill -9`. Does nothing to a server that has already ended.
    pub fn kill(&mut self) {
        self.address.set(None);
        self.child.kill().and_then(|()| self.child.wait()).expect("a child can be killed");
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&mut self) -> Outcome {
        self.signal("TERM");
        let status = eventually("the server exits after SIGTERM", async || self.exit_status()).await;
        self.address.set(None);
        self.outcome(status)
    }

    pub fn pause(&mut self) {
        self.signal("STOP");
    }

    pub fn resume(&mut self) {
        self.signal("CONT");
    }

    /// Kills the server if it still runs, and starts it again.
    pub async fn restart(&mut self) {
        self.restart_as(&self.installation.clone()).await;
    }

    pub async fn restart_as(&mut self, installation: &Installation) {
        self.try_restart_as(installation).await.unwrap_or_else(|outcome| panic!("the restart failed: {outcome}"));
    }

    pub async fn try_restart_as(&mut self, installation: &Installation) -> Result<(), Outcome> {
        self.kill();
        self.installation = installation.clone();
        self.child = spawn(installation, self.role, &self.output);
        self.listening().await
    }

    pub async fn listening(&mut self) -> Result<(), Outcome> {
        let url = eventually("the server listens or exits", async || {
            if let Some(status) = self.exit_status() {
                return Some(Err(self.outcome(status)));
            }
            let stdout = self.stdout();
            if let Role::Forwarder = self.role {
                return stdout.contains("Partida is forwarding events").then_some(Ok(None));
            }
            let (url, _) = stdout.split_once("Partida is listening on ")?.1.split_once('\n')?;
            Some(Ok(Some(url.to_owned())))
        });
        let url = url.await?;
        self.address.set(url);
        Ok(())
    }

    fn signal(&mut self, name: &str) {
        // The id of a child that has been waited for may belong to another process by now.
        assert!(self.is_running(), "the server ended before SIG{name}");
        let sent = Command::new("sh").args(["-c", &format!("kill -s {name} {}", self.pid())]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send SIG{name}");
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    fn outcome(&self, status: ExitStatus) -> Outcome {
        Outcome { status, stdout: self.stdout(), stderr: self.log() }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("-- log of server {}\n{}", self.pid(), lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}

fn spawn(installation: &Installation, role: Role, output: &TempDir) -> Child {
    let stdout = File::create(output.path().join("stdout")).expect("a file for the output");
    let stderr = File::options().create(true).append(true).open(output.path().join("stderr")).expect("a log file");
    let mut command = installation.command(binary());
    if let Role::Forwarder = role {
        command.arg("forward");
    }
    command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).spawn().expect("the binary runs")
}
