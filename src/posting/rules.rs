//! From an action and the books to a posting or a refusal. Checks read downward in order of precedence.

use std::sync::Arc;

use uuid::Uuid;

use super::Direction::{Credit, Debit};
use super::{
    Action, Address, Balance, Direction, Identity, Kind, Labels, Leg, Operation, OperationType, Position, Posting,
    Stamp, Status, Transaction, Transfer,
};
use crate::error::{Code, Error, Result};
use crate::values::Amount;

/// A ledger as it stands just before the posting.
pub trait Books {
    /// The balance's rules. Its own `position` may be behind; [`Books::position`] is not.
    fn balance(&self, address: &Address) -> Option<&Balance>;
    fn position(&self, balance: &Balance) -> Position;
    fn transaction(&self, id: Uuid) -> Option<Transaction>;
}

pub fn decide(action: &Action, books: &impl Books, stamp: Stamp) -> Result<Posting> {
    let mut posting = match action {
        Action::Transfer(transfer) => open(transfer, books, stamp)?,
        Action::Commit(id) => settle(Kind::Commit, &subject(*id, books)?, stamp)?,
        Action::Cancel(id) => settle(Kind::Cancel, &subject(*id, books)?, stamp)?,
        Action::Revert(id) => revert(&subject(*id, books)?, stamp)?,
    };
    if !posting.kind.settles() {
        posting.legs.iter().try_for_each(|leg| admit(leg, &posting, books))?;
    }
    posting.operations = operate(&posting, books)?;
    audit(&posting).map_err(Error::internal)?;
    Ok(posting)
}

fn open(transfer: &Transfer, books: &impl Books, stamp: Stamp) -> Result<Posting> {
    match transfer.effective_at {
        Some(date) if date > stamp.time => return Err(Code::FutureDate.field("transactionDate", "is in the future")),
        Some(_) if transfer.is_pending => {
            return Err(Code::DatedHold.field("transactionDate", "cannot be given for a pending transaction"));
        }
        _ => {}
    }
    let legs = transfer.legs.iter().map(|leg| {
        let balance = books.balance(&leg.balance).ok_or_else(|| unknown(&leg.balance))?.identity.clone();
        Ok(Leg { balance, side: leg.side, amount: leg.amount, labels: leg.labels.clone() })
    });
    Ok(Posting {
        id: stamp.id,
        kind: if transfer.is_pending { Kind::Hold } else { Kind::Direct },
        subject: None,
        asset: transfer.asset.clone(),
        amount: transfer.amount,
        recorded_at: stamp.time,
        effective_at: transfer.effective_at.unwrap_or(stamp.time),
        legs: legs.collect::<Result<_>>()?,
        operations: Vec::new(),
        labels: transfer.labels.clone(),
        claim: None,
    })
}

fn settle(kind: Kind, hold: &Transaction, stamp: Stamp) -> Result<Posting> {
    require(hold, Status::Pending, "committed or cancelled")?;
    Ok(follow(&hold.opening, kind, stamp))
}

fn revert(paid: &Transaction, stamp: Stamp) -> Result<Posting> {
    let id = paid.opening.id;
    if paid.is_reverted {
        return Err(Code::AlreadyReverted.because(format!("Transaction {id} has been reverted already.")));
    }
    if paid.opening.kind == Kind::Revert {
        return Err(Code::IsReversal.because(format!("Transaction {id} is a reversal, which cannot be reverted.")));
    }
    require(paid, Status::Approved, "reverted")?;
    let mut reversal = follow(&paid.opening, Kind::Revert, stamp);
    reversal.labels = paid.opening.labels.clone();
    for leg in &mut reversal.legs {
        leg.side = leg.side.opposite();
        leg.labels.metadata = None;
    }
    reversal.legs.sort_by_key(|leg| leg.side == Credit);
    Ok(reversal)
}

fn follow(opening: &Posting, kind: Kind, stamp: Stamp) -> Posting {
    Posting {
        id: stamp.id,
        kind,
        subject: Some(opening.id),
        asset: opening.asset.clone(),
        amount: opening.amount,
        recorded_at: stamp.time,
        effective_at: stamp.time,
        legs: opening.legs.clone(),
        operations: Vec::new(),
        labels: Labels::default(),
        claim: None,
    }
}

fn subject(id: Uuid, books: &impl Books) -> Result<Transaction> {
    books.transaction(id).ok_or_else(|| Code::NotFound.because(format!("This ledger has no transaction {id}.")))
}

fn require(transaction: &Transaction, wanted: Status, verb: &str) -> Result<()> {
    let (id, status) = (transaction.opening.id, transaction.status());
    if status != wanted {
        let message = format!("Transaction {id} is {status:?}; it must be {wanted:?} to be {verb}.");
        return Err(Code::WrongStatus.because(message));
    }
    Ok(())
}

/// Whether a balance may take part in a new transaction. Settling a hold does not ask again.
fn admit(leg: &Leg, posting: &Posting, books: &impl Books) -> Result<()> {
    let (balance, address) = (current(&leg.balance, books)?, &leg.balance.address);
    if balance.asset != posting.asset {
        return Err(Code::UnknownAsset.because(format!("{address} holds {}, not {}.", balance.asset, posting.asset)));
    }
    let (is_allowed, verb) = match leg.side {
        Debit => (balance.may_send, "send"),
        Credit => (balance.may_receive, "receive"),
    };
    if !is_allowed {
        return Err(Code::NotAllowed.because(format!("{address} is blocked, inactive or not allowed to {verb}.")));
    }
    if posting.kind == Kind::Hold && leg.side == Debit && leg.balance.is_external {
        return Err(Code::ExternalHold.because(format!("{address} is external, so it has no funds to hold.")));
    }
    Ok(())
}

/// Applies the legs in the order of their addresses, checking funds after each. Nothing is netted.
fn operate(posting: &Posting, books: &impl Books) -> Result<Vec<Operation>> {
    let mut legs: Vec<(i16, &Leg)> = (0..).zip(&posting.legs).collect();
    legs.sort_by_key(|(_, leg)| &leg.balance.address);
    let mut operations: Vec<Operation> = Vec::with_capacity(legs.len());
    for (index, leg) in legs {
        let Some((kind, direction)) = operation_for(posting.kind, leg.side) else { continue };
        let before = match operations.last() {
            Some(last) if posting.legs[last.leg as usize].balance.number == leg.balance.number => last.after,
            _ => books.position(current(&leg.balance, books)?),
        };
        let after = advance(before, posting.kind, leg).ok_or_else(|| {
            Code::OutOfRange.because(format!("{} would pass the largest balance there is.", leg.balance.address))
        })?;
        if after.available < Amount::ZERO && !leg.balance.is_external {
            let (address, asset) = (&leg.balance.address, &posting.asset);
            let message = format!("{address} has {} {asset} available and needs {}.", before.available, leg.amount);
            return Err(Code::InsufficientFunds.because(message));
        }
        operations.push(Operation { leg: index, kind, direction, amount: leg.amount, before, after });
    }
    Ok(operations)
}

fn operation_for(kind: Kind, side: Direction) -> Option<(OperationType, Direction)> {
    match (kind, side) {
        (Kind::Hold, Debit) => Some((OperationType::OnHold, Debit)),
        (Kind::Cancel, Debit) => Some((OperationType::Release, Credit)),
        (Kind::Hold | Kind::Cancel, Credit) => None,
        (_, Debit) => Some((OperationType::Debit, Debit)),
        (_, Credit) => Some((OperationType::Credit, Credit)),
    }
}

fn advance(before: Position, kind: Kind, leg: &Leg) -> Option<Position> {
    let (amount, zero, direction) = (leg.amount, Amount::ZERO, leg.balance.direction);
    let change = if leg.side == direction { amount } else { -amount };
    // A hold takes funds away at once, but what it would add waits for the commit.
    let (when_held, when_committed) = if change < zero { (change, zero) } else { (zero, change) };
    let (available, on_hold) = match (kind, leg.side) {
        (Kind::Hold, Debit) => (when_held, amount),
        (Kind::Commit, Debit) => (when_committed, -amount),
        (Kind::Cancel, Debit) => (-when_held, -amount),
        _ => (change, zero),
    };
    let after = Position {
        version: before.version + 1,
        available: before.available.checked_add(available)?,
        on_hold: before.on_hold.checked_add(on_hold)?,
        ..before
    };
    // Bounding the two together means that a hold can always be cancelled.
    after.worth(direction).map(|_| after)
}

/// Checks a posting against itself: each operation follows from its leg, and debits equal credits.
pub fn audit(posting: &Posting) -> Result<(), &'static str> {
    let side = |side| Amount::checked_sum(posting.legs.iter().filter(|leg| leg.side == side).map(|leg| leg.amount));
    if side(Debit) != Some(posting.amount) || side(Credit) != Some(posting.amount) {
        return Err("its debits and credits do not both equal its amount");
    }
    let mut operated = vec![false; posting.legs.len()];
    for operation in &posting.operations {
        let leg = posting.legs.get(operation.leg as usize).ok_or("an operation belongs to no leg")?;
        if operation_for(posting.kind, leg.side) != Some((operation.kind, operation.direction))
            || operation.amount != leg.amount
            || std::mem::replace(&mut operated[operation.leg as usize], true)
        {
            return Err("an operation does not match its leg");
        }
        if advance(operation.before, posting.kind, leg) != Some(operation.after) {
            return Err("an operation's balances do not differ by its amount");
        }
    }
    let expected = posting.legs.iter().map(|leg| operation_for(posting.kind, leg.side).is_some());
    if expected.eq(operated) { Ok(()) } else { Err("a leg lacks its operation") }
}

/// The balance that a leg names, unless another has taken its address since.
fn current<'a>(identity: &Identity, books: &'a impl Books) -> Result<&'a Balance> {
    let is_same = |found: &Arc<Identity>| found.number == identity.number;
    books.balance(&identity.address).filter(|found| is_same(&found.identity)).ok_or_else(|| unknown(&identity.address))
}

fn unknown(address: &Address) -> Error {
    Code::UnknownBalance.because(format!("This ledger has no account {address}."))
}
