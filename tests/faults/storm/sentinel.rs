//! A Redis primary watched by a Sentinel.

use harness::client::until;
use harness::services::{Kind, Service};

pub const MASTER_NAME: &str = "partida";

pub struct WatchedRedis {
    pub primary: Service,
    pub sentinel: Service,
}

impl WatchedRedis {
    pub async fn start() -> Self {
        let primary = start_redis(&[]).await;
        let monitor = format!("sentinel monitor {MASTER_NAME} 127.0.0.1 {} 1", primary.port());
        // The schedule decides when to fail over.
        let patience = format!("sentinel down-after-milliseconds {MASTER_NAME} 600000");
        let sentinel = Service::start(Kind::Sentinel, &[&monitor, &patience]).await;
        // Or else it would take ten seconds to notice a standby.
        assert_eq!(sentinel.control("SENTINEL DEBUG INFO-PERIOD 100").await, "OK");
        Self { primary, sentinel }
    }

    /// Has Sentinel promote a new standby. The old primary is returned still running, and still taking writes.
    pub async fn fail_over(&mut self) -> Service {
        let standby = start_redis(&[&format!("replicaof 127.0.0.1 {}", self.primary.port())]).await;
        until("the standby is in step", async || standby.control("ROLE").await.contains("connected")).await;
        let ask = async |command| self.sentinel.control(&format!("SENTINEL {command} {MASTER_NAME}")).await;
        // Sentinel would wait for the primaries of earlier rounds if it remembered them.
        ask("RESET").await;
        until("Sentinel begins the failover", async || ask("FAILOVER").await == "OK").await;
        let promoted = format!("\nport\n{}\n", standby.port());
        until("Sentinel names the new primary", async || ask("MASTER").await.contains(&promoted)).await;
        std::mem::replace(&mut self.primary, standby)
    }
}

async fn start_redis(settings: &[&str]) -> Service {
    Service::start(Kind::Redis, &[&["repl-diskless-sync no"], settings].concat()).await
}
