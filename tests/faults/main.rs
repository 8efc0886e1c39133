//! What Partida promises when its services and replicas fail.
//!
//! `storm` sends random faults at busy replicas and checks what the clients saw. The other modules each arrange one
//! exact failure.

mod broker;
mod recovery;
mod rig;
mod rules;
mod storm;
mod topologies;

use tokio::sync::{Mutex, MutexGuard};

/// Tests take turns: one that starved another of processor time would be a fault that nobody scheduled.
async fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    TURN.lock().await
}
