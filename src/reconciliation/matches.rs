//! Stores matches, and lets people make and undo them.

use std::collections::{BTreeMap, BTreeSet};

use poem_openapi::Object;
use sea_orm::{ColumnTrait, ConnectionTrait, DatabaseTransaction, EntityTrait, QueryFilter};
use serde::Serialize;
use uuid::Uuid;

use super::{BankAccount, lines, operations, statements};
use crate::entities::change::{Change, LockMode};
use crate::error::{Code, Result};
use crate::ids::{LedgerId, OperationId};
use crate::store::probe::Probe;
use crate::store::tables::bank_match::{self, Column, Entity};
use crate::store::{insert, sql, with_timeout};
use crate::tenancy::InLedger;
use crate::values::{Day, Total};

const NOUN: &str = "bank match";

#[derive(Object)]
#[oai(rename_all = "camelCase")]
pub struct NewBankMatch {
    #[oai(default, validator(max_items = 1000))]
    pub line_ids: Vec<Uuid>,
    /// They must add up to the same as the lines. So without lines they must cancel out, as a payment and its reversal
    /// do.
    #[oai(default, validator(max_items = 1000))]
    pub operation_ids: Vec<OperationId>,
}

/// Bank lines and operations that are the same money.
#[derive(Object, Serialize)]
#[oai(rename_all = "camelCase")]
#[serde(rename_all = "camelCase")]
pub struct BankMatch {
    id: Uuid,
    line_ids: Vec<Uuid>,
    operation_ids: Vec<Uuid>,
}

impl BankMatch {
    fn of(id: Uuid, rows: &[bank_match::Model]) -> Self {
        let ids = |is_line| BTreeSet::from_iter(rows.iter().filter(|row| row.is_line == is_line).map(|row| row.id));
        Self { id, line_ids: Vec::from_iter(ids(true)), operation_ids: Vec::from_iter(ids(false)) }
    }
}

/// A line or an operation that is to be matched.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Member {
    pub id: Uuid,
    pub is_line: bool,
    pub day: Day,
}

/// The rows of a new match.
pub(super) fn rows(ledger_id: LedgerId, members: Vec<Member>) -> impl Iterator<Item = bank_match::Model> {
    let match_id = Uuid::now_v7();
    let last_day = members.iter().map(|member| member.day).max().unwrap_or_default();
    members.into_iter().map(move |Member { id, is_line, .. }| bank_match::Model {
        ledger_id,
        id,
        match_id,
        is_line,
        last_day,
    })
}

pub async fn create(account: &BankAccount, new: NewBankMatch) -> Result<BankMatch> {
    let ledger = &account.ledger;
    if new.line_ids.is_empty() && new.operation_ids.is_empty() {
        return Err(Code::MissingField.field("lineIds", "or `operationIds` must name something"));
    }
    let head = ledger.tenant.journals.record_all(ledger.id).await?.last_id;
    let side = statements::require_latest(ledger.reader(), account).await?.side;
    let reader = operations::Reader { db: &ledger.shared_reads(), account, side, head };
    let mut amounts = BTreeMap::new();
    for id in new.operation_ids {
        let operation = reader.by_id(id).await?;
        amounts.insert(Member { id: operation.id.0, is_line: false, day: operation.date }, operation.amount);
    }

    // The lines are read under the lock, which keeps their statement from being deleted.
    let mut change = Change::begin(ledger, LockMode::Shared).await?;
    for lines::Line { row, .. } in lines::by_ids(&change.db, account, &new.line_ids).await? {
        amounts.insert(Member { id: row.id, is_line: true, day: row.day }, row.amount);
    }
    let sum =
        |is_line| -> Total { amounts.iter().filter(|(it, _)| it.is_line == is_line).map(|(_, &amount)| amount).sum() };
    if sum(true) != sum(false) {
        let message = format!("The lines add up to {}, and the operations to {}.", sum(true), sum(false));
        return Err(Code::Unmatchable.because(message));
    }
    let rows = Vec::from_iter(rows(ledger.id, amounts.into_keys().collect()));
    if !insert::all_unless_taken(&change.db, &rows).await? {
        return Err(Code::AlreadyMatched.because("One of these lines or operations is in a match already."));
    }
    let created = BankMatch::of(rows[0].match_id, &rows);
    change.announce(NOUN, "created", &created);
    change.commit().await?;
    Ok(created)
}

pub async fn read(db: &impl ConnectionTrait, ledger: &InLedger, id: Uuid) -> Result<BankMatch> {
    let rows = Probe::of::<Entity>(&["ledger_id = key1 AND match_id = key2"]).find(db, vec![(ledger.id, id)]).await?;
    if rows.is_empty() {
        return Err(Code::NotFound.because(format!("There is no bank match {id} here.")));
    }
    Ok(BankMatch::of(id, &rows))
}

/// Undoes a match. Its lines are from then on matched only by hand.
pub async fn delete(ledger: &InLedger, id: Uuid) -> Result<()> {
    let mut change = Change::begin(ledger, LockMode::Exclusive).await?;
    let deleted = read(&change.db, ledger, id).await?;
    delete_rows(&change.db, ledger.id, &[id]).await?;
    lines::mark_unmatched(&change.db, ledger.id, &deleted.line_ids).await?;
    change.announce(NOUN, "deleted", &deleted);
    change.commit().await
}

/// There may be up to [`sql::LIST_MAX`] ids.
pub(super) async fn delete_rows(db: &DatabaseTransaction, ledger_id: LedgerId, match_ids: &[Uuid]) -> Result<()> {
    let these = sql::any_of(db.get_database_backend(), Column::MatchId, match_ids.iter().copied());
    with_timeout(Entity::delete_many().filter(Column::LedgerId.eq(ledger_id)).filter(these).exec(db)).await.map(drop)
}
