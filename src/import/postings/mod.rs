//! Lines that are transfers. The server checks them in a dry run, so its rules are not repeated here.

mod earlier;
mod ledger;
mod likeness;
mod pairing;
mod payment;
mod reference;

use anyhow::ensure;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use foldhash::HashMap;
use serde_json::Value;
use uuid::Uuid;

use self::earlier::Recognition;
use self::ledger::{Answer, Ledger, Run};
use self::payment::{NAME_KEY, Payment, REFERENCE_KEY, key_of_reference};
use self::reference::Damage;
use super::amount::DecimalMark;
use super::date::DateOrder;
use super::report::Report;
use super::sheet::column::{Column, METADATA, looks_like_alias, looks_like_amount, looks_like_asset};
use super::sheet::{Place, Sheet};
use super::{Digest, Fault, Kind, Outcome, digest};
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

pub(super) struct Postings<'a> {
    ledger: Ledger,
    sheet: &'a Sheet,
    reading: &'a Reading,
    has_references: bool,
    /// One for each line.
    twins: Vec<Twin>,
}

/// A line's place among the lines that have its accounts and its amount.
#[derive(Clone, Copy, Default)]
struct Twin {
    of: Digest,
    /// From 1, in the order of the file, unless the check has found that number's key taken.
    number: u32,
}

/// What a check has found so far. Each list has an item for each line.
#[derive(Default)]
struct Findings {
    outcomes: Vec<Outcome>,
    /// The transaction that has the line's key.
    holders: Vec<Option<Uuid>>,
    /// The line is at fault by itself, or its transaction has been found.
    are_settled: Vec<bool>,
}

impl Findings {
    /// Whether the line is sound, and may yet turn out to have been posted.
    fn is_open(&self, line: usize) -> bool {
        !self.are_settled[line]
    }

    fn settle(&mut self, line: usize, outcome: Outcome) {
        self.outcomes[line] = outcome;
        self.are_settled[line] = true;
    }
}

impl<'a> Postings<'a> {
    pub fn new(api: Api, sheet: &'a Sheet, reading: &'a Reading) -> anyhow::Result<Self> {
        let has = |column: &str| sheet.header.fields.contains_key(column);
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
        Ok(Self { ledger: Ledger(api), sheet, reading, has_references, twins: Vec::new() })
    }

    fn name(&self) -> Option<&str> {
        self.reading.name.as_deref()
    }

    fn payment(&self, place: Place) -> Result<Payment, Fault> {
        Payment::read(&self.sheet.row(place)?, self.reading)
    }

    /// For a line that has been read before without a fault.
    fn sound_payment(&self, place: Place) -> Payment {
        self.payment(place).expect("a line reads the same each time")
    }

    fn request(&self, places: &[Place], line: usize) -> Value {
        let payment = self.sound_payment(places[line]);
        let key = match &payment.reference {
            Some(reference) => key_of_reference(self.name(), reference),
            None => payment.key_of_twin(self.name(), self.twins[line].number),
        };
        payment.request(self.name(), &key)
    }

    /// Finds the faults that need no server, and numbers the twins.
    fn read(&mut self, places: &[Place], damage: &mut Damage, report: &mut Report) -> Findings {
        let mut findings = Findings::default();
        let mut counts = HashMap::<Digest, u32>::default();
        let mut first_lines = HashMap::default();
        report.begin("Reading", places.len());
        for &place in places {
            let twin = self.payment(place).and_then(|payment| {
                if let Some(reference) = &payment.reference {
                    damage.note(reference);
                    let same = digest(reference::without_leading_zeros(reference));
                    let first = *first_lines.entry(same).or_insert(place.line);
                    if first != place.line {
                        return Err(format!("`reference` \"{reference}\" is also on line {first}."));
                    }
                }
                let of = payment.twins();
                Ok(Twin { of, number: *counts.entry(of).and_modify(|count| *count += 1).or_insert(1) })
            });
            self.twins.push(twin.as_ref().copied().unwrap_or_default());
            findings.are_settled.push(twin.is_err());
            findings.outcomes.push(twin.map_or_else(Outcome::Refused, |_| Outcome::New));
            findings.holders.push(None);
            report.step();
        }
        findings
    }

    async fn dry_run(
        &self,
        places: &[Place],
        lines: Vec<usize>,
        findings: &mut Findings,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        report.begin("Checking", lines.len());
        let requests = lines.into_iter().map(|line| (line, self.request(places, line)));
        let note = |line: usize, Answer { outcome, holder }| {
            findings.are_settled[line] = matches!(outcome, Outcome::Known);
            findings.outcomes[line] = outcome;
            findings.holders[line] = holder;
            report.step();
        };
        self.ledger.submit(Run::Dry, requests, note).await
    }

    /// A new line whose number is an earlier posting's takes the number of a twin that was found under another.
    /// Returns the lines that have a new number.
    fn renumber(&mut self, findings: &Findings) -> Vec<usize> {
        let lines = || 0..findings.holders.len();
        let mut unused = HashMap::<Digest, Vec<u32>>::default();
        for line in lines().rev().filter(|&line| !findings.is_open(line) && findings.holders[line].is_none()) {
            unused.entry(self.twins[line].of).or_default().push(self.twins[line].number);
        }
        let mut renumbered = Vec::new();
        for line in lines().filter(|&line| findings.is_open(line) && findings.holders[line].is_some()) {
            if let Some(number) = unused.get_mut(&self.twins[line].of).and_then(Vec::pop) {
                self.twins[line].number = number;
                renumbered.push(line);
            }
        }
        renumbered
    }

    /// No other spelling of such a reference can be looked up, so its line may have been posted.
    fn refuse_damaged(&self, places: &[Place], damage: &Damage, findings: &mut Findings) {
        for (line, &place) in places.iter().enumerate() {
            if findings.is_open(line)
                && let Some(reference) = self.sound_payment(place).reference
                && let Some(mishap) = damage.of(&reference)
            {
                let fault = format!(
                    "`reference` \"{reference}\" looks as if a spreadsheet has {mishap}, so the line may have been \
                     posted before. Take the column from the original file again, as text. \
                     If it is a new payment, write its reference in another way."
                );
                findings.settle(line, Outcome::Refused(fault));
            }
        }
    }
}

impl Kind for Postings<'_> {
    const VERB: &'static str = "posted";

    async fn check(&mut self, places: &[Place], report: &mut Report) -> anyhow::Result<Vec<Outcome>> {
        let mut damage = Damage::default();
        let mut findings = self.read(places, &mut damage, report);
        let sound = (0..places.len()).filter(|&line| findings.is_open(line)).collect();
        self.dry_run(places, sound, &mut findings, report).await?;
        Recognition::run(self, places, &mut findings, report).await?;
        if self.has_references {
            self.refuse_damaged(places, &damage, &mut findings);
        } else {
            let renumbered = self.renumber(&findings);
            self.dry_run(places, renumbered, &mut findings, report).await?;
        }
        Ok(findings.outcomes)
    }

    async fn send(&self, places: &[Place], new: &[usize], report: &mut Report) -> anyhow::Result<()> {
        let requests = new.iter().map(|&line| (places[line].line, self.request(places, line)));
        let count = |line_number, answer: Answer| {
            report.count(line_number, &answer.outcome);
            report.step();
        };
        self.ledger.submit(Run::Real, requests, count).await
    }
}
