//! One connection to RabbitMQ, with a channel on which the broker confirms each message that is published.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use lapin::options::{BasicConsumeOptions, BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer, ErrorKind, ExchangeKind,
};

/// The AMQP delivery mode of a message that must survive a restart of the broker.
pub const PERSISTENT: u8 = 2;
const REPLY_SUCCESS: u16 = 200;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct OutgoingMessage {
    pub body: Vec<u8>,
    pub properties: BasicProperties,
}

pub struct BrokerConnection {
    inner: Arc<Connection>,
    publish_channel: Channel,
}

#[derive(Debug, PartialEq)]
pub struct QueueCounts {
    /// Counts only messages that wait in the queue, and not those that a consumer has yet to acknowledge.
    pub ready: u32,
    pub consumers: u32,
}

/// A consumer on a channel of its own.
pub struct Subscription {
    channel: Channel,
    pub deliveries: Consumer,
}

impl BrokerConnection {
    /// `role` goes into the connection's name, which operators see in RabbitMQ.
    pub async fn open(uri: &AMQPUri, role: &str) -> lapin::Result<Self> {
        let properties = ConnectionProperties::default().with_connection_name(format!("partida {role}").into());
        let connection = Connection::connect_uri(uri.clone(), properties).await?;
        let publish_channel = connection.create_channel().await?;
        publish_channel.confirm_select(Default::default()).await?;
        Ok(Self { inner: connection.into(), publish_channel })
    }

    pub async fn create_channel(&self) -> lapin::Result<Channel> {
        self.inner.create_channel().await
    }

    pub fn is_connected(&self) -> bool {
        self.inner.status().connected() && self.publish_channel.status().connected()
    }

    pub fn is_blocked(&self) -> bool {
        self.inner.status().blocked()
    }

    /// Fails if nothing can be published now.
    pub fn check(&self) -> anyhow::Result<()> {
        ensure!(self.is_connected(), "the connection is lost");
        ensure!(!self.is_blocked(), "the broker blocks publishers because of a resource alarm");
        Ok(())
    }

    /// Publishes the messages in order, and returns once the broker has confirmed that a queue has each of them.
    pub async fn publish(
        &self,
        exchange: &ShortString,
        key: &ShortString,
        messages: Vec<OutgoingMessage>,
    ) -> anyhow::Result<()> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        for OutgoingMessage { body, properties } in messages {
            let properties = properties.with_delivery_mode(PERSISTENT);
            let confirm =
                self.publish_channel.basic_publish(exchange.clone(), key.clone(), options, &body, properties).await?;
            match confirm.await? {
                Confirmation::Ack(None) => {}
                Confirmation::Ack(Some(_)) => bail!("no queue is bound to `{exchange}` with the key `{key}`"),
                Confirmation::Nack(_) | Confirmation::NotRequested => bail!("the broker did not accept the message"),
            }
        }
        Ok(())
    }

    /// Declares an exchange only if it is missing, so an existing one of any kind needs no permission to configure.
    pub async fn ensure_exchange(&self, name: &ShortString, kind: ExchangeKind) -> lapin::Result<()> {
        // A refusal closes its channel, so each declaration gets a new one.
        let declare = async |options| {
            let channel = self.inner.create_channel().await?;
            channel.exchange_declare(name.clone(), kind.clone(), options, FieldTable::default()).await
        };
        let create = ExchangeDeclareOptions { durable: true, ..Default::default() };
        let look_up = ExchangeDeclareOptions { passive: true, ..create };
        match declare(look_up).await {
            Err(error) if refusal(&error, AMQPSoftError::NOTFOUND).is_some() => declare(create).await,
            result => result,
        }
    }

    /// Returns `None` if there is no such queue. A quorum queue that cannot reach its leader reports zeros.
    pub async fn count(&self, queue: &str) -> anyhow::Result<Option<QueueCounts>> {
        let channel = self.inner.create_channel().await?;
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        match channel.queue_declare(queue.into(), passive, FieldTable::default()).await {
            Ok(found) => Ok(Some(QueueCounts { ready: found.message_count(), consumers: found.consumer_count() })),
            Err(error) if refusal(&error, AMQPSoftError::NOTFOUND).is_some() => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Starts a consumer, which needs only the permission to read.
    pub async fn subscribe(&self, queue: &str, prefetch: u16) -> lapin::Result<Subscription> {
        let channel = self.inner.create_channel().await?;
        channel.basic_qos(prefetch, Default::default()).await?;
        let deliveries = channel
            .basic_consume(queue.into(), "".into(), BasicConsumeOptions::default(), FieldTable::default())
            .await?;
        Ok(Subscription { channel, deliveries })
    }
}

/// lapin closes a connection when nothing uses it any more, but a `basic_consume` that is abandoned halfway uses it
/// for ever. That consumer would keep every later drain from ending.
impl Drop for BrokerConnection {
    fn drop(&mut self) {
        let connection = self.inner.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                tokio::time::timeout(CLOSE_TIMEOUT, connection.close(REPLY_SUCCESS, "".into())).await
            });
        }
    }
}

impl Subscription {
    /// Returns unacknowledged messages to the queue in the same step that ends the consumer, which a cancel does not.
    pub async fn close(self) -> lapin::Result<()> {
        self.channel.close(REPLY_SUCCESS, "".into()).await
    }
}

/// Returns the broker's message if the error is a refusal of the given kind.
pub fn refusal(error: &lapin::Error, kind: AMQPSoftError) -> Option<&str> {
    match error.kind() {
        ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(kind) => {
            Some(error.get_message().as_str())
        }
        _ => None,
    }
}
