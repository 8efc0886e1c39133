//! A subscriber's queue, which gets every event that an installation publishes to RabbitMQ.

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ExchangeKind};

use crate::client::eventually;
use crate::server::{EVENT_EXCHANGES, Installation, unique_name};

/// It connects anew for each reading, so it outlives a crash of the broker.
pub struct Tap {
    broker_url: String,
    queue: String,
}

impl Tap {
    pub async fn on(installation: &Installation) -> Self {
        Self::on_tenant(installation, "default").await
    }

    /// Listens to a tenant on the shared vhost.
    pub async fn on_tenant(installation: &Installation, tenant: &str) -> Self {
        let suffix = if tenant == "default" { String::new() } else { format!(".{tenant}") };
        let tap = Self { broker_url: installation.setting("RABBITMQ_URL").into(), queue: unique_name() };
        let exchanges = EVENT_EXCHANGES.map(|name| format!("{}{suffix}", installation.setting(name)));
        tap.bind(&exchanges).await.expect("the broker takes a subscriber");
        tap
    }

    /// What has arrived since the last reading.
    pub async fn take(&self) -> Vec<Delivery> {
        self.read_to_mark().await.expect("the subscriber's queue can be read")
    }

    /// Reads until `is_complete` holds for all that this call has read.
    pub async fn take_until(&self, is_complete: impl Fn(&[Delivery]) -> bool) -> Vec<Delivery> {
        let mut taken = Vec::new();
        eventually("the events reach RabbitMQ", async || {
            taken.extend(self.take().await);
            is_complete(&taken).then(|| std::mem::take(&mut taken))
        })
        .await
    }

    async fn bind(&self, exchanges: &[String]) -> Result<()> {
        let (connection, channel) = self.connect().await?;
        // After a crash, a quorum queue holds an unbroken run of what it was sent.
        let mut quorum = FieldTable::default();
        quorum.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        let queue = || self.queue.as_str().into();
        channel.queue_declare(queue(), QueueDeclareOptions { durable: true, ..Default::default() }, quorum).await?;
        for name in exchanges.iter().map(String::as_str) {
            let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
            channel.exchange_declare(name.into(), ExchangeKind::Topic, durable, Default::default()).await?;
            channel.queue_bind(queue(), name.into(), "#".into(), Default::default(), Default::default()).await?;
        }
        Ok(connection.close(200, "".into()).await?)
    }

    async fn read_to_mark(&self) -> Result<Vec<Delivery>> {
        let (connection, channel) = self.connect().await?;
        let (queue, mark) = (|| self.queue.as_str().into(), unique_name());
        channel.basic_publish("".into(), queue(), Default::default(), mark.as_bytes(), Default::default()).await?;
        let mut consumer = channel.basic_consume(queue(), "".into(), Default::default(), Default::default()).await?;
        let mut taken = Vec::new();
        loop {
            let delivery = consumer.try_next().await?.context("the consumer was cancelled")?;
            delivery.ack(BasicAckOptions::default()).await?;
            if delivery.data == mark.as_bytes() {
                break;
            }
            taken.push(delivery);
        }
        channel.close(200, "".into()).await?;
        connection.close(200, "".into()).await?;
        Ok(taken)
    }

    async fn connect(&self) -> Result<(Connection, Channel)> {
        let connection = Connection::connect(&self.broker_url, Default::default()).await?;
        let channel = connection.create_channel().await?;
        Ok((connection, channel))
    }
}

/// A message's `message_id`, which is its event's id.
pub fn message_id(delivery: &Delivery) -> String {
    delivery.properties.message_id().as_ref().expect("a message has an id").to_string()
}

/// A header's text, or `""`.
pub fn header(delivery: &Delivery, name: &str) -> String {
    let value = delivery.properties.headers().as_ref().and_then(|headers| headers.inner().get(name));
    value.and_then(AMQPValue::as_long_string).map(ToString::to_string).unwrap_or_default()
}
