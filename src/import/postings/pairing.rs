//! Finds which lines stand for which transactions, where no key says so. It has no I/O.

use foldhash::HashMap;

use super::likeness::{Details, Likeness};
use super::payment::{Payment, twins};
use crate::import::Digest;
use crate::values::Amount;

/// What is found for one line. A number is the index of a transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    New,
    Posted(Likeness),
    /// No line stands for this transaction, and this line may be its own, edited.
    MayBeEdited(usize),
    /// This transaction fits another line as well, and only one of the two lines is new.
    Rivalled(usize),
}

/// The transactions that have one fingerprint.
#[derive(Default)]
struct Candidates {
    untried: Vec<usize>,
    /// One that a line has taken, and another if a line that differs from that one has taken any.
    taken: Vec<usize>,
}

/// Each transaction goes to one line at most, the closest likeness first.
pub fn pair(details: &Details, lines: &[Payment], posted: &[&Payment]) -> Vec<Verdict> {
    let mut verdicts = vec![Verdict::New; lines.len()];
    // For each transaction, the identity of the line that has it.
    let mut takers: Vec<Option<Digest>> = vec![None; posted.len()];
    for likeness in Likeness::CLOSEST_FIRST {
        let mut index = HashMap::<Digest, Candidates>::default();
        for at in (0..posted.len()).filter(|&at| takers[at].is_none()) {
            for fingerprint in details.of_posted(posted[at], likeness) {
                index.entry(fingerprint).or_default().untried.push(at);
            }
        }
        if index.is_empty() {
            break;
        }
        for (line, verdict) in lines.iter().zip(&mut verdicts) {
            if matches!(verdict, Verdict::Posted(_)) {
                continue;
            }
            let identity = details.identity(line);
            for fingerprint in details.of_line(line, likeness) {
                let Some(candidates) = index.get_mut(&fingerprint) else { continue };
                if candidates.take(identity, &mut takers) {
                    *verdict = Verdict::Posted(likeness);
                    break;
                }
                if let Some(&at) = candidates.taken.iter().find(|&&at| takers[at] != Some(identity)) {
                    *verdict = Verdict::Rivalled(at);
                }
            }
        }
    }

    let left_over = (0..posted.len()).filter(|&at| takers[at].is_none());
    let left_over =
        HashMap::from_iter(left_over.flat_map(|at| disguises(posted[at]).into_iter().map(move |twins| (twins, at))));
    for (line, verdict) in lines.iter().zip(&mut verdicts).filter(|(_, verdict)| **verdict == Verdict::New) {
        if let Some(&at) = left_over.get(&line.twins()) {
            *verdict = Verdict::MayBeEdited(at);
        }
    }
    verdicts
}

impl Candidates {
    /// Gives a line one that is still free, if any is.
    fn take(&mut self, identity: Digest, takers: &mut [Option<Digest>]) -> bool {
        while let Some(at) = self.untried.pop() {
            // It may have been taken under another of its fingerprints.
            let is_free = takers[at].is_none();
            takers[at].get_or_insert(identity);
            if self.taken.len() < 2 && self.taken.iter().all(|&other| takers[other] != takers[at]) {
                self.taken.push(at);
            }
            if is_free {
                return true;
            }
        }
        false
    }
}

/// The twins among which a transaction's line may now be: its own, or those of its amount as a spreadsheet rounds it.
pub fn disguises(posted: &Payment) -> Vec<Digest> {
    let Payment { from, to, amount, .. } = posted;
    let rounded = (0..amount.decimals()).filter_map(|decimals| rounded(*amount, decimals.into()));
    rounded.chain([*amount]).map(|amount| twins(from, to, amount)).collect()
}

/// Half up, to fewer decimals than the amount has.
fn rounded(amount: Amount, decimals: usize) -> Option<Amount> {
    let half = format!("0.{}5", "0".repeat(decimals)).parse().ok()?;
    let raised = amount.checked_add(half)?.to_string();
    let (whole, fraction) = raised.split_once('.').unwrap_or((&raised, ""));
    format!("{whole}.{fraction:.decimals$}").parse().ok()
}
