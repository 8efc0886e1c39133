//! One multiplexed connection to a single Redis, to a Sentinel's master, or to a Cluster.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use deadpool_redis::redis::aio::{ConnectionLike, MultiplexedConnection};
use deadpool_redis::redis::cluster_async::ClusterConnection;
use deadpool_redis::redis::io::tcp::TcpSettings;
use deadpool_redis::redis::{
    self, AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, ErrorKind, FromRedisValue, Pipeline, RedisError,
    RedisFuture, RedisResult, Script, ScriptInvocation, ServerErrorKind, Value,
};
use deadpool_redis::{PoolError, cluster, sentinel};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::error::{Error, Result};

/// Connecting gets this long, and so does each call.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
static TRIAL: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("trial.lua")));

pub enum RedisAddress {
    /// It may turn out to be a node of a Cluster.
    Single(ConnectionInfo),
    /// `master` has the login, the database and the TLS mode.
    Sentinel {
        sentinels: Vec<ConnectionInfo>,
        name: String,
        master: ConnectionInfo,
    },
    Cluster(Vec<ConnectionInfo>),
}

enum Pool {
    Single(deadpool_redis::Pool, Box<ConnectionInfo>),
    Sentinel(sentinel::Pool),
    Cluster(cluster::Pool),
}

#[derive(Clone)]
enum Connection {
    Direct(MultiplexedConnection),
    Cluster(ClusterConnection),
}

/// A connection is taken out of the pool for good and shared: a checkout costs a round trip, and a connection that was
/// put back could lead to a master that has been demoted since.
pub struct Client {
    pool: Pool,
    current: Mutex<Option<(Connection, Arc<AtomicBool>)>>,
}

/// Runs scripts on whichever server is the master. The simulator has a Redis of its own behind this.
#[async_trait]
pub trait Scripts: Send + Sync {
    async fn run(&self, script: &ScriptInvocation<'_>) -> Result<Value>;

    /// Also returns the server's incarnation, which changes whenever it may have lost writes: on a restart and on a
    /// promotion. It is read just after the script, in the same round trip. An incarnation never comes back, so if it
    /// is one that was seen before, the script has run on it.
    async fn run_on_master(&self, script: &ScriptInvocation<'_>) -> Result<(Value, String)>;

    /// Makes the next call ask the Sentinels or the Cluster again which server is the master.
    async fn rediscover(&self);

    /// Fails whenever a posting would, for lack of memory or of a right.
    async fn ping(&self) -> Result<()>;
}

#[async_trait]
impl Scripts for Client {
    async fn run(&self, script: &ScriptInvocation<'_>) -> Result<Value> {
        self.call(|mut connection| async move { script.invoke_async(&mut connection).await }).await.map_err(unavailable)
    }

    async fn run_on_master(&self, script: &ScriptInvocation<'_>) -> Result<(Value, String)> {
        self.try_on_master(script).await.map_err(unavailable)
    }

    async fn rediscover(&self) {
        let has_sentinels = matches!(self.pool, Pool::Sentinel(_));
        self.current
            .lock()
            .await
            .take_if(|(connection, _)| has_sentinels || matches!(connection, Connection::Cluster(_)));
    }

    async fn ping(&self) -> Result<()> {
        self.try_commands().await.map_err(unavailable)
    }
}

impl Client {
    pub fn new(address: RedisAddress) -> anyhow::Result<Self> {
        let pool = match address {
            RedisAddress::Single(node) => {
                let node = node.set_tcp_settings(TcpSettings::default().set_nodelay(true));
                let config = AsyncConnectionConfig::new().set_response_timeout(None);
                let manager = deadpool_redis::Manager::new_with_config(node.clone(), config)?;
                Pool::Single(deadpool_redis::Pool::builder(manager).build()?, node.into())
            }
            RedisAddress::Sentinel { sentinels, name, master } => {
                let master = sentinel::SentinelNodeConnectionInfo {
                    tls_mode: matches!(master.addr(), ConnectionAddr::TcpTls { .. })
                        .then_some(sentinel::TlsMode::Secure),
                    redis_connection_info: Some(master.redis_settings().clone().into()),
                };
                let manager =
                    sentinel::Manager::new(sentinels, name, Some(master), sentinel::SentinelServerType::Master)?;
                Pool::Sentinel(sentinel::Pool::builder(manager).build()?)
            }
            RedisAddress::Cluster(nodes) => {
                Pool::Cluster(cluster::Pool::builder(cluster::Manager::new(nodes, false)?).build()?)
            }
        };
        Ok(Self { pool, current: Mutex::default() })
    }

    /// Tries what a posting needs, on a key of no ledger.
    pub(super) async fn try_commands(&self) -> RedisResult<()> {
        self.try_on_master(&TRIAL.key("partida:trial")).await.map(|((), _)| ())
    }

    async fn try_on_master<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> RedisResult<(T, String)> {
        self.call(|mut connection| async move {
            match connection.run_on_master(script).await {
                Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                    script.load_async(&mut connection).await?;
                    connection.run_on_master(script).await
                }
                result => result,
            }
        })
        .await
    }

    pub(super) async fn evicting_policy(&self) -> RedisResult<Option<String>> {
        self.call(|mut connection| async move { connection.evicting_policy().await }).await
    }

    async fn call<T, F: Future<Output = RedisResult<T>>>(&self, call: impl FnOnce(Connection) -> F) -> RedisResult<T> {
        let late = |problem| RedisError::from(io::Error::new(io::ErrorKind::TimedOut, problem));
        let (connection, is_broken) =
            timeout(CALL_TIMEOUT, self.connection()).await.map_err(|_| late("cannot connect in time"))??;
        let result = timeout(CALL_TIMEOUT, call(connection)).await.unwrap_or_else(|_| Err(late("no answer in time")));
        result.inspect_err(|_| is_broken.store(true, Relaxed))
    }

    async fn connection(&self) -> RedisResult<(Connection, Arc<AtomicBool>)> {
        let mut current = self.current.lock().await;
        if let Some(usable) = current.as_ref().filter(|(_, is_broken)| !is_broken.load(Relaxed)) {
            return Ok(usable.clone());
        }
        let mut connection = Box::pin(self.connect()).await?;
        // The start is refused for this. A server that is running can recover from an eviction, and so goes on.
        if let Some(policy) = connection.evicting_policy().await? {
            tracing::error!("Redis has maxmemory-policy {policy}, so it may evict the live state");
        }
        Ok(current.insert((connection, Arc::default())).clone())
    }

    async fn connect(&self) -> RedisResult<Connection> {
        match &self.pool {
            Pool::Single(pool, node) => {
                let mut connection =
                    Connection::Direct(deadpool_redis::Connection::take(pool.get().await.map_err(cause)?));
                let is_cluster =
                    connection.info("cluster").await?.iter().any(|info| field(info, "cluster_enabled") == Some("1"));
                if is_cluster { connect_to_cluster_of(node).await } else { Ok(connection) }
            }
            Pool::Sentinel(pool) => {
                let mut connection = sentinel::Connection::take(pool.get().await.map_err(cause)?);
                connection.set_response_timeout(CALL_TIMEOUT);
                Ok(Connection::Direct(connection))
            }
            Pool::Cluster(pool) => Ok(Connection::Cluster(cluster::Connection::take(pool.get().await.map_err(cause)?))),
        }
    }
}

async fn connect_to_cluster_of(node: &ConnectionInfo) -> RedisResult<Connection> {
    if matches!(node.addr(), ConnectionAddr::TcpTls { tls_params: Some(_), .. }) {
        return Err((ErrorKind::InvalidClientConfig, "it is a Cluster, whose CA goes in SSL_CERT_FILE").into());
    }
    redis::cluster::ClusterClient::new([node.clone()])?.get_async_connection().await.map(Connection::Cluster)
}

fn cause(error: PoolError) -> RedisError {
    match error {
        PoolError::Backend(error) => error,
        other => io::Error::other(other.to_string()).into(),
    }
}

fn unavailable(cause: RedisError) -> Error {
    Error::unavailable("Redis", cause)
}

/// One value of an answer to `INFO`.
fn field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}

impl Connection {
    async fn run_on_master<T: FromRedisValue>(&mut self, script: &ScriptInvocation<'_>) -> RedisResult<(T, String)> {
        // A Cluster sends all of a pipeline to the node that has its keys.
        let mut pipeline = redis::pipe();
        pipeline.invoke_script(script).cmd("INFO").arg("replication").ignore_errors();
        let (answer, info): (RedisResult<T>, RedisResult<String>) = pipeline.query_async(self).await?;
        let answer = answer?;
        let info = info?;
        match (field(&info, "role"), field(&info, "master_replid")) {
            (Some("master"), Some(incarnation)) => Ok((answer, incarnation.into())),
            (Some("master") | None, _) => {
                Err((ErrorKind::InvalidClientConfig, "INFO gives no master_replid, so a failover would go unnoticed")
                    .into())
            }
            _ => Err((ErrorKind::Server(ServerErrorKind::ReadOnly), "this server is not a master").into()),
        }
    }

    async fn evicting_policy(&mut self) -> RedisResult<Option<String>> {
        let infos = self.info("memory").await?;
        let mut policies = infos.iter().filter_map(|info| field(info, "maxmemory_policy"));
        Ok(policies.find(|policy| *policy != "noeviction").map(String::from))
    }

    /// A section of `INFO`, from each master.
    async fn info(&mut self, section: &str) -> RedisResult<Vec<String>> {
        let mut command = redis::cmd("INFO");
        command.arg(section);
        Ok(match self {
            Self::Direct(connection) => vec![command.query_async(connection).await?],
            Self::Cluster(connection) => {
                command.query_async::<HashMap<String, String>>(connection).await?.into_values().collect()
            }
        })
    }

    fn inner(&mut self) -> &mut (dyn ConnectionLike + Send) {
        match self {
            Self::Direct(connection) => connection,
            Self::Cluster(connection) => connection,
        }
    }
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.inner().req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        commands: &'a Pipeline,
        skip: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.inner().req_packed_commands(commands, skip, count)
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Direct(connection) => connection.get_db(),
            Self::Cluster(connection) => connection.get_db(),
        }
    }
}
