//! Books in memory, and the money rules by table.

mod model;

use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use super::action::LEGS_MAX;
use super::*;
use crate::error::{Code, Result};
use crate::ids::{AccountId, BalanceId, PostingId, RouteId};
use crate::values::{Amount, Time};

/// In the order in which legs apply. The first is external.
const ALIASES: [&str; 5] = ["@world", "ann", "bob", "cat", "dan"];

/// This one may owe up to so many cents.
const DEBTOR: (usize, i64) = (4, 500);

pub struct TestBooks {
    balances: HashMap<Address, Balance>,
    postings: Vec<Arc<Posting>>,
}

impl Books for TestBooks {
    fn rules(&self) -> LedgerRules {
        LedgerRules::default()
    }

    fn route(&self, _: RouteId) -> Option<&[LegRoute]> {
        None
    }

    fn balance(&self, address: &Address) -> Option<&Balance> {
        self.balances.get(address)
    }

    fn position(&self, balance: &Balance) -> Position {
        balance.position
    }

    fn precision(&self, _: &str) -> Precision {
        Precision::Scale(2)
    }

    fn transaction(&self, id: PostingId) -> Option<Transaction> {
        Transaction::assemble(id, &self.postings)
    }
}

impl Default for TestBooks {
    fn default() -> Self {
        let balance = |account: usize, address: Address| {
            let number = if address.is_mirror() { ALIASES.len() } else { account };
            let identity = Arc::new(BalanceIdentity {
                number: number as i64,
                id: BalanceId(Uuid::from_u128(100 + number as u128)),
                account_id: AccountId(Uuid::from_u128(200 + account as u128)),
                direction: if account == 0 || address.is_mirror() { Direction::Debit } else { Direction::Credit },
                address: address.clone(),
                is_external: account == 0,
            });
            let overdraft = if number == DEBTOR.0 { Overdraft::UpTo(cents(DEBTOR.1)) } else { Overdraft::None };
            (
                address,
                Balance {
                    identity,
                    asset: "USD".into(),
                    account_type: "deposit".into(),
                    account_state: AccountState::Active,
                    overdraft,
                    is_mirrored: number == DEBTOR.0,
                    allows_sending: true,
                    allows_receiving: true,
                    position: Position::default(),
                },
            )
        };
        let balances = (0..ALIASES.len()).map(|account| balance(account, address(account)));
        Self {
            balances: balances.chain([balance(DEBTOR.0, address(DEBTOR.0).mirror())]).collect(),
            postings: Vec::new(),
        }
    }
}

impl TestBooks {
    pub fn post(&mut self, action: &Action) -> Result<Arc<Posting>> {
        let last = self.postings.last().map_or(Stamp::default(), |posting| posting.stamp());
        let posting = Arc::new(decide(action, self, last.next("2024-05-06".parse::<Time>().unwrap(), 7))?);
        for (_, leg, operation) in posting.operations_with_legs() {
            self.balances.get_mut(&leg.balance.address).unwrap().position = operation.after;
        }
        self.postings.push(posting.clone());
        Ok(posting)
    }
}

pub fn address(account: usize) -> Address {
    Address { alias: ALIASES[account].into(), key: DEFAULT_KEY.into() }
}

pub fn cents(count: i64) -> Amount {
    format!("{}{}.{:02}", if count < 0 { "-" } else { "" }, count.abs() / 100, count.abs() % 100).parse().unwrap()
}

type Side = Vec<(usize, i64)>;

fn wanted(account: usize, portion: Portion) -> (LegRequest, Labels) {
    (LegRequest { address: address(account), portion, conditions: None }, Labels::default())
}

fn action(kind: Kind, amount: Amount, sides: [Vec<(LegRequest, Labels)>; 2]) -> Result<Action> {
    let legs = Portion::split(amount, sides)?;
    let labels = Labels::default();
    let messages = Vec::new();
    Ok(Action::Transfer(Transfer {
        asset: "USD".into(),
        amount,
        kind,
        effective_at: None,
        expires_at: None,
        labels,
        legs,
        messages,
    }))
}

/// The last destination is sent as `remaining`.
pub fn transfer(sources: &Side, destinations: &Side, is_pending: bool) -> Result<Action> {
    let mut sides = [sources, destinations].map(|side| {
        Vec::from_iter(side.iter().map(|&(account, count)| wanted(account, Portion::Amount(cents(count)))))
    });
    sides[1].last_mut().unwrap().0.portion = Portion::Remaining;
    action(if is_pending { Kind::Hold } else { Kind::Direct }, cents(sources.iter().map(|leg| leg.1).sum()), sides)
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
        let side = |account, portions: &[_]| portions.iter().map(|&p| wanted(account, p)).collect();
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

#[test]
fn shares_are_rounded_to_the_scale_and_amounts_are_not() {
    use Portion::{Remaining, Share};
    let fixed = |text: &str| Portion::Amount(text.parse().unwrap());
    for (total, portions, expected) in [
        (100, vec![Share(33, 50), Share(33, 50), Remaining], Ok("0.17 0.16 0.67")),
        (1, vec![Share(33, 100), Share(67, 100)], Ok("0.01")),
        (1001, vec![fixed("5"), Share(25, 100), Remaining], Ok("5 2.5 2.51")),
        (100, vec![fixed("0.005"), Remaining], Err(Code::TooFine)),
    ] {
        let payees = portions.iter().map(|&portion| wanted(1, portion)).collect();
        let posted = TestBooks::default()
            .post(&action(Kind::Direct, cents(total), [vec![wanted(0, Remaining)], payees]).unwrap());
        let amounts =
            posted.map(|posting| Vec::from_iter(posting.legs[1..].iter().map(|leg| leg.amount.to_string())).join(" "));
        assert_eq!(amounts.as_deref().map_err(|error| error.code), expected, "{portions:?}");
    }
}

#[test]
fn the_audit_finds_a_debt_that_is_not_mirrored() {
    let posted = TestBooks::default().post(&transfer(&vec![(DEBTOR.0, 30)], &vec![(1, 30)], false).unwrap()).unwrap();
    let mut posting = Posting::clone(&posted);
    assert_eq!(posting.operations.pop().map(|operation| operation.kind), Some(OperationType::Overdraft));
    posting.legs.pop();
    assert_eq!(audit(&posting), Err("a change to a debt is not mirrored"));
}
