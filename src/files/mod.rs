//! Reads files as spreadsheets and banks save them, for the import and for reconciliation. It does no I/O.

pub mod amount;
pub mod bank;
pub mod date;
pub mod options;
pub mod sheet;
mod text;

/// A message that tells the user what is wrong with a file or a line, and how to put it right.
pub type Fault = String;
