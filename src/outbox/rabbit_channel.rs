//! Publishes on one RabbitMQ channel, in order, with many messages on their way at once.
//!
//! A quorum queue refuses a channel's messages until it is ready, as after a restart. A later message that was already
//! on its way could then overtake a refused one. So the first message of each route goes by itself.

use std::collections::HashSet;
use std::task::Poll;

use anyhow::{Context, bail};
use futures_util::future::{Either, ready};
use lapin::options::BasicPublishOptions;
use lapin::types::ShortString;
use lapin::{BasicProperties, Channel, Confirmation};
use uuid::Uuid;

/// Callers choose their messages' topics. These limit the waiting and the memory that very many topics can cause.
const WAITS_IN_A_PAGE_MAX: usize = 32;
const KNOWN_ROUTES_MAX: usize = 1024;

pub struct Message {
    pub exchange: ShortString,
    pub key: ShortString,
    pub body: Vec<u8>,
    pub properties: BasicProperties,
}

pub struct OrderedChannel {
    channel: Channel,
    /// The pairs of exchange and routing key on which the broker has accepted a message of this channel.
    known_routes: HashSet<(ShortString, ShortString)>,
}

impl OrderedChannel {
    pub async fn new(channel: Channel) -> lapin::Result<Self> {
        channel.confirm_select(Default::default()).await?;
        Ok(Self { channel, known_routes: HashSet::new() })
    }

    /// Returns the ids of the messages that no queue was bound for. After an error the channel must not be used again.
    pub async fn publish(&mut self, messages: Vec<Message>) -> anyhow::Result<HashSet<Uuid>> {
        if self.known_routes.len() > KNOWN_ROUTES_MAX {
            self.known_routes.clear();
        }
        let mut returned = HashSet::new();
        let mut confirms = Vec::new();
        let mut waits = 0;
        for message in messages {
            let route = (message.exchange.clone(), message.key.clone());
            let mut publish = Box::pin(publish(self.channel.clone(), message));
            if waits < WAITS_IN_A_PAGE_MAX && self.known_routes.insert(route) {
                waits += 1;
                returned.extend(publish.await?);
                continue;
            }
            // The first poll puts the message in line, so the order is kept though nothing is waited for.
            confirms.push(match futures_util::poll!(&mut publish) {
                Poll::Ready(done) => Either::Left(ready(done)),
                Poll::Pending => Either::Right(publish),
            });
        }
        for confirm in confirms {
            returned.extend(confirm.await?);
        }
        Ok(returned)
    }
}

/// Waits for the message's confirm, and returns the id of the message that came back with that, if any did.
async fn publish(channel: Channel, message: Message) -> anyhow::Result<Option<Uuid>> {
    let Message { exchange, key, body, properties } = message;
    let options = BasicPublishOptions { mandatory: true, ..Default::default() };
    match channel.basic_publish(exchange, key, options, &body, properties).await?.await? {
        Confirmation::Ack(None) => Ok(None),
        Confirmation::Ack(Some(message)) => {
            let id = message.properties.message_id().as_ref().and_then(|id| id.as_str().parse().ok());
            id.context("RabbitMQ returned a message without its id").map(Some)
        }
        Confirmation::Nack(_) | Confirmation::NotRequested => bail!("a queue did not accept the event"),
    }
}
