//! Whether a Redis does what Partida needs, as checked at the start.

use anyhow::bail;
use deadpool_redis::redis::{ErrorKind, RedisError};
use futures_util::future::try_join_all;

use super::connection::{Client, RedisAddress};

/// Fails on a Redis that answers and cannot be used. One that is away, loading or out of memory may yet recover.
pub async fn check_redis(address: RedisAddress) -> anyhow::Result<()> {
    let addresses = match address {
        // A Cluster's client reports a refused login as a failure to connect, so each node is asked by itself.
        RedisAddress::Cluster(nodes) => nodes.into_iter().map(RedisAddress::Single).collect(),
        other => vec![other],
    };
    try_join_all(addresses.into_iter().map(check)).await.map(drop)
}

async fn check(address: RedisAddress) -> anyhow::Result<()> {
    let client = Client::new(address)?;
    let trial = match client.evicting_policy().await {
        Ok(Some(policy)) => bail!("Redis has maxmemory-policy {policy}, and Partida needs noeviction"),
        Ok(None) => client.try_commands().await,
        Err(error) => Err(error),
    };
    match trial {
        Err(error) if is_refusal(&error) => bail!(
            "cannot use Redis: {error}. Partida needs version 7 or later, and a user that may run INFO and scripts \
             on the keys partida:*"
        ),
        _ => Ok(()),
    }
}

fn is_refusal(error: &RedisError) -> bool {
    matches!(error.kind(), ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig)
        || matches!(error.code(), Some("ERR" | "NOAUTH" | "NOPERM" | "WRONGPASS"))
}
