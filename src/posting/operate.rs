//! The arithmetic: which operations a leg makes, and what they do to its balance. It allows and refuses nothing.

use arrayvec::ArrayVec;

use super::Direction::{Credit, Debit};
use super::{BalanceIdentity, Direction, Kind, Leg, Operation, OperationType as Type, Position, Posting};
use crate::error::{Code, Error, Result};
use crate::values::Amount;

const ZERO: Amount = Amount::ZERO;

/// An operation before it meets its balance.
#[derive(Clone, Copy)]
struct Movement {
    kind: Type,
    direction: Direction,
    amount: Amount,
    /// What it adds to the balance's funds, which are what is available less what is owed.
    funds_change: Amount,
    /// What it adds to the amount on hold.
    hold_change: Amount,
}

impl Movement {
    fn new(kind: Type, direction: Direction, amount: Amount) -> Self {
        Self { kind, direction, amount, funds_change: ZERO, hold_change: ZERO }
    }

    fn funds(self, funds_change: Amount) -> Self {
        Self { funds_change, ..self }
    }

    fn on_hold(self, hold_change: Amount) -> Self {
        Self { hold_change, ..self }
    }
}

/// How the steps of a hold are booked.
#[derive(Clone, Copy, PartialEq)]
pub enum HoldStyle {
    /// One operation moves money between the funds and the amount on hold.
    Single,
    /// Under route validation, the funds and the amount on hold are moved by an operation each.
    DoubleEntry,
}

impl HoldStyle {
    /// The style that a hold, a commit or a cancel was booked in.
    pub fn of(posting: &Posting) -> Self {
        let is_double_entry = posting.operations.iter().any(|operation| {
            matches!(
                (posting.kind, operation.kind, operation.direction),
                (Kind::Hold, Type::OnHold, Credit)
                    | (Kind::Commit, Type::OnHold, _)
                    | (Kind::Cancel, Type::Release, Debit)
            )
        });
        if is_double_entry { Self::DoubleEntry } else { Self::Single }
    }
}

/// The operations of the legs from `first_leg` on, in the order of their addresses. `start` gives a balance's position
/// before the posting, and gets the first leg that moves that balance, with its index.
pub fn operate(
    posting: &Posting,
    first_leg: usize,
    style: HoldStyle,
    start: impl Fn(usize, &Leg) -> Result<Position>,
) -> Result<Vec<Operation>> {
    let mut legs: Vec<_> = posting.legs.iter().enumerate().skip(first_leg).collect();
    legs.sort_by_key(|(_, leg)| (leg.balance.address.is_mirror(), &leg.balance.address));
    let mut operations: Vec<Operation> = Vec::with_capacity(legs.len());
    for (index, leg) in legs {
        for movement in movements(posting.kind, leg, style) {
            let before = match operations.last() {
                Some(last) if posting.legs[last.leg as usize].balance.number == leg.balance.number => last.after,
                _ => start(index, leg)?,
            };
            let (amount, after) = match posting.kind {
                Kind::Note => (ZERO, before),
                _ => apply(movement, before, &leg.balance).ok_or_else(|| too_large(&leg.balance))?,
            };
            let Movement { kind, direction, .. } = movement;
            operations.push(Operation { leg: index as i16, kind, direction, amount, before, after, rubric: None });
        }
    }
    Ok(operations)
}

/// What the leg adds to its balance's funds, once it is paid.
pub fn funds_change(leg: &Leg) -> Amount {
    if leg.side == leg.balance.direction { leg.amount } else { -leg.amount }
}

/// What one leg of a posting does to its balance, in order.
fn movements(kind: Kind, leg: &Leg, style: HoldStyle) -> ArrayVec<Movement, 3> {
    let amount = leg.amount;
    let paid_as = |kind| Movement::new(kind, leg.side, amount).funds(funds_change(leg));
    // A hold takes funds away at once, but what it would add to a debit balance waits for the commit.
    let reserved = |amount: Amount| if leg.balance.direction == Credit { amount } else { ZERO };

    let mut movements = ArrayVec::new();
    let mut released = ZERO;
    match (kind, leg.side, style) {
        _ if leg.balance.address.is_mirror() => movements.push(paid_as(Type::Overdraft)),
        // A hold's payees get nothing until its commit.
        (Kind::Hold | Kind::Cancel, Credit, _) => {}
        (Kind::Hold, Debit, HoldStyle::Single) => {
            movements.push(Movement::new(Type::OnHold, Debit, amount).funds(-reserved(amount)).on_hold(amount));
        }
        (Kind::Hold, Debit, HoldStyle::DoubleEntry) => {
            movements.push(Movement::new(Type::Debit, Debit, amount).funds(-reserved(amount)));
            movements.push(Movement::new(Type::OnHold, Credit, amount).on_hold(amount));
        }
        (Kind::Commit, Debit, _) => {
            let kind = if style == HoldStyle::DoubleEntry { Type::OnHold } else { Type::Debit };
            movements.push(Movement::new(kind, Debit, amount).funds(funds_change(leg).max(ZERO)).on_hold(-amount));
            released = leg.released;
        }
        (Kind::Cancel, Debit, _) => released = amount,
        (Kind::Block, ..) => movements.push(paid_as(Type::Block)),
        (Kind::Unblock, ..) => movements.push(paid_as(Type::Unblock)),
        (_, Debit, _) => movements.push(paid_as(Type::Debit)),
        (_, Credit, _) => movements.push(paid_as(Type::Credit)),
    }
    match style {
        _ if released == ZERO => {}
        HoldStyle::Single => {
            movements.push(Movement::new(Type::Release, Credit, released).funds(reserved(released)).on_hold(-released));
        }
        HoldStyle::DoubleEntry => {
            movements.push(Movement::new(Type::Release, Debit, released).on_hold(-released));
            movements.push(Movement::new(Type::Credit, Credit, released).funds(reserved(released)));
        }
    }
    movements.retain(|movement| movement.amount > ZERO);
    movements
}

/// Returns the part of the movement's amount that was not a change to the debt, and the position afterwards.
/// `None` if a figure would pass the largest amount.
fn apply(movement: Movement, before: Position, balance: &BalanceIdentity) -> Option<(Amount, Position)> {
    let net = before.net().checked_add(movement.funds_change)?;
    let owes = balance.direction == Credit && !balance.is_external && net < ZERO;
    let after = Position {
        version: before.version.checked_add(1)?,
        available: if owes { ZERO } else { net },
        on_hold: before.on_hold.checked_add(movement.hold_change)?,
        overdraft_used: if owes { -net } else { ZERO },
    };
    // Bounding the figures together means that a hold can always be cancelled.
    after.worth(balance.direction)?;
    let debt_change = after.overdraft_used.checked_sub(before.overdraft_used)?;
    Some((movement.amount.checked_sub(debt_change.abs())?, after))
}

pub fn too_large(balance: &BalanceIdentity) -> Error {
    Code::OutOfRange.because(format!("{} would pass the largest balance there is.", balance.address))
}

/// A leg has drawn on an overdraft, or repaid one. The account's mirror gets a leg with this side and amount.
pub struct DebtChange<'a> {
    pub leg: &'a Leg,
    pub side: Direction,
    pub amount: Amount,
}

pub fn debt_changes(posting: &Posting) -> impl Iterator<Item = DebtChange<'_>> {
    posting.operations_with_legs().filter_map(|(_, leg, Operation { before, after, .. })| {
        let drawn = after.overdraft_used.checked_sub(before.overdraft_used).filter(|&drawn| drawn != ZERO)?;
        Some(DebtChange { leg, side: if drawn > ZERO { Debit } else { Credit }, amount: drawn.abs() })
    })
}
