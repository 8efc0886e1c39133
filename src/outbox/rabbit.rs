//! Publishes events to RabbitMQ, under confirms. Tenants on one broker and vhost share a connection, apart from the
//! one that postings wait on.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, ExchangeKind};
use moka::future::Cache;
use tokio::sync::Mutex;
use tokio::time::timeout;
use uuid::Uuid;

use super::Event;
use super::event::{MESSAGE, OVERDRAFT_TYPES};
use super::rabbit_channel::{Message, OrderedChannel};
use crate::broker::{BrokerConnection, BrokerLocator, BrokerSettings, PERSISTENT};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// RabbitMQ 4 refuses a larger message.
const BODY_BYTES_MAX: usize = 16 << 20;
/// The least time between two warnings about one tenant's unrouted events of one type.
const WARNING_INTERVAL: Duration = Duration::from_mins(10);

/// The exchange for each family of events, or `None` if that family is not published.
#[derive(Clone)]
pub struct Exchanges {
    pub transactions: Option<String>,
    pub overdrafts: Option<String>,
    pub entities: Option<String>,
    pub messages: Option<String>,
}

/// Where the events of one type are published.
struct Family<'a> {
    exchange: &'a str,
    /// The first word of their routing key.
    source: &'static str,
}

/// Where one event is published.
struct Route<'a> {
    /// The name of the exchange, without the tenant's suffix.
    exchange: &'a str,
    key: String,
}

impl Exchanges {
    fn family_of(&self, kind: &str) -> Option<Family<'_>> {
        let (exchange, source) = match kind {
            MESSAGE => (&self.messages, ""),
            _ if OVERDRAFT_TYPES.contains(&kind) => (&self.overdrafts, "midaz"),
            _ if kind.starts_with("transaction.") && kind != "transaction.updated" => (&self.transactions, "midaz"),
            _ => (&self.entities, "partida"),
        };
        Some(Family { exchange: exchange.as_deref()?, source })
    }
}

pub struct Rabbit {
    locate: BrokerLocator,
    exchanges: Exchanges,
    connections: Cache<Uuid, Arc<Connection>>,
    /// The pairs of tenant and type of event whose unrouted events were logged recently.
    warned: Cache<(String, String), ()>,
}

struct Connection {
    broker: BrokerConnection,
    /// A channel serves one page at a time, because lapin may hand a return to the confirm of any message on it.
    idle_channels: Mutex<Vec<OrderedChannel>>,
    declared: Mutex<BTreeSet<ShortString>>,
}

/// Publishes one tenant's events to its exchanges.
pub struct Publisher<'a> {
    rabbit: &'a Rabbit,
    tenant_id: &'a str,
    /// Keeps a tenant that shares its vhost to exchanges of its own.
    suffix: String,
    connection: Arc<Connection>,
}

impl Rabbit {
    pub fn new(locate: BrokerLocator, exchanges: Exchanges) -> Self {
        let connections = Cache::builder().time_to_idle(IDLE_TIMEOUT).build();
        Self { locate, exchanges, connections, warned: Cache::builder().time_to_live(WARNING_INTERVAL).build() }
    }

    /// Returns an id that is the same for all tenants that share a connection.
    pub fn connection_of(&self, tenant_id: &str) -> Uuid {
        (self.locate)(tenant_id).map_or(Uuid::nil(), |settings| connection_id(&settings))
    }

    /// Declares a tenant's exchanges, so that consumers can bind before the first event.
    pub async fn declare_exchanges(&self, tenant_id: &str) -> anyhow::Result<()> {
        let Exchanges { transactions, overdrafts, entities, messages } = &self.exchanges;
        let publisher = self.publisher(tenant_id).await?;
        for name in [transactions, overdrafts, entities, messages].into_iter().flatten() {
            timeout(CONNECT_TIMEOUT, publisher.declare_exchange(name)).await.context("RabbitMQ does not answer")??;
        }
        Ok(())
    }

    pub async fn publisher<'a>(&'a self, tenant_id: &'a str) -> anyhow::Result<Publisher<'a>> {
        let settings = (self.locate)(tenant_id)?;
        let id = connection_id(&settings);
        if self.connections.get(&id).await.is_some_and(|connection| !connection.broker.is_connected()) {
            self.connections.invalidate(&id).await;
        }
        let connect = async {
            let broker = timeout(CONNECT_TIMEOUT, BrokerConnection::open(&settings.producer, "forwarder")).await;
            let broker = broker.context("RabbitMQ does not answer")?.context("cannot connect to RabbitMQ")?;
            anyhow::Ok(Arc::new(Connection { broker, idle_channels: Mutex::default(), declared: Mutex::default() }))
        };
        let connection = self.connections.try_get_with(id, connect).await.map_err(|error| anyhow!("{error:#}"))?;
        connection.broker.check()?;
        Ok(Publisher { rabbit: self, tenant_id, suffix: settings.exchange_suffix, connection })
    }
}

fn connection_id(settings: &BrokerSettings) -> Uuid {
    crate::journal::digest(&[format!("{:?}", settings.producer).as_bytes()])
}

impl Connection {
    async fn take_channel(&self) -> lapin::Result<OrderedChannel> {
        if let Some(channel) = self.idle_channels.lock().await.pop() {
            return Ok(channel);
        }
        OrderedChannel::new(self.broker.create_channel().await?).await
    }
}

impl Publisher<'_> {
    pub fn carries(&self, kind: &str) -> bool {
        self.rabbit.exchanges.family_of(kind).is_some()
    }

    /// Returns, once all are confirmed, the events that the broker had no queue for.
    pub async fn publish<'e>(&self, mut events: Vec<&'e Event>) -> anyhow::Result<Vec<&'e Event>> {
        let published = timeout(CONFIRM_TIMEOUT, self.publish_in_order(&events)).await;
        let published = published.context("RabbitMQ does not confirm")?;
        if published.is_err() {
            // An exchange may have been deleted.
            self.connection.declared.lock().await.clear();
        }
        let returned = published?;
        events.retain(|event| returned.contains(&event.id));
        for event in &events {
            self.warn_of_unrouted(event).await;
        }
        Ok(events)
    }

    /// Returns the ids of the messages that came back.
    async fn publish_in_order(&self, events: &[&Event]) -> anyhow::Result<HashSet<Uuid>> {
        let mut messages = Vec::with_capacity(events.len());
        for event in events {
            let Some(Route { exchange, key }) = self.route(event) else { continue };
            let (body, properties) = self.encode(event)?;
            let exchange = self.declare_exchange(exchange).await?;
            messages.push(Message { exchange, key: key.into(), body, properties });
        }
        let mut channel = self.connection.take_channel().await?;
        let returned = channel.publish(messages).await?;
        self.connection.idle_channels.lock().await.push(channel);
        Ok(returned)
    }

    fn route(&self, event: &Event) -> Option<Route<'_>> {
        let Family { exchange, source } = self.rabbit.exchanges.family_of(&event.r#type)?;
        let key = match &event.topic {
            Some(topic) => topic.clone(),
            None => format!("{source}.{}.{}", event.event_type, event.action),
        };
        Some(Route { exchange, key })
    }

    async fn warn_of_unrouted(&self, event: &Event) {
        let entry = self.rabbit.warned.entry((self.tenant_id.into(), event.r#type.clone())).or_insert(()).await;
        if entry.is_fresh()
            && let Some(Route { exchange, key }) = self.route(event)
        {
            let tenant = self.tenant_id;
            let exchange = format!("{exchange}{}", self.suffix);
            tracing::warn!(
                tenant,
                exchange,
                key,
                "RabbitMQ drops events that no queue is bound for. They can be replayed"
            );
        }
    }

    /// Returns the event's JSON, truncated if RabbitMQ would refuse it and so block its stream for good.
    fn body(&self, event: &Event) -> serde_json::Result<Vec<u8>> {
        let whole = event.json();
        if whole.len() <= BODY_BYTES_MAX {
            return Ok(whole);
        }
        let tenant = self.tenant_id;
        tracing::warn!(tenant, event = %event.id, "an event is too large for RabbitMQ, and is truncated");
        event.truncated_json()
    }

    /// A caller's message is sent bare, as Watermill's forwarder would send it.
    fn encode(&self, event: &Event) -> anyhow::Result<(Vec<u8>, BasicProperties)> {
        let id = event.id.to_string();
        let payload = event.payload.as_str();
        let mut headers = FieldTable::default();
        let own = [
            ("_watermill_message_uuid", &*id),
            ("X-Request-Id", event.request_id.as_deref().unwrap_or(&id)),
            ("X-Tenant-ID", self.tenant_id),
        ];
        for (name, value) in event.metadata.iter().flat_map(|metadata| metadata.strings()).chain(own) {
            headers.insert(name.into(), AMQPValue::LongString(value.into()));
        }
        let (body, content_type) = if event.topic.is_none() {
            (self.body(event)?, "application/json")
        } else if let Ok(text) = serde_json::from_str::<String>(payload) {
            (text.into_bytes(), "text/plain")
        } else {
            (payload.into(), "application/json")
        };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT).with_message_id(id.into());
        Ok((body, properties.with_content_type(content_type.into()).with_headers(headers)))
    }

    /// Declares an exchange unless this connection has done so. Returns its name with the tenant's suffix.
    async fn declare_exchange(&self, name: &str) -> anyhow::Result<ShortString> {
        let name = ShortString::try_new(format!("{name}{}", self.suffix))
            .map_err(|_| anyhow!("`{name}` is too long a name"))?;
        let Connection { broker, declared, .. } = &*self.connection;
        if !declared.lock().await.contains(&name) {
            broker.ensure_exchange(&name, ExchangeKind::Topic).await?;
            declared.lock().await.insert(name.clone());
        }
        Ok(name)
    }
}
