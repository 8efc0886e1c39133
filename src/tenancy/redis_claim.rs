//! A server's claim on its Redis, which it renews since Redis may be emptied at any time.

use std::time::Duration;

use anyhow::{bail, ensure};
use tokio::time::sleep;

use crate::error::Result;
use crate::journal::live::{Redis, RedisClaim};
use crate::store::Database;
use crate::store::installation::Installation;

pub const REPLACED: &str = "a copy of this database has taken its place in Redis";

const INTERVAL: Duration = Duration::from_secs(1);
/// A Redis that no server has named for this long is no longer in use, or has been emptied.
const IN_USE_FOR: Duration = Duration::from_secs(3);
/// There are enough tries to outlast another server that records its Redis late.
const TRIES_MAX: usize = 8;

/// Fails if a copy has taken over, or if the database's other servers use another Redis.
pub async fn renew(redis: &Redis, db: &Database, installation: &Installation) -> anyhow::Result<()> {
    let mut first_mark = None;
    for _ in 0..TRIES_MAX {
        // A service that fails proves nothing, and `/readyz` reports it.
        let renewal = async { redis.renew_claim(installation, Installation::current_renewals(db).await?).await };
        let Ok(Some(RedisClaim { settled_at, mark, .. })) = renewal.await else { return Ok(()) };
        ensure!(settled_at <= installation.settled_at.micros(), REPLACED);
        let was_emptied = *first_mark.get_or_insert_with(|| mark.clone()) != mark;
        if was_emptied || !db.is_postgres() {
            return Ok(());
        }
        let is_agreed = Installation::name_redis(db, &mark, IN_USE_FOR).await.unwrap_or(true);
        if is_agreed {
            return Ok(());
        }
        sleep(INTERVAL).await;
    }
    bail!("other servers of this database use another Redis: give all of them the same one")
}

/// Whether servers are at work on another database that passes for this one, as a copy of its files does.
pub async fn has_running_copy(redis: &Redis, db: &Database, installation: &Installation) -> Result<bool> {
    let renewals_ahead = async || -> Result<_> {
        let claim =
            redis.read_claim(installation).await?.filter(|claim| claim.settled_at == installation.settled_at.micros());
        let own = Installation::current_renewals(db).await?;
        Ok(claim.map(|claim| claim.renewals).filter(|renewals| *renewals > own))
    };
    // A database that was restored in place is behind too, but then nobody renews the claim.
    let Some(first) = renewals_ahead().await? else { return Ok(false) };
    sleep(IN_USE_FOR).await;
    Ok(renewals_ahead().await?.is_some_and(|later| later > first))
}

/// Renews the claim until that fails, and returns why it did.
pub async fn keep_renewing(redis: &Redis, db: &Database, installation: &Installation) -> anyhow::Error {
    loop {
        sleep(INTERVAL).await;
        if let Err(error) = renew(redis, db, installation).await {
            return error;
        }
    }
}
