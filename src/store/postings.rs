//! Postings as rows, and rows as postings.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::rows::{by_ids, fitting, json};
use super::sql::{LIST_MAX, any_of, probe_for_each};
use super::tables::{LedgerNumber, operation, posting};
use crate::entities::balance;
use crate::error::{Error, Result};
use crate::posting::{
    BalanceNumber, Claim, Direction, Identity, Kind, Labels, Leg, Operation, OperationType, Posting, Rubric,
    last_operation_id, posting_id_of,
};
use crate::values::Amount;

/// A leg in `postings.legs`. Its labels are here only if no operation has them, as with the payees of a hold.
#[derive(Serialize, Deserialize)]
struct StoredLeg(
    BalanceNumber,
    Direction,
    Amount,
    #[serde(default, skip_serializing_if = "Option::is_none")] Option<Labels>,
);

pub fn to_row(ledger: LedgerNumber, entry: i64, posting: &Posting) -> posting::Model {
    let mut legs: Vec<_> =
        posting.legs.iter().map(|leg| StoredLeg(leg.balance.number, leg.side, leg.amount, None)).collect();
    for (index, leg) in posting.legs.iter().enumerate().filter(|(_, leg)| leg.labels != Labels::default()) {
        if !posting.operations.iter().any(|operation| operation.leg as usize == index) {
            legs[index].3 = Some(leg.labels.clone());
        }
    }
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
        kilobytes: (posting.weight() >> 10).try_into().unwrap_or(i16::MAX),
        extra: posting.extra.as_ref().map(json),
    }
}

pub fn to_operation_rows(ledger: LedgerNumber, posting: &Posting) -> impl Iterator<Item = operation::Model> {
    posting.moves().map(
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

/// A condition on `postings`.
pub fn has_leg_on(balance: BalanceNumber) -> Expr {
    posting::Column::Legs.like(format!("%[{balance},\"%"))
}

/// Whether a posting changed a debt. Its legs on mirrors then make its sides add up to more than its amount.
pub fn changes_debt(row: &posting::Model) -> bool {
    let legs: Vec<StoredLeg> = serde_json::from_str(&row.legs).unwrap_or_default();
    Amount::checked_sum(legs.iter().map(|leg| leg.2)).and_then(|sum| sum.checked_sub(row.amount)) != Some(row.amount)
}

/// The postings with these ids, and all that are about them.
pub async fn about(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[Uuid]) -> Result<Vec<Arc<Posting>>> {
    // In this order a settlement is never found without its hold.
    let mut rows = rows_by(db, ledger, "subject", ids).await?;
    rows.extend(rows_by(db, ledger, "id", ids).await?);
    complete(db, rows).await
}

/// The rows after one id and up to another, in order: at most `limit`, and fewer if they are large.
pub async fn page(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    [after, last]: [Uuid; 2],
    limit: u64,
) -> Result<Vec<posting::Model>> {
    use posting::Column::{Id, Kilobytes, Ledger};
    let select =
        || posting::Entity::find().filter(Ledger.eq(ledger)).filter(Id.gt(after)).filter(Id.lte(last)).order_by_asc(Id);
    let sizes =
        super::in_time(select().select_only().column(Kilobytes).limit(limit).into_tuple::<i16>().all(db)).await?;
    super::in_time(select().limit(fitting(sizes.into_iter().map(i64::from))).all(db)).await
}

pub async fn by_id(db: &impl ConnectionTrait, ledger: LedgerNumber, ids: &[Uuid]) -> Result<Vec<Arc<Posting>>> {
    complete(db, rows_by(db, ledger, "id", ids).await?).await
}

pub async fn rows_by(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    column: &'static str,
    ids: &[Uuid],
) -> Result<Vec<posting::Model>> {
    by_ids(db, posting::Entity::find().filter(posting::Column::Ledger.eq(ledger)), column, ids).await
}

/// Makes postings of rows by reading their operations and balances.
pub async fn complete(db: &impl ConnectionTrait, mut rows: Vec<posting::Model>) -> Result<Vec<Arc<Posting>>> {
    let mut seen = BTreeSet::new();
    rows.retain(|row| seen.insert(row.id));
    let legs = rows.iter().map(|row| serde_json::from_str(&row.legs).map_err(|error| damaged(row.id, error)));
    let legs: Vec<Vec<StoredLeg>> = legs.collect::<Result<_>>()?;
    let places = rows.iter().zip(&legs).flat_map(|(row, legs)| legs.iter().map(|leg| (leg.0, row.id)));
    let places = Vec::from_iter(places.collect::<BTreeSet<_>>());
    let (identities, mut operations) = (identities(db, &places).await?, operations(db, &places).await?);
    let postings = rows.into_iter().zip(legs).map(|(row, legs)| {
        let operations = operations.extract_if(row.id..=last_operation_id(row.id), |_, _| true).map(|(_, row)| row);
        assemble(row, legs, operations, &identities).map(Arc::new)
    });
    postings.collect()
}

async fn identities(
    db: &impl ConnectionTrait,
    places: &[(BalanceNumber, Uuid)],
) -> Result<HashMap<BalanceNumber, Arc<Identity>>> {
    let mut numbers: Vec<_> = places.iter().map(|place| place.0).collect();
    numbers.dedup();
    let mut identities = HashMap::default();
    for numbers in numbers.chunks(LIST_MAX) {
        let wanted = any_of(db.get_database_backend(), balance::Column::Number, numbers.iter().copied());
        let rows = super::in_time(balance::Entity::find().filter(wanted).all(db)).await?;
        identities.extend(rows.iter().map(|row| (row.number, row.identity())));
    }
    Ok(identities)
}

/// A posting's operations on one balance are a short range of the table's one index.
async fn operations(
    db: &impl ConnectionTrait,
    places: &[(BalanceNumber, Uuid)],
) -> Result<BTreeMap<Uuid, operation::Model>> {
    let mut operations = BTreeMap::new();
    for places in places.chunks(LIST_MAX) {
        let ranges = places.iter().map(|&(balance, id)| (balance, id, last_operation_id(id)));
        let place = |column| Expr::col(("place", column));
        let within = Expr::col(operation::Column::Balance)
            .eq(place("column1"))
            .and(Expr::col(operation::Column::Id).between(place("column2"), place("column3")));
        let backend = db.get_database_backend();
        let select = backend.build(&probe_for_each(backend, "place", ranges, operation::Entity, within));
        operations.extend(
            super::in_time(operation::Entity::find().from_raw_sql(select).all(db))
                .await?
                .into_iter()
                .map(|row| (row.id, row)),
        );
    }
    Ok(operations)
}

fn assemble(
    row: posting::Model,
    stored_legs: Vec<StoredLeg>,
    operation_rows: impl Iterator<Item = operation::Model>,
    identities: &HashMap<BalanceNumber, Arc<Identity>>,
) -> Result<Posting> {
    let posting::Model { id, kind, subject, asset, amount, recorded_at, effective_at, .. } = row;
    let posting::Model { description, chart, route, route_id, metadata, .. } = row;
    let legs = stored_legs.into_iter().map(|StoredLeg(number, side, amount, labels)| {
        let balance = identities.get(&number).ok_or_else(|| damaged(id, "the balance of a leg is missing"))?.clone();
        Ok(Leg::new(balance, side, amount, labels.unwrap_or_default()))
    });
    let (mut legs, mut operations) = (legs.collect::<Result<Vec<_>>>()?, Vec::new());
    for row in operation_rows {
        let belongs = |leg: &&mut Leg| leg.balance.number == row.balance && row.effective_at == effective_at;
        let leg = legs.get_mut(row.leg as usize).filter(belongs);
        let leg = leg.ok_or_else(|| damaged(posting_id_of(row.id), "an operation does not belong to it"))?;
        let (operation, labels) = from_operation_row(row);
        leg.labels = labels;
        if (kind, operation.kind) == (Kind::Commit, OperationType::Release) {
            leg.released = operation.before.on_hold.checked_sub(operation.after.on_hold).unwrap_or_default();
        }
        operations.push(operation);
    }
    let claim = row.key.zip(row.fingerprint).map(|(key, fingerprint)| Claim {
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

fn damaged(id: Uuid, cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("posting {id} is damaged: {cause}"))
}
