//! The arithmetic: which operations a leg makes, and what they do to its balance. It allows and refuses nothing.

use super::Direction::{Credit, Debit};
use super::{BalanceIdentity, Direction, Kind, Leg, Operation, OperationType as Type, Position, Posting};
use crate::error::{Code, Error, Result};
use crate::values::Amount;

const ZERO: Amount = Amount::ZERO;

/// An operation before it meets its balance: its type, direction and amount, and what it adds to funds and to holds.
struct Step(Type, Direction, Amount, Amount, Amount);

/// The operations of the legs from `first` on, in the order of their addresses. `start` gives a balance's position
/// before the posting, and gets the index of the leg that first moves it.
pub fn operate(
    posting: &Posting,
    first: usize,
    is_double_entry: bool,
    start: impl Fn(usize, &Leg) -> Result<Position>,
) -> Result<Vec<Operation>> {
    let mut legs: Vec<_> = posting.legs.iter().enumerate().skip(first).collect();
    legs.sort_by_key(|(_, leg)| (leg.balance.address.is_mirror(), &leg.balance.address));
    let mut operations: Vec<Operation> = Vec::with_capacity(legs.len());
    for (index, leg) in legs {
        for step in steps(posting.kind, leg, is_double_entry) {
            let before = match operations.last() {
                Some(last) if posting.legs[last.leg as usize].balance.number == leg.balance.number => last.after,
                _ => start(index, leg)?,
            };
            let (amount, after) = match posting.kind {
                Kind::Note => (ZERO, before),
                _ => apply(&step, before, &leg.balance).ok_or_else(|| too_large(&leg.balance))?,
            };
            let Step(kind, direction, ..) = step;
            operations.push(Operation { leg: index as i16, kind, direction, amount, before, after, rubric: None });
        }
    }
    Ok(operations)
}

/// What the leg adds to its balance, once it is paid.
pub fn change(leg: &Leg) -> Amount {
    if leg.side == leg.balance.direction { leg.amount } else { -leg.amount }
}

/// A hold under route validation is double-entry at each step: funds and holds are moved by an operation each.
fn steps(kind: Kind, leg: &Leg, is_double_entry: bool) -> impl Iterator<Item = Step> {
    let (amount, side) = (leg.amount, leg.side);
    // A hold takes funds away at once, but what it would add waits for the commit.
    let taken = |amount: Amount| if leg.balance.direction == Credit { -amount } else { ZERO };
    let release = |amount: Amount| match is_double_entry {
        true => [
            Some(Step(Type::Release, Debit, amount, ZERO, -amount)),
            Some(Step(Type::Credit, Credit, amount, -taken(amount), ZERO)),
        ],
        false => [Some(Step(Type::Release, Credit, amount, -taken(amount), -amount)), None],
    };
    let paid = |kind| (Some(Step(kind, side, amount, change(leg), ZERO)), [None, None]);
    let (first, others) = match (kind, side) {
        _ if leg.balance.address.is_mirror() => paid(Type::Overdraft),
        (Kind::Hold | Kind::Cancel, Credit) => (None, [None, None]),
        (Kind::Hold, Debit) if is_double_entry => (
            Some(Step(Type::Debit, Debit, amount, taken(amount), ZERO)),
            [Some(Step(Type::OnHold, Credit, amount, ZERO, amount)), None],
        ),
        (Kind::Hold, Debit) => (Some(Step(Type::OnHold, Debit, amount, taken(amount), amount)), [None, None]),
        (Kind::Commit, Debit) => {
            let kind = if is_double_entry { Type::OnHold } else { Type::Debit };
            (Some(Step(kind, Debit, amount, change(leg).max(ZERO), -amount)), release(leg.released))
        }
        (Kind::Cancel, Debit) => (None, release(amount)),
        (Kind::Block, _) => paid(Type::Block),
        (Kind::Unblock, _) => paid(Type::Unblock),
        (_, Debit) => paid(Type::Debit),
        (_, Credit) => paid(Type::Credit),
    };
    first.into_iter().chain(others.into_iter().flatten()).filter(|Step(_, _, amount, ..)| *amount > ZERO)
}

/// Returns the position after the step, and the part of its amount that was not a change to the debt.
fn apply(
    &Step(_, _, amount, funds, on_hold): &Step,
    before: Position,
    balance: &BalanceIdentity,
) -> Option<(Amount, Position)> {
    let net = before.net().checked_add(funds)?;
    let owes = balance.direction == Credit && !balance.is_external && net < ZERO;
    let after = Position {
        version: before.version.checked_add(1)?,
        available: if owes { ZERO } else { net },
        on_hold: before.on_hold.checked_add(on_hold)?,
        overdraft_used: if owes { -net } else { ZERO },
    };
    // Bounding the figures together means that a hold can always be cancelled.
    after.worth(balance.direction)?;
    let debt_change = after.overdraft_used.checked_sub(before.overdraft_used)?;
    Some((amount.checked_sub(debt_change.abs())?, after))
}

pub fn too_large(balance: &BalanceIdentity) -> Error {
    Code::OutOfRange.because(format!("{} would pass the largest balance there is.", balance.address))
}

/// Each change to a debt: its leg, and the side and the amount that mirror it.
pub fn debts(posting: &Posting) -> impl Iterator<Item = (&Leg, Direction, Amount)> {
    posting.operations_with_legs().filter_map(|(_, leg, Operation { before, after, .. })| {
        let drawn = after.overdraft_used.checked_sub(before.overdraft_used).filter(|&drawn| drawn != ZERO)?;
        Some((leg, if drawn > ZERO { Debit } else { Credit }, drawn.abs()))
    })
}

/// Of a hold, a commit or a cancel. See [`steps`].
pub fn is_double_entry(posting: &Posting) -> bool {
    posting.operations.iter().any(|operation| {
        matches!(
            (posting.kind, operation.kind, operation.direction),
            (Kind::Hold, Type::OnHold, Credit) | (Kind::Commit, Type::OnHold, _) | (Kind::Cancel, Type::Release, Debit)
        )
    })
}

/// Checks a posting against itself: debits equal credits, the operations follow from the legs, and debts are mirrored.
pub fn audit(posting: &Posting) -> Result<(), &'static str> {
    let side = |side| Amount::checked_sum(posting.client_legs().filter(|leg| leg.side == side).map(|leg| leg.amount));
    if side(Debit) != Some(posting.amount) || side(Credit) != Some(posting.amount) {
        return Err("its debits and credits do not both equal its amount");
    }
    if posting.legs.iter().any(|leg| leg.amount.min(leg.released) < ZERO)
        || posting.operations.iter().any(|operation| operation.after.on_hold < ZERO)
    {
        return Err("it has an amount or a hold below zero");
    }
    let mut starts = vec![Position::default(); posting.legs.len()];
    for operation in posting.operations.iter().rev() {
        *starts.get_mut(operation.leg as usize).ok_or("an operation belongs to no leg")? = operation.before;
    }
    let expected = operate(posting, 0, is_double_entry(posting), |index, _| Ok(starts[index])).unwrap_or_default();
    let money = |o: &Operation| (o.leg, o.kind, o.direction, o.amount, o.before, o.after);
    if !expected.iter().map(money).eq(posting.operations.iter().map(money)) {
        return Err("its operations do not follow from its legs");
    }
    let mirrors = posting.legs.iter().filter(|leg| leg.balance.address.is_mirror());
    let debts = debts(posting).map(|(leg, side, amount)| (leg.balance.account_id, side, amount));
    if debts.eq(mirrors.map(|leg| (leg.balance.account_id, leg.side, leg.amount))) {
        Ok(())
    } else {
        Err("a change to a debt is not mirrored")
    }
}
