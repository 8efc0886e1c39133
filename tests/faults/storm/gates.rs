//! What the clients know of the rules that can forbid a posting.
//!
//! A rule holds from the acknowledgement of its change until the next change is sent. In between, it is unknown.

use std::collections::HashMap;
use std::time::Instant;

use chrono::DateTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gate {
    Sending(usize),
    Receiving(usize),
    Period(u32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Open,
    Changing,
    Shut,
}

#[derive(Default)]
pub struct Gates {
    changes: HashMap<Gate, (State, Instant)>,
    /// Periods are closed in order, from 0.
    pub first_open_period: u32,
}

impl Gates {
    pub fn set(&mut self, gates: &[Gate], state: State) {
        self.changes.extend(gates.iter().map(|&gate| (gate, (state, Instant::now()))));
    }

    /// Whether a gate has been in a state for certain, from `since` until now.
    pub fn has_stayed(&self, gate: Gate, state: State, since: Instant) -> bool {
        self.changes.get(&gate).map_or(state == State::Open, |&(current, at)| current == state && at <= since)
    }
}

/// The last moment of a period. Each lasts a second, so that the longest storm has enough of them.
pub fn date(period: u32) -> String {
    DateTime::from_timestamp(1_600_000_000 + i64::from(period), 0).expect("a date").to_rfc3339()
}
