//! Finds which lines stand for which transactions, where no key says so. It has no I/O.

use foldhash::HashMap;

use super::payment::{Payment, group};
use super::similarity::{Comparator, Similarity};
use crate::import::Digest;
use crate::values::Amount;

/// What is found for one line. A number is the index of a transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    New,
    Posted(Similarity),
    /// No line stands for this transaction, and this line may be its own, edited.
    MayBeEdited(usize),
    /// This transaction fits another line as well, and only one of the two lines is new.
    Contested(usize),
}

/// The transactions that have one fingerprint.
#[derive(Default)]
struct Candidates {
    untried: Vec<usize>,
    /// One that a line has taken, and another if a line that differs from that one has taken any.
    taken: Vec<usize>,
}

/// Each transaction goes to one line at most, the closest likeness first.
pub fn match_lines(comparator: &Comparator, lines: &[Payment], posted: &[&Payment]) -> Vec<Match> {
    let mut matches = vec![Match::New; lines.len()];
    // For each transaction, the identity of the line that has it.
    let mut matched_lines: Vec<Option<Digest>> = vec![None; posted.len()];
    for similarity in Similarity::CLOSEST_FIRST {
        let mut index = HashMap::<Digest, Candidates>::default();
        for transaction in (0..posted.len()).filter(|&transaction| matched_lines[transaction].is_none()) {
            for fingerprint in comparator.posted_fingerprints(posted[transaction], similarity) {
                index.entry(fingerprint).or_default().untried.push(transaction);
            }
        }
        if index.is_empty() {
            break;
        }
        for (line, found) in lines.iter().zip(&mut matches) {
            if matches!(found, Match::Posted(_)) {
                continue;
            }
            let identity = comparator.identity(line);
            for fingerprint in comparator.line_fingerprints(line, similarity) {
                let Some(candidates) = index.get_mut(&fingerprint) else { continue };
                if candidates.take(identity, &mut matched_lines) {
                    *found = Match::Posted(similarity);
                    break;
                }
                if let Some(&transaction) =
                    candidates.taken.iter().find(|&&transaction| matched_lines[transaction] != Some(identity))
                {
                    *found = Match::Contested(transaction);
                }
            }
        }
    }

    let left_over = (0..posted.len()).filter(|&transaction| matched_lines[transaction].is_none());
    let left_over = HashMap::from_iter(left_over.flat_map(|transaction| {
        possible_groups(posted[transaction]).into_iter().map(move |group| (group, transaction))
    }));
    for (line, found) in lines.iter().zip(&mut matches).filter(|(_, found)| **found == Match::New) {
        if let Some(&transaction) = left_over.get(&line.group()) {
            *found = Match::MayBeEdited(transaction);
        }
    }
    matches
}

impl Candidates {
    /// Gives a line one that is still free, if any is.
    fn take(&mut self, identity: Digest, matched_lines: &mut [Option<Digest>]) -> bool {
        while let Some(transaction) = self.untried.pop() {
            // It may have been taken under another of its fingerprints.
            let is_free = matched_lines[transaction].is_none();
            matched_lines[transaction].get_or_insert(identity);
            if self.taken.len() < 2
                && self.taken.iter().all(|&other| matched_lines[other] != matched_lines[transaction])
            {
                self.taken.push(transaction);
            }
            if is_free {
                return true;
            }
        }
        false
    }
}

/// The twins among which a transaction's line may now be: its own, or those of its amount as a spreadsheet rounds it.
pub fn possible_groups(posted: &Payment) -> Vec<Digest> {
    let Payment { from, to, amount, .. } = posted;
    let rounded = (0..amount.decimals()).filter_map(|decimals| rounded(*amount, decimals.into()));
    rounded.chain([*amount]).map(|amount| group(from, to, amount)).collect()
}

/// Half up, to fewer decimals than the amount has.
fn rounded(amount: Amount, decimals: usize) -> Option<Amount> {
    let half = format!("0.{}5", "0".repeat(decimals)).parse().ok()?;
    let raised = amount.checked_add(half)?.to_string();
    let (whole, fraction) = raised.split_once('.').unwrap_or((&raised, ""));
    format!("{whole}.{fraction:.decimals$}").parse().ok()
}
