//! The accounting of reports. Each is of one head of the journal, which has every posting that was acknowledged before
//! the report was asked for. How a report is asked for and sent is in the API.

pub mod statement;
pub mod statement_line;
pub mod trial_balance;
