//! Recognises the lines that an earlier run has posted, where sending the same request with the same key does not.
//!
//! A line's key is its reference or, without one, its number among its twins. So after a file was sorted or saved
//! again, a line may find its key taken by another request, or find it free although it was posted under another key.
//! Such lines are compared with the transactions themselves. A line that may or may not have been posted is refused.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use uuid::Uuid;

use super::ledger_client::Posted;
use super::matching::{Match, match_lines, possible_groups};
use super::payment::{OtherKey, Payment, other_keys};
use super::similarity::{Comparator, Similarity};
use super::{Findings, PostingImporter, REFERENCE};
use crate::import::Outcome;
use crate::import::report::Report;
use crate::import::sheet::RecordStart;

/// A refused line leaves its number unused, so a twin may have a higher number than the file has twins now. For a
/// token that may not list transactions, this many further numbers are tried.
const FURTHER_NUMBERS: u32 = 4;

pub struct Recognition<'a> {
    postings: &'a PostingImporter<'a>,
    starts: &'a [RecordStart],
    findings: &'a mut Findings,
    report: &'a mut Report,
    comparator: Comparator,
    /// The transactions whose lines are found. None stands for two lines.
    claimed: HashSet<Uuid>,
    /// How many of them have less than their lines say.
    incomplete: usize,
}

/// A key under which a line may have been posted.
struct Lead {
    index: usize,
    is_doubtful: bool,
}

impl<'a> Recognition<'a> {
    pub async fn run(
        postings: &'a PostingImporter<'a>,
        starts: &'a [RecordStart],
        findings: &'a mut Findings,
        report: &'a mut Report,
    ) -> anyhow::Result<()> {
        if (0..starts.len()).all(|index| !findings.is_unresolved(index)) {
            return Ok(());
        }
        let is_claimed = |&index: &usize| postings.has_references || !findings.is_unresolved(index);
        let claimed = (0..starts.len()).filter(is_claimed).filter_map(|index| findings.existing_ids[index]).collect();
        let comparator = Comparator::of(&postings.sheet.mapping);
        let mut this = Self { postings, starts, findings, report, comparator, claimed, incomplete: 0 };
        if postings.has_references {
            this.by_own_references().await?;
        }
        this.by_other_references().await?;
        if let Some(name) = postings.name() {
            this.by_details(name).await?;
        }
        if this.incomplete > 0 {
            this.report.print(&format!(
                "Posted before without a column that is read now, or with garbled text: {} of the lines. \
                 Their transactions stay as they are.",
                this.incomplete
            ));
        }
        Ok(())
    }

    fn unresolved_lines(&self) -> Vec<usize> {
        (0..self.starts.len()).filter(|&index| self.findings.is_unresolved(index)).collect()
    }

    fn payment(&self, index: usize) -> Payment {
        self.postings.valid_payment(self.starts[index])
    }

    /// The reference says that these lines were posted. What remains to be seen is whether they were edited since.
    async fn by_own_references(&mut self) -> anyhow::Result<()> {
        let held =
            self.unresolved_lines().into_iter().filter_map(|index| Some((index, self.findings.existing_ids[index]?)));
        let held = Vec::from_iter(held);
        self.report.begin("Comparing", held.len());
        let mut transactions = std::pin::pin!(self.postings.ledger.read(held));
        while let Some((index, posted)) = transactions.try_next().await? {
            self.compare(index, &posted);
            self.report.step();
        }
        Ok(())
    }

    async fn by_other_references(&mut self) -> anyhow::Result<()> {
        let (postings, starts) = (self.postings, self.starts);
        let titled_at = postings.sheet.position_of_title(&REFERENCE);
        if !postings.has_references && titled_at.is_none() {
            return Ok(());
        }
        let unresolved = self.unresolved_lines();
        self.report.begin("Looking up", unresolved.len());
        let keys = unresolved.into_iter().flat_map(|index| {
            self.report.step();
            let row = postings.sheet.row(starts[index]).expect("a line reads the same each time");
            let titled = titled_at.map(|at| row.raw(at));
            let keys = other_keys(postings.name(), row.get("reference"), titled.as_deref()).into_iter();
            keys.map(move |OtherKey { key, is_doubtful }| (Lead { index, is_doubtful }, key))
        });
        let mut leads = Vec::new();
        postings.ledger.existing_ids(keys, |lead, id| leads.push((lead, id))).await?;
        leads.retain(|(_, id)| !self.claimed.contains(id));

        let mut transactions = std::pin::pin!(postings.ledger.read(leads));
        while let Some((Lead { index, is_doubtful }, posted)) = transactions.try_next().await? {
            // With other accounts or another amount it is another payment, whose reference happens to be similar.
            let is_twin = possible_groups(&posted.payment).contains(&self.payment(index).group());
            if !(is_twin && self.findings.is_unresolved(index) && self.claimed.insert(posted.id)) {
                continue;
            }
            if is_doubtful {
                let Posted { id, payment } = posted;
                let reference = payment.reference.unwrap_or_default();
                let fault = format!(
                    "it may have been posted before as transaction {id}, whose `reference` is \"{reference}\". \
                     If so, restore that reference. If it is a new payment, put a letter in its reference."
                );
                self.findings.resolve(index, Outcome::Refused(fault));
            } else {
                self.compare(index, &posted);
            }
        }
        Ok(())
    }

    async fn by_details(&mut self, name: &str) -> anyhow::Result<()> {
        let mut unresolved = self.unresolved_lines();
        if unresolved.is_empty() {
            return Ok(());
        }
        let posted = self.unclaimed_transactions(name, &unresolved).await?;
        let suspects = HashSet::from_iter(posted.iter().flat_map(|posted| possible_groups(&posted.payment)));
        unresolved.retain(|&index| suspects.contains(&self.postings.occurrences[index].group));
        let payments = Vec::from_iter(unresolved.iter().map(|&index| self.payment(index)));
        let matches =
            match_lines(&self.comparator, &payments, &Vec::from_iter(posted.iter().map(|posted| &posted.payment)));
        for ((index, payment), found) in unresolved.into_iter().zip(&payments).zip(matches) {
            match found {
                Match::New => {}
                Match::Posted(_) if self.postings.has_references => self.mark_posted(index, Similarity::Incomplete),
                Match::Posted(similarity) => self.mark_posted(index, similarity),
                Match::MayBeEdited(at) => self.refuse_edit(index, payment, &posted[at]),
                Match::Contested(at) => {
                    let fault = format!(
                        "either this line or another with its accounts and amount was posted before as transaction {}, \
                         which has too few details to tell. Put the new lines in a file of their own, with another --name.",
                        posted[at].id
                    );
                    self.findings.resolve(index, Outcome::Refused(fault));
                }
            }
        }
        Ok(())
    }

    /// The transactions of this import that the open lines may stand for.
    async fn unclaimed_transactions(&mut self, name: &str, unresolved: &[usize]) -> anyhow::Result<Vec<Posted>> {
        let postings = self.postings;
        let mut ids = HashSet::from_iter(unresolved.iter().filter_map(|&index| self.findings.existing_ids[index]));
        let mut posted = Vec::new();
        if postings.has_references {
            // The file may have had no references, or none that were read, when it was first imported.
            ids.extend(self.holders_of_numbers(name, unresolved, |count| 1..=count).await?);
        } else if let Some(list_imported) =
            postings.ledger.list_imported(name, |id| !self.claimed.contains(&id)).await?
        {
            posted = list_imported;
        } else if !self.claimed.is_empty() {
            ids.extend(self.holders_of_numbers(name, unresolved, |count| count + 1..=count + FURTHER_NUMBERS).await?);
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
        unresolved: &[usize],
        numbers: impl Fn(u32) -> std::ops::RangeInclusive<u32>,
    ) -> anyhow::Result<Vec<Uuid>> {
        let (postings, starts) = (self.postings, self.starts);
        // A later twin has a higher number, so the last one's is their count.
        let mut counts =
            HashMap::from_iter(postings.occurrences.iter().map(|occurrence| (occurrence.group, occurrence.number)));
        self.report.begin("Looking up", unresolved.len());
        let keys = unresolved.iter().filter_map(|&index| {
            self.report.step();
            let count = counts.remove(&postings.occurrences[index].group)?;
            let payment = postings.valid_payment(starts[index]);
            Some(numbers(count).map(move |number| ((), payment.key_of_occurrence(Some(name), number))))
        });
        let mut ids = Vec::new();
        postings.ledger.existing_ids(keys.flatten(), |(), id| ids.push(id)).await?;
        Ok(ids)
    }

    fn compare(&mut self, index: usize, posted: &Posted) {
        let payment = self.payment(index);
        match self.comparator.similarity(&payment, &posted.payment) {
            Some(similarity) => self.mark_posted(index, similarity),
            None => self.refuse_edit(index, &payment, posted),
        }
    }

    fn mark_posted(&mut self, index: usize, similarity: Similarity) {
        self.incomplete += usize::from(similarity == Similarity::Incomplete);
        self.findings.resolve(index, Outcome::AlreadyImported);
    }

    fn refuse_edit(&mut self, index: usize, payment: &Payment, posted: &Posted) {
        let fault = format!(
            "it seems to have been posted before with other details: transaction {} has {}. \
             Restore the line or delete it. If it is a new payment, it needs another reference or --name.",
            posted.id,
            self.comparator.difference(payment, &posted.payment)
        );
        self.findings.resolve(index, Outcome::Refused(fault));
    }
}
