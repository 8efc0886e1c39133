//! Reads OFX 1 and 2, which Quicken calls QFX and QuickBooks QBO.

use chrono::NaiveDate;

use super::columns::is_balance_row;
use super::markup::{self, Step};
use super::{BankFile, BankLine, tidy};
use crate::files::Fault;
use crate::files::amount::{self, DecimalMark};
use crate::values::{Amount, Day};

#[derive(Default)]
struct Reader {
    statements: Vec<BankFile>,
    statement: Option<BankFile>,
    transaction: Option<Transaction>,
    /// Other balances, such as the available one, have elements with the same names.
    is_in_ledger_balance: bool,
    balance_day: Option<Day>,
    has_ended: bool,
}

#[derive(Default)]
struct Transaction {
    day: Option<Day>,
    amount: Option<Amount>,
    line: BankLine,
}

pub fn read(text: &str) -> Result<Vec<BankFile>, Fault> {
    let mut reader = Reader::default();
    markup::walk(text, |step| match step {
        Step::Open { name, .. } => reader.open(&name.to_ascii_uppercase()),
        Step::Value { name, text } => reader.value(&name.to_ascii_uppercase(), text),
        Step::Close { name } => reader.close(&name.to_ascii_uppercase()),
    })?;
    if !reader.has_ended || reader.statement.is_some() {
        return Err("The file is cut off. Download it again.".into());
    }
    Ok(reader.statements)
}

impl Reader {
    fn open(&mut self, name: &str) -> Result<(), Fault> {
        match name {
            "STMTRS" | "CCSTMTRS" => {
                self.close(name)?;
                self.statement = Some(BankFile::default());
            }
            "INVSTMTRS" => {
                return Err("this is a statement of investments, and not of a bank account or a card.".into());
            }
            "STMTTRN" => {
                self.end_transaction()?;
                self.transaction = Some(Transaction::default());
            }
            // This is a payment that is pending.
            "STMTTRNP" => self.statement.iter_mut().for_each(|statement| statement.skipped += 1),
            "LEDGERBAL" | "AVAILBAL" | "BALLIST" => self.is_in_ledger_balance = name == "LEDGERBAL",
            _ => {}
        }
        Ok(())
    }

    fn value(&mut self, name: &str, text: &str) -> Result<(), Fault> {
        let Some(statement) = &mut self.statement else { return Ok(()) };
        if let Some(Transaction { day, amount, line }) = &mut self.transaction {
            match name {
                "DTPOSTED" => *day = Some(read_day(text).ok_or_else(|| format!("{name} \"{text:.60}\" is no date."))?),
                "TRNAMT" => *amount = Some(read_amount(name, text)?),
                "FITID" => line.reference = text.into(),
                "CHECKNUM" | "REFNUM" if line.payment_reference.is_empty() && text.contains(|digit| digit != '0') => {
                    line.payment_reference = text.into();
                }
                "NAME" | "MEMO" if line.description.trim() != text => line.description.extend([" ", text]),
                "CORRECTACTION" => return Err("the file corrects an earlier one. Download the period whole.".into()),
                _ => {}
            }
            return Ok(());
        }
        match name {
            "CURDEF" => statement.currency = Some(text.into()),
            "ACCTID" => statement.bank_account = Some(tidy(text)),
            "DTEND" => statement.end = read_day(text),
            "BALAMT" if self.is_in_ledger_balance => statement.closing = Some(read_amount(name, text)?),
            "DTASOF" if self.is_in_ledger_balance => self.balance_day = read_day(text),
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, name: &str) -> Result<(), Fault> {
        match name {
            "STMTTRN" | "BANKTRANLIST" => self.end_transaction()?,
            "LEDGERBAL" => self.is_in_ledger_balance = false,
            "STMTRS" | "CCSTMTRS" => {
                self.end_transaction()?;
                self.end_statement();
            }
            "OFX" => self.has_ended = true,
            _ => {}
        }
        Ok(())
    }

    fn end_transaction(&mut self) -> Result<(), Fault> {
        let Some(Transaction { day, amount, line }) = self.transaction.take() else { return Ok(()) };
        let (day, amount) = day.zip(amount).ok_or("a transaction lacks DTPOSTED or TRNAMT.")?;
        let statement = self.statement.as_mut().ok_or("a transaction is outside any statement.")?;
        // Some banks list each day's balance as if it were a transaction.
        if is_balance_row(&line.description) {
            statement.skipped += 1;
            return Ok(());
        }
        statement.push(BankLine { day, amount, ..line })
    }

    /// Many banks give the balance of the day of the download. It is the closing balance only if the file has every
    /// line up to that day, and none after it.
    fn end_statement(&mut self) {
        let Some(mut statement) = self.statement.take() else { return };
        let balance_day = self.balance_day.take();
        let last_line_day = statement.lines.iter().map(|line| line.day).max();
        statement.end = statement.end.max(last_line_day).or(balance_day);
        if balance_day.is_none() || balance_day < last_line_day || balance_day > statement.end {
            statement.closing = None;
        }
        self.statements.push(statement);
    }
}

/// The bank's own day, as in `20250331120000[-3:BRT]`. Its time of day is usually a filler.
fn read_day(text: &str) -> Option<Day> {
    NaiveDate::parse_from_str(text.get(..8)?, "%Y%m%d").ok()?.to_string().parse().ok()
}

/// OFX allows either decimal mark and no groups of digits, though some banks group them all the same. Some write zero
/// as the mark alone.
fn read_amount(name: &str, text: &str) -> Result<Amount, Fault> {
    if matches!(text, "." | ",") {
        return Ok(Amount::ZERO);
    }
    let mark = if text.rfind(',') > text.rfind('.') { DecimalMark::Comma } else { DecimalMark::Point };
    amount::read(text, "", Some(mark)).map_err(|_| format!("{name} \"{text:.60}\" is not an amount."))
}
