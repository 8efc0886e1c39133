//! Fits a file to the lines that are stored: which of its lines are new, and whether its balances follow from theirs.
//!
//! Banks change references and descriptions between downloads and formats. So a line is known by its day and its amount,
//! and by how many such lines there are.

use clap::ValueEnum;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::files::Fault;
use crate::files::bank::{BankFile, BankLine};
use crate::store::tables::bank_line;
use crate::store::tables::bank_statement::History;
use crate::values::{Day, Total};

/// What is stored already.
pub struct Stored<'a> {
    pub history: Option<&'a History>,
    /// The lines of the days that the file covers.
    pub lines: Vec<&'a bank_line::Model>,
    pub sum_of_earlier_lines: Total,
}

pub struct Fit {
    /// One for each line of the file.
    pub is_new: Vec<bool>,
    /// With the file.
    pub history: History,
}

/// How much of its first day a file has.
#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FirstDay {
    /// All lines of that day
    Whole,
    /// It may go on where an earlier download ended, so a line with another reference is another line
    Rest,
}

pub fn fit(file: &BankFile, days: [Day; 2], stored: &Stored, said: Option<FirstDay>) -> Result<Fit, Fault> {
    let readings = said.map_or(vec![FirstDay::Rest, FirstDay::Whole], |said| vec![said]);
    let mut attempts = readings.into_iter().map(|reading| Attempt::new(file, days, stored, reading));
    let known_opening = stored.history.and_then(|history| history.opening.as_ref());
    let (Some(known_opening), Some(_)) = (known_opening, file.opening) else {
        let first = attempts.next().expect("there is a reading")?;
        return match attempts.next().transpose()? {
            Some(whole) if whole.is_new != first.is_new && whole.may_have_new_references() => Err(format!(
                "The file has the amounts that are stored for {}, under other references. If they are the same lines, \
                 say --first-day whole. If they are later lines of that day, say --first-day rest.",
                days[0]
            )),
            _ => Ok(first.into_fit()),
        };
    };
    // Balances on both sides show which reading is right.
    let mut gap = Total::ZERO;
    for attempt in attempts {
        let attempt = attempt?;
        match attempt.gap(known_opening) {
            None => return Ok(attempt.into_fit()),
            Some(found) => gap = found,
        }
    }
    let History { first_day: known_first, last_day: known_last, .. } = stored.history.expect("it has an opening");
    Err(format!(
        "This statement does not follow from those that are stored, which cover {known_first} to {known_last}: its \
         balance is off by {gap}. If days are missing in between, reconcile their statement first. If the file's own \
         balance is wrong, give the right one with --closing-balance."
    ))
}

struct Attempt<'a> {
    file: &'a BankFile,
    days: [Day; 2],
    stored: &'a Stored<'a>,
    is_new: Vec<bool>,
    /// The sum of the stored lines that come before the file's first.
    earlier: Total,
}

impl<'a> Attempt<'a> {
    fn new(file: &'a BankFile, days: [Day; 2], stored: &'a Stored<'a>, reading: FirstDay) -> Result<Self, Fault> {
        let [first_day, last_day] = days;
        // An earlier download can have ended within the first day only if nothing is stored for the days after it.
        let trusts_references = reading == FirstDay::Rest
            && stored.lines.iter().all(|line| line.day == first_day)
            && stored.lines.iter().any(|line| !line.reference.is_empty());
        let (is_new, unpaired) = pair(&file.lines, &stored.lines, trusts_references.then_some(first_day));
        if let Some(lost) = unpaired.iter().find(|line| first_day < line.day && line.day < last_day) {
            return Err(format!(
                "The file covers {}, but lacks the line of {} that is stored for that day, \"{:.60}\". Download it \
                 again, whole. If the bank has withdrawn that line, delete the statements back to {}.",
                lost.day, lost.amount, lost.description, lost.statement_id
            ));
        }
        let is_earlier = |line: &&&bank_line::Model| reading == FirstDay::Rest && line.day == first_day;
        let earlier = unpaired.iter().filter(is_earlier).map(|line| line.amount).sum::<Total>();
        Ok(Self { file, days, stored, is_new, earlier: earlier + &stored.sum_of_earlier_lines })
    }

    /// Whether the file repeats all that is stored for its days, and yet has none of those references.
    fn may_have_new_references(&self) -> bool {
        let mut stored = HashSet::from_iter(self.stored.lines.iter().map(|line| line.reference.as_str()));
        stored.remove("");
        self.is_new.iter().filter(|&&is_new| !is_new).count() == self.stored.lines.len()
            && !self.file.lines.iter().any(|line| stored.contains(line.reference.as_str()))
    }

    fn sum_of_new_lines(&self, counts: impl Fn(Day) -> bool) -> Total {
        let lines = self.file.lines.iter().zip(&self.is_new);
        lines.filter(|&(line, &is_new)| is_new && counts(line.day)).map(|(line, _)| line.amount).sum()
    }

    /// The balance before all lines, new and stored, as the file has it.
    fn opening(&self) -> Option<Total> {
        Some(Total::from(self.file.opening?) - &self.earlier)
    }

    /// By how much the file's balances differ from those that are stored. `None` if they agree.
    fn gap(&self, known_opening: &Total) -> Option<Total> {
        let known_first = self.stored.history?.first_day;
        let opening = self.opening()?;
        // New lines of the first stored day may have come before the stored ones, or after them.
        let gaps = [self.sum_of_new_lines(|day| day < known_first), self.sum_of_new_lines(|day| day <= known_first)];
        let [gap, other_gap] = gaps.map(|before_known| before_known + &opening - known_opening);
        // Nothing tells where a repeated part of one day lies within that day.
        let is_repeated_part = self.days[0] == self.days[1] && !self.is_new.is_empty() && !self.is_new.contains(&true);
        (gap != Total::ZERO && other_gap != Total::ZERO && !is_repeated_part).then_some(gap)
    }

    fn into_fit(self) -> Fit {
        let [first_day, last_day] = self.days;
        let known = self.stored.history.cloned().unwrap_or(History { first_day, last_day, ..History::default() });
        let opening = match known.opening {
            Some(opening) if self.file.opening.is_none() || !self.is_new.contains(&true) => {
                Some(opening - self.sum_of_new_lines(|day| day < known.first_day))
            }
            _ => self.opening(),
        };
        let history = History {
            first_day: known.first_day.min(first_day),
            last_day: known.last_day.max(last_day),
            opening,
            sum_of_lines: known.sum_of_lines + self.sum_of_new_lines(|_| true),
        };
        Fit { is_new: self.is_new, history }
    }
}

/// Pairs the file's lines with stored ones of the same day and amount: first by reference, then by description, and
/// then in order. On `strict_day` a line with a reference is paired only by that. Returns which of the file's lines are
/// left over, and the stored ones that are.
fn pair<'a>(
    lines: &[BankLine],
    stored: &[&'a bank_line::Model],
    strict_day: Option<Day>,
) -> (Vec<bool>, Vec<&'a bank_line::Model>) {
    let mut is_new = vec![true; lines.len()];
    let mut unpaired = stored.to_vec();
    for step in 0..3 {
        let mut waiting = HashMap::<_, Vec<_>>::default();
        for line in unpaired.drain(..).rev() {
            let text = [line.reference.as_str(), &line.description, ""][step];
            waiting.entry((line.day, line.amount, text)).or_default().push(line);
        }
        for (line, is_new) in lines.iter().zip(&mut is_new).filter(|(_, is_new)| **is_new) {
            let has_reference = !line.reference.is_empty();
            let takes_part = if step == 0 { has_reference } else { !has_reference || Some(line.day) != strict_day };
            let text = [line.reference.as_str(), &line.description, ""][step];
            if takes_part && let Some(same) = waiting.get_mut(&(line.day, line.amount, text)) {
                *is_new = same.pop().is_none();
            }
        }
        unpaired.extend(waiting.into_values().flatten());
        unpaired.sort_by_key(|line| (line.day, line.id));
    }
    (is_new, unpaired)
}
