//! Serving tenants: the databases that are open, and the way from an admitted request to its own data.

mod copies;
mod exchanges;
mod platform;
mod redis_claim;
mod scope;
mod serving;

pub use platform::{Platform, Policy};
pub use scope::{InLedger, InOrganization, Tenant};
pub use serving::Services;
