//! Settings for events and their delivery to exchanges and webhooks.

use std::num::NonZeroU32;

use anyhow::anyhow;
use confique::Config;
use ipnet::IpNet;

use super::{Text, seconds};
use crate::outbox::{Exchanges, OutboxSettings, Targets};

#[derive(Config)]
pub struct Events {
    /// When false, this server leaves delivering to `partida forward`.
    #[config(env = "FORWARDER_ENABLED", default = true)]
    forwards: bool,
    /// Events are removed after this, once every destination has had them or has been disabled for as long.
    #[config(env = "EVENT_RETENTION_SECONDS", default = 604800)]
    retention: NonZeroU32,
    /// With RabbitMQ set, each family of events goes to a topic exchange of its own.
    #[config(env = "RABBITMQ_TRANSACTION_EVENTS_ENABLED", default = true)]
    has_transactions: bool,
    #[config(env = "RABBITMQ_TRANSACTION_EVENTS_EXCHANGE", default = "transaction.transaction_events.exchange")]
    transactions: Text,
    #[config(env = "RABBITMQ_OVERDRAFT_EVENTS_ENABLED", default = true)]
    has_overdrafts: bool,
    #[config(env = "RABBITMQ_OVERDRAFT_EVENTS_EXCHANGE", default = "transaction.overdraft_events.exchange")]
    overdrafts: Text,
    #[config(env = "RABBITMQ_ENTITY_EVENTS_ENABLED", default = true)]
    has_entities: bool,
    #[config(env = "RABBITMQ_ENTITY_EVENTS_EXCHANGE", default = "partida.entity_events.exchange")]
    entities: Text,
    /// For the messages that callers send with their transactions.
    #[config(env = "RABBITMQ_MESSAGES_EXCHANGE", default = "partida.messages.exchange")]
    messages: Text,
    /// Webhooks may point only to public addresses, and to these networks, such as 10.1.0.0/16,127.0.0.0/8.
    #[config(env = "WEBHOOK_ALLOWED_NETWORKS")]
    allowed_networks: Option<Text>,
    #[config(env = "WEBHOOK_TIMEOUT_SECONDS", default = 10)]
    webhook_timeout: NonZeroU32,
    /// The pause after a failure starts at a second and doubles up to this.
    #[config(env = "WEBHOOK_BACKOFF_MAX_SECONDS", default = 600)]
    webhook_backoff_max: NonZeroU32,
    /// A webhook that has failed to take an event for this long is disabled.
    #[config(env = "WEBHOOK_DISABLE_AFTER_SECONDS", default = 432000)]
    webhook_disable_after: NonZeroU32,
}

impl Events {
    pub fn settings(&self, demands_tls: bool) -> anyhow::Result<OutboxSettings> {
        Ok(OutboxSettings {
            forwards: self.forwards,
            retention: seconds(self.retention),
            exchanges: Exchanges {
                transactions: self.has_transactions.then(|| self.transactions.to_string()),
                overdrafts: self.has_overdrafts.then(|| self.overdrafts.to_string()),
                entities: self.has_entities.then(|| self.entities.to_string()),
                messages: Some(self.messages.to_string()),
            },
            targets: Targets { allowed: self.allowed_networks()?.into(), demands_tls },
            webhook_timeout: seconds(self.webhook_timeout),
            webhook_backoff_max: seconds(self.webhook_backoff_max),
            webhook_disable_after: seconds(self.webhook_disable_after),
        })
    }

    fn allowed_networks(&self) -> anyhow::Result<Vec<IpNet>> {
        let Some(list) = &self.allowed_networks else { return Ok(Vec::new()) };
        let parse = |network: &str| {
            network.trim().parse().map_err(|_| anyhow!("WEBHOOK_ALLOWED_NETWORKS: `{network}` is not like 10.1.0.0/16"))
        };
        list.split(',').map(parse).collect()
    }
}
