//! Serving tenants: the databases that are open, and the way from an admitted request to its own data.

mod claim;
mod copies;
mod exchanges;
mod platform;
mod scope;
mod shard;

pub use platform::{Platform, Policy};
pub use scope::{InLedger, InOrganization, Tenant};
pub use shard::Wiring;
