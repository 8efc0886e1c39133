//! From an action and the books to a posting or a refusal. Checks read downward in order of precedence.

use super::Direction::{Credit, Debit};
use super::operate::{self, DebtChange, HoldStyle};
use super::{
    AccountState, Action, Address, Balance, BalanceIdentity, Conditions, Extra, Kind, Labels, LedgerRules, Leg,
    LegRoute, Operation, Overdraft, Portion, Position, Posting, Precision, Stamp, Transaction, Transfer, audit,
    follow_up, route,
};
use crate::error::{Code, Error, Result};
use crate::ids::{PostingId, RouteId};
use crate::values::{Amount, Calendar};

/// A ledger as it stands just before the posting.
pub trait Books {
    fn rules(&self) -> LedgerRules;
    /// The balance's rules. Its own `position` may be behind; [`Books::position`] is not.
    fn balance(&self, address: &Address) -> Option<&Balance>;
    fn position(&self, balance: &Balance) -> Position;
    /// It is known for the asset of every balance that [`Books::balance`] finds.
    fn precision(&self, asset: &str) -> Precision;
    fn transaction(&self, id: PostingId) -> Option<Transaction>;
    /// The operation routes of a transaction route.
    fn route(&self, id: RouteId) -> Option<&[LegRoute]>;
}

pub fn decide(action: &Action, books: &impl Books, stamp: Stamp) -> Result<Posting> {
    let rules = books.rules();
    if rules.is_deleted {
        return Err(Code::NotFound.because("This ledger has been deleted."));
    }
    let unknown = |id| Code::NotFound.because(format!("This ledger has no transaction {id}."));
    let subject = |id| books.transaction(id).ok_or_else(|| unknown(id));
    let (mut posting, hold) = match *action {
        Action::Transfer(ref transfer) => (open_transaction(transfer, books, &rules.calendar, stamp)?, None),
        Action::Revert(id, amount) => (follow_up::revert(&subject(id)?, amount, books, stamp)?, None),
        Action::Commit(id, amount) => {
            let hold = subject(id)?;
            (follow_up::commit(&hold, amount, books, stamp)?, Some(hold.opening))
        }
        Action::Cancel(id) => {
            let hold = subject(id)?;
            (follow_up::cancel(&hold, stamp)?, Some(hold.opening))
        }
    };
    if let Some(end) = rules.closed_through.filter(|&end| posting.effective_at <= end) {
        let problem = format!("must be after {end}, where the books are closed");
        return Err(Code::PeriodClosed.field("transactionDate", problem));
    }
    // A hold ends in the style in which it began, and no change to its route can strand its funds.
    let routes = match &hold {
        Some(hold) if HoldStyle::of(hold) == HoldStyle::DoubleEntry => {
            Some(route::route_id(&hold.labels).ok().and_then(|id| books.route(id)).unwrap_or_default())
        }
        None if rules.validates_routes => Some(route::check(&posting, books)?),
        _ => None,
    };
    if posting.kind != Kind::Cancel {
        posting.legs.iter().try_for_each(|leg| check_may_take_part(leg, &posting, books))?;
    }
    let style = if routes.is_some() { HoldStyle::DoubleEntry } else { HoldStyle::Single };
    move_money(&mut posting, style, books)?;
    if let Some(routes) = routes {
        route::give_rubrics(&mut posting, routes)?;
    }
    audit(&posting).map_err(Error::internal)?;
    Ok(posting)
}

fn open_transaction(transfer: &Transfer, books: &impl Books, calendar: &Calendar, stamp: Stamp) -> Result<Posting> {
    let is_hold = transfer.kind == Kind::Hold;
    let effective_at = transfer.effective_at.map(|written| calendar.start(written));
    let expires_at = transfer.expires_at.map(|written| calendar.start(written));
    match (effective_at, expires_at) {
        (Some(date), _) if date > stamp.time => {
            return Err(Code::FutureDate.field("transactionDate", "is in the future"));
        }
        (Some(_), _) if is_hold => {
            return Err(Code::DatedHold.field("transactionDate", "cannot be given for a pending transaction"));
        }
        (_, Some(_)) if !is_hold => return Err(Code::InvalidField.field("expiresAt", "needs a pending transaction")),
        (_, Some(end)) if end <= stamp.time => {
            return Err(Code::InvalidField.field("expiresAt", "must be in the future"));
        }
        _ => {}
    }
    let legs = transfer.legs.iter().map(|leg| {
        let address = &leg.balance.address;
        if address.is_mirror() {
            return Err(Code::InternalPosting.because(format!("{address} only mirrors the account's debt.")));
        }
        let balance = books.balance(address).ok_or_else(|| unknown(address))?;
        Ok(Leg::new(balance.identity.clone(), leg.side, leg.amount, leg.labels.clone()))
    });
    let mut legs = legs.collect::<Result<Vec<_>>>()?;
    if let Precision::Scale(scale) = books.precision(&transfer.asset) {
        fit_to_scale(transfer, &mut legs, scale)?;
    }
    for (requested, leg) in transfer.legs.iter().zip(&legs) {
        requested
            .balance
            .conditions
            .iter()
            .try_for_each(|conditions| check_conditions(conditions, &leg.balance, &legs, books))?;
    }
    legs.retain(|leg| leg.amount > Amount::ZERO);
    Ok(Posting {
        asset: transfer.asset.clone(),
        amount: transfer.amount,
        effective_at: effective_at.unwrap_or(stamp.time),
        legs,
        labels: transfer.labels.clone(),
        extra: expires_at.map(|end| Box::new(Extra { expires_at: Some(end), ..Extra::default() })),
        messages: transfer.messages.clone(),
        ..Posting::blank(transfer.kind, stamp)
    })
}

/// Amounts that were sent must fit the scale. Shares are rounded to it, and still add up to the total.
fn fit_to_scale(transfer: &Transfer, legs: &mut [Leg], scale: u8) -> Result<()> {
    let sent = transfer.legs.iter().filter(|leg| matches!(leg.balance.portion, Portion::Amount(_)));
    for amount in sent.map(|leg| leg.amount).chain([transfer.amount]) {
        Precision::Scale(scale).admit(amount, &transfer.asset)?;
    }
    for side in legs.chunk_by_mut(|a, b| a.side == b.side) {
        if side.iter().any(|leg| leg.amount.decimals() > scale) {
            let rounded = transfer.amount.apportion(&Vec::from_iter(side.iter().map(|leg| leg.amount)), scale);
            side.iter_mut().zip(rounded).for_each(|(leg, amount)| leg.amount = amount);
        }
    }
    Ok(())
}

/// A floor or a ceiling applies to what all legs on the balance leave it with. A hold counts as if it were committed.
fn check_conditions(
    conditions: &Conditions,
    identity: &BalanceIdentity,
    legs: &[Leg],
    books: &impl Books,
) -> Result<()> {
    let before = books.position(current_balance(identity, books)?);
    let changes = legs.iter().filter(|leg| leg.balance.number == identity.number).map(operate::funds_change);
    let after = Amount::checked_sum(changes.chain([before.net()])).ok_or_else(|| operate::too_large(identity))?;
    let problem = match *conditions {
        Conditions { version: Some(version), .. } if version != before.version => {
            format!("is at version {}, not {version}", before.version)
        }
        Conditions { floor: Some(floor), .. } if after < floor => {
            format!("would have {after}, below the floor of {floor}")
        }
        Conditions { ceiling: Some(top), .. } if after > top => {
            format!("would have {after}, above the ceiling of {top}")
        }
        _ => return Ok(()),
    };
    Err(Code::ConditionFailed.because(format!("{} {problem}.", identity.address)))
}

/// Refuses a balance of another asset, or one that is stopped. A cancel is never refused for this.
fn check_may_take_part(leg: &Leg, posting: &Posting, books: &impl Books) -> Result<()> {
    let balance = current_balance(&leg.balance, books)?;
    let address = &leg.balance.address;
    if balance.asset != posting.asset {
        return Err(Code::UnknownAsset.because(format!("{address} holds {}, not {}.", balance.asset, posting.asset)));
    }
    let (is_allowed, verb) = match leg.side {
        Debit => (balance.allows_sending, "send"),
        Credit => (balance.allows_receiving, "receive"),
    };
    if !is_allowed || balance.account_state == AccountState::Stopped {
        return Err(Code::NotAllowed.because(format!("{address} is blocked, inactive or not allowed to {verb}.")));
    }
    if posting.kind == Kind::Hold && leg.side == Debit && leg.balance.is_external {
        return Err(Code::ExternalHold.because(format!("{address} is external, so it has no funds to hold.")));
    }
    Ok(())
}

/// Makes the operations, checking funds after each: nothing is netted. Then mirrors each change to a debt.
fn move_money(posting: &mut Posting, style: HoldStyle, books: &impl Books) -> Result<()> {
    let position = |_, leg: &Leg| Ok(books.position(current_balance(&leg.balance, books)?));
    posting.operations = operate::operate(posting, 0, style, position)?;
    posting
        .operations_with_legs()
        .try_for_each(|(_, leg, operation)| check_funds(leg, operation, &posting.asset, books))?;

    let mirrors = operate::debt_changes(posting).map(|DebtChange { leg, side, amount }| {
        let mirror =
            books.balance(&leg.balance.address.mirror()).ok_or_else(|| Error::internal("a debt has no mirror"))?;
        let labels = Labels { route_id: leg.labels.route_id, ..Labels::default() };
        Ok(Leg::new(mirror.identity.clone(), side, amount, labels))
    });
    let mirrors = mirrors.collect::<Result<Vec<_>>>()?;
    let first_mirror = posting.legs.len();
    posting.legs.extend(mirrors);
    posting.operations.extend(operate::operate(posting, first_mirror, style, position)?);
    Ok(())
}

fn check_funds(leg: &Leg, Operation { before, after, .. }: &Operation, asset: &str, books: &impl Books) -> Result<()> {
    let is_covered = after.available >= Amount::ZERO && after.overdraft_used <= before.overdraft_used;
    if leg.balance.is_external || is_covered {
        return Ok(());
    }
    let address = &leg.balance.address;
    let debt = after.overdraft_used;
    match current_balance(&leg.balance, books)?.overdraft {
        Overdraft::UpTo(limit) if debt > limit => {
            Err(Code::OverLimit.because(format!("{address} would owe {debt} {asset}, and its limit is {limit}.")))
        }
        Overdraft::UpTo(_) | Overdraft::Unlimited if after.available >= Amount::ZERO => Ok(()),
        _ => {
            // Midaz's Go SDK shows its callers only the message, and they look for these two words.
            Err(Code::InsufficientFunds.because(format!(
                "{address} has insufficient funds: it has {} {asset} available and needs {}.",
                before.available, leg.amount
            )))
        }
    }
}

/// The balance that a leg names, unless it was deleted or another has taken its address since.
pub(super) fn current_balance<'a>(identity: &BalanceIdentity, books: &'a impl Books) -> Result<&'a Balance> {
    let found = books.balance(&identity.address).filter(|found| found.identity.number == identity.number);
    found.ok_or_else(|| unknown(&identity.address))
}

fn unknown(address: &Address) -> Error {
    Code::UnknownBalance.because(format!("This ledger has no account {address}."))
}
