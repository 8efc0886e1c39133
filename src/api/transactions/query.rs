//! Finds transactions. One asked for by id is never behind an acknowledgement; lists have what is recorded.

use std::sync::Arc;

use sea_orm::sea_query::{Expr, ExprTrait, Query};
use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter, Select};
use uuid::Uuid;

use super::view::View;
use crate::api::{Filter, Listed, Listing, Paging};
use crate::error::{Code, Result};
use crate::journal::Unrecorded;
use crate::posting::{Kind, Posting, Transaction};
use crate::store::tables::posting::{Column, Entity};
use crate::store::{in_time, postings};
use crate::tenancy::InLedger;

/// Postings among which are the one with some id and all about it.
pub struct About {
    recorded: Vec<Arc<Posting>>,
    unrecorded: Unrecorded,
}

impl About {
    pub async fn read(ledger: &InLedger, id: Uuid) -> Result<Self> {
        let unrecorded = ledger.tenant.journals.unrecorded(ledger.id).await?;
        Ok(Self { recorded: postings::about(ledger.reader(), ledger.number, &[id]).await?, unrecorded })
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Posting>> {
        self.recorded.iter().chain(self.unrecorded.postings())
    }
}

/// The transaction, and whether the database has it yet.
pub async fn read(ledger: &InLedger, id: Uuid) -> Result<(Transaction, bool)> {
    let about = About::read(ledger, id).await?;
    let found = Transaction::assemble(id, about.all())
        .ok_or_else(|| Code::NotFound.because(format!("This ledger has no transaction {id}.")))?;
    Ok((found, about.recorded.iter().any(|posting| posting.id == id)))
}

pub async fn list(ledger: &InLedger, listing: &Listing<View>) -> Result<Vec<Transaction>> {
    let mut rows = in_time(listing.narrow(openings(ledger)).all(ledger.reader())).await?;
    let (count, holds): (_, Vec<_>) =
        (rows.len(), rows.iter().filter(|row| row.kind == Kind::Hold).map(|row| row.id).collect());
    rows.extend(postings::rows_by(ledger.reader(), ledger.number, Column::Subject, &holds).await?);
    let found = postings::complete(ledger.reader(), rows).await?;
    let (openings, later) = found.split_at(count);
    Ok(openings.iter().filter_map(|opening| Transaction::assemble(opening.id, later.iter().chain([opening]))).collect())
}

pub async fn count(ledger: &InLedger, listing: Listing<Counted>) -> Result<u64> {
    Ok(openings(ledger).filter(listing.conditions).count(ledger.reader()).await?)
}

fn openings(ledger: &InLedger) -> Select<Entity> {
    Entity::find().filter(Column::Ledger.eq(ledger.number)).filter(Column::Kind.is_not_in(Kind::SETTLING))
}

impl Listed for View {
    const PAGING: Paging = Paging::Cursor;
    const DATE_COLUMN: &str = "effective_at";
    const FILTERS: &[Filter] = &[
        Filter::choice("status", &["APPROVED", "PENDING", "CANCELED", "CREATED"], has_status),
        Filter::exact("route"),
    ];
}

pub struct Counted;

impl Listed for Counted {
    const PAGING: Paging = Paging::None;
    const DATE_COLUMN: &str = View::DATE_COLUMN;
    const FILTERS: &[Filter] = View::FILTERS;
}

fn has_status(_: usize, status: &str) -> Expr {
    let is_hold = || Column::Kind.eq(Kind::Hold);
    let is_settled_by = |kinds: &[Kind]| {
        let (later, mut settlements) = (|column| Expr::col(("later", column)), Query::select());
        settlements
            .expr(1)
            .from_as(Entity, "later")
            .and_where(later(Column::Kind).is_in(kinds.iter().map(|&kind| kind as i16)));
        settlements.and_where(later(Column::Ledger).equals((Entity, Column::Ledger)));
        Expr::exists(settlements.and_where(later(Column::Subject).equals((Entity, Column::Id))).take())
    };
    match status {
        "APPROVED" => is_hold().not().or(is_settled_by(&[Kind::Commit])),
        "PENDING" => is_hold().and(is_settled_by(&Kind::SETTLING).not()),
        "CANCELED" => is_hold().and(is_settled_by(&[Kind::Cancel])),
        // What is recorded is no longer merely created.
        _ => Expr::value(false),
    }
}
