//! The figures of a balance when its operations are counted by their dates.

use serde::{Deserialize, Serialize};

use crate::posting::{Direction, Position};
use crate::store::tables::operation;
use crate::store::tables::sums::Sums;
use crate::values::{Amount, Total};

impl operation::Model {
    /// Its balance before and after it. An annotation keeps the version.
    pub fn positions(&self) -> [Position; 2] {
        let Self { version, available, on_hold, overdraft_used, .. } = *self;
        let before = Position {
            version: version.saturating_sub((!self.noted).into()),
            available: self.available_before,
            on_hold: self.on_hold_before,
            overdraft_used: self.overdraft_used_before,
        };
        [before, Position { version, available, on_hold, overdraft_used }]
    }
}

/// A [`Position`] that counts operations by their dates. The rules bound a balance only in the order of posting, so
/// backdated operations can take these figures past the largest amount.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DatedPosition {
    pub version: i64,
    pub available: Total,
    pub on_hold: Total,
    pub overdraft_used: Total,
}

impl DatedPosition {
    /// What is available, or below zero what is owed.
    pub fn net(&self) -> Total {
        self.available.clone() - self.overdraft_used.clone()
    }

    /// What the balance adds to its asset's books. These sum to zero over a ledger.
    pub fn worth(&self, direction: Direction) -> Total {
        match direction {
            Direction::Credit => self.net() + self.on_hold.clone(),
            Direction::Debit => -self.available.clone(),
        }
    }

    /// Adds what an operation did to its balance when it was posted. Funds and debt are netted, as they always are.
    pub fn apply(&mut self, before: Position, after: Position) {
        let sums = Sums::of_operation(before, after);
        self.add(&sums, self.owes() || sums.with_debt > 0);
    }

    pub(super) fn owes(&self) -> bool {
        self.overdraft_used > Total::ZERO
    }

    /// A result below zero is a debt if the balance `can_owe`, and is otherwise shown as available.
    pub(super) fn add(&mut self, sums: &Sums, can_owe: bool) {
        let net = self.net() + &sums.net;
        let overdraft_used = if can_owe { Ord::max(-net.clone(), Total::ZERO) } else { Total::ZERO };
        *self = Self {
            version: self.version.saturating_add(sums.version),
            available: net + &overdraft_used,
            on_hold: self.on_hold.clone() + &sums.on_hold,
            overdraft_used,
        };
    }
}

impl From<Position> for DatedPosition {
    fn from(Position { version, available, on_hold, overdraft_used }: Position) -> Self {
        Self { version, available: available.into(), on_hold: on_hold.into(), overdraft_used: overdraft_used.into() }
    }
}

impl Sums {
    pub(super) fn of_operation(before: Position, after: Position) -> Self {
        Self {
            operations: 1,
            with_debt: (Ord::max(before.overdraft_used, after.overdraft_used) > Amount::ZERO).into(),
            version: after.version - before.version,
            net: Total::from(after.net()) - before.net(),
            on_hold: Total::from(after.on_hold) - before.on_hold,
        }
    }
}
