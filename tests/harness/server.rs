//! Installations of Partida, and the processes that serve them.

mod installation;
mod process;

pub(crate) use installation::unique_name;
pub use installation::{EVENT_EXCHANGES, Installation, Shape};
pub use process::{Outcome, Server, binary, finish};
