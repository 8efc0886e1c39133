//! Keeps a copy of a database away from the original's Redis keys and queues.
//!
//! A copy cannot know whether it is a restore, which needs what the original left there, or a twin beside an original
//! that still runs, which must not touch it. If it shares no service with the original, it makes no difference.

use std::time::Duration;

use anyhow::{bail, ensure};
use sea_orm::{EntityTrait, QuerySelect};
use tokio::time::sleep;

use super::Wiring;
use super::redis_claim::{REPLACED, has_running_copy};
use crate::broker::Plan;
use crate::ids::DEFAULT_TENANT;
use crate::store::Database;
use crate::store::installation::Installation;
use crate::store::tables::journal;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const OPERATOR_ADVICE: &str = "If this database is to replace the other, stop the other's servers and run `partida copy resume`. \
                      If it is to run beside the other, run `partida copy separate`";

impl Wiring {
    /// The identity to serve a database with. It waits for as long as an operator has to decide.
    pub(super) async fn installation_for_serving(
        &self,
        db: &Database,
        plan: impl Fn(&Installation) -> Option<Plan>,
    ) -> anyhow::Result<Installation> {
        let mut last_logged = String::new();
        loop {
            let installation = Installation::of(db).await?;
            let is_copy = installation.is_copy(db).await?;
            let checked = async {
                self.check_redis(db, &installation, is_copy).await?;
                if is_copy && let Some(plan) = plan(&installation) { check_brokers(db, &plan).await } else { Ok(()) }
            };
            match checked.await {
                Ok(()) if is_copy => {
                    installation.separate(db).await?;
                    tracing::warn!("this database is a copy, and goes on as an installation of its own");
                }
                Ok(()) => return Ok(installation),
                Err(conflict) => {
                    if std::mem::replace(&mut last_logged, format!("{conflict:#}")) != last_logged {
                        tracing::error!("waiting for an operator: {conflict:#}. {OPERATOR_ADVICE}");
                    }
                    sleep(CHECK_INTERVAL).await;
                }
            }
        }
    }

    /// The identity for a command. It decides nothing, since it may have been given fewer services than the servers.
    pub(super) async fn installation_for_command(&self, db: &Database) -> anyhow::Result<Installation> {
        let installation = Installation::of(db).await?;
        match self.check_redis(db, &installation, installation.is_copy(db).await?).await {
            Ok(()) => Ok(installation),
            Err(conflict) => bail!("{conflict:#}. {OPERATOR_ADVICE}"),
        }
    }

    /// Whether there is anything for an operator to decide.
    pub async fn needs_operator_decision(&self, db: &Database, installation: &Installation) -> anyhow::Result<bool> {
        Ok(installation.is_copy(db).await? || self.check_redis(db, installation, false).await.is_err())
    }

    async fn check_redis(&self, db: &Database, installation: &Installation, is_copy: bool) -> anyhow::Result<()> {
        let Some(redis) = &self.redis else { return Ok(()) };
        match (is_copy, redis.read_claim(installation).await) {
            (true, Ok(Some(_))) => bail!("this database is a copy of one that has used the same Redis"),
            (true, Err(error)) => bail!("this database is a copy, and may share Redis with the original: {error}"),
            (false, Ok(Some(claim))) if claim.settled_at > installation.settled_at.micros() => bail!(REPLACED),
            (false, Ok(Some(_))) if has_running_copy(redis, db, installation).await.unwrap_or(false) => {
                bail!("this database is a copy of one that is being served with the same Redis")
            }
            _ => Ok(()),
        }
    }
}

async fn check_brokers(db: &Database, plan: &Plan) -> anyhow::Result<()> {
    let select = journal::Entity::find().select_only().column(journal::Column::TenantId).distinct();
    let tenant_ids: Vec<String> = select.into_tuple().all(&db.reader).await?;
    for tenant_id in tenant_ids.iter().map(String::as_str).chain([DEFAULT_TENANT]) {
        match async { plan(tenant_id)?.has_queue().await }.await {
            Ok(has_queue) => ensure!(!has_queue, "this database is a copy of one that has a queue on the same broker"),
            Err(error) => bail!("this database is a copy, and may share RabbitMQ with the original: {error:#}"),
        }
    }
    Ok(())
}
