//! What goes wrong while the clients work, beside the messages that the network delays and loses.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::database::{ACCOUNTS, ledger_id};
use super::lock;
use super::network::{Outage, Service, up_to};
use super::replica::Replica;
use super::world::World;
use crate::error::Result;
use crate::journal::{Journals, epoch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Crash,
    Freeze,
    CutOff(Service),
    Down(Service),
    RedisFlush,
    RedisRestore,
    RedisFailover,
    BrokerRestart,
    LeaderAway,
    DatabaseRestore,
    QueuePurge,
    /// No fault, but it races with the clients like one: an epoch is ended as if its ledger were idle.
    Retirement,
}

/// These can destroy an acknowledged posting. Its ledger must then halt.
pub const DESTRUCTIVE: [Fault; 2] = [Fault::DatabaseRestore, Fault::QueuePurge];

/// A run has only some kinds of fault, so that those meet each other more often.
pub fn choose_kinds() -> Vec<Fault> {
    use {Fault::*, Service::*};
    let mut kinds = vec![Crash, Freeze, BrokerRestart, LeaderAway, Retirement];
    kinds.extend([Database, Redis, Broker].into_iter().flat_map(|service| [CutOff(service), Down(service)]));
    fastrand::shuffle(&mut kinds);
    kinds.truncate(fastrand::usize(..4));
    kinds.extend(fastrand::choose_multiple([RedisFlush, RedisRestore, RedisFailover], fastrand::usize(1..3)));
    if fastrand::u8(..8) == 0 {
        // Only a replica that lives on is sure to know what it has acknowledged.
        kinds.retain(|kind| *kind != Crash);
        kinds.extend(DESTRUCTIVE);
    }
    kinds
}

/// Never returns.
pub async fn run(world: &World, kinds: &[Fault]) {
    for _ in 0..fastrand::usize(1..10) {
        sleep(up_to(2 * world.pause_ms_max + 30)).await;
        lock(&world.services.redis).save();
        if fastrand::bool() {
            lock(&world.services.database).save();
        }
        sleep(up_to(40)).await;
        strike(world, *fastrand::choice(kinds).expect("there is a kind"));
    }
    std::future::pending().await
}

fn strike(world: &World, fault: Fault) {
    let services = &world.services;
    let mut replicas = lock(&world.replicas);
    let number = fastrand::usize(..replicas.len());
    let duration = up_to(if fastrand::u8(..4) == 0 { 4000 } else { 400 });
    let until = Instant::now() + duration;
    world.note(format_args!("{fault:?} (replica {number}, {duration:?})"));
    match fault {
        Fault::Crash => {
            replicas[number].process.crashed.cancel();
            replicas[number] = Replica::start(number, services, world.settings);
        }
        Fault::Freeze => replicas[number].process.freeze(duration),
        Fault::CutOff(service) => {
            lock(&services.network).outages.push(Outage { service, replica: Some(number), until })
        }
        Fault::Down(service) => lock(&services.network).outages.push(Outage { service, replica: None, until }),
        Fault::RedisFlush => lock(&services.redis).flush(),
        Fault::RedisRestore => lock(&services.redis).restore(),
        Fault::RedisFailover => lock(&services.redis).fail_over(),
        Fault::BrokerRestart => lock(&services.broker).restart(),
        Fault::LeaderAway => lock(&services.broker).leaderless_until = until,
        Fault::DatabaseRestore => lock(&services.database).restore(),
        Fault::QueuePurge => lock(&services.broker).purge(),
        Fault::Retirement => {
            let (journals, ledger) = (replicas[number].journals.clone(), fastrand::usize(..world.ledgers));
            tokio::spawn(async move { retire(&journals, ledger).await });
        }
    }
}

async fn retire(journals: &Journals, ledger: usize) -> Result<()> {
    let journal = journals.records.journal(ledger_id(ledger)).await?;
    journals.live.synced(&journal, &Vec::from_iter((0..ACCOUNTS as i64).map(|number| (number, i64::MAX)))).await?;
    epoch::retire(journals, &journal, Duration::ZERO).await
}
