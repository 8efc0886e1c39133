//! Lists and counts of transactions. They have what is recorded.

use sea_orm::sea_query::{Expr, ExprTrait, Query, SelectStatement};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Select};
use uuid::Uuid;

use super::view::{self, View};
use crate::api::filter::{Filters, tagged};
use crate::api::{Candidates, Count, Counted, Filter, Listed, Listing, Paging, operations};
use crate::error::Result;
use crate::posting::{Kind, Posting, Stamp, Transaction};
use crate::store::search::{Lead, Source};
use crate::store::tables::operation;
use crate::store::tables::posting::{Column, Entity};
use crate::store::tags::{self, Shelf};
use crate::store::{postings, sql};
use crate::tenancy::InLedger;
use crate::values::Amount;

/// Of a hold (kind 1) that was committed (2), the commit's.
const SHOWN_AMOUNT: &str = "coalesce(CASE postings.kind WHEN 1 THEN (SELECT amount FROM postings later \
    WHERE later.ledger = postings.ledger AND later.subject = postings.id AND later.kind = 2) END, postings.amount)";

impl Listed for View {
    const PAGING: Paging = Paging::Cursor;
    const DATE_COLUMN: &str = "effective_at";
    const FILTERS: &[Filter] = &[
        Filter::choice("status", &["APPROVED", "PENDING", "CANCELED", "NOTED", "CREATED"], |_, _| true.into()).apart(),
        Filter::exact("route").apart(),
        Filter::id("account_id").apart(),
        Filter::id("parent_transaction_id").apart(),
        Filter::amount("min_amount"),
        Filter::amount("max_amount"),
    ];
}

pub async fn list(ledger: &InLedger, listing: &Listing<View>) -> Result<Vec<View>> {
    let mut candidates = matching(ledger, &listing.filters).await?;
    // Not for a count, to which a lead that yields most rows is slower than a scan.
    candidates.leads.extend(
        listing.filters.dates.map(|dates| Lead::of_dates(rows_of(ledger), "effective_at <> recorded_at", dates)),
    );
    let mut rows = listing.rows(ledger.reader(), candidates).await?;
    let db = ledger.prober();
    let ids: Vec<_> = rows.iter().map(|row| row.id).collect();
    let later = postings::rows_by(db, ledger.number, Column::Subject, &ids).await?;
    let (settlements, refunds): (Vec<_>, Vec<_>) = later.into_iter().partition(|row| row.kind.settles());
    rows.extend(settlements);
    let mut found = postings::complete(db, rows).await?;
    // Only their amounts are shown. One that is on the page itself comes later, and is whole.
    let outlines = refunds.iter().map(|row| Posting {
        subject: row.subject,
        amount: row.amount,
        ..Posting::blank(row.kind, Stamp { id: row.id, time: row.recorded_at })
    });
    found.splice(..0, outlines.map(Into::into));
    let transactions = ids.into_iter().filter_map(|id| Transaction::assemble(id, &found));
    let mut views: Vec<_> = transactions.map(|transaction| View::of(ledger.ids(), &transaction, true)).collect();
    view::amend(db, ledger, &mut views).await.map(|()| views)
}

pub async fn count(ledger: &InLedger, listing: Listing<Counted<View>>) -> Result<Count> {
    listing.count(ledger.reader(), matching(ledger, &listing.filters).await?).await
}

async fn matching(ledger: &InLedger, filters: &Filters) -> Result<Candidates<Entity>> {
    let (shelf, mut leads) = (Shelf::of_postings(ledger.number), Vec::new());

    let has_status = |status| tags::has(shelf.tag("status", status), (Entity, Column::Id));
    let mut select =
        Entity::find().filter(Column::Ledger.eq(ledger.number)).filter(Column::Kind.is_not_in(Kind::UNLISTED));
    match filters.get::<String>("status").map(|status| status.to_uppercase()).as_deref() {
        Some("APPROVED") => {
            let is_paid = Column::Kind.ne(Kind::Hold).or(has_status("PENDING").or(has_status("CANCELED")).not());
            select = select.filter(Column::Kind.ne(Kind::Note)).filter(is_paid);
        }
        // Nothing is tagged `CREATED`: what is recorded is no longer merely that.
        Some(status) => select = tagged(select, &[shelf.tag("status", status)], &mut leads),
        None => {}
    }
    if let Some(route) = filters.get::<String>("route") {
        select = tagged(select, &[shelf.tag("route", &route)], &mut leads);
    }
    if let Some(parent) = filters.get::<Uuid>("parent_transaction_id") {
        select = select.filter(Column::Subject.eq(parent));
        leads.push(Lead(vec![Source::unordered(rows_of(ledger).and_where(Column::Subject.eq(parent)).take())]));
    }
    if let Some(account_id) = filters.get("account_id") {
        let (mut sources, mut has_leg) = (Vec::new(), Expr::value(false));
        for number in operations::balances_of(ledger, account_id).await?.iter().map(|balance| balance.number) {
            let of_balance =
                Query::select().from(operation::Entity).and_where(operation::Column::Balance.eq(number)).take();
            sources.extend([Source::Operations(of_balance), Source::tag(shelf.tag("payee", &number.to_string()))]);
            has_leg = has_leg.or(postings::has_leg_on(number));
        }
        select = select.filter(has_leg);
        leads.push(Lead(sources));
    }
    let magnitude = |amount: Expr| sql::magnitude(ledger.reader().get_database_backend(), amount);
    let bound = |name| filters.get::<Amount>(name).map(|amount| magnitude(Ord::max(amount, Amount::ZERO).into()));
    let amount = || magnitude(Expr::cust(SHOWN_AMOUNT));
    let bounds = [bound("min_amount").map(|min| amount().gte(min)), bound("max_amount").map(|max| amount().lte(max))];
    select = bounds.into_iter().flatten().fold(select, Select::filter);

    Ok(Candidates { select, shelf: Some(shelf), leads })
}

fn rows_of(ledger: &InLedger) -> SelectStatement {
    Query::select().from(Entity).and_where(Column::Ledger.eq(ledger.number)).take()
}
