//! Finds which bank lines and which operations are the same money. It never chooses between two candidates.
//!
//! It goes in rounds, from the surest evidence to the weakest. A round proposes groups of items, and a group becomes a
//! match only if no other proposal of that round has any of its items. Items that had a rival stay open for people.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};

use crate::values::{Amount, Day};

/// Every combination of up to this many items is tried against one. Among more, some would fit by chance.
const COMBINED_MAX: usize = 10;
/// A shorter word, or one without a digit, is too common to be taken for a reference.
const WORD_CHARACTERS_MIN: usize = 4;

/// A bank line or an operation.
pub struct Item {
    is_line: bool,
    day: Day,
    amount: Amount,
    /// These are hashes. Two items are linked if one has as a reference what the other has as a reference or a word.
    references: Box<[u64]>,
    words: Box<[u64]>,
}

impl Item {
    pub fn new(is_line: bool, day: Day, amount: Amount, references: &[&str], description: &str) -> Self {
        let hash = |text: &str| FixedState::default().hash_one(text.to_lowercase());
        let words = description.split_whitespace().map(|word| word.trim_matches(|edge: char| !edge.is_alphanumeric()));
        let words = words.filter(|word| word.len() >= WORD_CHARACTERS_MIN && word.contains(char::is_numeric));
        let references = references.iter().map(|reference| reference.trim()).filter(|reference| !reference.is_empty());
        Self { is_line, day, amount, references: references.map(hash).collect(), words: words.map(hash).collect() }
    }
}

/// Some items, by their indexes.
type Group = Vec<usize>;

/// Returns the matches. Without a reference, their members are at most `days` from the one that they are matched with.
pub fn find(items: &[Item], days: i32) -> Vec<Group> {
    let mut matcher = Matcher { items, days, states: vec![State::Open; items.len()], matches: Vec::new() };
    let linked = linked_groups(items);

    matcher.round(|matcher, round| {
        for same in linked.iter().flat_map(|group| matcher.by_amount(group)) {
            if matches!(same[..], [one, other] if items[one].is_line != items[other].is_line) {
                round.proposals.push(same);
            }
        }
    });
    matcher.round(|matcher, round| {
        for same in linked.iter().flat_map(|group| matcher.by_amount(group)) {
            matcher.propose_pairs(&same, round);
        }
    });
    matcher.round(|matcher, round| linked.iter().for_each(|group| matcher.propose_whole(group, round)));

    let all = Vec::from_iter(0..items.len());
    matcher.round(|matcher, round| matcher.by_amount(&all).iter().for_each(|same| matcher.propose_pairs(same, round)));
    matcher.round(|matcher, round| {
        let [lines, operations] = matcher.sides(&all);
        matcher.propose_sums(&lines, &operations, round);
        matcher.propose_sums(&operations, &lines, round);
    });
    matcher.matches
}

/// For each reference that several items have, those items.
fn linked_groups(items: &[Item]) -> Vec<Group> {
    let references = HashSet::from_iter(items.iter().flat_map(|item| &item.references));
    let mut links = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let words = item.words.iter().filter(|word| references.contains(word));
        links.extend(item.references.iter().chain(words).map(|&key| (key, index)));
    }
    links.sort_unstable();
    links.dedup();
    let shared = links.chunk_by(|one, next| one.0 == next.0).filter(|links| links.len() > 1);
    shared.map(|links| links.iter().map(|&(_, index)| index).collect()).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// It cannot be matched any more, but is still a rival to others.
    Doubtful,
    Matched,
}

#[derive(Default)]
struct Round {
    proposals: Vec<Group>,
    /// Items that have several candidates.
    doubtful: Vec<usize>,
}

struct Matcher<'a> {
    items: &'a [Item],
    days: i32,
    states: Vec<State>,
    matches: Vec<Group>,
}

impl Matcher<'_> {
    fn round(&mut self, propose: impl FnOnce(&Self, &mut Round)) {
        let mut round = Round::default();
        propose(self, &mut round);
        let Round { mut proposals, doubtful } = round;
        proposals.iter_mut().for_each(|group| group.sort_unstable());
        proposals.sort_unstable();
        proposals.dedup();

        let mut is_proposed = vec![false; self.items.len()];
        let proposed_twice =
            proposals.iter().flatten().filter(|&&index| std::mem::replace(&mut is_proposed[index], true));
        for &index in proposed_twice.chain(&doubtful) {
            self.states[index] = State::Doubtful;
        }
        for group in proposals {
            let is_sure = group.iter().all(|&index| self.states[index] == State::Open);
            group.iter().for_each(|&index| self.states[index] = if is_sure { State::Matched } else { State::Doubtful });
            self.matches.extend(is_sure.then_some(group));
        }
    }

    fn unmatched(&self, group: &[usize]) -> Group {
        group.iter().copied().filter(|&index| self.states[index] != State::Matched).collect()
    }

    /// The unmatched items, in one group for each amount that several of them have.
    fn by_amount(&self, group: &[usize]) -> Vec<Group> {
        let mut group = self.unmatched(group);
        group.sort_by_key(|&index| self.items[index].amount);
        let same = group.chunk_by(|&one, &next| self.items[one].amount == self.items[next].amount);
        same.filter(|same| same.len() > 1).map(Vec::from).collect()
    }

    /// The unmatched lines and the unmatched operations, each in the order of their days.
    fn sides(&self, group: &[usize]) -> [Group; 2] {
        let mut group = self.unmatched(group);
        group.sort_by_key(|&index| self.items[index].day);
        group.into_iter().partition(|&index| self.items[index].is_line).into()
    }

    /// Those of the items, which are in the order of their days, that are within the window around a day.
    fn near<'g>(&self, items: &'g [usize], day: Day) -> &'g [usize] {
        let up_to = |last: Day| items.partition_point(|&index| self.items[index].day <= last);
        &items[up_to(day.plus(-self.days - 1))..up_to(day.plus(self.days))]
    }

    fn sum(&self, group: &[usize]) -> Option<Amount> {
        Amount::checked_sum(group.iter().map(|&index| self.items[index].amount))
    }

    /// Among items of one amount, proposes each with its only candidate.
    fn propose_pairs(&self, same: &[usize], round: &mut Round) {
        let [lines, operations] = self.sides(same);
        for (own, others) in [(&lines, &operations), (&operations, &lines)] {
            for &index in own {
                match *self.near(others, self.items[index].day) {
                    [] => {}
                    [other] => round.proposals.push(vec![index, other]),
                    _ => round.doubtful.push(index),
                }
            }
        }
    }

    /// Proposes all items with one reference, if several on one side add up to the only one on the other.
    fn propose_whole(&self, group: &[usize], round: &mut Round) {
        let [lines, operations] = self.sides(group);
        let is_several_to_one = lines.len().min(operations.len()) == 1 && lines.len() != operations.len();
        if is_several_to_one && self.sum(&lines) == self.sum(&operations) {
            round.proposals.push([lines, operations].concat());
        }
    }

    /// Proposes each of `wholes` with the one combination of nearby `parts` that adds up to it.
    fn propose_sums(&self, wholes: &[usize], parts: &[usize], round: &mut Round) {
        for of_day in wholes.chunk_by(|&one, &next| self.items[one].day == self.items[next].day) {
            let mut wanted = HashMap::<Amount, (Group, BTreeSet<Group>)>::default();
            for &whole in of_day {
                wanted.entry(self.items[whole].amount).or_default().0.push(whole);
            }
            for mut combination in self.combinations(self.near(parts, self.items[of_day[0]].day)) {
                if let Some((_, found)) = self.sum(&combination).and_then(|sum| wanted.get_mut(&sum)) {
                    combination.sort_unstable();
                    found.insert(combination);
                }
            }
            for (wholes, found) in wanted.into_values().filter(|(_, found)| !found.is_empty()) {
                let is_sure = wholes.len() == 1 && found.len() == 1;
                let members = wholes.into_iter().chain(found.into_iter().flatten());
                if is_sure { round.proposals.push(members.collect()) } else { round.doubtful.extend(members) }
            }
        }
    }

    /// What a bank may book as one: all items of a day, a day's items of one sign, or any few of one sign.
    fn combinations(&self, parts: &[usize]) -> Vec<Group> {
        let days = |parts: &[usize]| {
            Vec::from_iter(parts.chunk_by(|&one, &next| self.items[one].day == self.items[next].day).map(Vec::from))
        };
        let mut combinations = days(parts);
        let by_sign: (Group, Group) = parts.iter().partition(|&&index| self.items[index].amount > Amount::ZERO);
        for parts in <[Group; 2]>::from(by_sign) {
            if parts.len() > COMBINED_MAX {
                combinations.extend(days(&parts));
                continue;
            }
            let chosen =
                |bits: u32| (0..parts.len()).filter(|bit| bits >> bit & 1 == 1).map(|bit| parts[bit]).collect();
            combinations.extend((0..1 << parts.len()).map(chosen));
        }
        combinations.retain(|combination| combination.len() > 1);
        combinations
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn day(number: i32) -> Day {
        "2025-02-28".parse::<Day>().unwrap().plus(number)
    }

    /// An item is written as `DAY AMOUNT`, perhaps followed by a reference, where `-` is none, and a description. A
    /// match is written as the letters of its lines and the numbers of its operations.
    fn matches(lines: &[&str], operations: &[&str]) -> String {
        let read = |is_line, text: &str| {
            let parts = Vec::from_iter(text.splitn(4, ' ').chain(["-", ""]));
            let reference = parts[2].trim_matches('-');
            Item::new(is_line, day(parts[0].parse().unwrap()), parts[1].parse().unwrap(), &[reference], parts[3])
        };
        let items = lines.iter().map(|text| read(true, text)).chain(operations.iter().map(|text| read(false, text)));
        let names = Vec::from_iter(('a'..).take(lines.len()).chain('1'..='9'));
        let found = find(&Vec::from_iter(items), 3).into_iter();
        let found =
            BTreeSet::from_iter(found.map(|group| String::from_iter(group.into_iter().map(|index| names[index]))));
        Vec::from_iter(found).join(" ")
    }

    #[test]
    fn what_has_one_candidate_is_matched() {
        for (lines, operations, expected) in [
            (&["4 10", "4 -10"][..], &["1 -10", "7 10"][..], "a2 b1"),
            (&["5 10"], &["1 10", "9 10"], ""),
            (&["30 10 inv-1"], &["1 10 INV-1", "30 10"], "a1"),
            (&["1 10 - Paid (INV-12).", "1 10"], &["1 10", "1 10 INV-12"], "a2 b1"),
            (&["1 10 rent", "30 10 rent"], &["2 10 rent", "29 10 rent", "1 10"], "a1 b2"),
            (&["20 97 P1"], &["1 60 P1", "2 40 P1", "3 -3 P1"], "a123"),
            (&["2 30"], &["1 12", "2 18", "2 7"], "a12"),
            (&["1 12", "2 18"], &["1 30"], "ab1"),
            (&["2 97"], &["1 100", "1 -3"], "a12"),
        ] {
            assert_eq!(matches(lines, operations), expected, "{lines:?} {operations:?}");
        }
    }

    #[test]
    fn what_has_two_candidates_stays_open() {
        for (lines, operations) in [
            (&["2 10"][..], &["2 10", "3 10"][..]),
            (&["2 10", "3 10"], &["2 10"]),
            (&["4 10", "9 10"], &["2 10", "7 10"]),
            (&["2 10"], &["2 10", "3 10", "2 4", "2 6"]),
            (&["2 30"], &["1 12", "2 18", "2 10", "3 20"]),
            (&["2 30", "2 25"], &["1 12", "2 18", "2 13"]),
            (&["2 10 A001 B002"], &["2 10 A001", "20 10 B002"]),
            (&["2 10 - order 2025"], &["20 10 - bill 2025"]),
        ] {
            assert_eq!(matches(lines, operations), "", "{lines:?} {operations:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn matches_balance_share_nothing_and_do_not_depend_on_order(
            specs in prop::collection::vec((any::<bool>(), 0..20, "-?[1-9]", "[a-d]?"), 0..16),
        ) {
            let items = |specs: &[(bool, i32, String, String)]| Vec::from_iter(specs.iter().map(|spec| {
                Item::new(spec.0, day(spec.1), spec.2.parse().unwrap(), &[&spec.3], "")
            }));
            let forward = items(&specs);
            let found = find(&forward, 2);
            let members = found.concat();
            prop_assert_eq!(BTreeSet::from_iter(&members).len(), members.len());
            for group in &found {
                let signed = group.iter().map(|&index| &forward[index]);
                let signed = signed.map(|item| if item.is_line { item.amount } else { -item.amount });
                prop_assert_eq!(Amount::checked_sum(signed), Some(Amount::ZERO));
            }

            let backward = find(&items(&Vec::from_iter(specs.iter().rev().cloned())), 2).into_iter();
            let backward = backward.map(|group| Vec::from_iter(group.iter().rev().map(|index| specs.len() - 1 - index)));
            prop_assert_eq!(BTreeSet::from_iter(backward), BTreeSet::from_iter(found));
        }
    }
}
