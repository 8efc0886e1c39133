//! The money rules. Nothing here does I/O or reads a clock: the books, the time and the id are arguments.
//!
//! An [`Action`] is what a client asks for. [`decide`] turns it into a [`Posting`], the append-only fact that
//! the journal keeps, or into a refusal. A [`Transaction`] is what clients see: a posting and those about it.

mod action;
mod audit;
mod balance;
mod entry;
mod follow_up;
mod operate;
mod precision;
mod record;
mod refusal;
mod route;
mod rules;
mod settings;
mod stamp;
#[cfg(test)]
pub mod tests;
mod transaction;

pub use action::{Action, Conditions, LegRequest, Portion, Transfer};
pub use audit::audit;
pub use balance::{
    AccountState, Address, Balance, BalanceIdentity, BalanceNumber, DEFAULT_KEY, Direction, EXTERNAL, MIRROR_KEY,
    Overdraft, Position,
};
pub use entry::{Entry, Hash, Head, Undecodable, decode, encode};
pub use precision::{CURRENCY, Precision};
pub use record::{Extra, KeyClaim, Kind, Labels, Leg, Message, Operation, OperationType, Posting};
pub use refusal::Refusal;
pub use route::{AccountRule, AccountingEntries, AccountingEntry, LegRoute, RouteType, Rubric, route_id};
pub use rules::{Books, decide};
pub use settings::{Accounting, LedgerRules, LedgerSettings};
pub use stamp::{Stamp, ids_at};
pub use transaction::{Status, Transaction};
