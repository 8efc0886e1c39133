//! Imports transfers. The server checks them in a dry run, so its rules are not repeated here.
//!
//! Each line gets an idempotency key, which is made from its reference. In a file without references, the lines with
//! the same accounts and amount form a *group*, and the key is made from the group and the line's number within it.

mod findings;
mod ledger_client;
mod matching;
mod payment;
mod recognition;
mod reference;
mod similarity;

use anyhow::ensure;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use foldhash::HashMap;
use serde_json::Value;

use self::findings::{Finding, unresolved_lines};
use self::ledger_client::{Answer, LedgerClient, Mode};
use self::payment::{NAME_KEY, Payment, key_of_reference};
use self::recognition::Recognition;
use self::reference::DamageDetector;
use super::report::Report;
use super::{Digest, Importer, Outcome, digest};
use crate::client::Api;
use crate::files::Fault;
use crate::files::sheet::column::{Column, METADATA, looks_like_alias, looks_like_amount, looks_like_asset};
use crate::files::sheet::{RecordStart, Sheet};
use crate::values::{Calendar, REFERENCE_KEY};

/// These are the names that release 0.1.0 knew. Adding one would change how the files that it imported are read.
pub(super) const COLUMNS: &[Column] = &[
    Column::required(&["from", "source", "from account"], 256, looks_like_alias)
        .hinted_by(&["payer", "sender", "debit"]),
    Column::required(&["to", "destination", "to account"], 256, looks_like_alias).hinted_by(&[
        "payee",
        "recipient",
        "receiver",
        "beneficiary",
        "credit",
    ]),
    Column::required(&["amount"], 256, looks_like_amount).hinted_by(&["value", "sum", "total"]),
    Column::required(&["asset", "asset code", "currency"], 100, looks_like_asset).hinted_by(&["ccy"]),
    REFERENCE,
    Column::optional(&["date", "transaction date"], 256).hinted_by(&["time", "timestamp", "day", "created", "posted"]),
    Column::optional(&["description", "memo"], 256).hinted_by(&["note", "notes", "narration", "details", "comment"]),
];
const REFERENCE: Column = Column::optional(&["reference", "ref"], 256).hinted_by(&["id", "number"]);

#[derive(Args)]
pub struct PostingOptions {
    /// Tells this file from one with equal lines, such as payouts-2026-02. Keep it when you run the file again.
    /// Needed unless the file has a `reference` column
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
}

pub(super) struct PostingImporter<'a> {
    ledger: LedgerClient,
    sheet: &'a Sheet,
    options: &'a PostingOptions,
    calendar: Calendar,
    has_references: bool,
    /// The occurrence of each line, by the line's index.
    occurrences: Vec<Occurrence>,
}

/// Identifies a line among those that have the same accounts and amount.
#[derive(Clone, Copy, Default)]
struct Occurrence {
    group: Digest,
    /// Counts from 1 in the order of the file, unless the check finds that number's key taken and picks another.
    number: u32,
}

impl<'a> PostingImporter<'a> {
    pub async fn new(api: Api, sheet: &'a Sheet, options: &'a PostingOptions) -> anyhow::Result<Self> {
        let has_references = sheet.mapping.fields.contains_key("reference");
        ensure!(
            options.name.is_some() || has_references,
            "nothing tells a second run of this file from a new file with equal lines, such as next month's. \
             Add a `reference` column, or name this import, as in --name payouts-2026-02"
        );
        if has_references {
            ensure_metadata_key_is_free(sheet, REFERENCE_KEY, "`reference`")?;
        }
        if options.name.is_some() {
            ensure_metadata_key_is_free(sheet, NAME_KEY, "--name")?;
        }
        let ledger = LedgerClient::new(api);
        let calendar =
            if sheet.mapping.fields.contains_key("date") { ledger.calendar().await? } else { Calendar::default() };
        Ok(Self { ledger, sheet, options, calendar, has_references, occurrences: Vec::new() })
    }

    fn name(&self) -> Option<&str> {
        self.options.name.as_deref()
    }

    fn payment(&self, start: RecordStart) -> Result<Payment, Fault> {
        Payment::read(&self.sheet.row(start)?, &self.sheet.options, &self.calendar)
    }

    /// Reads a line again that is known to have no fault.
    fn valid_payment(&self, start: RecordStart) -> Payment {
        self.payment(start).expect("a line reads the same each time")
    }

    fn request(&self, starts: &[RecordStart], index: usize) -> Value {
        let payment = self.valid_payment(starts[index]);
        let key = match &payment.reference {
            Some(reference) => key_of_reference(self.name(), reference),
            None => payment.key_of_occurrence(self.name(), self.occurrences[index].number),
        };
        payment.request(self.name(), &key)
    }

    /// Finds the faults that need no server, and numbers the lines within their groups.
    fn read(&mut self, starts: &[RecordStart], damage: &mut DamageDetector, report: &mut Report) -> Vec<Finding> {
        let mut group_sizes = HashMap::<Digest, u32>::default();
        let mut first_lines = HashMap::default();
        let mut read_line = |importer: &Self, start: RecordStart| -> Result<Occurrence, Fault> {
            let payment = importer.payment(start)?;
            if let Some(reference) = &payment.reference {
                damage.note(reference);
                let identity = digest(reference::without_leading_zeros(reference));
                let first = *first_lines.entry(identity).or_insert(start.line);
                if first != start.line {
                    return Err(format!("`reference` \"{reference}\" is also on line {first}."));
                }
            }
            let group = payment.group();
            let size = group_sizes.entry(group).or_default();
            *size += 1;
            Ok(Occurrence { group, number: *size })
        };

        let mut findings = Vec::with_capacity(starts.len());
        report.begin("Reading", starts.len());
        for &start in starts {
            match read_line(self, start) {
                Ok(occurrence) => {
                    self.occurrences.push(occurrence);
                    findings.push(Finding { outcome: Outcome::New, existing_id: None, is_resolved: false });
                }
                Err(fault) => {
                    self.occurrences.push(Occurrence::default());
                    findings.push(Finding { outcome: Outcome::Refused(fault), existing_id: None, is_resolved: true });
                }
            }
            report.step();
        }
        findings
    }

    /// Asks the server what would happen to these lines, and notes its answers.
    async fn dry_run(
        &self,
        starts: &[RecordStart],
        lines: Vec<usize>,
        findings: &mut [Finding],
        report: &mut Report,
    ) -> anyhow::Result<()> {
        report.begin("Checking", lines.len());
        let requests = lines.into_iter().map(|index| (index, self.request(starts, index)));
        let note = |index: usize, Answer { outcome, existing_id }| {
            let is_resolved = matches!(outcome, Outcome::AlreadyImported);
            findings[index] = Finding { outcome, existing_id, is_resolved };
            report.step();
        };
        self.ledger.submit(Mode::DryRun, requests, note).await
    }

    /// Gives a free number to each new line whose own number belongs to an earlier posting. A number is free if its
    /// line was found to be posted under another one. Returns the indexes of the lines that were renumbered.
    fn renumber(&mut self, findings: &[Finding]) -> Vec<usize> {
        let mut free_numbers = HashMap::<Digest, Vec<u32>>::default();
        for (finding, occurrence) in findings.iter().zip(&self.occurrences).rev() {
            if finding.is_resolved && finding.existing_id.is_none() {
                free_numbers.entry(occurrence.group).or_default().push(occurrence.number);
            }
        }
        let mut renumbered = Vec::new();
        for index in unresolved_lines(findings) {
            let occurrence = &mut self.occurrences[index];
            if findings[index].existing_id.is_some()
                && let Some(number) = free_numbers.get_mut(&occurrence.group).and_then(Vec::pop)
            {
                occurrence.number = number;
                renumbered.push(index);
            }
        }
        renumbered
    }

    /// Refuses the lines whose reference is too damaged to look up its original, since they may have been posted.
    fn refuse_damaged(&self, starts: &[RecordStart], damage: &DamageDetector, findings: &mut [Finding]) {
        for (finding, &start) in findings.iter_mut().zip(starts) {
            if !finding.is_resolved
                && let Some(reference) = self.valid_payment(start).reference
                && let Some(mishap) = damage.diagnose(&reference)
            {
                let fault = format!(
                    "`reference` \"{reference}\" looks as if a spreadsheet has {mishap}, so the line may have been \
                     posted before. Take the column from the original file again, as text. \
                     If it is a new payment, write its reference in another way."
                );
                finding.resolve(Outcome::Refused(fault));
            }
        }
    }
}

impl Importer for PostingImporter<'_> {
    const VERB: &'static str = "posted";

    async fn check(&mut self, starts: &[RecordStart], report: &mut Report) -> anyhow::Result<Vec<Outcome>> {
        let mut damage = DamageDetector::default();
        let mut findings = self.read(starts, &mut damage, report);
        self.dry_run(starts, unresolved_lines(&findings), &mut findings, report).await?;
        Recognition::run(self, starts, &mut findings, report).await?;
        if self.has_references {
            self.refuse_damaged(starts, &damage, &mut findings);
        } else {
            let renumbered = self.renumber(&findings);
            self.dry_run(starts, renumbered, &mut findings, report).await?;
        }
        Ok(findings.into_iter().map(|finding| finding.outcome).collect())
    }

    async fn send(&self, starts: &[RecordStart], indexes: &[usize], report: &mut Report) -> anyhow::Result<()> {
        let requests = indexes.iter().map(|&index| (starts[index].line, self.request(starts, index)));
        let count = |line_number, answer: Answer| {
            report.count(line_number, &answer.outcome);
            report.step();
        };
        self.ledger.submit(Mode::Post, requests, count).await
    }
}

/// Refuses a file that has a column for the metadata key under which the import itself stores `what`.
fn ensure_metadata_key_is_free(sheet: &Sheet, key: &str, what: &str) -> anyhow::Result<()> {
    ensure!(
        !sheet.mapping.fields.contains_key(&format!("{METADATA}{key}")),
        "`{METADATA}{key}` is where {what} is kept. Give that column another key with --map, or --ignore it"
    );
    Ok(())
}
