//! The money rules against a naive model that counts cents in machine integers.

use std::collections::HashMap;
use std::sync::Arc;

use proptest::prelude::*;
use uuid::Uuid;

use super::action::LEGS_MAX;
use super::*;
use crate::error::{Code, Result};
use crate::values::{Amount, Time};

/// In the order in which legs apply. The first is external.
const ALIASES: [&str; 5] = ["@world", "ann", "bob", "cat", "dan"];

pub struct TestBooks {
    balances: HashMap<Address, Balance>,
    postings: Vec<Arc<Posting>>,
}

impl Books for TestBooks {
    fn balance(&self, address: &Address) -> Option<&Balance> {
        self.balances.get(address)
    }

    fn position(&self, balance: &Balance) -> Position {
        balance.position
    }

    fn transaction(&self, id: Uuid) -> Option<Transaction> {
        Transaction::assemble(id, &self.postings)
    }
}

impl Default for TestBooks {
    fn default() -> Self {
        let balances = (0..ALIASES.len()).map(|account| {
            let identity = Arc::new(Identity {
                number: account as i64,
                id: Uuid::from_u128(100 + account as u128),
                account_id: Uuid::from_u128(200 + account as u128),
                address: address(account),
                direction: if account == 0 { Direction::Debit } else { Direction::Credit },
                is_external: account == 0,
            });
            let position = Position::default();
            (address(account), Balance { identity, asset: "USD".into(), may_send: true, may_receive: true, position })
        });
        Self { balances: balances.collect(), postings: Vec::new() }
    }
}

impl TestBooks {
    pub fn post(&mut self, action: &Action) -> Result<Arc<Posting>> {
        let last = self.postings.last().map_or(Stamp::default(), |posting| posting.stamp());
        let posting = Arc::new(decide(action, self, last.next("2024-05-06".parse::<Time>().unwrap(), 7))?);
        for (_, leg, operation) in posting.moves() {
            self.balances.get_mut(&leg.balance.address).unwrap().position = operation.after;
        }
        self.postings.push(posting.clone());
        Ok(posting)
    }
}

fn address(account: usize) -> Address {
    Address { alias: ALIASES[account].into(), key: DEFAULT_KEY.into() }
}

fn cents(count: i64) -> Amount {
    format!("{}{}.{:02}", if count < 0 { "-" } else { "" }, count.abs() / 100, count.abs() % 100).parse().unwrap()
}

type Side = Vec<(usize, i64)>;

/// The last destination is sent as `remaining`.
pub fn transfer(sources: &Side, destinations: &Side, is_pending: bool) -> Result<Action> {
    let amount = cents(sources.iter().map(|leg| leg.1).sum());
    let mut sides = [sources, destinations].map(|side| {
        side.iter()
            .map(|&(account, count)| (address(account), Portion::Amount(cents(count)), Labels::default()))
            .collect::<Vec<_>>()
    });
    sides[1].last_mut().unwrap().1 = Portion::Remaining;
    let (legs, labels) = (Portion::split(amount, sides)?, Labels::default());
    Ok(Action::Transfer(Transfer { asset: "USD".into(), amount, is_pending, effective_at: None, labels, legs }))
}

#[derive(Clone, Debug)]
enum Step {
    Pay(Side, Side, bool),
    Commit(prop::sample::Index),
    Cancel(prop::sample::Index),
    Revert(prop::sample::Index),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Held,
    Paid,
    Cancelled,
    Reverted,
    Reversal,
}

/// Every account, the external one too, counts up with credits here.
#[derive(Clone, Default)]
struct Model {
    available: [i64; 5],
    held: [i64; 5],
    transactions: Vec<(Side, Side, Stage)>,
}

impl Model {
    /// Takes from and gives to accounts. An account pays before it is paid.
    fn shift(&mut self, sources: &Side, destinations: &Side) -> Result<(), Code> {
        sources.iter().for_each(|&(account, count)| self.available[account] -= count);
        if self.available[1..].iter().any(|&count| count < 0) {
            return Err(Code::InsufficientFunds);
        }
        destinations.iter().for_each(|&(account, count)| self.available[account] += count);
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
            Step::Commit(which) | Step::Cancel(which) | Step::Revert(which) => which.index(self.transactions.len()),
        };
        let (from, to, stage) = self.transactions[index].clone();
        self.transactions[index].2 = match (step, stage) {
            (Step::Commit(_), Stage::Held) => self.shift(&vec![], &to).map(|()| Stage::Paid)?,
            (Step::Cancel(_), Stage::Held) => self.shift(&vec![], &from).map(|()| Stage::Cancelled)?,
            (Step::Revert(_), Stage::Paid) => self.shift(&to, &from).map(|()| Stage::Reverted)?,
            (Step::Revert(_), Stage::Reverted) => return Err(Code::AlreadyReverted),
            (Step::Revert(_), Stage::Reversal) => return Err(Code::IsReversal),
            _ => return Err(Code::WrongStatus),
        };
        match stage {
            Stage::Held => self.hold(&from, -1),
            _ => self.transactions.push((to, from, Stage::Reversal)),
        }
        Ok(())
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let pay = (prop::collection::vec((0..5usize, 0..5usize, 1..300i64), 1..4), prop::bool::weighted(0.3));
    let pay = pay.prop_map(|(legs, is_pending)| {
        let (from, mut to): (Side, Side) = legs.iter().map(|&(from, to, count)| ((from, count), (to, count))).unzip();
        to.reverse();
        Step::Pay(from, to, is_pending)
    });
    let fund = (1..5usize, 1..900i64).prop_map(|(to, count)| Step::Pay(vec![(0, count)], vec![(to, count)], false));
    let which = any::<prop::sample::Index>;
    let step = prop_oneof![
        2 => fund,
        6 => pay,
        2 => which().prop_map(Step::Commit),
        1 => which().prop_map(Step::Cancel),
        2 => which().prop_map(Step::Revert),
    ];
    prop::collection::vec(step, 1..80)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_rules_agree_with_a_naive_model(steps in steps()) {
        let (mut books, mut model, mut ids) = (TestBooks::default(), Model::default(), Vec::new());
        for step in &steps {
            let id = |which: &prop::sample::Index| if ids.is_empty() { Uuid::nil() } else { *which.get(&ids) };
            let action = match step {
                Step::Pay(from, to, is_pending) => transfer(from, to, *is_pending),
                Step::Commit(which) => Ok(Action::Commit(id(which))),
                Step::Cancel(which) => Ok(Action::Cancel(id(which))),
                Step::Revert(which) => Ok(Action::Revert(id(which))),
            };
            let posted = action.and_then(|action| books.post(&action));
            let mut next = model.clone();
            prop_assert_eq!(posted.as_ref().map(drop).map_err(|error| error.code), next.apply(step), "{:?}", step);
            if let Ok(posting) = posted {
                model = next;
                ids.extend((!posting.kind.settles()).then_some(posting.id));
            }
            for account in 0..ALIASES.len() {
                let position = books.balances[&address(account)].position;
                let available = if account == 0 { -model.available[0] } else { model.available[account] };
                prop_assert_eq!((position.available, position.on_hold), (cents(available), cents(model.held[account])));
            }
            let worths = books.balances.values().map(|b| b.position.worth(b.identity.direction).unwrap());
            prop_assert_eq!(Amount::checked_sum(worths), Some(Amount::ZERO));
        }
    }
}

#[test]
fn sides_are_split_exactly_or_refused() {
    use Portion::{Remaining, Share};
    let fixed = |count| Portion::Amount(cents(count));
    for (total, portions, expected) in [
        (250, vec![Share(50, 100), Share(45, 100), Remaining], Ok("1.25 1.125 0.125")),
        (1, vec![Share(33, 100), Share(67, 100)], Ok("0.0033 0.0067")),
        (10_000, vec![Remaining, Share(5, 50)], Ok("97.5 2.5")),
        (100, vec![fixed(100), fixed(0), Remaining], Ok("1")),
        (100, vec![fixed(99)], Err(Code::TotalsDiffer)),
        (100, vec![fixed(101), Remaining], Err(Code::TotalsDiffer)),
        (100, vec![fixed(101), fixed(-1)], Err(Code::NotPositive)),
        (100, vec![Share(-100, -100)], Err(Code::NotPositive)),
        (100, vec![Remaining, Remaining], Err(Code::AmbiguousLeg)),
        (0, vec![fixed(0)], Err(Code::NotPositive)),
        (1000, vec![fixed(1); LEGS_MAX], Err(Code::InvalidField)),
    ] {
        let side =
            |account, portions: &[_]| portions.iter().map(|&p| (address(account), p, Labels::default())).collect();
        let legs = Portion::split(cents(total), [side(1, &[Remaining]), side(2, &portions)]);
        let amounts = legs.map(|legs| legs[1..].iter().map(|leg| leg.amount.to_string()).collect::<Vec<_>>().join(" "));
        assert_eq!(amounts.as_deref().map_err(|error| error.code), expected, "{portions:?}");
    }
}

#[test]
fn the_audit_finds_a_posting_that_was_altered() {
    let posted = TestBooks::default().post(&transfer(&vec![(0, 500)], &vec![(1, 500)], false).unwrap()).unwrap();
    let alterations: [fn(&mut Posting); 6] = [
        |posting| posting.amount = cents(1),
        |posting| posting.legs[1].amount = cents(1),
        |posting| posting.operations[1].after.available = cents(501),
        |posting| posting.operations[1].leg = 9,
        |posting| posting.operations[1] = posting.operations[0].clone(),
        |posting| posting.operations.truncate(1),
    ];
    for alter in alterations {
        let mut posting = Posting::clone(&posted);
        alter(&mut posting);
        assert!(audit(&posting).is_err(), "{posting:?}");
    }
}
