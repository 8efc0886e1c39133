//! Transactions and operations as clients see them, in answers and in events.

pub mod operation;
pub mod transaction;

pub use operation::OperationView;
pub use transaction::{Recording, TransactionView};
