//! Keeps a copy of a database away from the original's Redis keys and queues.
//!
//! A copy cannot know whether it is a restore, which needs what the original left there, or a clone beside an original
//! that still runs, which must not touch it. If it shares no service with the original, it makes no difference.

use std::time::Duration;

use anyhow::{bail, ensure};
use sea_orm::{EntityTrait, QuerySelect};
use tokio::time::sleep;

use super::Services;
use super::redis_claim::{REPLACED, has_running_copy};
use crate::broker::BrokerLocator;
use crate::ids::DEFAULT_TENANT;
use crate::store::Database;
use crate::store::installation::Installation;
use crate::store::tables::journal;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const OPERATOR_ADVICE: &str = "If this database is to replace the other, stop the other's servers and run \
    `partida copy resume`. If it is to run beside the other, run `partida copy separate`";

impl Services {
    /// Returns the installation to serve a database as. If that is for an operator to decide, it waits until one has.
    pub(super) async fn installation_for_serving(
        &self,
        db: &Database,
        locate: impl Fn(&Installation) -> Option<BrokerLocator>,
    ) -> anyhow::Result<Installation> {
        let mut last_logged = String::new();
        loop {
            let installation = Installation::of(db).await?;
            let is_copy = installation.is_copy(db).await?;
            let checked = async {
                if !is_copy {
                    return self.check_redis_of_original(db, &installation).await;
                }
                self.check_redis_of_copy(&installation).await?;
                match locate(&installation) {
                    Some(locate) => check_brokers(db, &locate).await,
                    None => Ok(()),
                }
            };
            match checked.await {
                Ok(()) if is_copy => {
                    installation.separate(db).await?;
                    tracing::warn!("this database is a copy, and goes on as an installation of its own");
                }
                Ok(()) => return Ok(installation),
                Err(conflict) => {
                    let message = format!("{conflict:#}");
                    if message != last_logged {
                        last_logged = message;
                        tracing::error!("waiting for an operator: {conflict:#}. {OPERATOR_ADVICE}");
                    }
                    sleep(CHECK_INTERVAL).await;
                }
            }
        }
    }

    /// Returns the installation for a command to use. Unlike a server, a command never separates a copy, since it may
    /// have been given fewer services than the servers.
    pub(super) async fn installation_for_command(&self, db: &Database) -> anyhow::Result<Installation> {
        let installation = Installation::of(db).await?;
        let checked = if installation.is_copy(db).await? {
            self.check_redis_of_copy(&installation).await
        } else {
            self.check_redis_of_original(db, &installation).await
        };
        match checked {
            Ok(()) => Ok(installation),
            Err(conflict) => bail!("{conflict:#}. {OPERATOR_ADVICE}"),
        }
    }

    /// Whether there is anything for an operator to decide.
    pub async fn needs_operator_decision(&self, db: &Database, installation: &Installation) -> anyhow::Result<bool> {
        Ok(installation.is_copy(db).await? || self.check_redis_of_original(db, installation).await.is_err())
    }

    /// Fails if a database that is known to be a copy may share Redis with its original.
    async fn check_redis_of_copy(&self, installation: &Installation) -> anyhow::Result<()> {
        let Some(redis) = &self.redis else { return Ok(()) };
        match redis.read_claim(installation).await {
            Ok(None) => Ok(()),
            Ok(Some(_)) => bail!("this database is a copy of one that has used the same Redis"),
            Err(error) => bail!("this database is a copy, and may share Redis with the original: {error}"),
        }
    }

    /// Fails if a database takes itself for the original, but Redis shows that another is served in its place.
    async fn check_redis_of_original(&self, db: &Database, installation: &Installation) -> anyhow::Result<()> {
        let Some(redis) = &self.redis else { return Ok(()) };
        match redis.read_claim(installation).await {
            Ok(Some(claim)) if claim.settled_at > installation.settled_at.micros() => bail!(REPLACED),
            Ok(Some(_)) if has_running_copy(redis, db, installation).await.unwrap_or(false) => {
                bail!("this database is a copy of one that is being served with the same Redis")
            }
            _ => Ok(()),
        }
    }
}

/// Fails if the original may have a queue on the broker of any tenant.
async fn check_brokers(db: &Database, locate: &BrokerLocator) -> anyhow::Result<()> {
    let select = journal::Entity::find().select_only().column(journal::Column::TenantId).distinct();
    let tenant_ids: Vec<String> = select.into_tuple().all(&db.reader).await?;
    for tenant_id in tenant_ids.iter().map(String::as_str).chain([DEFAULT_TENANT]) {
        match async { locate(tenant_id)?.has_queue().await }.await {
            Ok(has_queue) => ensure!(!has_queue, "this database is a copy of one that has a queue on the same broker"),
            Err(error) => bail!("this database is a copy, and may share RabbitMQ with the original: {error:#}"),
        }
    }
    Ok(())
}
