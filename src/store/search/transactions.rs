//! Searches among a ledger's recorded transactions.

use sea_orm::sea_query::{Expr, ExprTrait, Query, SelectStatement};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter};

use super::operations::operations_of;
use super::{AccessPath, AmountRange, Candidates, IdSource};
use crate::error::Result;
use crate::ids::PostingId;
use crate::posting::{BalanceNumber, Kind, Status};
use crate::store::tables::LedgerNumber;
use crate::store::tables::posting::{Column, Entity};
use crate::store::tags::{self, TagScope};
use crate::store::{Database, postings};
use crate::values::Time;

/// The amount that a transaction shows. For a hold (kind 1) that was committed (kind 2), it is the commit's.
const SHOWN_AMOUNT: &str = "coalesce(CASE postings.kind WHEN 1 THEN (SELECT amount FROM postings later \
    WHERE later.ledger = postings.ledger AND later.subject = postings.id AND later.kind = 2) END, postings.amount)";

pub type TransactionCandidates = Candidates<Entity>;

pub struct TransactionSearch {
    pub status: Option<Status>,
    pub route: Option<String>,
    /// The transaction whose refunds are wanted.
    pub parent: Option<PostingId>,
    /// A transaction must have a leg on one of these.
    pub balances: Option<Vec<BalanceNumber>>,
    pub amounts: AmountRange,
}

impl TransactionSearch {
    pub async fn candidates(&self, db: &Database, ledger: LedgerNumber) -> Result<TransactionCandidates> {
        let scope = TagScope::of_postings(ledger);
        let select = Entity::find().filter(Column::Ledger.eq(ledger)).filter(Column::Kind.is_not_in(Kind::UNLISTED));
        let mut found = Candidates::new(select, Some(TagScope::of_postings(ledger)));
        match self.status {
            Some(Status::Approved) => found = found.filter(is_approved(&scope)),
            // Nothing has the tag of `Created`, which only an unrecorded transaction can be.
            Some(status) => found = found.tagged(&[scope.status(status)]),
            None => {}
        }
        if let Some(route) = &self.route {
            found = found.tagged(&[scope.route(route)]);
        }
        if let Some(parent) = self.parent {
            let refunds = postings_of(ledger).and_where(Column::Subject.eq(parent)).take();
            found = found.filter(Column::Subject.eq(parent));
            found.access_paths.push(AccessPath(vec![IdSource::unordered(refunds)]));
        }
        if let Some(balances) = &self.balances {
            let has_legs = balances.iter().map(|&balance| postings::has_leg_on(balance));
            let sources =
                |&balance| [IdSource::Operations(operations_of(balance)), IdSource::tag(scope.payee(balance))];
            found = found.filter(has_legs.fold(Expr::value(false), Expr::or));
            found.access_paths.push(AccessPath(balances.iter().flat_map(sources).collect()));
        }

        if self.amounts.is_bounded() {
            found = found.filter(self.amounts.has(db.reader.get_database_backend(), SHOWN_AMOUNT));
            found.access_paths.extend(self.amounts.path_if_rare(&db.reader, postings_of(ledger)).await?);
        }
        Ok(found)
    }
}

pub fn by_dates(ledger: LedgerNumber, dates: [Time; 2]) -> AccessPath {
    AccessPath::of_dates(postings_of(ledger), "effective_at <> recorded_at", dates)
}

/// Most transactions are, so this status has no tag.
fn is_approved(scope: &TagScope) -> Expr {
    let has_status = |status| tags::has(scope.status(status), (Entity, Column::Id));
    let is_unpaid = has_status(Status::Pending).or(has_status(Status::Canceled));
    Column::Kind.ne(Kind::Note).and(Column::Kind.ne(Kind::Hold).or(is_unpaid.not()))
}

fn postings_of(ledger: LedgerNumber) -> SelectStatement {
    Query::select().from(Entity).and_where(Column::Ledger.eq(ledger)).take()
}
