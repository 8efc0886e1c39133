//! The test as a client of the queue: it counts the consumers, or takes the active one's place.

use futures_util::StreamExt;
use harness::client::{eventually, until};
use harness::server::Installation;
use lapin::message::Delivery;
use lapin::options::{
    BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions,
};
use lapin::types::FieldTable;
use lapin::{Channel, Connection, ConnectionProperties, Consumer};

use super::{Rig, broker_is_up};

const QUEUE: &str = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE";

pub struct Interceptor {
    connection: Connection,
    channel: Channel,
    consumer: Consumer,
}

impl Interceptor {
    /// The consumer that has waited longest is the active one, so the replicas restart behind this one.
    pub async fn install(rig: &mut Rig) -> Self {
        let interceptor = Self::subscribe(&rig.installation).await.expect("the test can consume the queue");
        for replica in [&mut rig.a, &mut rig.b] {
            replica.server.terminate().await.success();
            replica.server.restart().await;
            broker_is_up(&replica.server).await;
        }
        interceptor
    }

    /// Takes the message that holds `text`, and does not acknowledge it.
    pub async fn take(&mut self, text: &str) -> Delivery {
        eventually("the message is delivered", async || {
            let delivery = tokio::time::timeout(super::WATCH, self.consumer.next()).await.ok()??.ok()?;
            String::from_utf8_lossy(&delivery.data).contains(text).then_some(delivery)
        })
        .await
    }

    /// Replaces a message with its first half.
    pub async fn damage(&self, delivery: Delivery) -> lapin::Result<()> {
        let (half, options) = (&delivery.data[..delivery.data.len() / 2], BasicPublishOptions::default());
        let properties = delivery.properties.clone();
        self.channel.basic_publish("".into(), self.consumer.queue(), options, half, properties).await?.await?;
        delivery.ack(BasicAckOptions::default()).await.map(drop)
    }

    /// Hands the queue, and every message not acknowledged, back to the replicas.
    pub async fn leave(self) {
        self.connection.close(200, "done".into()).await.expect("the connection closes");
    }

    async fn subscribe(installation: &Installation) -> lapin::Result<Self> {
        let (connection, channel) = connect(installation).await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        let queue = installation.setting(QUEUE).into();
        let consumer = channel.basic_consume(queue, "".into(), BasicConsumeOptions::default(), FieldTable::default());
        Ok(Self { consumer: consumer.await?, connection, channel })
    }
}

pub async fn await_consumer(installation: &Installation) {
    let (_connection, channel) = connect(installation).await.expect("the broker is up");
    let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
    until("the queue has a consumer", async || {
        let queue = channel.queue_declare(installation.setting(QUEUE).into(), passive, FieldTable::default());
        queue.await.expect("the queue exists").consumer_count() > 0
    })
    .await;
}

async fn connect(installation: &Installation) -> lapin::Result<(Connection, Channel)> {
    let connection = Connection::connect(installation.setting("RABBITMQ_URL"), ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    Ok((connection, channel))
}
