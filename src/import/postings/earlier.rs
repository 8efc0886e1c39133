//! Recognises the lines that an earlier run has posted, where sending the same request with the same key does not.
//!
//! A line's key is its reference or, without one, its number among its twins. So after a file was sorted or saved
//! again, a line may find its key taken by another request, or find it free although it was posted under another key.
//! Such lines are compared with the transactions themselves. A line that may or may not have been posted is refused.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use uuid::Uuid;

use super::ledger::Posted;
use super::likeness::{Details, Likeness};
use super::pairing::{Verdict, disguises, pair};
use super::payment::{OtherKey, Payment, other_keys};
use super::{Findings, Postings, REFERENCE};
use crate::import::Outcome;
use crate::import::report::Report;
use crate::import::sheet::Place;

/// A refused line leaves its number unused, so a twin may have a higher number than the file has twins now. For a
/// token that may not list transactions, this many further numbers are tried.
const FURTHER_NUMBERS: u32 = 4;

pub struct Recognition<'a> {
    postings: &'a Postings<'a>,
    places: &'a [Place],
    findings: &'a mut Findings,
    report: &'a mut Report,
    details: Details,
    /// The transactions whose lines are found. None stands for two lines.
    claimed: HashSet<Uuid>,
    /// How many of them have less than their lines say.
    incomplete: usize,
}

/// A key under which a line may have been posted.
struct Lead {
    line: usize,
    is_doubtful: bool,
}

impl<'a> Recognition<'a> {
    pub async fn run(
        postings: &'a Postings<'a>,
        places: &'a [Place],
        findings: &'a mut Findings,
        report: &'a mut Report,
    ) -> anyhow::Result<()> {
        if (0..places.len()).all(|line| !findings.is_open(line)) {
            return Ok(());
        }
        let is_claimed = |&line: &usize| postings.has_references || !findings.is_open(line);
        let claimed = (0..places.len()).filter(is_claimed).filter_map(|line| findings.holders[line]).collect();
        let details = Details::of(&postings.sheet.header);
        let mut this = Self { postings, places, findings, report, details, claimed, incomplete: 0 };
        if postings.has_references {
            this.by_own_references().await?;
        }
        this.by_other_references().await?;
        if let Some(name) = postings.name() {
            this.among_twins(name).await?;
        }
        if this.incomplete > 0 {
            this.report.say(&format!(
                "Posted before without a column that is read now, or with garbled text: {} of the lines. \
                 Their transactions stay as they are.",
                this.incomplete
            ));
        }
        Ok(())
    }

    fn open_lines(&self) -> Vec<usize> {
        (0..self.places.len()).filter(|&line| self.findings.is_open(line)).collect()
    }

    fn payment(&self, line: usize) -> Payment {
        self.postings.sound_payment(self.places[line])
    }

    /// The reference says that these lines were posted. What remains to be seen is whether they were edited since.
    async fn by_own_references(&mut self) -> anyhow::Result<()> {
        let held = self.open_lines().into_iter().filter_map(|line| Some((line, self.findings.holders[line]?)));
        let held = Vec::from_iter(held);
        self.report.begin("Comparing", held.len());
        let mut transactions = std::pin::pin!(self.postings.ledger.read(held));
        while let Some((line, posted)) = transactions.try_next().await? {
            self.compare(line, &posted);
            self.report.step();
        }
        Ok(())
    }

    async fn by_other_references(&mut self) -> anyhow::Result<()> {
        let (postings, places) = (self.postings, self.places);
        let titled_at = postings.sheet.position_of_title(&REFERENCE);
        if !postings.has_references && titled_at.is_none() {
            return Ok(());
        }
        let open = self.open_lines();
        self.report.begin("Looking up", open.len());
        let keys = open.into_iter().flat_map(|line| {
            self.report.step();
            let row = postings.sheet.row(places[line]).expect("a line reads the same each time");
            let titled = titled_at.map(|at| row.written(at));
            let keys = other_keys(postings.name(), row.get("reference"), titled.as_deref()).into_iter();
            keys.map(move |OtherKey { key, is_doubtful }| (Lead { line, is_doubtful }, key))
        });
        let mut leads = Vec::new();
        postings.ledger.holders(keys, |lead, id| leads.push((lead, id))).await?;
        leads.retain(|(_, id)| !self.claimed.contains(id));

        let mut transactions = std::pin::pin!(postings.ledger.read(leads));
        while let Some((Lead { line, is_doubtful }, posted)) = transactions.try_next().await? {
            // With other accounts or another amount it is another payment, whose reference happens to be similar.
            let is_twin = disguises(&posted.payment).contains(&self.payment(line).twins());
            if !(is_twin && self.findings.is_open(line) && self.claimed.insert(posted.id)) {
                continue;
            }
            if is_doubtful {
                let Posted { id, payment } = posted;
                let reference = payment.reference.unwrap_or_default();
                let fault = format!(
                    "it may have been posted before as transaction {id}, whose `reference` is \"{reference}\". \
                     If so, restore that reference. If it is a new payment, put a letter in its reference."
                );
                self.findings.settle(line, Outcome::Refused(fault));
            } else {
                self.compare(line, &posted);
            }
        }
        Ok(())
    }

    async fn among_twins(&mut self, name: &str) -> anyhow::Result<()> {
        let mut open = self.open_lines();
        if open.is_empty() {
            return Ok(());
        }
        let posted = self.unclaimed_twins(name, &open).await?;
        let suspects = HashSet::from_iter(posted.iter().flat_map(|posted| disguises(&posted.payment)));
        open.retain(|&line| suspects.contains(&self.postings.twins[line].of));
        let payments = Vec::from_iter(open.iter().map(|&line| self.payment(line)));
        let verdicts = pair(&self.details, &payments, &Vec::from_iter(posted.iter().map(|posted| &posted.payment)));
        for ((line, payment), verdict) in open.into_iter().zip(&payments).zip(verdicts) {
            match verdict {
                Verdict::New => {}
                Verdict::Posted(_) if self.postings.has_references => self.know(line, Likeness::Incomplete),
                Verdict::Posted(likeness) => self.know(line, likeness),
                Verdict::MayBeEdited(at) => self.refuse_edit(line, payment, &posted[at]),
                Verdict::Rivalled(at) => {
                    let fault = format!(
                        "either this line or another with its accounts and amount was posted before as transaction {}, \
                         which has too few details to tell. Put the new lines in a file of their own, with another --name.",
                        posted[at].id
                    );
                    self.findings.settle(line, Outcome::Refused(fault));
                }
            }
        }
        Ok(())
    }

    /// The transactions of this import that the open lines may stand for.
    async fn unclaimed_twins(&mut self, name: &str, open: &[usize]) -> anyhow::Result<Vec<Posted>> {
        let postings = self.postings;
        let mut ids = HashSet::from_iter(open.iter().filter_map(|&line| self.findings.holders[line]));
        let mut posted = Vec::new();
        if postings.has_references {
            // The file may have had no references, or none that were read, when it was first imported.
            ids.extend(self.holders_of_numbers(name, open, |count| 1..=count).await?);
        } else if let Some(named) = postings.ledger.named(name, |id| !self.claimed.contains(&id)).await? {
            posted = named;
        } else if !self.claimed.is_empty() {
            ids.extend(self.holders_of_numbers(name, open, |count| count + 1..=count + FURTHER_NUMBERS).await?);
        }
        // A list lags behind in async mode, and misses a transaction whose metadata was changed. Keys do neither.
        for listed in &posted {
            ids.remove(&listed.id);
        }
        let unread = Vec::from_iter(ids.into_iter().filter(|id| !self.claimed.contains(id)).map(|id| ((), id)));
        self.report.begin("Comparing", unread.len());
        let mut transactions = std::pin::pin!(postings.ledger.read(unread));
        while let Some(((), transaction)) = transactions.try_next().await? {
            posted.push(transaction);
            self.report.step();
        }
        Ok(posted)
    }

    /// `numbers` says which numbers to try for an open line's twins, given how many the file has.
    async fn holders_of_numbers(
        &mut self,
        name: &str,
        open: &[usize],
        numbers: impl Fn(u32) -> std::ops::RangeInclusive<u32>,
    ) -> anyhow::Result<Vec<Uuid>> {
        let (postings, places) = (self.postings, self.places);
        // A later twin has a higher number, so the last one's is their count.
        let mut counts = HashMap::from_iter(postings.twins.iter().map(|twin| (twin.of, twin.number)));
        self.report.begin("Looking up", open.len());
        let keys = open.iter().filter_map(|&line| {
            self.report.step();
            let count = counts.remove(&postings.twins[line].of)?;
            let payment = postings.sound_payment(places[line]);
            Some(numbers(count).map(move |number| ((), payment.key_of_twin(Some(name), number))))
        });
        let mut ids = Vec::new();
        postings.ledger.holders(keys.flatten(), |(), id| ids.push(id)).await?;
        Ok(ids)
    }

    fn compare(&mut self, line: usize, posted: &Posted) {
        let payment = self.payment(line);
        match self.details.likeness(&payment, &posted.payment) {
            Some(likeness) => self.know(line, likeness),
            None => self.refuse_edit(line, &payment, posted),
        }
    }

    fn know(&mut self, line: usize, likeness: Likeness) {
        self.incomplete += usize::from(likeness == Likeness::Incomplete);
        self.findings.settle(line, Outcome::Known);
    }

    fn refuse_edit(&mut self, line: usize, payment: &Payment, posted: &Posted) {
        let fault = format!(
            "it seems to have been posted before with other details: transaction {} has {}. \
             Restore the line or delete it. If it is a new payment, it needs another reference or --name.",
            posted.id,
            self.details.difference(payment, &posted.payment)
        );
        self.findings.settle(line, Outcome::Refused(fault));
    }
}
