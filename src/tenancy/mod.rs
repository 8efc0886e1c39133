//! Tenants: who they are, where their data is, and how much they may ask.

mod claim;
mod copies;
mod directory;
mod exchanges;
mod platform;
mod quota;
pub mod registry;
mod scope;
mod secrets;
mod shard;

pub use directory::Directory;
pub use platform::{Platform, Policy};
pub use quota::{Allowance, Permit};
pub use scope::{InLedger, InOrganization, LedgerIds, Tenant};
pub use secrets::Secrets;
pub use shard::Wiring;

/// The tenant that the first migration creates. Unless there are many, it is the only one served.
pub const DEFAULT_TENANT: &str = "default";
