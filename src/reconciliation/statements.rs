//! Reads and deletes stored statements. The latest of a balance also has all that is remembered for it.

use poem_openapi::types::ToJSON;
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, Select};
use uuid::Uuid;

use super::{BankAccount, lines, matches};
use crate::entities::change::{Change, LockMode};
use crate::error::{Code, Result};
use crate::http::{Listed, Listing, Page, PagingStyle};
use crate::store::tables::bank_line;
use crate::store::tables::bank_statement::{self, Column, Entity};
use crate::store::{sql, with_timeout};

pub type BankStatement = bank_statement::Model;

pub(super) const NOUN: &str = "bank statement";

impl Listed for BankStatement {
    const PAGING: PagingStyle = PagingStyle::Cursor;
    const HAS_METADATA: bool = false;
}

pub(super) async fn latest(db: &impl ConnectionTrait, account: &BankAccount) -> Result<Option<BankStatement>> {
    let select = Entity::find().filter(Column::BalanceId.eq(account.balance.id));
    with_timeout(select.order_by_desc(Column::Sequence).one(db)).await
}

pub(super) async fn require_latest(db: &impl ConnectionTrait, account: &BankAccount) -> Result<BankStatement> {
    latest(db, account).await?.ok_or_else(|| Code::NotFound.because("This account has no bank statement yet."))
}

/// Those of all the account's balances.
fn of_account(account: &BankAccount) -> Select<Entity> {
    let select = Entity::find().filter(Column::LedgerId.eq(account.ledger.id));
    select.filter(Column::AccountId.eq(account.balance.account_id))
}

pub async fn list(account: &BankAccount, listing: Listing<BankStatement>) -> Result<Page<BankStatement>> {
    let rows = with_timeout(listing.page_query(of_account(account)).all(account.ledger.reader())).await?;
    Ok(listing.page(rows, |row| row.id))
}

/// Deletes a statement with the lines that it added, and undoes their matches. A later statement may rest on those
/// lines, so only the latest can go.
pub async fn delete(account: &BankAccount, id: Uuid) -> Result<()> {
    let mut change = Change::begin(&account.ledger, LockMode::Exclusive).await?;
    let db = &change.db;
    let found = with_timeout(of_account(account).filter(Column::Id.eq(id)).one(db)).await?;
    let statement = found.ok_or_else(|| Code::NotFound.because(format!("There is no bank statement {id} here.")))?;
    let later = Entity::find().filter(Column::BalanceId.eq(statement.balance_id));
    let later = later.filter(Column::Sequence.gt(statement.sequence)).order_by_desc(Column::Sequence);
    if let Some(later) = with_timeout(later.one(db)).await? {
        return Err(Code::InUse.because(format!("Only the latest statement can be deleted, which is {}.", later.id)));
    }

    let mut pages = lines::Pages::from_day(statement.balance_id, statement.first_day);
    while let Some(mut page) = pages.next(db).await? {
        page.retain(|line| line.row.statement_id == id);
        let match_ids = Vec::from_iter(page.iter().filter_map(|line| line.match_id));
        matches::delete_rows(db, statement.ledger_id, &match_ids).await?;
        let these = sql::any_of(db.get_database_backend(), bank_line::Column::Id, page.iter().map(|line| line.row.id));
        let delete = bank_line::Entity::delete_many().filter(bank_line::Column::LedgerId.eq(statement.ledger_id));
        with_timeout(delete.filter(these).exec(db)).await?;
    }
    with_timeout(Entity::delete_by_id(id).exec(db)).await?;
    change.announce(NOUN, "deleted", &statement.to_json());
    change.commit().await
}
