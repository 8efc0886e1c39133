//! Reads camt.053, the statement of ISO 20022, in any of its versions.

use super::markup::{self, Step};
use super::{BankFile, BankLine, tidy};
use crate::files::Fault;
use crate::values::{Amount, Day};

const DEPTH_MAX: usize = 64;
/// This stands for no end-to-end id.
const NOT_PROVIDED: &str = "NOTPROVIDED";

#[derive(Default)]
struct Reader {
    /// The names of the open elements, each after a slash.
    path: String,
    depth: usize,
    /// The length of the path of the statement that is open.
    statement_path_length: Option<usize>,
    statements: Vec<BankFile>,
    statement: BankFile,
    item: Item,
}

/// A balance or an entry.
#[derive(Default)]
struct Item {
    /// The type of a balance, or the status of an entry.
    code: String,
    amount: Option<Amount>,
    is_debit: Option<bool>,
    day: Option<Day>,
    value_day: Option<Day>,
    /// An entry has several of these if the bank has booked a batch as one.
    payments: usize,
    line: BankLine,
}

pub fn read(text: &str) -> Result<Vec<BankFile>, Fault> {
    let mut reader = Reader::default();
    markup::walk(text, |step| match step {
        Step::Open { name, currency } => reader.open(name, currency),
        Step::Value { text, .. } => reader.value(text),
        Step::Close { name } => reader.close(name),
    })?;
    if reader.depth > 0 {
        return Err("The file is cut off. Download it again.".into());
    }
    if reader.statements.is_empty() {
        return Err("This is markup, but neither OFX nor a camt.053 statement. Download one of those, or CSV.".into());
    }
    Ok(reader.statements)
}

/// The part of a path that is below a statement. It is empty for the statement itself.
fn within_statement(path: &str, statement_path_length: Option<usize>) -> Option<&str> {
    path.get(statement_path_length?..)
}

impl Reader {
    fn open(&mut self, name: &str, currency: Option<&str>) -> Result<(), Fault> {
        self.path.extend(["/", name]);
        self.depth += 1;
        if self.depth > DEPTH_MAX || self.path.len() > DEPTH_MAX * 64 {
            return Err("this is neither OFX nor a camt.053 statement: its elements are nested too deeply.".into());
        }
        if self.statement_path_length.is_none() && self.path.ends_with("/BkToCstmrStmt/Stmt") {
            self.statement_path_length = Some(self.path.len());
        }
        match (within_statement(&self.path, self.statement_path_length), currency) {
            (Some("/Bal" | "/Ntry"), _) => self.item = Item::default(),
            (Some("/Ntry/NtryDtls/TxDtls"), _) => self.item.payments += 1,
            (Some("/Bal/Amt" | "/Ntry/Amt"), Some(currency)) => {
                let own = self.statement.currency.get_or_insert_with(|| currency.into());
                if own != currency {
                    return Err(format!("an amount is in {currency:.20}, and its statement in {own:.20}."));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn value(&mut self, text: &str) -> Result<(), Fault> {
        let Some(path) = within_statement(&self.path, self.statement_path_length) else { return Ok(()) };
        let malformed = || format!("{} \"{text:.60}\" cannot be read.", path.trim_start_matches('/'));
        // A time or an offset may follow the bank's own day.
        let day = || text.get(..10).and_then(|day| day.parse().ok()).map(Some).ok_or_else(malformed);
        let Self { statement, item, .. } = self;
        match path {
            "/Acct/Id/IBAN" | "/Acct/Id/Othr/Id" => statement.bank_account = Some(tidy(text)),
            "/Acct/Ccy" => statement.currency = Some(text.into()),
            "/Bal/Tp/CdOrPrtry/Cd" | "/Ntry/Sts" | "/Ntry/Sts/Cd" => item.code = text.into(),
            "/Bal/Amt" | "/Ntry/Amt" => item.amount = Some(text.parse().map_err(|_| malformed())?),
            "/Bal/CdtDbtInd" | "/Ntry/CdtDbtInd" if matches!(text, "DBIT" | "CRDT") => {
                item.is_debit = Some(text == "DBIT")
            }
            "/Bal/Dt/Dt" | "/Bal/Dt/DtTm" | "/Ntry/BookgDt/Dt" | "/Ntry/BookgDt/DtTm" => item.day = day()?,
            "/Ntry/ValDt/Dt" | "/Ntry/ValDt/DtTm" => item.value_day = day()?,
            // The first of these comes first, and the second is the better one.
            "/Ntry/NtryRef" | "/Ntry/AcctSvcrRef" => item.line.reference = text.into(),
            "/Ntry/AddtlNtryInf" => item.line.description.extend([" ", text]),
            _ => item.add_detail(path.strip_prefix("/Ntry/NtryDtls/TxDtls/").unwrap_or_default(), text),
        }
        Ok(())
    }

    fn close(&mut self, name: &str) -> Result<(), Fault> {
        match within_statement(&self.path, self.statement_path_length) {
            Some("") => {
                self.statements.push(std::mem::take(&mut self.statement));
                self.statement_path_length = None;
            }
            Some("/Bal") => self.end_balance()?,
            Some("/Ntry") => self.end_entry()?,
            _ => {}
        }
        let parent = self.path.strip_suffix(name).and_then(|path| path.strip_suffix('/'));
        let parent = parent.ok_or_else(|| format!("the file is damaged: </{name:.60}> closes no open element."))?;
        self.path.truncate(parent.len());
        self.depth -= 1;
        Ok(())
    }

    /// Only booked balances count. That of the previous closing may stand in for the opening.
    fn end_balance(&mut self) -> Result<(), Fault> {
        let Self { statement, item, .. } = self;
        match item.code.as_str() {
            "OPBD" => statement.opening = Some(item.signed_amount()?),
            "PRCD" if statement.opening.is_none() => statement.opening = Some(item.signed_amount()?),
            "CLBD" => (statement.closing, statement.end) = (Some(item.signed_amount()?), item.day),
            _ => {}
        }
        Ok(())
    }

    fn end_entry(&mut self) -> Result<(), Fault> {
        let mut item = std::mem::take(&mut self.item);
        if !matches!(item.code.as_str(), "BOOK" | "") {
            self.statement.skipped += 1;
            return Ok(());
        }
        if item.payments > 1 {
            item.line.payment_reference.clear();
        }
        let day = item.day.or(item.value_day).ok_or("an entry has no date.")?;
        self.statement.push(BankLine { day, amount: item.signed_amount()?, ..item.line })
    }
}

impl Item {
    /// `path` is below the details of one payment.
    fn add_detail(&mut self, path: &str, text: &str) {
        let other_party = if self.is_debit == Some(true) { "RltdPties/Cdtr/" } else { "RltdPties/Dbtr/" };
        let is_reference = matches!(path, "Refs/EndToEndId" | "Refs/ChqNb" | "RmtInf/Strd/CdtrRefInf/Ref");
        let is_remark = matches!(path, "RmtInf/Ustrd" | "AddtlTxInf");
        if is_reference && text == NOT_PROVIDED {
            return;
        }
        if is_reference && self.line.payment_reference.is_empty() {
            self.line.payment_reference = text.into();
        } else if is_reference || is_remark || matches!(path.strip_prefix(other_party), Some("Nm" | "Pty/Nm")) {
            self.line.description.extend([" ", text]);
        }
    }

    fn signed_amount(&self) -> Result<Amount, Fault> {
        let (amount, is_debit) = self.amount.zip(self.is_debit).ok_or("an amount or its CdtDbtInd is missing.")?;
        Ok(if is_debit { -amount } else { amount })
    }
}
