//! Declares the queue and the exchange if they are missing, and checks that the queue cannot lose a posting.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{bail, ensure};
use lapin::ExchangeKind;
use lapin::options::QueueDeclareOptions;
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable, ShortString};

use super::connection::{BrokerConnection, refusal};

/// Each declaration reveals one argument of an existing queue, and no queue has this many.
const DECLARES_MAX: usize = 24;
/// This stands for "no limit". RabbitMQ 4 drops a message after 20 deliveries by default, and 3 does not accept -1.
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
        let Self { exchange, key, queue } = self.clone();
        let channel = connection.create_channel().await?;
        channel.queue_bind(queue, exchange, key, Default::default(), FieldTable::default()).await?;
        if is_new {
            tokio::time::sleep(NEW_QUEUE_DELAY).await;
        }
        Ok(())
    }

    /// Declares the queue, or learns the arguments of the existing one, and checks them.
    ///
    /// AMQP has no command that reads a queue's arguments. But a declaration that does not match is refused with one
    /// argument that differs, so this corrects that argument and declares again until the broker agrees.
    async fn ensure_queue(&self, connection: &BrokerConnection) -> anyhow::Result<()> {
        let queue = &self.queue;
        let mut arguments = BTreeMap::<ShortString, _>::from([
            ("x-queue-type".into(), AMQPValue::LongString("quorum".into())),
            // With one consumer at a time, entries arrive in order and can be recorded at once.
            ("x-single-active-consumer".into(), AMQPValue::Boolean(true)),
            ("x-delivery-limit".into(), AMQPValue::LongLongInt(DELIVERIES_MAX)),
        ]);
        for _ in 0..DECLARES_MAX {
            let channel = connection.create_channel().await?;
            let durable = QueueDeclareOptions::durable();
            let Err(error) = channel.queue_declare(queue.clone(), durable, arguments.clone().into()).await else {
                return check_arguments(queue, &arguments);
            };
            let Some(Argument { name, value }) =
                refusal(&error, AMQPSoftError::PRECONDITIONFAILED).and_then(differing_argument)
            else {
                return Err(error.into());
            };
            if name == "x-queue-type" || !name.starts_with("x-") {
                bail!("the queue `{queue}` is not a quorum queue, so it may confirm a message before it is on disk");
            }
            match value {
                Some(value) => arguments.insert(name.into(), value),
                None => arguments.remove(name),
            };
        }
        bail!("cannot tell whether the queue `{queue}` is a quorum queue")
    }
}

/// Fails if a queue with these arguments could drop a message.
fn check_arguments(queue: &ShortString, arguments: &BTreeMap<ShortString, AMQPValue>) -> anyhow::Result<()> {
    let has = |name: &str| arguments.contains_key(name);
    let expires = has("x-message-ttl") || has("x-expires");
    let is_bounded = has("x-max-length") || has("x-max-length-bytes");
    let rejects_when_full = arguments.get("x-overflow") == Some(&AMQPValue::LongString("reject-publish".into()));
    let may_drop = expires || (is_bounded && !rejects_when_full);
    ensure!(!may_drop, "the queue `{queue}` has an expiry or a length limit that would drop postings");
    ensure!(
        matches!(arguments.get("x-delivery-limit"), Some(AMQPValue::LongLongInt(DELIVERIES_MAX..))),
        "the queue `{queue}` may drop a posting that is delivered again; \
         it needs the argument x-delivery-limit={DELIVERIES_MAX}"
    );
    Ok(())
}

struct Argument<'a> {
    name: &'a str,
    /// This is the existing queue's value, or `None` if it does not have the argument.
    value: Option<AMQPValue>,
}

/// Reads the argument that differs from the message with which the broker refused a declaration.
fn differing_argument(refusal: &str) -> Option<Argument<'_>> {
    let (_, from_name) = refusal.split_once("inequivalent arg '")?;
    let name = from_name.split('\'').next()?;
    let Some((_, current)) = refusal.rsplit_once("but current is ") else {
        // The broker cut its message short. The caller can still act on a wrong type of queue.
        return (name == "x-queue-type").then_some(Argument { name, value: None });
    };
    let quoted_value = current.split('\'').nth(1);
    Some(Argument { name, value: quoted_value.map(parse_value) })
}

fn parse_value(text: &str) -> AMQPValue {
    if let Ok(flag) = text.parse() {
        AMQPValue::Boolean(flag)
    } else if let Ok(number) = text.parse() {
        AMQPValue::LongLongInt(number)
    } else {
        AMQPValue::LongString(text.into())
    }
}
