//! Takes a bank's file: reads it, stores its new lines, and matches what is open.
//!
//! All is decided before anything is written, so that the database is not kept waiting. The write then checks that
//! nobody else has changed the account's statements or matches meanwhile.

use poem_openapi::Object;
use poem_openapi::types::ToJSON;
use serde::Deserialize;
use uuid::Uuid;

use super::lines::{self, Line};
use super::matches::{self, Member};
use super::matching::{self, Item};
use super::operations::{self, Operation};
use super::options::{UploadOptions, as_flags};
use super::overlap::{self, FirstDay, Stored};
use super::statements::{self, BankStatement};
use super::{BankAccount, REACH_DAYS};
use crate::entities::account_type::Classes;
use crate::entities::change::{Change, LockMode};
use crate::error::{Code, Result};
use crate::files::bank::{BankFile, BankLine, Format, Reading};
use crate::files::sheet::workbook;
use crate::memory::usage;
use crate::posting::Direction;
use crate::store::insert;
use crate::store::tables::{bank_line, bank_match};
use crate::values::{Amount, Day, Time, Total};

/// Reserving this much moves the reading of even a small file off the threads that serve other requests.
const READING_BYTES: usize = 4 << 20;
/// The memory that a line of the file takes until it is stored, without its texts.
const LINE_BYTES: usize = 256;

/// What a file said, and what came of it.
#[derive(Object, Deserialize)]
#[oai(rename = "BankStatementUpload", rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct Uploaded {
    /// Null in a dry run, and if the file told nothing new.
    #[oai(nullable)]
    pub statement_id: Option<Uuid>,
    pub first_day: Day,
    pub last_day: Day,
    #[oai(nullable)]
    pub opening_balance: Option<Amount>,
    #[oai(nullable)]
    pub closing_balance: Option<Amount>,
    pub lines: i64,
    pub new_lines: i64,
    /// Rows that are not lines: balances, notes, amounts of zero, and payments that the bank has not booked.
    pub skipped_rows: i64,
    /// How many lines were matched now, of this file and of earlier ones.
    pub matched_lines: i64,
}

pub async fn upload(account: &BankAccount, bytes: Vec<u8>, mut options: UploadOptions) -> Result<Uploaded> {
    let slot = account.ledger.tenant.slow_query_slot().await;
    let latest = statements::latest(account.ledger.reader(), account).await?;
    usage::reserve(READING_BYTES + workbook::unpacked_bytes(&bytes)).await?;
    let (file, layout) = read_file(account, bytes, &mut options, latest.as_ref())?;
    usage::reserve(LINE_BYTES * file.lines.len()).await?;
    let skipped_rows = file.skipped as i64;

    let mut plan = Plan::new(account, file, options.run.first_day, layout, latest).await?;
    plan.match_open_lines(account, options.days()).await?;
    drop(slot);

    let BankStatement { id, first_day, last_day, opening_balance, closing_balance, lines, new_lines, .. } =
        plan.statement;
    let uploaded = Uploaded {
        statement_id: (plan.tells_news() && !options.run.dry_run).then_some(id),
        first_day,
        last_day,
        opening_balance,
        closing_balance,
        lines,
        new_lines,
        skipped_rows,
        matched_lines: plan.matches.iter().filter(|member| member.is_line).count() as i64,
    };
    if !options.run.dry_run {
        plan.store(account).await?;
    }
    Ok(uploaded)
}

/// Returns the file, and the layout to remember. A table that comes without flags is read with the remembered ones.
fn read_file(
    account: &BankAccount,
    bytes: Vec<u8>,
    options: &mut UploadOptions,
    latest: Option<&BankStatement>,
) -> Result<(BankFile, String)> {
    let remembered = latest.filter(|_| !options.run.forget).map_or("", |latest| &latest.options);
    let is_table = Format::of(&bytes) == Format::Table;
    let uses_remembered = is_table && options.layout().is_empty() && !remembered.is_empty();
    if uses_remembered {
        options.use_layout(remembered)?;
    }
    let bank_account = &mut options.bank.bank_account;
    *bank_account = bank_account.take().or_else(|| latest?.bank_account.clone());

    let UploadOptions { sheet, bank, .. } = &*options;
    let reading = Reading { asset: &account.balance.asset_code, calendar: &account.calendar, sheet, bank };
    let mut file = reading.read(&bytes).map_err(|mut faults| {
        if uses_remembered {
            let flags = as_flags(remembered);
            faults
                .push(format!("It was read with the remembered {flags}. Other flags replace these, as does --forget."));
        }
        Code::InvalidBankFile.because(faults.join("\n"))
    })?;
    file.bank_account = file.bank_account.or(bank.bank_account.clone());
    Ok((file, if is_table { options.layout() } else { remembered.into() }))
}

/// What an upload is going to store.
struct Plan {
    latest: Option<BankStatement>,
    statement: BankStatement,
    new_lines: Vec<bank_line::Model>,
    /// The stored lines that may still be matched.
    open_lines: Vec<bank_line::Model>,
    matches: Vec<bank_match::Model>,
}

impl Plan {
    async fn new(
        account: &BankAccount,
        file: BankFile,
        said: Option<FirstDay>,
        layout: String,
        latest: Option<BankStatement>,
    ) -> Result<Self> {
        let BankAccount { ledger, balance, .. } = account;
        let [first_day, last_day] = file.days().expect("a file that has been read has days");
        let (mut recent, sum_from_first_day) = recent_lines(account, [first_day, last_day]).await?;
        let history = latest.as_ref().map(|latest| &latest.history);
        let stored = Stored {
            history,
            lines: recent
                .iter()
                .map(|line| &line.row)
                .filter(|row| (first_day..=last_day).contains(&row.day))
                .collect(),
            sum_of_earlier_lines: history.map_or(Total::ZERO, |known| known.sum_of_lines.clone() - sum_from_first_day),
        };
        let fit = overlap::fit(&file, [first_day, last_day], &stored, said)
            .map_err(|fault| Code::BankFileConflict.because(fault))?;

        let statement = BankStatement {
            id: Uuid::now_v7(),
            ledger_id: ledger.id,
            account_id: balance.account_id,
            balance_id: balance.id,
            sequence: latest.as_ref().map_or(1, |latest| latest.sequence + 1),
            first_day,
            last_day,
            opening_balance: file.opening,
            closing_balance: file.closing,
            lines: file.lines.len() as i64,
            new_lines: fit.is_new.iter().filter(|&&is_new| is_new).count() as i64,
            created_at: Time::now(),
            side: match &latest {
                Some(latest) => latest.side,
                None => side_of_money_in(account).await?,
            },
            history: fit.history,
            bank_account: file.bank_account,
            options: layout,
        };
        let new_lines = file.lines.into_iter().zip(fit.is_new).filter(|&(_, is_new)| is_new);
        let new_lines = new_lines.map(|(line, _)| row_of(line, &statement)).collect();
        recent.retain(is_matchable);
        let open_lines = recent.into_iter().map(|line| line.row).collect();
        Ok(Self { latest, statement, new_lines, open_lines, matches: Vec::new() })
    }

    async fn match_open_lines(&mut self, account: &BankAccount, days: i32) -> Result<()> {
        let ledger = &account.ledger;
        let lines = self.open_lines.iter().chain(&self.new_lines);
        let line_days = lines.clone().map(|line| line.day);
        let Some((first, last)) = line_days.clone().min().zip(line_days.max()) else { return Ok(()) };
        let head = ledger.tenant.journals.record_all(ledger.id).await?.last_id;
        let reader = operations::Reader { db: ledger.reader(), account, side: self.statement.side, head };
        let (mut members, mut items) = (Vec::new(), Vec::new());
        for line in lines {
            members.push(Member { id: line.id, is_line: true, day: line.day });
            let references = [line.reference.as_str(), &line.payment_reference];
            items.push(Item::new(true, line.day, line.amount, &references, &line.description));
        }
        let add = |Operation { id, transaction_id, date, amount, reference, description, .. }| {
            members.push(Member { id: id.0, is_line: false, day: date });
            items.push(Item::new(false, date, amount, &[&reference, &transaction_id.to_string()], &description));
        };
        let reach = [first.plus(-REACH_DAYS), last.plus(REACH_DAYS)];
        reader.for_each(reach, |operation| operation.settled_on.is_none(), add).await?;

        let groups = matching::find(&items, days);
        drop(items);
        let rows =
            |group: Vec<usize>| matches::rows(ledger.id, group.into_iter().map(|index| members[index]).collect());
        self.matches = groups.into_iter().flat_map(rows).collect();
        Ok(())
    }

    fn tells_news(&self) -> bool {
        let new = &self.statement;
        let is_known = |old: &BankStatement| {
            (&old.history, &old.bank_account, &old.options) == (&new.history, &new.bank_account, &new.options)
        };
        new.new_lines > 0 || !self.latest.as_ref().is_some_and(is_known)
    }

    async fn store(self, account: &BankAccount) -> Result<()> {
        let raced = || Code::Busy.because("This account is being reconciled by another request. Try again.");
        let mut change = Change::begin(&account.ledger, LockMode::Shared).await?;
        if statements::latest(&change.db, account).await? != self.latest {
            return Err(raced());
        }
        if self.tells_news() {
            if !insert::all_unless_taken(&change.db, std::slice::from_ref(&self.statement)).await? {
                return Err(raced());
            }
            insert::all(&change.db, &self.new_lines).await?;
            change.announce(statements::NOUN, "created", &self.statement.to_json());
        }
        if !insert::all_unless_taken(&change.db, &self.matches).await? {
            return Err(raced());
        }
        change.commit().await
    }
}

fn is_matchable(line: &Line) -> bool {
    line.match_id.is_none() && !line.row.was_unmatched
}

/// Reads the stored lines of a file's days and the recent ones that are open, and sums all from its first day on.
async fn recent_lines(account: &BankAccount, [first_day, last_day]: [Day; 2]) -> Result<(Vec<Line>, Total)> {
    let mut pages = lines::Pages::from_day(account.balance.id, first_day.plus(-REACH_DAYS));
    let mut recent = Vec::new();
    let mut sum = Total::ZERO;
    while let Some(mut page) = pages.next(account.ledger.reader()).await? {
        sum += page.iter().filter(|line| line.row.day >= first_day).map(|line| line.row.amount).sum::<Total>();
        page.retain(|line| is_matchable(line) || (first_day..=last_day).contains(&line.row.day));
        usage::reserve(page.iter().map(Line::bytes).sum()).await?;
        recent.extend(page);
    }
    Ok((recent, sum))
}

/// In a chart of accounts, money that comes into a bank account or pays off a card is a debit. An account without a
/// class mirrors the bank's, so it is whatever raises its balance.
async fn side_of_money_in(BankAccount { ledger, balance, .. }: &BankAccount) -> Result<Direction> {
    let class = Classes::read(ledger.reader(), ledger).await?.of(&balance.account_type);
    Ok(if class.is_some() { Direction::Debit } else { balance.direction })
}

fn row_of(line: BankLine, statement: &BankStatement) -> bank_line::Model {
    let BankLine { day, amount, reference, payment_reference, description } = line;
    let BankStatement { ledger_id, balance_id, id: statement_id, .. } = *statement;
    let id = Uuid::now_v7();
    let was_unmatched = false;
    bank_line::Model {
        ledger_id,
        id,
        balance_id,
        statement_id,
        was_unmatched,
        day,
        amount,
        reference,
        payment_reference,
        description,
    }
}
