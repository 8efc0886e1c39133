//! Recognises the lines that an earlier run has posted, in the cases where their idempotency keys do not show it.
//!
//! After a file was sorted or saved again, a line may find its key taken by another request, or find it free although
//! it was posted under another key. Such lines are compared with the transactions themselves. If it stays unclear
//! whether a line was posted, it is refused.

use foldhash::{HashMap, HashSet};
use futures_util::TryStreamExt;
use uuid::Uuid;

use super::findings::{Finding, unresolved_lines};
use super::ledger_client::Posted;
use super::matching::{Match, match_lines, possible_groups};
use super::payment::{OtherKey, Payment, other_keys};
use super::similarity::{Comparator, Similarity};
use super::{PostingImporter, REFERENCE};
use crate::files::sheet::RecordStart;
use crate::import::Outcome;
use crate::import::report::Report;

/// A refused line leaves its number unused, so a posted line may have a number beyond its group's present size. If the
/// token may not list transactions, this many further numbers are tried.
const FURTHER_NUMBERS: u32 = 4;

pub struct Recognition<'a> {
    importer: &'a PostingImporter<'a>,
    starts: &'a [RecordStart],
    findings: &'a mut [Finding],
    report: &'a mut Report,
    comparator: Comparator,
    /// The transactions that have been matched with a line. None may be matched with two.
    claimed: HashSet<Uuid>,
    /// How many of the matched transactions lack something that their lines have.
    incomplete_count: usize,
}

/// A line that may have been posted under a key other than its own.
struct Candidate {
    index: usize,
    is_doubtful: bool,
}

impl<'a> Recognition<'a> {
    pub async fn run(
        importer: &'a PostingImporter<'a>,
        starts: &'a [RecordStart],
        findings: &'a mut [Finding],
        report: &'a mut Report,
    ) -> anyhow::Result<()> {
        if findings.iter().all(|finding| finding.is_resolved) {
            return Ok(());
        }
        // A reference ties a transaction to its line even if they differ, whereas a number within a group does not.
        let claimed = findings
            .iter()
            .filter(|finding| importer.has_references || finding.is_resolved)
            .filter_map(|finding| finding.existing_id)
            .collect();
        let comparator = Comparator::new(&importer.sheet.mapping, importer.calendar.clone());
        let mut recognition = Self { importer, starts, findings, report, comparator, claimed, incomplete_count: 0 };
        if importer.has_references {
            recognition.by_own_references().await?;
        }
        recognition.by_other_references().await?;
        if let Some(name) = importer.name() {
            recognition.by_details(name).await?;
        }
        if recognition.incomplete_count > 0 {
            recognition.report.print(&format!(
                "Posted before without a column that is read now, or with garbled text: {} of the lines. \
                 Their transactions stay as they are.",
                recognition.incomplete_count
            ));
        }
        Ok(())
    }

    fn payment(&self, index: usize) -> Payment {
        self.importer.valid_payment(self.starts[index])
    }

    /// Compares each line whose reference is already posted with its transaction, to see whether it was edited since.
    async fn by_own_references(&mut self) -> anyhow::Result<()> {
        let mut existing = Vec::new();
        for index in unresolved_lines(self.findings) {
            if let Some(id) = self.findings[index].existing_id {
                existing.push((index, id));
            }
        }
        self.report.begin("Comparing", existing.len());
        let mut transactions = std::pin::pin!(self.importer.ledger.read(existing));
        while let Some((index, posted)) = transactions.try_next().await? {
            self.compare(index, &posted);
            self.report.step();
        }
        Ok(())
    }

    /// Looks for each line under the other spellings that its reference may have had.
    async fn by_other_references(&mut self) -> anyhow::Result<()> {
        let importer = self.importer;
        let starts = self.starts;
        let reference_position = importer.sheet.position_of_title(&REFERENCE);
        if !importer.has_references && reference_position.is_none() {
            return Ok(());
        }
        let unresolved = unresolved_lines(self.findings);
        self.report.begin("Looking up", unresolved.len());
        let keys = unresolved.into_iter().flat_map(|index| {
            self.report.step();
            let row = importer.sheet.row(starts[index]).expect("a line reads the same each time");
            let raw_reference = reference_position.map(|position| row.raw(position));
            let keys = other_keys(importer.name(), row.get("reference"), raw_reference.as_deref()).into_iter();
            keys.map(move |OtherKey { key, is_doubtful }| (Candidate { index, is_doubtful }, key))
        });
        let mut candidates = Vec::new();
        importer.ledger.existing_ids(keys, |candidate, id| candidates.push((candidate, id))).await?;
        candidates.retain(|(_, id)| !self.claimed.contains(id));

        let mut transactions = std::pin::pin!(importer.ledger.read(candidates));
        while let Some((Candidate { index, is_doubtful }, posted)) = transactions.try_next().await? {
            // With other accounts or another amount it is another payment, whose reference happens to be similar.
            if !possible_groups(&posted.payment).contains(&self.payment(index).group()) {
                continue;
            }
            if self.findings[index].is_resolved || self.claimed.contains(&posted.id) {
                continue;
            }
            self.claimed.insert(posted.id);
            if is_doubtful {
                let Posted { id, payment } = posted;
                let reference = payment.reference.unwrap_or_default();
                let fault = format!(
                    "it may have been posted before as transaction {id}, whose `reference` is \"{reference}\". \
                     If so, restore that reference. If it is a new payment, put a letter in its reference."
                );
                self.findings[index].resolve(Outcome::Refused(fault));
            } else {
                self.compare(index, &posted);
            }
        }
        Ok(())
    }

    /// Matches the remaining lines with the import's unclaimed transactions by their content.
    async fn by_details(&mut self, name: &str) -> anyhow::Result<()> {
        let mut unresolved = unresolved_lines(self.findings);
        if unresolved.is_empty() {
            return Ok(());
        }
        let posted = self.unclaimed_transactions(name, &unresolved).await?;
        let posted_groups = HashSet::from_iter(posted.iter().flat_map(|posted| possible_groups(&posted.payment)));
        unresolved.retain(|&index| posted_groups.contains(&self.importer.occurrences[index].group));
        let payments = Vec::from_iter(unresolved.iter().map(|&index| self.payment(index)));
        let matches =
            match_lines(&self.comparator, &payments, &Vec::from_iter(posted.iter().map(|posted| &posted.payment)));
        for ((index, payment), found) in unresolved.into_iter().zip(&payments).zip(matches) {
            match found {
                Match::New => {}
                Match::Posted(_) if self.importer.has_references => self.mark_posted(index, Similarity::Incomplete),
                Match::Posted(similarity) => self.mark_posted(index, similarity),
                Match::MayBeEdited { transaction } => self.refuse_edit(index, payment, &posted[transaction]),
                Match::Contested { transaction } => {
                    let fault = format!(
                        "either this line or another with its accounts and amount was posted before as \
                         transaction {}, which has too few details to tell. \
                         Put the new lines in a file of their own, with another --name.",
                        posted[transaction].id
                    );
                    self.findings[index].resolve(Outcome::Refused(fault));
                }
            }
        }
        Ok(())
    }

    /// Fetches the transactions of this import that the unresolved lines may have made.
    async fn unclaimed_transactions(&mut self, name: &str, unresolved: &[usize]) -> anyhow::Result<Vec<Posted>> {
        let importer = self.importer;
        let mut ids = HashSet::from_iter(unresolved.iter().filter_map(|&index| self.findings[index].existing_id));
        let mut posted = Vec::new();
        if importer.has_references {
            // The file may have had no references, or none that were read, when it was first imported.
            ids.extend(self.ids_by_number(name, unresolved, |count| 1..=count).await?);
        } else if let Some(listed) = importer.ledger.list_imported(name, |id| !self.claimed.contains(&id)).await? {
            posted = listed;
        } else if !self.claimed.is_empty() {
            ids.extend(self.ids_by_number(name, unresolved, |count| count + 1..=count + FURTHER_NUMBERS).await?);
        }
        // A list lags behind in async mode, and misses a transaction whose metadata was changed. Keys do neither.
        for listed in &posted {
            ids.remove(&listed.id);
        }
        let unread = Vec::from_iter(ids.into_iter().filter(|id| !self.claimed.contains(id)).map(|id| ((), id)));
        self.report.begin("Comparing", unread.len());
        let mut transactions = std::pin::pin!(importer.ledger.read(unread));
        while let Some(((), transaction)) = transactions.try_next().await? {
            posted.push(transaction);
            self.report.step();
        }
        Ok(posted)
    }

    /// Looks up keys in the group of each unresolved line. Given a group's size, `numbers` says which to try.
    async fn ids_by_number(
        &mut self,
        name: &str,
        unresolved: &[usize],
        numbers: impl Fn(u32) -> std::ops::RangeInclusive<u32>,
    ) -> anyhow::Result<Vec<Uuid>> {
        let importer = self.importer;
        let starts = self.starts;
        // The last line of a group has the highest number, which is therefore the group's size.
        let mut group_sizes =
            HashMap::from_iter(importer.occurrences.iter().map(|occurrence| (occurrence.group, occurrence.number)));
        self.report.begin("Looking up", unresolved.len());
        let keys = unresolved.iter().filter_map(|&index| {
            self.report.step();
            let count = group_sizes.remove(&importer.occurrences[index].group)?;
            let payment = importer.valid_payment(starts[index]);
            Some(numbers(count).map(move |number| ((), payment.key_of_occurrence(Some(name), number))))
        });
        let mut ids = Vec::new();
        importer.ledger.existing_ids(keys.flatten(), |(), id| ids.push(id)).await?;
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
        self.incomplete_count += usize::from(similarity == Similarity::Incomplete);
        self.findings[index].resolve(Outcome::AlreadyImported);
    }

    fn refuse_edit(&mut self, index: usize, payment: &Payment, posted: &Posted) {
        let fault = format!(
            "it seems to have been posted before with other details: transaction {} has {}. \
             Restore the line or delete it. If it is a new payment, it needs another reference or --name.",
            posted.id,
            self.comparator.difference(payment, &posted.payment)
        );
        self.findings[index].resolve(Outcome::Refused(fault));
    }
}
