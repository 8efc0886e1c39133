//! The rules of `docs/protocol.md`, by name. The code that keeps a rule asks [`Rule::is_kept`], so a search for the
//! rule finds that code. A server keeps them all. Only the simulator takes one out, to show that it is needed.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Prefix,
    ReplayWaits,
    Reads,
    Fence,
    Incarnation,
    Drain,
    Unacked,
    Marker,
    Barrier,
}

#[cfg(test)]
thread_local! {
    pub static TAKEN_OUT: std::cell::Cell<Option<Rule>> = const { std::cell::Cell::new(None) };
}

impl Rule {
    pub fn is_kept(self) -> bool {
        cfg_select! {
            test => TAKEN_OUT.get() != Some(self),
            _ => true,
        }
    }
}
