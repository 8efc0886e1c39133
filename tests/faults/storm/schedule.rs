//! Which faults strike, in which order and company, and for how long.

use std::time::Duration;

use fastrand::Rng;

use crate::rig::Mode;
use Fault::*;

/// Overlapping faults begin in this order and end in the reverse, so that a replica starts with its services up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    LedgerLocked,
    ModeSwitched,
    ReplicaKilled,
    ReplicaPaused,
    RedisLostWithBacklog,
    RedisFlushed,
    RedisKilled,
    RedisRolledBack,
    RedisOutOfMemory,
    RedisFailedOver,
    PostgresRestarted,
    PostgresPaused,
    BrokerAlarmed,
    BrokerKilled,
    BrokerPaused,
}

const REPLICA: u8 = 1;
const REDIS: u8 = 2;
const POSTGRES: u8 = 4;
const BROKER: u8 = 8;

/// A fault, what it needs to itself, its weight (low if it is slow to bring about), and whether it needs async mode.
const FAULTS: [(Fault, u8, usize, bool); 15] = [
    (LedgerLocked, POSTGRES | REPLICA, 3, false),
    (ModeSwitched, REPLICA, 2, true),
    (ReplicaKilled, REPLICA, 8, false),
    (ReplicaPaused, REPLICA, 8, false),
    (RedisLostWithBacklog, REDIS | POSTGRES, 5, true),
    (RedisFlushed, REDIS, 6, false),
    (RedisKilled, REDIS, 4, false),
    (RedisRolledBack, REDIS, 4, false),
    (RedisOutOfMemory, REDIS, 4, false),
    (RedisFailedOver, REDIS, 3, false),
    (PostgresRestarted, POSTGRES, 3, false),
    (PostgresPaused, POSTGRES, 6, false),
    (BrokerAlarmed, BROKER, 1, true),
    (BrokerKilled, BROKER, 1, true),
    (BrokerPaused, BROKER, 5, true),
];

#[derive(Debug)]
pub struct Round {
    pub faults: Vec<Fault>,
    /// The one that a replica's fault strikes.
    pub replica: usize,
    pub lasts: Duration,
}

/// Every kind of fault alone, and then one to three at a time until there are `count`.
pub fn draw(seed: u64, mode: Mode, count: usize) -> Vec<Round> {
    let mut rng = Rng::with_seed(seed);
    let kinds: Vec<_> = FAULTS.iter().filter(|(.., needs_async)| mode == Mode::Async || !needs_async).collect();
    let weighted: Vec<_> = kinds.iter().flat_map(|&&(fault, needs, weight, _)| vec![(fault, needs); weight]).collect();
    let mut groups: Vec<_> = kinds.iter().map(|(fault, ..)| vec![*fault]).collect();
    rng.shuffle(&mut groups);

    // The first is an overlap for certain, so that the shortest run has one.
    let mut size = 3;
    while groups.iter().map(Vec::len).sum::<usize>() < count {
        let (mut group, mut taken) = (Vec::new(), 0);
        while group.len() < size && weighted.iter().any(|(_, needs)| needs & taken == 0) {
            let (fault, needs) = weighted[rng.usize(..weighted.len())];
            if needs & taken == 0 {
                taken |= needs;
                group.push(fault);
            }
        }
        group.sort();
        groups.push(group);
        size = rng.usize(1..=3);
    }
    groups.into_iter().map(|faults| Round { faults, replica: rng.usize(..2), lasts: duration(&mut rng) }).collect()
}

/// Mostly brief, and now and then longer than the server's timeouts and heartbeats.
fn duration(rng: &mut Rng) -> Duration {
    Duration::from_millis(if rng.u8(..25) == 0 { rng.u64(5500..7000) } else { rng.u64(50..400) })
}
