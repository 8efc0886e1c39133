//! Two replicas under load, a seeded schedule of faults, and a check of everything the clients saw.
//!
//! By default each kind of fault strikes once alone and then a few overlap. `FAULT_COUNT` and `FAULT_POSTINGS` set the
//! least that a run must reach, and `FAULT_SEED` chooses the schedule. More `FAULT_CLIENTS` make larger batches,
//! and so a long run shorter.

mod checker;
mod clients;
mod crowd;
mod events;
mod gates;
mod ledger;
mod model;
mod order;
mod retry;
mod schedule;
mod sentinel;
mod site;
mod warden;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

use harness::client::until;

use crate::RESUME_MAX;
use crate::rig::Mode;
use crowd::Crowd;
use schedule::Round;
use site::Site;

/// So that a fault meets replicas at work, not ones that have only just recovered.
const POSTINGS_BETWEEN_ROUNDS_MIN: u64 = 200;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn sync_mode_keeps_its_promises() {
    storm(Mode::Sync, false, 12).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn async_mode_keeps_its_promises() {
    storm(Mode::Async, false, 20).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn several_tenants_keep_their_promises() {
    storm(Mode::Async, true, 14).await;
}

async fn storm(mode: Mode, has_tenants: bool, default_fault_count: u64) {
    let _turn = crate::turn().await;
    let (seed, postings) = (variable("FAULT_SEED", 1), variable("FAULT_POSTINGS", 5000));
    let rounds = schedule::draw(seed, mode, variable("FAULT_COUNT", default_fault_count) as usize);
    let mut site = Site::start(mode, has_tenants).await;
    let (tenants, subscribers): (Vec<_>, Vec<_>) = site.tenants(has_tenants).await.into_iter().unzip();
    let ledgers_each = if has_tenants { 1 } else { 2 };
    let owners: Vec<_> = tenants.into_iter().flat_map(|tenant| vec![tenant; ledgers_each]).collect();
    let crowd = Crowd::open(&owners, &site.replicas).await;

    let start = Instant::now();
    let faults = async {
        let slowest = strike(&mut site, &crowd, &rounds, postings).await;
        crowd.stop();
        slowest
    };
    let ((resume, slowest), mut streams) = tokio::join!(faults, crowd.work(seed, variable("FAULT_CLIENTS", 64)));
    let seen = crowd.finish(&mut streams).await;
    for (subscriber, streams) in subscribers.iter().zip(streams.chunks(ledgers_each)) {
        subscriber.check(streams).await;
    }
    site.installation.verify().await;

    let mut kinds = BTreeMap::new();
    for fault in rounds.iter().flat_map(|round| &round.faults) {
        *kinds.entry(fault).or_insert(0) += 1;
    }
    let (count, time) = (kinds.values().sum::<usize>(), start.elapsed());
    // Written past the test runner's capture, since a long run is made for these figures.
    let summary = format!(
        "\n{mode:?} mode, seed {seed}, {time:.0?}\n  {count} faults: {kinds:?}\n  {seen}\n  \
         slowest resume: {resume:.2?}, after {slowest:?}\n"
    );
    std::io::stderr().write_all(summary.as_bytes()).expect("the summary is written");
}

/// Spreads the rounds evenly over the postings, and returns the round that was slowest to recover from.
async fn strike<'a>(site: &mut Site, crowd: &Crowd, rounds: &'a [Round], postings: u64) -> (Duration, &'a Round) {
    let (start, mut slowest) = (Instant::now(), (Duration::ZERO, &rounds[0]));
    for (number, round) in (1..).zip(rounds) {
        let due = (postings * number / rounds.len() as u64).max(crowd.postings() + POSTINGS_BETWEEN_ROUNDS_MIN);
        // Each step has a time limit of its own, so that a long storm asks no more speed of a machine than a short one.
        while crowd.postings() < due {
            let step = due.min(crowd.postings() + POSTINGS_BETWEEN_ROUNDS_MIN);
            until("the clients post", async || crowd.postings() >= step).await;
        }
        println!("round {number}, at {:.1?} and {} postings: {round:?}", start.elapsed(), crowd.postings());
        site.suffer(round, crowd).await;

        let back = Instant::now();
        crowd.post_everywhere().await;
        let resume = back.elapsed();
        println!("  resumed in {resume:.2?}");
        assert!(resume <= RESUME_MAX, "postings resumed {resume:.2?} after {round:?}");
        slowest = std::cmp::max_by_key(slowest, (resume, round), |(resume, _)| *resume);
    }
    slowest
}

fn variable(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
