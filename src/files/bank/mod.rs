//! Reads a bank's statement: a table in CSV or XLSX, OFX 1 or 2, or camt.053.

mod camt;
mod columns;
mod markup;
mod ofx;
mod running_balance;
mod table;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use chrono::Datelike;
use clap::Args;
use serde::{Deserialize, Serialize};

use super::Fault;
use super::options::SheetOptions;
use super::sheet::workbook;
use crate::values::{Amount, Calendar, Day, Total};

const LINES_MAX: usize = 250_000;
const YEARS: RangeInclusive<i32> = 1900..=9999;
/// Longer texts are cut. They only help to match lines and to recognize them.
const TEXT_CHARACTERS_MAX: usize = 500;

#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BankOptions {
    /// The file has money that goes out as positive, as some card statements do
    #[arg(long)]
    pub negate: bool,
    /// The bank's number of the account to read, if the file has several
    #[arg(long, value_name = "NUMBER")]
    pub bank_account: Option<String>,
    /// The bank's balance before the file's first line, if the file does not say
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    pub opening_balance: Option<Amount>,
    /// The bank's balance after the file's last line, if the file does not say
    #[arg(long, value_name = "AMOUNT", allow_negative_numbers = true)]
    pub closing_balance: Option<Amount>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BankLine {
    pub day: Day,
    /// Money that comes in is positive.
    pub amount: Amount,
    /// The bank's own name for the line.
    pub reference: String,
    /// What the payer called the payment, such as a cheque's number or an end-to-end id.
    pub payment_reference: String,
    pub description: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct BankFile {
    /// In the order of their days.
    pub lines: Vec<BankLine>,
    /// Once the file has been read, either both balances are known or neither is.
    pub opening: Option<Amount>,
    pub closing: Option<Amount>,
    /// The last day that the file says it covers.
    pub end: Option<Day>,
    pub bank_account: Option<String>,
    currency: Option<String>,
    /// Rows and entries that are not lines: balances, notes, and payments that the bank has not booked.
    pub skipped: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Table,
    Ofx,
    Camt,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Self {
        if workbook::is_workbook(bytes) {
            return Self::Table;
        }
        let start = markup::start_of(bytes);
        if start.contains("<OFX") || start.starts_with("OFXHEADER") {
            Self::Ofx
        } else if start.starts_with('<') {
            Self::Camt
        } else {
            Self::Table
        }
    }
}

/// What a file is read with.
pub struct Reading<'a> {
    /// The asset of the ledger's account.
    pub asset: &'a str,
    pub calendar: &'a Calendar,
    pub sheet: &'a SheetOptions,
    pub bank: &'a BankOptions,
}

impl Reading<'_> {
    pub fn read(&self, bytes: &[u8]) -> Result<BankFile, Vec<Fault>> {
        let statements = match Format::of(bytes) {
            Format::Table => Ok(vec![table::read(bytes, self)?]),
            Format::Ofx => self.markup(bytes).and_then(|text| ofx::read(&text)),
            Format::Camt => self.markup(bytes).and_then(|text| camt::read(&text)),
        };
        statements.and_then(|statements| self.finish(statements)).map_err(|fault| vec![fault])
    }

    fn markup<'b>(&self, bytes: &'b [u8]) -> Result<Cow<'b, str>, Fault> {
        if (SheetOptions { encoding: None, ..self.sheet.clone() }) != SheetOptions::default() {
            return Err("This file is OFX or XML. Of the flags for tables, only --encoding goes with it.".into());
        }
        markup::decode(bytes, self.sheet.encoding)
    }

    fn finish(&self, statements: Vec<BankFile>) -> Result<BankFile, Fault> {
        let mut file = BankFile::joined(self.of_one_account(statements)?)?;
        if let Some(currency) = file.currency.as_ref().filter(|currency| !currency.eq_ignore_ascii_case(self.asset)) {
            return Err(format!("The statement is in {currency:.20}, and the account holds {}.", self.asset));
        }
        file.opening = self.bank.opening_balance.or(file.opening);
        file.closing = self.bank.closing_balance.or(file.closing);
        file.check_sum()?;
        file.complete_balances()?;
        file.skipped += file.lines.extract_if(.., |line| line.amount == Amount::ZERO).count();
        file.lines.sort_by_key(|line| line.day);
        file.end = file.end.max(file.lines.last().map(|line| line.day));
        match file.days().ok_or("The file has no lines.")?.into_iter().find(|day| !YEARS.contains(&day.0.year())) {
            Some(day) => Err(format!("The file has the date {day}, which cannot be right.")),
            None => Ok(file),
        }
    }

    fn of_one_account(&self, mut statements: Vec<BankFile>) -> Result<Vec<BankFile>, Fault> {
        let numbers = BTreeSet::from_iter(statements.iter().filter_map(|statement| statement.bank_account.clone()));
        let wanted = self.bank.bank_account.as_ref();
        if wanted.map_or(numbers.len() > 1, |wanted| !numbers.is_empty() && !numbers.contains(wanted)) {
            return Err(format!(
                "The file is of the bank's account {:.300}{}. Say which to read with --bank-account NUMBER.",
                Vec::from_iter(numbers).join(" and "),
                wanted.map(|wanted| format!(", and not of {wanted}")).unwrap_or_default(),
            ));
        }
        statements
            .retain(|statement| wanted.zip(statement.bank_account.as_ref()).is_none_or(|(one, other)| one == other));
        if self.bank.negate {
            for statement in &mut statements {
                statement.negate();
            }
        }
        Ok(statements)
    }
}

/// Makes one line of a text, of limited length and without control characters.
fn tidy(text: &str) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    let line = Vec::from_iter(words.filter(|word| !word.is_empty()).take(TEXT_CHARACTERS_MAX)).join(" ");
    if line.len() > TEXT_CHARACTERS_MAX { format!("{line:.TEXT_CHARACTERS_MAX$}") } else { line }
}

fn too_many_lines() -> Fault {
    format!("A statement may have {LINES_MAX} lines. Download a shorter period.")
}

impl BankFile {
    /// The first and the last day that it covers.
    pub fn days(&self) -> Option<[Day; 2]> {
        self.end.map(|end| [self.lines.first().map_or(end, |line| line.day), end])
    }

    fn push(&mut self, mut line: BankLine) -> Result<(), Fault> {
        if self.lines.len() == LINES_MAX {
            return Err(too_many_lines());
        }
        for text in [&mut line.reference, &mut line.payment_reference, &mut line.description] {
            *text = tidy(text);
        }
        self.lines.push(line);
        Ok(())
    }

    /// Makes one statement of several that follow each other, such as one for each day.
    fn joined(mut statements: Vec<Self>) -> Result<Self, Fault> {
        statements.sort_by_key(|statement| statement.end);
        statements.iter().try_for_each(Self::check_sum)?;
        let mut statements = statements.into_iter();
        let mut joined = statements.next().ok_or("The file has no statement of a bank account or a card.")?;
        for next in statements {
            if joined.currency.as_ref().zip(next.currency.as_ref()).is_some_and(|(one, other)| one != other) {
                return Err("The file has statements in several currencies. Download each by itself.".into());
            }
            if joined.lines.len() + next.lines.len() > LINES_MAX {
                return Err(too_many_lines());
            }
            joined.lines.extend(next.lines);
            joined.skipped += next.skipped;
            joined = Self { closing: next.closing, end: next.end, ..joined };
        }
        joined.check_sum().and(Ok(joined))
    }

    fn negate(&mut self) {
        let balances = self.opening.iter_mut().chain(&mut self.closing);
        for amount in self.lines.iter_mut().map(|line| &mut line.amount).chain(balances) {
            *amount = -*amount;
        }
    }

    fn check_sum(&self) -> Result<(), Fault> {
        let Some((opening, closing)) = self.opening.zip(self.closing) else { return Ok(()) };
        let sum: Total = self.lines.iter().map(|line| line.amount).sum();
        if sum.clone() + opening != closing.into() {
            return Err(format!(
                "The lines do not add up to the closing balance. The opening balance of {opening} and lines of {sum} \
                 make {}, and not {closing}. Download the statement again, whole.",
                sum.clone() + opening
            ));
        }
        Ok(())
    }

    fn complete_balances(&mut self) -> Result<(), Fault> {
        let too_large = "The lines add up to more than any balance can be.";
        let sum = Amount::checked_sum(self.lines.iter().map(|line| line.amount)).ok_or(too_large)?;
        match (self.opening, self.closing) {
            (Some(opening), None) => self.closing = Some(opening.checked_add(sum).ok_or(too_large)?),
            (None, Some(closing)) => self.opening = Some(closing.checked_sub(sum).ok_or(too_large)?),
            _ => {}
        }
        Ok(())
    }
}
