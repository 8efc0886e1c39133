//! Publishes events to RabbitMQ, under confirms. Tenants on one broker and vhost share a connection, apart from the
//! one that postings wait on.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use lapin::options::BasicPublishOptions;
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, ExchangeKind};
use moka::future::Cache;
use tokio::sync::Mutex;
use tokio::time::timeout;
use uuid::Uuid;

use super::Event;
use super::event::{MESSAGE, OVERDRAFT_TYPES};
use crate::broker::{BrokerSettings, Link, PERSISTENT, Plan};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
const CONFIRM_PATIENCE: Duration = Duration::from_secs(15);
const IDLE: Duration = Duration::from_secs(60);
/// Each has a channel, of which RabbitMQ allows a connection 2,047.
const OUTLETS_MAX: u64 = 1000;

/// `None` if that family of events is not published.
#[derive(Clone)]
pub struct Exchanges {
    pub transactions: Option<String>,
    pub overdrafts: Option<String>,
    pub entities: Option<String>,
    pub messages: Option<String>,
}

impl Exchanges {
    /// The exchange of a type of event, and the first word of its routing key.
    fn of(&self, kind: &str) -> Option<(&str, &'static str)> {
        let (exchange, source) = match kind {
            MESSAGE => (&self.messages, ""),
            _ if OVERDRAFT_TYPES.contains(&kind) => (&self.overdrafts, "midaz"),
            _ if kind.starts_with("transaction.") && kind != "transaction.updated" => (&self.transactions, "midaz"),
            _ => (&self.entities, "partida"),
        };
        Some((exchange.as_deref()?, source))
    }
}

pub struct Rabbit {
    plan: Plan,
    exchanges: Exchanges,
    links: Cache<Uuid, Arc<Link>>,
    outlets: Cache<String, Arc<Outlet>>,
}

/// One tenant's channel.
pub struct Outlet {
    tenant_id: String,
    exchanges: Exchanges,
    /// Keeps a tenant that shares its vhost to exchanges of its own.
    suffix: String,
    link: Arc<Link>,
    channel: Channel,
    declared: Mutex<BTreeSet<ShortString>>,
}

impl Rabbit {
    pub fn new(plan: Plan, exchanges: Exchanges) -> Self {
        let outlets = Cache::builder().time_to_idle(IDLE).max_capacity(OUTLETS_MAX).build();
        Self { plan, exchanges, links: Cache::builder().time_to_idle(IDLE).build(), outlets }
    }

    /// The same for all tenants that share a connection.
    pub fn connection_of(&self, tenant_id: &str) -> Uuid {
        (self.plan)(tenant_id).map_or(Uuid::nil(), |settings| connection(&settings))
    }

    /// So that consumers can bind before the first event. If it fails, the first event does the same.
    pub async fn declare_all(&self, tenant_id: &str) {
        let Exchanges { transactions, overdrafts, entities, messages } = &self.exchanges;
        let Ok(outlet) = self.outlet(tenant_id).await else { return };
        for name in [transactions, overdrafts, entities, messages].into_iter().flatten() {
            timeout(CONNECT_PATIENCE, outlet.exchange(name)).await.ok();
        }
    }

    pub async fn outlet(&self, tenant_id: &str) -> anyhow::Result<Arc<Outlet>> {
        if self.outlets.get(tenant_id).await.is_some_and(|outlet| !outlet.channel.status().connected()) {
            self.outlets.invalidate(tenant_id).await;
        }
        let open = async { timeout(CONNECT_PATIENCE, self.open(tenant_id)).await.context("RabbitMQ does not answer")? };
        let outlet = self.outlets.try_get_with_by_ref(tenant_id, open).await.map_err(|error| anyhow!("{error:#}"))?;
        outlet.link.check().map(|()| outlet)
    }

    async fn open(&self, tenant_id: &str) -> anyhow::Result<Arc<Outlet>> {
        let settings = (self.plan)(tenant_id)?;
        if self.links.get(&connection(&settings)).await.is_some_and(|link| !link.is_connected()) {
            self.links.invalidate(&connection(&settings)).await;
        }
        let connect = async { Link::open(&settings.producer, "forwarder").await.map(Arc::new) };
        let link =
            self.links.try_get_with(connection(&settings), connect).await.context("cannot connect to RabbitMQ")?;
        let channel = link.connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let (tenant_id, exchanges, suffix) = (tenant_id.into(), self.exchanges.clone(), settings.exchange_suffix);
        Ok(Arc::new(Outlet { tenant_id, exchanges, suffix, link, channel, declared: Mutex::default() }))
    }
}

fn connection(settings: &BrokerSettings) -> Uuid {
    crate::journal::digest(&[format!("{:?}", settings.producer).as_bytes()])
}

impl Outlet {
    pub fn carries(&self, kind: &str) -> bool {
        self.exchanges.of(kind).is_some()
    }

    /// Returns, once all are confirmed, the types of events that the broker has just had no queue for. More of such a
    /// type, if they were committed before this call, would have been dropped too and need not be sent.
    pub async fn publish(&self, events: Vec<&Event>) -> anyhow::Result<Vec<String>> {
        timeout(CONFIRM_PATIENCE, self.publish_in_order(events)).await.context("RabbitMQ does not confirm")?
    }

    async fn publish_in_order(&self, events: Vec<&Event>) -> anyhow::Result<Vec<String>> {
        let (mut confirms, mut probes, mut unheard) = (Vec::new(), HashMap::new(), Vec::new());
        for event in events {
            let Some((exchange, source)) = self.exchanges.of(&event.r#type) else { continue };
            let key = event.topic.clone().unwrap_or_else(|| format!("{source}.{}.{}", event.event_type, event.action));
            let mandatory = event.topic.is_none() && *probes.entry(&event.r#type).or_insert(event.id) == event.id;
            let (options, (body, properties)) =
                (BasicPublishOptions { mandatory, ..Default::default() }, self.wrap(event));
            let exchange = self.exchange(exchange).await?;
            let channel = self.channel.clone();
            let mut publish = Box::pin(async move {
                channel.basic_publish(exchange, key.into(), options, &body, properties).await?.await
            });
            // The first poll puts the message in line, so the order is kept though nothing is waited for.
            confirms.push(match futures_util::poll!(&mut publish) {
                std::task::Poll::Ready(done) => futures_util::future::Either::Left(std::future::ready(done)),
                std::task::Poll::Pending => futures_util::future::Either::Right(publish),
            });
        }
        for confirm in confirms {
            match confirm.await? {
                Confirmation::Ack(None) => {}
                // lapin may hand a return to the confirm of another message.
                Confirmation::Ack(Some(returned)) => {
                    let id = returned.properties.message_id().as_ref().and_then(|id| id.as_str().parse().ok());
                    unheard
                        .extend(probes.iter().find(|(_, probe)| Some(**probe) == id).map(|(kind, _)| kind.to_string()));
                }
                Confirmation::Nack(_) | Confirmation::NotRequested => bail!("a queue did not accept the event"),
            }
        }
        Ok(unheard)
    }

    /// A caller's message is sent bare, as Watermill's forwarder would send it.
    fn wrap(&self, event: &Event) -> (Vec<u8>, BasicProperties) {
        let (id, payload, mut headers) = (event.id.to_string(), event.payload.as_str(), FieldTable::default());
        let own = [
            ("_watermill_message_uuid", &*id),
            ("X-Request-Id", event.request_id.as_deref().unwrap_or(&id)),
            ("X-Tenant-ID", &self.tenant_id),
        ];
        for (name, value) in event.metadata.iter().flat_map(|metadata| metadata.strings()).chain(own) {
            headers.insert(name.into(), AMQPValue::LongString(value.into()));
        }
        let (body, content_type) = match event.topic.as_ref().map(|_| serde_json::from_str::<String>(payload)) {
            None => (event.json(), "application/json"),
            Some(Ok(text)) => (text.into_bytes(), "text/plain"),
            Some(Err(_)) => (payload.into(), "application/json"),
        };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT).with_message_id(id.into());
        (body, properties.with_content_type(content_type.into()).with_headers(headers))
    }

    async fn exchange(&self, name: &str) -> anyhow::Result<ShortString> {
        let name = ShortString::try_new(format!("{name}{}", self.suffix))
            .map_err(|_| anyhow!("`{name}` is too long a name"))?;
        let mut declared = self.declared.lock().await;
        if !declared.contains(&name) {
            self.link.ensure_exchange(&name, ExchangeKind::Topic).await?;
            declared.insert(name.clone());
        }
        Ok(name)
    }
}
