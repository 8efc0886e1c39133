//! What a client asks for, and the checks that need no books.

use poem_openapi::Object;

use super::{Address, Direction, Kind, Labels, Leg, Message};
use crate::error::{Code, Result};
use crate::ids::PostingId;
use crate::values::{Amount, WrittenTime};

/// This counts both sides together. A mass payout fits, and one transaction cannot stall a ledger for long.
pub const LEGS_MAX: usize = 1000;

#[derive(Clone, Debug)]
pub enum Action {
    Transfer(Transfer),
    /// With an amount, the rest is released.
    Commit(PostingId, Option<Amount>),
    Cancel(PostingId),
    /// Without an amount, all that is not refunded yet.
    Revert(PostingId, Option<Amount>),
}

impl Action {
    pub fn transfer(&self) -> Option<&Transfer> {
        if let Self::Transfer(transfer) = self { Some(transfer) } else { None }
    }

    /// The transaction that the action is about.
    pub fn subject(&self) -> Option<PostingId> {
        match self {
            Self::Transfer(_) => None,
            Self::Commit(id, _) | Self::Cancel(id) | Self::Revert(id, _) => Some(*id),
        }
    }
}

/// A new transaction whose sides both add up to its amount.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub asset: String,
    pub amount: Amount,
    pub kind: Kind,
    pub effective_at: Option<WrittenTime>,
    pub expires_at: Option<WrittenTime>,
    pub labels: Labels,
    pub legs: Vec<Leg<LegRequest>>,
    pub messages: Vec<Message>,
}

/// What a client says of a leg, apart from its labels.
#[derive(Clone, Debug)]
pub struct LegRequest {
    pub address: Address,
    pub portion: Portion,
    pub conditions: Option<Box<Conditions>>,
}

/// The transaction is refused unless all of these hold for the leg's balance.
#[derive(Clone, Debug, Object)]
pub struct Conditions {
    /// Its version before the transaction.
    pub version: Option<i64>,
    /// The least that it has afterwards: what is available, less the overdraft used.
    pub floor: Option<Amount>,
    /// The most that it has afterwards.
    pub ceiling: Option<Amount>,
}

/// How a client sizes a leg.
#[derive(Clone, Copy, Debug)]
pub enum Portion {
    Amount(Amount),
    /// A percentage of a percentage of the total.
    Share(i64, i64),
    /// What the other legs of its side leave.
    Remaining,
}

impl Portion {
    /// Turns both sides into legs with amounts. A leg that comes to zero is left out, unless it has conditions.
    pub fn split(total: Amount, sides: [Vec<(LegRequest, Labels)>; 2]) -> Result<Vec<Leg<LegRequest>>> {
        let [sources, destinations] = &sides;
        if total <= Amount::ZERO {
            return Err(Code::NotPositive.field("send.value", "must be above zero"));
        }
        if sources.len() + destinations.len() > LEGS_MAX {
            return Err(Code::InvalidField.field("send", format!("must have at most {LEGS_MAX} legs in all")));
        }
        let mut pairs = sources.iter().zip(destinations).map(|((from, _), (to, _))| (&from.address, &to.address));
        if let Some((address, _)) = pairs.find(|(from, to)| from == to) {
            return Err(Code::SameBalance.because(format!("{address} would pay itself.")));
        }
        let mut legs = Vec::with_capacity(sources.len() + destinations.len());
        let names = [(Direction::Debit, "send.source.from"), (Direction::Credit, "send.distribute.to")];
        for (requested, (side, field)) in sides.into_iter().zip(names) {
            let amounts = amounts(total, requested.iter().map(|(request, _)| request.portion), field)?;
            let sized = requested
                .into_iter()
                .zip(amounts)
                .filter(|((requested, _), amount)| *amount != Amount::ZERO || requested.conditions.is_some());
            legs.extend(sized.map(|((requested, labels), amount)| Leg::new(requested, side, amount, labels)));
        }
        Ok(legs)
    }
}

fn amounts(total: Amount, portions: impl Iterator<Item = Portion>, field: &str) -> Result<Vec<Amount>> {
    let mut amounts = Vec::new();
    let mut remaining_at = None;
    for (index, portion) in portions.enumerate() {
        let refuse = |code: Code, problem| Err(code.field(format_args!("{field}[{index}]"), problem));
        amounts.push(match portion {
            Portion::Amount(amount) if amount < Amount::ZERO => return refuse(Code::NotPositive, "is negative"),
            Portion::Amount(amount) => amount,
            Portion::Share(first, second) if first < 0 || second < 0 => {
                return refuse(Code::NotPositive, "is negative");
            }
            Portion::Share(first, second) => match total.fraction(first.saturating_mul(second), 100 * 100) {
                Some(amount) => amount,
                None => return refuse(Code::OutOfRange, "is a share with more digits than an amount can hold"),
            },
            Portion::Remaining if remaining_at.replace(index).is_some() => {
                return refuse(Code::AmbiguousLeg, "is the second leg of its side to ask for what remains");
            }
            Portion::Remaining => Amount::ZERO,
        });
    }
    let sum = Amount::checked_sum(amounts.iter().copied());
    match (sum.and_then(|sum| total.checked_sub(sum)), remaining_at) {
        (Some(Amount::ZERO), _) => {}
        (Some(rest), Some(index)) if rest > Amount::ZERO => amounts[index] = rest,
        _ => {
            let sum = sum.map_or("more than any amount".into(), |sum| sum.to_string());
            return Err(Code::TotalsDiffer.field(field, format!("adds up to {sum}, but `send.value` is {total}")));
        }
    }
    Ok(amounts)
}
