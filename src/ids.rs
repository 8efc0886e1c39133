//! The ids that modules pass to each other.

use uuid::Uuid;

/// The tenant that the first migration creates. Unless there are many, it is the only one served.
pub const DEFAULT_TENANT: &str = "default";

#[derive(Clone, Copy)]
pub struct LedgerIds {
    pub organization_id: Uuid,
    pub ledger_id: Uuid,
}
