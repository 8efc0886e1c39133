//! The accounting of reports. Each report is made as of one head of the journal, which includes every posting that was
//! acknowledged before the report was asked for. `api/reports` reads the requests and writes the responses.

pub mod statement;
pub mod statement_line;
pub mod trial_balance;
