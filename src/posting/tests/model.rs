//! The money rules against a naive model that counts cents in machine integers.

use proptest::prelude::*;
use proptest::sample::Index;

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Pay(Side, Side, bool),
    Commit(Index, Option<i64>),
    Cancel(Index),
    Revert(Index, Option<i64>),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Held,
    Paid,
    Cancelled,
    Reversal,
}

/// Every account, the external one too, counts up with credits here, and a debt is below zero.
#[derive(Clone, Default)]
struct Model {
    funds: [i64; 5],
    held: [i64; 5],
    /// Their sides are what is held, or what is paid and not yet refunded.
    transactions: Vec<(Side, Side, Stage)>,
}

impl Model {
    /// Takes from and gives to accounts. An account pays before it is paid.
    fn shift(&mut self, sources: &Side, destinations: &Side) -> Result<(), Code> {
        sources.iter().for_each(|&(account, count)| self.funds[account] -= count);
        if self.funds[1..DEBTOR.0].iter().any(|&count| count < 0) {
            return Err(Code::InsufficientFunds);
        }
        if self.funds[DEBTOR.0] < -DEBTOR.1 {
            return Err(Code::OverLimit);
        }
        destinations.iter().for_each(|&(account, count)| self.funds[account] += count);
        Ok(())
    }

    fn hold(&mut self, sources: &Side, sign: i64) {
        sources.iter().for_each(|&(account, count)| self.held[account] += sign * count);
    }

    fn apply(&mut self, step: &Step) -> Result<(), Code> {
        let index = match step {
            Step::Pay(from, to, _) if from.iter().zip(to).any(|(a, b)| a.0 == b.0) => return Err(Code::SameBalance),
            Step::Pay(from, _, true) if from.iter().any(|leg| leg.0 == 0) => return Err(Code::ExternalHold),
            Step::Pay(from, to, is_pending) => {
                self.transactions.push((from.clone(), to.clone(), if *is_pending { Stage::Held } else { Stage::Paid }));
                self.hold(from, i64::from(*is_pending));
                return self.shift(from, &if *is_pending { vec![] } else { to.clone() });
            }
            _ if self.transactions.is_empty() => return Err(Code::NotFound),
            Step::Commit(which, _) | Step::Cancel(which) | Step::Revert(which, _) => {
                which.index(self.transactions.len())
            }
        };
        let (from, to, stage) = self.transactions[index].clone();
        self.transactions[index] = match (step, stage) {
            (Step::Commit(_, count), Stage::Held) => {
                let (paid, received) = (part(&from, *count)?, part(&to, *count)?);
                self.hold(&from, -1);
                self.shift(&vec![], &[less(&from, &paid), received.clone()].concat())?;
                (paid, received, Stage::Paid)
            }
            (Step::Cancel(_), Stage::Held) => {
                self.hold(&from, -1);
                self.shift(&vec![], &from).map(|()| (from, to, Stage::Cancelled))?
            }
            (Step::Revert(..), Stage::Paid) if total(&from) == 0 => return Err(Code::AlreadyReverted),
            (Step::Revert(_, count), Stage::Paid) => {
                let (returned, refunded) = (part(&to, *count)?, part(&from, *count)?);
                self.shift(&returned, &refunded)?;
                self.transactions.push((vec![], vec![], Stage::Reversal));
                (less(&from, &refunded), less(&to, &returned), Stage::Paid)
            }
            (Step::Revert(..), Stage::Reversal) => return Err(Code::IsReversal),
            _ => return Err(Code::WrongStatus),
        };
        Ok(())
    }
}

fn total(side: &Side) -> i64 {
    side.iter().map(|leg| leg.1).sum()
}

/// Rounds down, and then gives a cent at a time to the leg that is furthest below its exact share.
fn part(side: &Side, count: Option<i64>) -> Result<Side, Code> {
    let (whole, count) = (total(side), count.unwrap_or(total(side)));
    if count > whole {
        return Err(Code::TooMuch);
    }
    let mut shares: Side = side.iter().map(|&(account, cents)| (account, cents * count / whole)).collect();
    while total(&shares) < count {
        let furthest = (0..side.len()).min_by_key(|&leg| shares[leg].1 * whole - side[leg].1 * count).unwrap();
        shares[furthest].1 += 1;
    }
    Ok(shares)
}

/// What an account has had back comes off its first legs first.
fn less(side: &Side, taken: &Side) -> Side {
    let mut owed = [0; 5];
    taken.iter().for_each(|&(account, count)| owed[account] += count);
    let left = side.iter().map(|&(account, count)| {
        let part = owed[account].min(count);
        owed[account] -= part;
        (account, count - part)
    });
    left.collect()
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let pay = (prop::collection::vec((0..5usize, 0..5usize, 1..300i64), 1..4), prop::bool::weighted(0.3));
    let pay = pay.prop_map(|(legs, is_pending)| {
        let (from, mut to): (Side, Side) = legs.iter().map(|&(from, to, count)| ((from, count), (to, count))).unzip();
        to.reverse();
        Step::Pay(from, to, is_pending)
    });
    let fund = (1..5usize, 1..900i64).prop_map(|(to, count)| Step::Pay(vec![(0, count)], vec![(to, count)], false));
    let (which, count) = (any::<Index>, || prop::option::of(1..250i64));
    let step = prop_oneof![
        2 => fund,
        6 => pay,
        3 => (which(), count()).prop_map(|(which, count)| Step::Commit(which, count)),
        1 => which().prop_map(Step::Cancel),
        4 => (which(), count()).prop_map(|(which, count)| Step::Revert(which, count)),
    ];
    prop::collection::vec(step, 1..80)
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn the_rules_agree_with_a_naive_model(steps in steps()) {
        let (mut books, mut model, mut ids) = (TestBooks::default(), Model::default(), Vec::new());
        for step in &steps {
            let id = |which: &Index| if ids.is_empty() { PostingId::default() } else { *which.get(&ids) };
            let action = match step {
                Step::Pay(from, to, is_pending) => transfer(from, to, *is_pending),
                Step::Commit(which, count) => Ok(Action::Commit(id(which), count.map(cents))),
                Step::Cancel(which) => Ok(Action::Cancel(id(which))),
                Step::Revert(which, count) => Ok(Action::Revert(id(which), count.map(cents))),
            };
            let posted = action.and_then(|action| books.post(&action));
            let mut next = model.clone();
            prop_assert_eq!(posted.as_ref().map(drop).map_err(|error| error.code), next.apply(step), "{:?}", step);
            if let Ok(posting) = posted {
                model = next;
                ids.extend(posting.kind.opens().then_some(posting.id));
            }
            for account in 0..ALIASES.len() {
                let position = books.balances[&address(account)].position;
                let funds = if account == 0 { -model.funds[0] } else { model.funds[account] };
                prop_assert_eq!((position.net(), position.on_hold), (cents(funds), cents(model.held[account])));
            }
            let mirror = books.balances[&address(DEBTOR.0).mirror()].position;
            prop_assert_eq!(mirror.available, cents((-model.funds[DEBTOR.0]).max(0)));
            let balances = (0..ALIASES.len()).map(|account| &books.balances[&address(account)]);
            let worths = balances.map(|balance| balance.position.worth(balance.identity.direction).unwrap());
            prop_assert_eq!(Amount::checked_sum(worths), Some(Amount::ZERO));
        }
    }
}
