//! Lines that are transfers. The server checks them in a dry run, so its rules are not repeated here.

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
use uuid::Uuid;

use self::ledger_client::{Answer, LedgerClient, Mode};
use self::payment::{NAME_KEY, Payment, REFERENCE_KEY, key_of_reference};
use self::recognition::Recognition;
use self::reference::DamageDetector;
use super::amount::DecimalMark;
use super::date::DateOrder;
use super::report::Report;
use super::sheet::column::{Column, METADATA, looks_like_alias, looks_like_amount, looks_like_asset};
use super::sheet::{RecordStart, Sheet};
use super::{Digest, Fault, Importer, Outcome, digest};
use crate::client::Api;

/// Release 0.1.0 knew the same names. A new one would change what is read of the files that it has imported.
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
pub struct Reading {
    /// Tells this file from one with equal lines, such as payouts-2026-02. Keep it when you run the file again.
    /// Needed unless the file has a `reference` column
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// For amounts that read two ways, such as 1.234
    #[arg(long)]
    decimal_mark: Option<DecimalMark>,
    /// For dates that read two ways, such as 01/02/2024
    #[arg(long)]
    date_order: Option<DateOrder>,
}

pub(super) struct PostingImporter<'a> {
    ledger: LedgerClient,
    sheet: &'a Sheet,
    reading: &'a Reading,
    has_references: bool,
    /// One for each line.
    occurrences: Vec<Occurrence>,
}

/// A line's place among the lines that have its accounts and its amount.
#[derive(Clone, Copy, Default)]
struct Occurrence {
    group: Digest,
    /// From 1, in the order of the file, unless the check has found that number's key taken.
    number: u32,
}

/// What a check has found so far. Each list has an item for each line.
#[derive(Default)]
struct Findings {
    outcomes: Vec<Outcome>,
    /// The transaction that has the line's key.
    existing_ids: Vec<Option<Uuid>>,
    /// The line is at fault by itself, or its transaction has been found.
    are_resolved: Vec<bool>,
}

impl Findings {
    /// Whether the line is sound, and may yet turn out to have been posted.
    fn is_unresolved(&self, index: usize) -> bool {
        !self.are_resolved[index]
    }

    fn resolve(&mut self, index: usize, outcome: Outcome) {
        self.outcomes[index] = outcome;
        self.are_resolved[index] = true;
    }
}

impl<'a> PostingImporter<'a> {
    pub fn new(api: Api, sheet: &'a Sheet, reading: &'a Reading) -> anyhow::Result<Self> {
        let has = |column: &str| sheet.mapping.fields.contains_key(column);
        let has_references = has("reference");
        ensure!(
            reading.name.is_some() || has_references,
            "nothing tells a second run of this file from a new file with equal lines, such as next month's. \
             Add a `reference` column, or name this import, as in --name payouts-2026-02"
        );
        for (key, is_used, what) in
            [(REFERENCE_KEY, has_references, "`reference`"), (NAME_KEY, reading.name.is_some(), "--name")]
        {
            ensure!(
                !(is_used && has(&format!("{METADATA}{key}"))),
                "`{METADATA}{key}` is where {what} is kept. Give that column another key with --map, or --ignore it"
            );
        }
        Ok(Self { ledger: LedgerClient(api), sheet, reading, has_references, occurrences: Vec::new() })
    }

    fn name(&self) -> Option<&str> {
        self.reading.name.as_deref()
    }

    fn payment(&self, start: RecordStart) -> Result<Payment, Fault> {
        Payment::read(&self.sheet.row(start)?, self.reading)
    }

    /// For a line that has been read before without a fault.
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

    /// Finds the faults that need no server, and numbers the twins.
    fn read(&mut self, starts: &[RecordStart], damage: &mut DamageDetector, report: &mut Report) -> Findings {
        let mut findings = Findings::default();
        let mut counts = HashMap::<Digest, u32>::default();
        let mut first_lines = HashMap::default();
        report.begin("Reading", starts.len());
        for &start in starts {
            let occurrence = self.payment(start).and_then(|payment| {
                if let Some(reference) = &payment.reference {
                    damage.note(reference);
                    let same = digest(reference::without_leading_zeros(reference));
                    let first = *first_lines.entry(same).or_insert(start.line);
                    if first != start.line {
                        return Err(format!("`reference` \"{reference}\" is also on line {first}."));
                    }
                }
                let group = payment.group();
                Ok(Occurrence { group, number: *counts.entry(group).and_modify(|count| *count += 1).or_insert(1) })
            });
            self.occurrences.push(occurrence.as_ref().copied().unwrap_or_default());
            findings.are_resolved.push(occurrence.is_err());
            findings.outcomes.push(occurrence.map_or_else(Outcome::Refused, |_| Outcome::New));
            findings.existing_ids.push(None);
            report.step();
        }
        findings
    }

    async fn dry_run(
        &self,
        starts: &[RecordStart],
        lines: Vec<usize>,
        findings: &mut Findings,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        report.begin("Checking", lines.len());
        let requests = lines.into_iter().map(|index| (index, self.request(starts, index)));
        let note = |index: usize, Answer { outcome, existing_id }| {
            findings.are_resolved[index] = matches!(outcome, Outcome::AlreadyImported);
            findings.outcomes[index] = outcome;
            findings.existing_ids[index] = existing_id;
            report.step();
        };
        self.ledger.submit(Mode::DryRun, requests, note).await
    }

    /// A new line whose number is an earlier posting's takes the number of a twin that was found under another.
    /// Returns the lines that have a new number.
    fn renumber(&mut self, findings: &Findings) -> Vec<usize> {
        let lines = || 0..findings.existing_ids.len();
        let mut unused = HashMap::<Digest, Vec<u32>>::default();
        for index in
            lines().rev().filter(|&index| !findings.is_unresolved(index) && findings.existing_ids[index].is_none())
        {
            unused.entry(self.occurrences[index].group).or_default().push(self.occurrences[index].number);
        }
        let mut renumbered = Vec::new();
        for index in lines().filter(|&index| findings.is_unresolved(index) && findings.existing_ids[index].is_some()) {
            if let Some(number) = unused.get_mut(&self.occurrences[index].group).and_then(Vec::pop) {
                self.occurrences[index].number = number;
                renumbered.push(index);
            }
        }
        renumbered
    }

    /// No other spelling of such a reference can be looked up, so its line may have been posted.
    fn refuse_damaged(&self, starts: &[RecordStart], damage: &DamageDetector, findings: &mut Findings) {
        for (index, &start) in starts.iter().enumerate() {
            if findings.is_unresolved(index)
                && let Some(reference) = self.valid_payment(start).reference
                && let Some(mishap) = damage.of(&reference)
            {
                let fault = format!(
                    "`reference` \"{reference}\" looks as if a spreadsheet has {mishap}, so the line may have been \
                     posted before. Take the column from the original file again, as text. \
                     If it is a new payment, write its reference in another way."
                );
                findings.resolve(index, Outcome::Refused(fault));
            }
        }
    }
}

impl Importer for PostingImporter<'_> {
    const VERB: &'static str = "posted";

    async fn check(&mut self, starts: &[RecordStart], report: &mut Report) -> anyhow::Result<Vec<Outcome>> {
        let mut damage = DamageDetector::default();
        let mut findings = self.read(starts, &mut damage, report);
        let sound = (0..starts.len()).filter(|&index| findings.is_unresolved(index)).collect();
        self.dry_run(starts, sound, &mut findings, report).await?;
        Recognition::run(self, starts, &mut findings, report).await?;
        if self.has_references {
            self.refuse_damaged(starts, &damage, &mut findings);
        } else {
            let renumbered = self.renumber(&findings);
            self.dry_run(starts, renumbered, &mut findings, report).await?;
        }
        Ok(findings.outcomes)
    }

    async fn send(&self, starts: &[RecordStart], new: &[usize], report: &mut Report) -> anyhow::Result<()> {
        let requests = new.iter().map(|&index| (starts[index].line, self.request(starts, index)));
        let count = |line_number, answer: Answer| {
            report.count(line_number, &answer.outcome);
            report.step();
        };
        self.ledger.submit(Mode::Post, requests, count).await
    }
}
