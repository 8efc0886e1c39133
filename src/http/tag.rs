//! The tags that group operations in the OpenAPI document.

use poem_openapi::Tags;

/// An operation's tag decides who may call it. See [`guard`](super::guard).
#[derive(Tags)]
pub enum Tag {
    Organizations,
    Ledgers,
    Assets,
    AssetRates,
    Portfolios,
    Segments,
    AccountTypes,
    Accounts,
    Balances,
    OperationRoutes,
    TransactionRoutes,
    Transactions,
    Operations,
    Periods,
    Reports,
    Reconciliation,
    Events,
    Webhooks,
    Settings,
    Login,
    Admin,
    Probes,
}
