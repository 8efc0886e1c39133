//! An installation's queue, seen from the broker's side.

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::future::{ok, ready};
use harness::client::{eventually, until};
use harness::server::{Installation, Server};
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Connection, Consumer, ExchangeKind, Queue};
use serde_json::Value;

/// The default, which is also Midaz's.
const EXCHANGE: &str = "transaction.transaction_balance_operation.exchange";

/// Waits until the server has reached the broker, and returns its readiness report.
pub async fn connected(server: &Server) -> Value {
    let client = server.client();
    let report = async || client.get("/readyz").await.expect(200);
    eventually("the broker is up", async || {
        Some(report().await).filter(|it| it["checks"]["rabbitmq"]["status"] == "up")
    })
    .await
}

pub struct Broker {
    connection: Connection,
    channel: Channel,
    queue: String,
    tap: String,
}

impl Broker {
    /// Also binds a tap, which gets a copy of everything that the installation publishes.
    pub async fn of(installation: &Installation) -> Result<Self> {
        let connection = Connection::connect(installation.setting("RABBITMQ_URL"), Default::default()).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel.exchange_declare(EXCHANGE.into(), ExchangeKind::Direct, durable, Default::default()).await?;

        let queue = installation.setting("RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE").to_owned();
        let key = installation.setting("RABBITMQ_TRANSACTION_BALANCE_OPERATION_KEY");
        let tap = format!("{queue}.tap");
        let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
        channel.queue_declare((*tap).into(), exclusive, Default::default()).await?;
        channel.queue_bind((*tap).into(), EXCHANGE.into(), key.into(), Default::default(), Default::default()).await?;
        Ok(Self { connection, channel, queue, tap })
    }

    /// Declares the queue before the server can. A quorum queue has the highest delivery limit unless it is given one.
    pub async fn declare(&self, kind: &str, arguments: &[(&str, AMQPValue)]) -> Result<()> {
        let mut table = FieldTable::default();
        table.insert("x-queue-type".into(), AMQPValue::LongString(kind.into()));
        if kind == "quorum" {
            table.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
        }
        for (name, value) in arguments {
            table.insert((*name).into(), value.clone());
        }
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        self.channel.queue_declare((*self.queue).into(), durable, table).await?;
        Ok(())
    }

    /// Consumes one message and never acknowledges it. As the single active consumer, this keeps the server waiting.
    pub async fn obstruct(&self) -> Result<(Channel, Consumer)> {
        let channel = self.connection.create_channel().await?;
        channel.basic_qos(1, Default::default()).await?;
        let consumer =
            channel.basic_consume((*self.queue).into(), "".into(), Default::default(), Default::default()).await?;
        Ok((channel, consumer))
    }

    pub async fn publish(&self, body: &[u8]) -> Result<()> {
        self.publish_to(&self.queue, body).await
    }

    async fn publish_to(&self, queue: &str, body: &[u8]) -> Result<()> {
        let (queue, properties) = (queue.into(), BasicProperties::default());
        let confirm = self.channel.basic_publish("".into(), queue, Default::default(), body, properties).await?;
        anyhow::ensure!(confirm.await?.is_ack(), "the broker refused a message");
        Ok(())
    }

    /// The numbers of ready messages and of consumers.
    pub async fn state(&self) -> Queue {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        self.channel.queue_declare((*self.queue).into(), passive, Default::default()).await.expect("the queue exists")
    }

    /// What the installation has published since the last call, without the empty markers of a drain.
    pub async fn published(&self) -> Result<Vec<Vec<u8>>> {
        self.take(&self.tap).await
    }

    /// Takes what is in the queue once its consumers have gone and given back what they had not acknowledged.
    pub async fn leftovers(&self) -> Result<Vec<Vec<u8>>> {
        until("the consumers are gone", async || self.state().await.consumer_count() == 0).await;
        self.take(&self.queue).await
    }

    /// Reads up to a mark of its own, because a queue with a single active consumer cannot be polled.
    async fn take(&self, queue: &str) -> Result<Vec<Vec<u8>>> {
        const MARK: &[u8] = b"the end";
        self.publish_to(queue, MARK).await?;
        let channel = self.connection.create_channel().await?;
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let deliveries = channel.basic_consume(queue.into(), "".into(), options, Default::default()).await?;
        let bodies = deliveries.map_ok(|delivery| delivery.data).try_take_while(|body| ok(body != MARK));
        let bodies = bodies.try_filter(|body| ready(!body.is_empty())).try_collect().await?;
        channel.close(200, "".into()).await?;
        Ok(bodies)
    }
}
