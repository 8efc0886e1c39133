//! Checks a posting against itself. Every posting passes this when it is made, and again whenever it is decoded.

use super::operate::{HoldStyle, debt_changes, operate};
use super::{Direction, Operation, Position, Posting};
use crate::values::Amount;

/// The error says what is wrong with the posting.
pub fn audit(posting: &Posting) -> Result<(), &'static str> {
    let sum_of = |side| Amount::checked_sum(posting.client_legs().filter(|leg| leg.side == side).map(|leg| leg.amount));
    if sum_of(Direction::Debit) != Some(posting.amount) || sum_of(Direction::Credit) != Some(posting.amount) {
        return Err("its debits and credits do not both equal its amount");
    }
    if posting.legs.iter().any(|leg| leg.amount.min(leg.released) < Amount::ZERO)
        || posting.operations.iter().any(|operation| operation.after.on_hold < Amount::ZERO)
    {
        return Err("it has an amount or a hold below zero");
    }
    check_operations(posting)?;
    check_mirrors(posting)
}

/// Makes the operations again, from the position at which each leg began.
fn check_operations(posting: &Posting) -> Result<(), &'static str> {
    let mut starts = vec![Position::default(); posting.legs.len()];
    for operation in posting.operations.iter().rev() {
        *starts.get_mut(operation.leg as usize).ok_or("an operation belongs to no leg")? = operation.before;
    }
    let expected = operate(posting, 0, HoldStyle::of(posting), |index, _| Ok(starts[index])).unwrap_or_default();
    let money = |&Operation { leg, kind, direction, amount, before, after, rubric: _ }: &Operation| {
        (leg, kind, direction, amount, before, after)
    };
    if !expected.iter().map(money).eq(posting.operations.iter().map(money)) {
        return Err("its operations do not follow from its legs");
    }
    Ok(())
}

fn check_mirrors(posting: &Posting) -> Result<(), &'static str> {
    let expected = debt_changes(posting).map(|change| (change.leg.balance.account_id, change.side, change.amount));
    let mirror_legs = posting.legs.iter().filter(|leg| leg.balance.address.is_mirror());
    if !expected.eq(mirror_legs.map(|leg| (leg.balance.account_id, leg.side, leg.amount))) {
        return Err("a change to a debt is not mirrored");
    }
    Ok(())
}
