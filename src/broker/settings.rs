//! A broker's settings, and how they are adapted to one installation and to one tenant.

use std::time::Duration;

use anyhow::anyhow;
use lapin::types::ShortString;
use lapin::uri::AMQPUri;

use super::{BreakerSettings, BrokerConnection, Topology};
use crate::store::installation::Installation;

/// The default names of the queue and of its key start with this, in Midaz too.
const DEFAULT_NAME_PREFIX: &str = "transaction.transaction_balance_operation.";
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct BrokerSettings {
    pub producer: AMQPUri,
    pub consumer: AMQPUri,
    pub topology: Topology,
    /// This is appended to the names of the exchanges that events are published to.
    pub exchange_suffix: String,
    /// Whether postings are published. The queue is consumed either way.
    pub is_async: bool,
    pub publish_timeout: Duration,
    /// Without a breaker, the first failure sends postings to the database until the health check has reconnected.
    pub breaker: Option<BreakerSettings>,
    pub health_check_interval: Duration,
    pub health_check_timeout: Duration,
    pub prefetch: u16,
    /// A consumer handles at most this many messages together.
    pub bulk_size: usize,
    /// The first message of a bulk waits at most this long for the others.
    pub bulk_wait: Duration,
}

impl BrokerSettings {
    /// Returns these settings with a queue and a key that no other installation has. Names that an operator chose stay
    /// as they are, except in a copy of an installation, which may have copied them too.
    pub fn of_installation(&self, installation: &Installation) -> anyhow::Result<Self> {
        let mut settings = self.clone();
        for name in [&mut settings.topology.queue, &mut settings.topology.key] {
            if installation.is_separated || name.as_str().starts_with(DEFAULT_NAME_PREFIX) {
                append_suffix(name, &installation.name)?;
            }
        }
        Ok(settings)
    }

    /// Returns these settings for one of many tenants, whose queue and key end in its id. The default tenant passes no
    /// id, and keeps the plain names.
    pub fn of_tenant(
        &self,
        id: Option<&str>,
        own_broker: Option<AMQPUri>,
        vhost: Option<&str>,
    ) -> anyhow::Result<Self> {
        let mut settings = Self { breaker: None, ..self.clone() };
        let shares_vhost = own_broker.is_none() && vhost.is_none_or(|vhost| vhost == self.producer.vhost);
        if shares_vhost && let Some(id) = id {
            settings.exchange_suffix = format!(".{id}");
        }
        if let Some(uri) = own_broker {
            settings.producer = uri.clone();
            settings.consumer = uri;
        }
        if let Some(vhost) = vhost {
            settings.producer.vhost = vhost.into();
            settings.consumer.vhost = vhost.into();
        }
        if let Some(id) = id {
            for name in [&mut settings.topology.queue, &mut settings.topology.key] {
                append_suffix(name, id)?;
            }
        }
        Ok(settings)
    }

    pub async fn has_queue(&self) -> anyhow::Result<bool> {
        let count = async {
            let connection = BrokerConnection::open(&self.producer, "check").await?;
            connection.count(self.topology.queue.as_str()).await
        };
        let counts = tokio::time::timeout(CHECK_TIMEOUT, count).await??;
        Ok(counts.is_some())
    }
}

fn append_suffix(name: &mut ShortString, suffix: &str) -> anyhow::Result<()> {
    *name = ShortString::try_new(format!("{name}.{suffix}"))
        .map_err(|_| anyhow!("`{name}.{suffix}` is too long a name"))?;
    Ok(())
}
