//! Holds an account's books against its bank's statements.
//!
//! A statement's **lines** are stored, and put into **matches** with the account's operations. The two sides of a match
//! add up to the same. What is in no match is **open**, and explains why the bank and the ledger differ.
//!
//! `matching` and `overlap` decide without any I/O. Amounts have the bank's sign here: money that comes in is positive.

pub mod lines;
pub mod matches;
mod matching;
pub mod missing;
pub mod operations;
pub mod options;
mod overlap;
pub mod report;
pub mod statements;
pub mod upload;

use crate::error::Result;
use crate::ids::AccountId;
use crate::reports::statement::balance_at;
use crate::store::tables::balance;
use crate::tenancy::InLedger;
use crate::values::Calendar;

/// A line and its operation are looked for at most this many days apart, unless a person matches them.
const REACH_DAYS: i32 = 90;

/// The balance that stands for one account at a bank.
pub struct BankAccount {
    pub ledger: InLedger,
    balance: balance::Model,
    calendar: Calendar,
}

impl BankAccount {
    pub async fn open(ledger: InLedger, account_id: AccountId, balance_key: Option<&str>) -> Result<Self> {
        let balance = balance_at(&ledger, account_id, balance_key, None).await?;
        Ok(Self { calendar: ledger.calendar().await?, ledger, balance })
    }
}

/// Call this before decoding a page. A read that waits for the same connection then keeps the database busy meanwhile.
async fn let_other_reads_start() {
    tokio::task::yield_now().await;
}
