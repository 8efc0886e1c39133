//! Declares what is missing, uses what exists, and makes sure that the queue can be trusted with money.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use lapin::ExchangeKind;
use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable, ShortString};

use super::connection::{BrokerConnection, refusal};

/// More than a queue has arguments.
const DECLARES_MAX: usize = 24;
/// Without a limit RabbitMQ 4 drops a message after 20 deliveries, and 3 does not know -1 for "no limit".
const DELIVERIES_MAX: i64 = i32::MAX as i64;
/// RabbitMQ 4.3 can lose confirmed messages if it is killed within half a second of creating their queue.
const NEW_QUEUE_DELAY: Duration = Duration::from_millis(600);

#[derive(Clone)]
pub struct Topology {
    pub exchange: ShortString,
    pub key: ShortString,
    pub queue: ShortString,
}

impl Topology {
    pub(super) async fn ensure(&self, connection: &BrokerConnection) -> anyhow::Result<()> {
        let is_new = connection.count(self.queue.as_str()).await?.is_none();
        self.ensure_queue(connection).await?;
        connection.ensure_exchange(&self.exchange, ExchangeKind::Direct).await?;
        let (queue, exchange, key) = (self.queue.clone(), self.exchange.clone(), self.key.clone());
        let channel = connection.create_channel().await?;
        channel.queue_bind(queue, exchange, key, Default::default(), FieldTable::default()).await?;
        if is_new {
            tokio::time::sleep(NEW_QUEUE_DELAY).await;
        }
        Ok(())
    }

    /// AMQP cannot ask what a queue is. It can only declare it again, and be told of one argument that differs.
    async fn ensure_queue(&self, connection: &BrokerConnection) -> anyhow::Result<()> {
        let queue = &self.queue;
        let mut arguments = BTreeMap::<ShortString, _>::from([
            ("x-queue-type".into(), AMQPValue::LongString("quorum".into())),
            // Entries then arrive in order, and need no parking.
            ("x-single-active-consumer".into(), AMQPValue::Boolean(true)),
            ("x-delivery-limit".into(), AMQPValue::LongLongInt(DELIVERIES_MAX)),
        ]);
        for _ in 0..DECLARES_MAX {
            let channel = connection.create_channel().await?;
            let durable = QueueDeclareOptions::durable();
            let Err(error) = channel.queue_declare(queue.clone(), durable, arguments.clone().into()).await else {
                let has = |name: &str| arguments.contains_key(name);
                let rejects = arguments.get("x-overflow") == Some(&AMQPValue::LongString("reject-publish".into()));
                let is_bounded = has("x-max-length") || has("x-max-length-bytes");
                let drops = has("x-message-ttl") || has("x-expires") || is_bounded && !rejects;
                ensure!(!drops, "the queue `{queue}` has an expiry or a length limit that would drop postings");
                let limit = arguments.get("x-delivery-limit");
                ensure!(
                    matches!(limit, Some(AMQPValue::LongLongInt(DELIVERIES_MAX..))),
                    "the queue `{queue}` may drop a posting that is delivered again; \
                     it needs the argument x-delivery-limit={DELIVERIES_MAX}"
                );
                return Ok(());
            };
            match refusal(&error, AMQPSoftError::PRECONDITIONFAILED).and_then(differing_argument) {
                Some((name, _)) if name == "x-queue-type" || !name.starts_with("x-") => {
                    bail!("the queue `{queue}` is not a quorum queue, so it may confirm a message before it is on disk")
                }
                Some((name, Some(value))) => arguments.insert(name.into(), value),
                Some((name, None)) => arguments.remove(name),
                None => return Err(error.into()),
            };
        }
        bail!("cannot tell whether the queue `{queue}` is a quorum queue")
    }
}

/// The argument that a refusal names, and the value that the queue has for it.
fn differing_argument(refusal: &str) -> Option<(&str, Option<AMQPValue>)> {
    let name = refusal.split_once("inequivalent arg '")?.1.split('\'').next()?;
    let Some((_, current)) = refusal.rsplit_once("but current is ") else {
        // The broker cut its sentence short. The caller can still act on a wrong kind of queue.
        return (name == "x-queue-type").then_some((name, None));
    };
    let value = current.split('\'').nth(1).map(|value| match (value.parse(), value.parse()) {
        (Ok(flag), _) => AMQPValue::Boolean(flag),
        (_, Ok(number)) => AMQPValue::LongLongInt(number),
        _ => AMQPValue::LongString(value.into()),
    });
    Some((name, value))
}
