//! What Partida promises when its services and replicas fail.
//!
//! `storm` sends random faults at busy replicas and checks what the clients saw. The other modules each arrange one
//! exact failure.

mod barriers;
mod broker;
mod postgres;
mod recovery;
mod redis;
mod rig;
mod rules;
mod storm;
mod topologies;

use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

/// The promised bound on the time from the services being back to postings being accepted.
const RESUME_MAX: Duration = Duration::from_secs(10);

static PROCESSOR: RwLock<()> = RwLock::const_new(());

/// For a storm, which is busy: a test that starved another of processor time would be a fault that nobody scheduled.
async fn turn() -> RwLockWriteGuard<'static, ()> {
    PROCESSOR.write().await
}

/// For a test that mostly waits.
async fn shared_turn() -> RwLockReadGuard<'static, ()> {
    PROCESSOR.read().await
}
