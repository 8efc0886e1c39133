//! A broker in memory with one quorum queue, and a replica's connection to it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use lapin::message::Delivery;
use tokio::time::{Instant, sleep, timeout};

use super::lock;
use super::network::{Process, Service, failure, up_to};
use crate::broker::{
    Brokers, DrainedQueue, Handler, OutgoingMessage, PackMessages, QueueCounts, Queues, QueuesInUse, await_empty,
};
use crate::error::Result;

const QUEUE: &str = "postings";
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Broker {
    ready: VecDeque<Arc<OutgoingMessage>>,
    consumers: Vec<Consumer>,
    /// Until then the queue's leader is away: its counts are zeros, and it takes and gives no message.
    pub leaderless_until: Instant,
}

struct Consumer {
    channel: Weak<Channel>,
    unacked: Vec<Arc<OutgoingMessage>>,
}

/// A consumer ends when its channel is dropped, or its process crashes.
struct Channel(Arc<Process>);

impl Broker {
    pub fn new() -> Self {
        Self { ready: VecDeque::new(), consumers: Vec::new(), leaderless_until: Instant::now() }
    }

    pub fn restart(&mut self) {
        self.end_consumers(|_| true);
    }

    pub fn purge(&mut self) {
        self.restart();
        self.ready.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.consumers.iter().all(|consumer| consumer.unacked.is_empty())
    }

    fn end_consumers(&mut self, has_ended: impl Fn(&Consumer) -> bool) {
        for consumer in self.consumers.extract_if(.., |consumer| has_ended(consumer)) {
            consumer.unacked.into_iter().rev().for_each(|message| self.ready.push_front(message));
        }
    }

    fn leader(&mut self) -> Result<&mut Self> {
        if Instant::now() < self.leaderless_until { Err(failure(Service::Broker, "no leader")) } else { Ok(self) }
    }

    fn count(&mut self) -> QueueCounts {
        match self.leader() {
            Ok(leader) => QueueCounts { ready: leader.ready.len() as u32, consumers: leader.consumers.len() as u32 },
            Err(_) => QueueCounts { ready: 0, consumers: 0 },
        }
    }

    /// Acknowledges what the channel has, and gives it some more.
    fn next_bulk(&mut self, channel: &Weak<Channel>) -> Result<Vec<Arc<OutgoingMessage>>> {
        let consumer = self.consumers.iter_mut().find(|consumer| consumer.channel.ptr_eq(channel));
        let consumer = consumer.ok_or_else(|| failure(Service::Broker, "the channel is closed"))?;
        consumer.unacked = self.ready.drain(..self.ready.len().min(fastrand::usize(1..8))).collect();
        Ok(consumer.unacked.clone())
    }
}

pub struct Connection {
    process: Arc<Process>,
    broker: Arc<Mutex<Broker>>,
    is_async: bool,
    is_draining: AtomicBool,
}

impl Connection {
    pub fn new(process: Arc<Process>, broker: Arc<Mutex<Broker>>, is_async: bool) -> Self {
        Self { process, broker, is_async, is_draining: false.into() }
    }

    /// Never returns.
    pub async fn consume(&self, handler: &impl Handler) {
        loop {
            self.consume_until_drained(handler).await.ok();
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn consume_until_drained(&self, handler: &impl Handler) -> Result<()> {
        if self.is_draining.load(Relaxed) && self.call(|broker| Ok(broker.count())).await?.ready == 0 {
            return Ok(());
        }
        let channel = Arc::new(Channel(self.process.clone()));
        let consumer = Consumer { channel: Arc::downgrade(&channel), unacked: Vec::new() };
        self.call(move |broker| broker.leader().map(|leader| leader.consumers.push(consumer))).await?;
        loop {
            let channel = Arc::downgrade(&channel);
            let bulk = self.call(move |broker| broker.leader()?.next_bulk(&channel)).await?;
            if bulk.is_empty() && self.is_draining.load(Relaxed) {
                return Ok(());
            }
            sleep(POLL_INTERVAL / 2 + up_to(100)).await;
            let deliveries = Vec::from_iter(bulk.iter().map(|message| delivery(message)));
            while !deliveries.is_empty() && handler.handle(&deliveries).await.is_err() {
                sleep(POLL_INTERVAL).await;
            }
        }
    }

    async fn call<T: Send + 'static>(&self, work: impl FnOnce(&mut Broker) -> Result<T> + Send + 'static) -> Result<T> {
        let broker = self.broker.clone();
        let work = async move {
            let mut broker = lock(&broker);
            broker.end_consumers(|it| it.channel.upgrade().is_none_or(|channel| channel.0.crashed.is_cancelled()));
            work(&mut broker)
        };
        self.process.call(Service::Broker, work).await
    }
}

fn delivery(message: &OutgoingMessage) -> Delivery {
    let mut delivery = Delivery::mock(0, "".into(), "".into(), false, message.body.clone());
    delivery.properties = message.properties.clone();
    delivery
}

#[async_trait]
impl Queues for Connection {
    fn is_async(&self) -> bool {
        self.is_async
    }

    async fn usable_queue(&self, _: &str) -> Option<String> {
        (!self.is_draining.load(Relaxed)).then(|| QUEUE.into())
    }

    async fn publish(&self, _: &str, pack: PackMessages<'_>) -> bool {
        for message in pack() {
            if self.is_draining.load(Relaxed) || DrainedQueue::publish(self, message).await.is_err() {
                return false;
            }
        }
        true
    }

    async fn drain(&self, _: &str, _: &str, _: Instant, new_marker: fn() -> OutgoingMessage) -> Result<()> {
        let proof = timeout(DRAIN_TIMEOUT, await_empty(self, new_marker)).await;
        proof.ok().and_then(Result::ok).map(drop).ok_or_else(|| failure(Service::Broker, "it is not drained yet"))
    }

    fn set_in_use(&self, by_tenant: BTreeMap<String, QueuesInUse>) {
        self.is_draining.store(by_tenant.values().any(|queues| queues[QUEUE]), Relaxed);
    }

    fn brokers(&self) -> Option<&Brokers> {
        None
    }
}

impl DrainedQueue for Connection {
    async fn count(&self) -> anyhow::Result<Option<QueueCounts>> {
        Ok(self.call(|broker| Ok(Some(broker.count()))).await?)
    }

    async fn publish(&self, message: OutgoingMessage) -> anyhow::Result<()> {
        Ok(self.call(|broker| broker.leader().map(|leader| leader.ready.push_back(message.into()))).await?)
    }

    async fn take_if_first(&self, body: Vec<u8>) -> anyhow::Result<bool> {
        Ok(self
            .call(move |broker| Ok(broker.leader()?.ready.pop_front_if(|first| first.body == body).is_some()))
            .await?)
    }
}
