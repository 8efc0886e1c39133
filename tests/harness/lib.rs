//! Runs the `partida` binary on real services and talks to it as a user would.

pub mod client;
pub mod manual;
pub mod proxy;
pub mod receiver;
pub mod server;
pub mod services;
pub mod tap;
