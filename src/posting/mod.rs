//! The money rules. Nothing here does I/O or reads a clock: the books, the time and the id are arguments.
//!
//! An [`Action`] is what a client asks for. [`decide`] turns it into a [`Posting`], the append-only fact that
//! the journal keeps, or into a refusal. A [`Transaction`] is what clients see: a posting and those about it.

mod action;
mod balance;
mod record;
mod rules;
mod stamp;
#[cfg(test)]
pub mod tests;
mod transaction;

pub use action::{Action, Portion, Transfer};
pub use balance::{Address, Balance, BalanceNumber, DEFAULT_KEY, Direction, Identity, Position};
pub use record::{Claim, Kind, Labels, Leg, Operation, OperationType, Posting};
pub use rules::{Books, audit, decide};
pub use stamp::{Stamp, last_operation_id, posting_id_of};
pub use transaction::{Status, Transaction};
