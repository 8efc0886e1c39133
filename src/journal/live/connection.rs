//! One multiplexed connection to a single Redis, to a Sentinel's master, or to a Cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use deadpool_redis::redis::aio::{ConnectionLike, MultiplexedConnection};
use deadpool_redis::redis::cluster_async::ClusterConnection;
use deadpool_redis::redis::io::tcp::TcpSettings;
use deadpool_redis::redis::{
    AsyncConnectionConfig, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, Pipeline, RedisFuture,
    ScriptInvocation, Value,
};
use deadpool_redis::{cluster, sentinel};
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::error::{Error, Result};

/// For one call, connecting included.
const PATIENCE: Duration = Duration::from_secs(2);

pub enum RedisAddress {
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
    Single(deadpool_redis::Pool),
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

impl Client {
    pub fn new(address: RedisAddress) -> anyhow::Result<Self> {
        let pool = match address {
            RedisAddress::Single(node) => {
                let node = node.set_tcp_settings(TcpSettings::default().set_nodelay(true));
                let config = AsyncConnectionConfig::new().set_response_timeout(None);
                Pool::Single(
                    deadpool_redis::Pool::builder(deadpool_redis::Manager::new_with_config(node, config)?).build()?,
                )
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

    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Result<T> {
        let failed = |cause: &dyn std::fmt::Display| Error::unavailable("Redis", cause);
        let (mut connection, is_broken) =
            timeout(PATIENCE, self.connection()).await.map_err(|_| failed(&"cannot connect in time"))??;
        let result = timeout(PATIENCE, script.invoke_async(&mut connection)).await;
        let result =
            result.map_err(|_| failed(&"no answer in time")).and_then(|result| result.map_err(|error| failed(&error)));
        result.inspect_err(|_| is_broken.store(true, Relaxed))
    }

    /// Makes the next call ask the Sentinels or the Cluster again which server is the master.
    pub async fn rediscover(&self) {
        if !matches!(self.pool, Pool::Single(_)) {
            self.current.lock().await.take();
        }
    }

    async fn connection(&self) -> Result<(Connection, Arc<AtomicBool>)> {
        let mut current = self.current.lock().await;
        if let Some(usable) = current.as_ref().filter(|(_, is_broken)| !is_broken.load(Relaxed)) {
            return Ok(usable.clone());
        }
        let connection = match &self.pool {
            Pool::Single(pool) => pool.get().await.map(deadpool_redis::Connection::take).map(Connection::Direct),
            Pool::Sentinel(pool) => pool.get().await.map(sentinel::Connection::take).map(|mut connection| {
                connection.set_response_timeout(PATIENCE);
                Connection::Direct(connection)
            }),
            Pool::Cluster(pool) => pool.get().await.map(cluster::Connection::take).map(Connection::Cluster),
        };
        let connection = connection.map_err(|error| Error::unavailable("Redis", error))?;
        Ok(current.insert((connection, Arc::default())).clone())
    }
}

impl Connection {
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
