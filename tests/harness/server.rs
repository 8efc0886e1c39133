//! Installations of Partida, and the processes that serve them.

mod installation;
mod process;

pub(crate) use installation::unique_name;
pub use installation::{EVENT_EXCHANGES, Installation, Shape};
pub use process::{Outcome, Server, binary, finish};

/// A variable by which `tests/run` names the binary or a service.
fn from_test_runner(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set: run the tests with tests/run"))
}
