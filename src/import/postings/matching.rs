//! Matches lines with transactions by their content, where no key connects them. It has no I/O.

use foldhash::HashMap;

use super::payment::{Payment, group};
use super::similarity::{Comparator, Similarity};
use crate::import::Digest;
use crate::values::Amount;

/// What was found for one line. `transaction` is an index into the transactions that were given.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    New,
    Posted(Similarity),
    /// No line matches this transaction, and this line may be an edit of the one that made it.
    MayBeEdited {
        transaction: usize,
    },
    /// This transaction fits another line as well, and only one of the two lines is new.
    Contested {
        transaction: usize,
    },
}

/// The transactions that have one fingerprint.
#[derive(Default)]
struct Candidates {
    untried: Vec<usize>,
    /// Up to two transactions that are taken by different lines, which is enough to show a contest.
    taken: Vec<usize>,
}

/// Returns a match for each line. A transaction goes to at most one line, and closer similarities go first.
pub fn match_lines(comparator: &Comparator, lines: &[Payment], posted: &[&Payment]) -> Vec<Match> {
    let mut matches = vec![Match::New; lines.len()];
    // For each transaction, this keeps the identity of the line that it is matched with.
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
                    *found = Match::Contested { transaction };
                }
            }
        }
    }

    mark_possible_edits(lines, posted, &matched_lines, &mut matches);
    matches
}

/// Marks each new line that may be an edit of a transaction that no line has matched.
fn mark_possible_edits(
    lines: &[Payment],
    posted: &[&Payment],
    matched_lines: &[Option<Digest>],
    matches: &mut [Match],
) {
    let mut unmatched_by_group = HashMap::default();
    for (transaction, payment) in posted.iter().enumerate() {
        if matched_lines[transaction].is_none() {
            for group in possible_groups(payment) {
                unmatched_by_group.insert(group, transaction);
            }
        }
    }
    for (line, found) in lines.iter().zip(matches) {
        if *found == Match::New
            && let Some(&transaction) = unmatched_by_group.get(&line.group())
        {
            *found = Match::MayBeEdited { transaction };
        }
    }
}

impl Candidates {
    /// Matches a free transaction with the line that has this identity. Returns whether there was one.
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

/// Returns the groups in which a transaction's line may now be: its own, and those of its amount after rounding.
pub fn possible_groups(posted: &Payment) -> Vec<Digest> {
    let Payment { from, to, amount, .. } = posted;
    let rounded = (0..amount.decimals()).filter_map(|decimals| rounded(*amount, decimals.into()));
    rounded.chain([*amount]).map(|amount| group(from, to, amount)).collect()
}

/// Rounds half up, to fewer decimals than the amount has.
fn rounded(amount: Amount, decimals: usize) -> Option<Amount> {
    let half = format!("0.{}5", "0".repeat(decimals)).parse().ok()?;
    let raised = amount.checked_add(half)?.to_string();
    let (whole, fraction) = raised.split_once('.').unwrap_or((&raised, ""));
    format!("{whole}.{fraction:.decimals$}").parse().ok()
}
