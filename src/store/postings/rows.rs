//! Postings as rows, and rows as postings.

use std::sync::Arc;

use foldhash::HashMap;
use sea_orm::ColumnTrait;
use sea_orm::sea_query::Expr;
use serde::{Deserialize, Serialize, Serializer};

use crate::error::{Error, Result};
use crate::ids::PostingId;
use crate::posting::{
    BalanceIdentity, BalanceNumber, Direction, KeyClaim, Kind, Labels, Leg, Operation, OperationType, Posting, Rubric,
};
use crate::store::json;
use crate::store::tables::{LedgerNumber, operation, posting};
use crate::values::{Amount, Total};

/// A leg in `postings.legs`, where it is an array of its fields.
#[derive(Deserialize)]
pub struct StoredLeg {
    pub balance: BalanceNumber,
    pub side: Direction,
    pub amount: Amount,
    /// They are here only if no operation has them, as with the payees of a hold.
    #[serde(default)]
    labels: Option<Labels>,
}

impl Serialize for StoredLeg {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.labels {
            Some(labels) => (self.balance, self.side, self.amount, labels).serialize(serializer),
            None => (self.balance, self.side, self.amount).serialize(serializer),
        }
    }
}

pub fn to_row(ledger: LedgerNumber, entry: i64, posting: &Posting) -> posting::Model {
    let has_operation = |index| posting.operations.iter().any(|operation| operation.leg as usize == index);
    let legs = Vec::from_iter(posting.legs.iter().enumerate().map(|(index, leg)| StoredLeg {
        balance: leg.balance.number,
        side: leg.side,
        amount: leg.amount,
        labels: (leg.labels != Labels::default() && !has_operation(index)).then(|| leg.labels.clone()),
    }));
    let Labels { description, chart, route, route_id, metadata } = posting.labels.clone();
    posting::Model {
        ledger,
        id: posting.id,
        entry,
        kind: posting.kind,
        subject: posting.subject,
        asset: posting.asset.clone(),
        amount: posting.amount,
        recorded_at: posting.recorded_at,
        effective_at: posting.effective_at,
        legs: json(&legs),
        key: posting.claim.map(|claim| claim.key),
        fingerprint: posting.claim.map(|claim| claim.fingerprint),
        key_expires_at: posting.claim.and_then(|claim| claim.expires_at),
        description,
        chart,
        route,
        route_id,
        metadata,
        kilobytes: (posting.estimated_bytes() >> 10).try_into().unwrap_or(i16::MAX),
        extra: posting.extra.as_ref().map(json),
    }
}

pub fn to_operation_rows(ledger: LedgerNumber, posting: &Posting) -> impl Iterator<Item = operation::Model> {
    posting.operations_with_legs().map(
        move |(id, leg, &Operation { leg: index, kind, direction, amount, before, after, ref rubric })| {
            let Labels { description, chart, route, route_id, metadata } = leg.labels.clone();
            operation::Model {
                balance: leg.balance.number,
                id,
                ledger,
                leg: index,
                kind,
                direction,
                amount,
                effective_at: posting.effective_at,
                backdated: posting.effective_at != posting.recorded_at,
                available_before: before.available,
                on_hold_before: before.on_hold,
                overdraft_used_before: before.overdraft_used,
                version: after.version,
                available: after.available,
                on_hold: after.on_hold,
                overdraft_used: after.overdraft_used,
                description,
                chart,
                route,
                route_id,
                metadata,
                noted: posting.kind == Kind::Note,
                route_code: rubric.as_ref().map(|rubric| rubric.code.clone()),
                route_description: rubric.as_ref().map(|rubric| rubric.description.clone()),
            }
        },
    )
}

pub fn from_operation_row(row: operation::Model) -> (Operation, Labels) {
    let [before, after] = row.positions();
    let operation::Model { leg, kind, direction, amount, description, chart, route, route_id, metadata, .. } = row;
    let rubric = row.route_code.zip(row.route_description).map(|(code, description)| Rubric { code, description });
    (
        Operation { leg, kind, direction, amount, before, after, rubric },
        Labels { description, chart, route, route_id, metadata },
    )
}

/// The condition that a row of `postings` has a leg on this balance.
pub fn has_leg_on(balance: BalanceNumber) -> Expr {
    posting::Column::Legs.like(format!("%[{balance},\"%"))
}

/// Whether a posting may have changed a debt. Its legs on mirrors then make its sides add up to more than its amount.
pub fn changes_debt(row: &posting::Model) -> bool {
    let sum = leg_amounts(row).ok().and_then(Amount::checked_sum);
    sum.and_then(|sum| sum.checked_sub(row.amount)) != Some(row.amount)
}

pub fn leg_amounts(row: &posting::Model) -> Result<Vec<Amount>> {
    Ok(stored_legs(row)?.into_iter().map(|leg| leg.amount).collect())
}

pub(super) fn stored_legs(row: &posting::Model) -> Result<Vec<StoredLeg>> {
    parse_legs(row.id, &row.legs)
}

fn parse_legs(id: PostingId, json: &str) -> Result<Vec<StoredLeg>> {
    serde_json::from_str(json).map_err(|error| damaged(id, error))
}

/// Reads `postings.legs` without the legs on mirrors. Those follow the last destination, which completes the amount.
pub fn client_legs(id: PostingId, amount: Amount, json: &str) -> Result<Vec<StoredLeg>> {
    let mut legs = parse_legs(id, json)?;
    let mut credited = Total::ZERO;
    let last_destination = legs.iter().position(|leg| {
        if leg.side == Direction::Credit {
            credited += leg.amount;
        }
        credited == amount.into()
    });
    legs.truncate(last_destination.map_or(usize::MAX, |last| last + 1));
    Ok(legs)
}

pub(super) fn assemble(
    row: posting::Model,
    stored_legs: Vec<StoredLeg>,
    operation_rows: impl Iterator<Item = operation::Model>,
    identities: &HashMap<BalanceNumber, Arc<BalanceIdentity>>,
) -> Result<Posting> {
    let posting::Model { id, kind, subject, asset, amount, recorded_at, effective_at, .. } = row;
    let posting::Model { description, chart, route, route_id, metadata, .. } = row;
    let legs = stored_legs.into_iter().map(|StoredLeg { balance: number, side, amount, labels }| {
        let balance = identities.get(&number).ok_or_else(|| damaged(id, "the balance of a leg is missing"))?.clone();
        Ok(Leg::new(balance, side, amount, labels.unwrap_or_default()))
    });
    let mut legs = legs.collect::<Result<Vec<_>>>()?;
    let mut operations = Vec::new();
    for row in operation_rows {
        let belongs = |leg: &&mut Leg| leg.balance.number == row.balance && row.effective_at == effective_at;
        let leg = legs.get_mut(row.leg as usize).filter(belongs);
        let leg = leg.ok_or_else(|| damaged(row.id.posting(), "an operation does not belong to it"))?;
        let (operation, labels) = from_operation_row(row);
        leg.labels = labels;
        if (kind, operation.kind) == (Kind::Commit, OperationType::Release) {
            leg.released = operation.before.on_hold.checked_sub(operation.after.on_hold).unwrap_or_default();
        }
        operations.push(operation);
    }
    let claim = row.key.zip(row.fingerprint).map(|(key, fingerprint)| KeyClaim {
        key,
        fingerprint,
        expires_at: row.key_expires_at,
    });
    let labels = Labels { description, chart, route, route_id, metadata };
    let extra = row.extra.map(|json| serde_json::from_str(&json)).transpose().map_err(|error| damaged(id, error))?;
    let messages = Vec::new();
    Ok(Posting {
        id,
        kind,
        subject,
        asset,
        amount,
        recorded_at,
        effective_at,
        legs,
        operations,
        labels,
        claim,
        extra,
        messages,
    })
}

fn damaged(id: PostingId, cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("posting {id} is damaged: {cause}"))
}
