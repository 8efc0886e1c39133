//! Whether a posting keeps to the transaction that it is about.

use foldhash::HashMap;

use super::sum::Sum;
use crate::posting::{Direction, Kind, Leg, Posting, Status, Transaction};
use crate::values::Amount;

/// Each source gets all of its hold back or pays it, no payee gets more than was held for it, and a commit is in time.
pub fn check_settlement(hold: &Posting, settlement: &Posting) -> Result<(), &'static str> {
    let sources = |posting: &Posting| {
        let legs = posting.client_legs().filter(|leg| leg.side == Direction::Debit);
        Vec::from_iter(legs.map(|leg| (leg.balance.number, leg.amount.checked_add(leg.released))))
    };
    if sources(hold) != sources(settlement) || !is_within(settlement.client_legs().map(|leg| (leg, leg.side)), hold) {
        return Err("its legs are not those of its hold");
    }
    match hold.expires_at() {
        Some(end) if settlement.kind == Kind::Commit && settlement.recorded_at >= end => {
            Err("it commits a hold that had expired")
        }
        _ => Ok(()),
    }
}

/// Checks that the transaction was paid, and that its refunds move no more on any balance than its payment did.
pub fn check_refunds(paid: Option<Transaction>) -> Result<(), &'static str> {
    let paid = paid.filter(|paid| paid.status() == Status::Approved && paid.opening.kind != Kind::Revert);
    let paid = paid.ok_or("it reverts a transaction that was not paid")?;
    let legs = paid.refunds.iter().flat_map(|refund| refund.client_legs()).map(|leg| (leg, leg.side.opposite()));
    if is_within(legs, paid.payment()) { Ok(()) } else { Err("the refunds of its transaction pass what was paid") }
}

/// Whether the legs, each on the side given, add up to no more than the posting has on any balance and side.
fn is_within<'a>(legs: impl Iterator<Item = (&'a Leg, Direction)>, whole: &Posting) -> bool {
    let mut left = HashMap::<_, Sum>::default();
    let mut add = |leg: &Leg, side, amount: Amount| left.entry((leg.balance.number, side)).or_default().add(amount);
    for leg in whole.client_legs() {
        add(leg, leg.side, leg.amount);
    }
    for (leg, side) in legs {
        add(leg, side, -leg.amount);
    }
    left.values().all(|sum| sum.0.is_some_and(|left| left >= Amount::ZERO))
}
