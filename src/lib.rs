//! Partida, a double-entry ledger service. `docs/architecture.md` follows a posting through these modules.

mod api;
mod archive;
mod auth;
mod broker;
pub mod cli;
mod client;
mod console;
mod entities;
mod erased;
mod error;
mod files;
mod http;
mod ids;
mod import;
mod journal;
#[cfg(test)]
mod layers;
mod memory;
mod outbox;
mod posting;
mod protocol;
mod reconciliation;
mod registry;
mod reports;
mod retry;
mod settings;
#[cfg(test)]
mod simulator;
mod store;
mod telemetry;
mod tenancy;
mod terminal;
#[cfg(test)]
mod testing;
mod upkeep;
mod values;
mod verify;
mod views;
