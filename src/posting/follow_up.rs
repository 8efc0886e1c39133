//! Postings about an earlier one: the commit or the cancel of a hold, and the refund of a payment.

use foldhash::HashMap;

use super::Direction::{Credit, Debit};
use super::rules::Books;
use super::{Kind, Leg, Posting, Stamp, Status, Transaction};
use crate::error::{Code, Result};
use crate::values::Amount;

/// A transaction's partial refunds are limited, because each reads all before it while its ledger waits.
const REFUNDS_MAX: usize = 250;
const REFUNDED_LEGS_MAX: usize = 5000;

pub fn commit(hold: &Transaction, amount: Option<Amount>, books: &impl Books, stamp: Stamp) -> Result<Posting> {
    // An expired hold gets the same answer, whether or not it has been cancelled yet.
    let ended_at = hold.settlement.as_ref().map_or(stamp.time, |settlement| settlement.recorded_at);
    if let Some(end) = hold.opening.expires_at().filter(|&end| end <= ended_at) {
        return Err(Code::HoldExpired.because(format!("Transaction {} expired at {end}.", hold.opening.id)));
    }
    require_status(hold, Status::Pending, "committed or cancelled")?;
    let mut commit = with_legs_of(hold, Kind::Commit, stamp);
    if let Some(amount) = amount {
        let held = commit.legs.clone();
        scale_down(&mut commit, amount, books)?;
        for (leg, held) in commit.legs.iter_mut().zip(held).filter(|(leg, _)| leg.side == Debit) {
            leg.released = minus(held.amount, leg.amount);
        }
        commit.legs.retain(|leg| leg.side == Debit || leg.amount > Amount::ZERO);
    }
    Ok(commit)
}

pub fn cancel(hold: &Transaction, stamp: Stamp) -> Result<Posting> {
    require_status(hold, Status::Pending, "committed or cancelled")?;
    Ok(with_legs_of(hold, Kind::Cancel, stamp))
}

pub fn revert(paid: &Transaction, amount: Option<Amount>, books: &impl Books, stamp: Stamp) -> Result<Posting> {
    let id = paid.opening.id;
    if paid.refunded() == paid.payment().amount {
        return Err(Code::AlreadyReverted.because(format!("Transaction {id} has been reverted already.")));
    }
    if paid.opening.kind == Kind::Revert {
        return Err(Code::IsReversal.because(format!("Transaction {id} is a reversal, which cannot be reverted.")));
    }
    require_status(paid, Status::Approved, "reverted")?;
    let mut reversal = with_legs_of(paid, Kind::Revert, stamp);
    reversal.labels = paid.opening.labels.clone();
    for leg in &mut reversal.legs {
        leg.side = leg.side.opposite();
        leg.labels.metadata = None;
    }
    reversal.legs.sort_by_key(|leg| leg.side == Credit);
    deduct_earlier_refunds(&mut reversal, paid);
    let amount = amount.unwrap_or(reversal.amount);
    let count = paid.refunds.len();
    if amount != reversal.amount && count >= REFUNDS_MAX.min(REFUNDED_LEGS_MAX / reversal.legs.len()) {
        return Err(Code::TooMuch.field("amount", format!("must be all that is left, after {count} refunds")));
    }
    scale_down(&mut reversal, amount, books)?;
    reversal.legs.retain(|leg| leg.amount > Amount::ZERO);
    Ok(reversal)
}

/// A posting with the legs that were paid, or are held.
fn with_legs_of(transaction: &Transaction, kind: Kind, stamp: Stamp) -> Posting {
    let payment = transaction.payment();
    Posting {
        subject: Some(transaction.opening.id),
        asset: payment.asset.clone(),
        amount: payment.amount,
        legs: payment.client_legs().map(|leg| Leg { released: Amount::ZERO, ..leg.clone() }).collect(),
        ..Posting::blank(kind, stamp)
    }
}

/// Takes earlier refunds off each leg, so that no balance gives or gets back more than it got or gave.
fn deduct_earlier_refunds(reversal: &mut Posting, paid: &Transaction) {
    let mut refunded = HashMap::<_, Amount>::default();
    for leg in paid.refunds.iter().flat_map(|refund| refund.client_legs()) {
        let sum = refunded.entry((leg.balance.number, leg.side)).or_default();
        *sum = minus(*sum, -leg.amount);
    }
    for leg in &mut reversal.legs {
        if let Some(sum) = refunded.get_mut(&(leg.balance.number, leg.side)) {
            let part = leg.amount.min(*sum);
            leg.amount = minus(leg.amount, part);
            *sum = minus(*sum, part);
        }
    }
    reversal.amount = minus(reversal.amount, paid.refunded());
}

/// Makes the posting one of `amount`, with its legs in proportion.
fn scale_down(posting: &mut Posting, amount: Amount, books: &impl Books) -> Result<()> {
    if amount <= Amount::ZERO {
        return Err(Code::NotPositive.field("amount", "must be above zero"));
    }
    if amount > posting.amount {
        return Err(Code::TooMuch.field("amount", format!("must be at most {}, which is what is left", posting.amount)));
    }
    let precision = books.precision(&posting.asset);
    for side in posting.legs.chunk_by_mut(|a, b| a.side == b.side) {
        let shares = precision.share(amount, &Vec::from_iter(side.iter().map(|leg| leg.amount)), &posting.asset)?;
        side.iter_mut().zip(shares).for_each(|(leg, share)| leg.amount = share);
    }
    posting.amount = amount;
    Ok(())
}

fn minus(amount: Amount, part: Amount) -> Amount {
    amount.checked_sub(part).expect("both are within a transaction's amount")
}

fn require_status(transaction: &Transaction, wanted: Status, verb: &str) -> Result<()> {
    let id = transaction.opening.id;
    let status = transaction.status();
    if status != wanted {
        let message = format!("Transaction {id} is {status:?}; it must be {wanted:?} to be {verb}.");
        return Err(Code::WrongStatus.because(message));
    }
    Ok(())
}
