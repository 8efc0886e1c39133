//! Reads a statement that is a table: with signed amounts, with amounts and their sides, or with debits and credits.

use super::columns::{COLUMNS, DAY_COLUMNS, is_balance_row, is_booked, is_debit, looks_like_date};
use super::running_balance::{self, Step};
use super::{BankFile, BankLine, LINES_MAX, Reading, too_many_lines};
use crate::files::options::skip_flag;
use crate::files::sheet::column::{METADATA, looks_like_amount};
use crate::files::sheet::{Row, Sheet};
use crate::files::{Fault, amount, date};
use crate::values::{Amount, Day, WrittenTime};

/// Reading stops after this many faults, since one missing flag can cause one on every line.
const FAULTS_MAX: usize = 3;

pub fn read(bytes: &[u8], reading: &Reading) -> Result<BankFile, Vec<Fault>> {
    let sheet = Sheet::new(bytes, COLUMNS, reading.sheet)?;
    let reader = RowReader::new(&sheet, reading).map_err(|fault| vec![fault])?;
    let mut file = BankFile::default();
    let mut steps = Vec::new();
    let mut faults = Vec::new();
    for (line_number, row) in sheet.rows() {
        if steps.len() > 2 * LINES_MAX {
            return Err(vec![too_many_lines()]);
        }
        match row.and_then(|row| reader.read(&row, line_number, &mut file)) {
            Ok(step) => steps.extend(step),
            Err(fault) => faults.push(format!("line {line_number}: {fault}")),
        }
        if faults.len() == FAULTS_MAX {
            break;
        }
    }
    if !faults.is_empty() {
        return Err(faults);
    }
    file.end = steps.iter().filter_map(|step| step.day).max();
    file.opening = running_balance::opening_balance(steps).map_err(|fault| vec![fault])?;
    file.complete_balances().map_err(|fault| vec![fault])?;
    Ok(file)
}

struct RowReader<'a> {
    reading: &'a Reading<'a>,
    day_column: &'static str,
    /// Some banks write every debit with a minus. Where the others write one, it is a debit that was taken back.
    are_debits_negative: bool,
}

impl<'a> RowReader<'a> {
    fn new(sheet: &Sheet, reading: &'a Reading) -> Result<Self, Fault> {
        let has = |column| sheet.mapping.fields.contains_key(column);
        if has("amount") && (has("debit") || has("credit")) {
            return Err("The file has both `amount` and `debit` or `credit`. Leave one out with --ignore.".into());
        }
        if sheet.mapping.fields.keys().any(|name| name.starts_with(METADATA)) {
            return Err("A bank's line has no metadata. Leave that column out with --ignore.".into());
        }
        let day_column = DAY_COLUMNS.into_iter().find(|column| has(column)).expect("the sheet has checked this");
        let mut reader = Self { reading, day_column, are_debits_negative: false };
        if has("debit") {
            let rows = sheet.rows().filter_map(|(_, row)| row.ok());
            let mut debits = rows.filter_map(|row| reader.money(&row, "debit").ok()?);
            reader.are_debits_negative = debits.all(|debit| debit <= Amount::ZERO);
        }
        Ok(reader)
    }

    /// Adds the row's lines to the file. Returns what it does to the balance, unless it is a note or was not booked.
    fn read(&self, row: &Row, line_number: usize, file: &mut BankFile) -> Result<Option<Step>, Fault> {
        if self.is_note(row) || !self.is_booked(row)? {
            file.skipped += 1;
            return Ok(None);
        }
        let amount = self.amount(row)?;
        let balance = self.money(row, "balance")?;
        let names_a_balance = ["description", self.day_column].iter().any(|column| is_balance_row(row.text(column)));
        let Some(amount) = amount.filter(|_| !names_a_balance) else {
            file.skipped += 1;
            let day = self.day(row).ok().flatten();
            return Ok(Some(Step { line_number, day, amount: Amount::ZERO, balance: balance.or(amount) }));
        };
        let day = self.day(row)?.ok_or_else(|| format!("it has no date. {}", skip_advice(row)))?;
        let line = BankLine {
            day,
            amount,
            reference: row.text("reference").into(),
            payment_reference: row.text("payment reference").into(),
            description: row.text("description").into(),
        };
        let fee = self.money(row, "separate fee")?.unwrap_or_default().abs();
        if fee > Amount::ZERO {
            let description = format!("Fee: {}", line.description);
            file.push(BankLine { day, amount: -fee, description, ..BankLine::default() })?;
        }
        file.push(line)?;
        let amount = amount.checked_sub(fee).ok_or("its amount is too large.")?;
        Ok(Some(Step { line_number, day: Some(day), amount, balance }))
    }

    /// A row without any figure is a note, unless it has a date and a word where a figure should be.
    fn is_note(&self, row: &Row) -> bool {
        let mut cells = ["amount", "debit", "credit", "balance"].into_iter().filter_map(|column| row.non_empty(column));
        let is_dated = || looks_like_date(row.text(self.day_column));
        !cells.clone().any(looks_like_amount) && (cells.next().is_none() || !is_dated())
    }

    fn is_booked(&self, row: &Row) -> Result<bool, Fault> {
        let asset = self.reading.asset;
        if let Some(currency) = row.non_empty("currency").filter(|currency| !amount::is_symbol_of(currency, asset)) {
            let advice = format!("is not the account's {asset}. To leave such rows out, say {}", skip_flag(currency));
            return Err(row.fault("currency", advice));
        }
        is_booked(row.text("status")).ok_or_else(|| {
            let flag = skip_flag(row.text("status"));
            row.fault("status", format!("is not known. Leave such rows out with {flag}, or the column with --ignore"))
        })
    }

    fn day(&self, row: &Row) -> Result<Option<Day>, Fault> {
        let Some(text) = row.non_empty(self.day_column) else { return Ok(None) };
        match date::read(text, self.reading.sheet.date_order) {
            Ok(WrittenTime::Day(day)) => Ok(Some(day)),
            Ok(WrittenTime::Local(local)) => Ok(Some(Day(local.date()))),
            Ok(WrittenTime::Exact(time)) => Ok(Some(self.reading.calendar.day_of(time))),
            Err(problem @ date::ParseError::Malformed) => {
                Err(format!("{} {}", row.fault(self.day_column, problem), skip_advice(row)))
            }
            Err(problem) => Err(row.fault(self.day_column, problem)),
        }
    }

    /// Money that comes in is positive. `None` if the row has no amount.
    fn amount(&self, row: &Row) -> Result<Option<Amount>, Fault> {
        let debit = self.money(row, "debit")?.map(|debit| if self.are_debits_negative { debit } else { -debit });
        let parts =
            Vec::from_iter([self.money(row, "amount")?, self.money(row, "credit")?, debit].into_iter().flatten());
        if parts.is_empty() {
            return Ok(None);
        }
        let amount = Amount::checked_sum(parts).ok_or("its amount is too large.")?;
        match row.get("side").filter(|_| !is_balance_row(row.text("description"))).map(is_debit) {
            None => Ok(Some(amount)),
            Some(Some(true)) => Ok(Some(-amount.abs())),
            Some(Some(false)) if amount >= Amount::ZERO => Ok(Some(amount)),
            Some(Some(false)) => Err(row.fault("side", "contradicts the amount's sign. Leave it out with --ignore")),
            Some(None) => Err(row.fault("side", "is neither debit nor credit. Leave the column out with --ignore")),
        }
    }

    /// Reads a figure that may end in its side, as in `1.234,56 D`. A dash alone stands for none.
    fn money(&self, row: &Row, column: &str) -> Result<Option<Amount>, Fault> {
        let Some(text) = row.non_empty(column).filter(|text| !matches!(*text, "-" | "–" | "--")) else {
            return Ok(None);
        };
        let read = |text| amount::read(text, self.reading.asset, self.reading.sheet.decimal_mark);
        let digits = text.trim_end_matches(char::is_alphabetic);
        let figure = match is_debit(&text[digits.len()..]) {
            Some(true) => read(digits).map(|figure| -figure.abs()),
            Some(false) => read(digits).map(Amount::abs),
            None => read(text),
        };
        figure.map(Some).map_err(|problem| match problem {
            amount::ParseError::Malformed => format!("{} {}", row.fault(column, problem), skip_advice(row)),
            _ => row.fault(column, problem),
        })
    }
}

fn skip_advice(row: &Row) -> String {
    format!("If it is a total or a note, leave it out with {}.", row.skip_flag())
}
