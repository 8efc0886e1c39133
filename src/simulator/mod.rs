//! Runs the real sequencers, recorders and recovery of several replicas against services in memory, under faults.
//!
//! A run has one thread, a clock that moves only while every task waits, and one source of chance. So its seed replays
//! it exactly. [`world`] sets a run up, [`clients`] and [`faults`] act in it, and [`promises`] judges what they saw.

mod broker;
mod clients;
mod database;
mod faults;
mod history;
mod network;
mod promises;
mod redis;
mod replica;
mod world;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use self::world::Run;
use crate::protocol::Rule;

const SEEDS: Range<u64> = 0..2000;
/// Without a rule, one of these seeds must break a promise.
const SEEDS_TO_MISS_A_RULE: Range<u64> = 0..5000;

/// Runs the seeds on all processors, until one breaks a promise.
fn find_broken_promise(seeds: Range<u64>, without: Option<Rule>) -> Option<Run> {
    let next_seed = AtomicU64::new(seeds.start);
    let found = OnceLock::new();
    let work = || {
        while found.get().is_none()
            && let seed = next_seed.fetch_add(1, Relaxed)
            && seed < seeds.end
        {
            let run = world::run(seed, without);
            if run.verdict.is_err() {
                found.set(run).ok();
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    found.into_inner()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `SIMULATOR_SEEDS=7..8` names other seeds.
#[test]
fn every_promise_is_kept() {
    let seeds = std::env::var("SIMULATOR_SEEDS").map_or(SEEDS, |range| {
        let (start, end) = range.split_once("..").expect("SIMULATOR_SEEDS is a range such as 0..100");
        start.parse().unwrap()..end.parse().unwrap()
    });
    if let Some(Run { seed, log, verdict }) = find_broken_promise(seeds, None) {
        panic!("{}\nseed {seed}: {:#}", log.join("\n"), verdict.unwrap_err());
    }
}

#[test]
fn every_rule_is_needed() {
    use Rule::*;
    for rule in [Prefix, ReplayWaits, Reads, Fence, Incarnation, Drain, Unacked, Marker, Barrier] {
        let found = find_broken_promise(SEEDS_TO_MISS_A_RULE, Some(rule));
        let Run { seed, verdict, .. } = found.unwrap_or_else(|| panic!("nothing goes wrong without {rule:?}"));
        println!("without {rule:?}, seed {seed}: {:#}", verdict.unwrap_err());
        assert!(world::run(seed, None).verdict.is_ok(), "seed {seed} fails with {rule:?} too");
    }
}

#[test]
fn a_seed_replays_its_run_exactly() {
    for seed in 0..20 {
        assert_eq!(world::run(seed, None).log, world::run(seed, None).log, "seed {seed}");
    }
    assert_ne!(world::run(0, None).log, world::run(1, None).log);
}
