//! Lists and counts of transactions. They have what is recorded.

use futures_util::{StreamExt, stream};
use sea_orm::sea_query::{Expr, ExprTrait, Query, SelectStatement};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, Select};
use uuid::Uuid;

use super::view::{self, TransactionView};
use crate::api::filter::{Filters, tagged};
use crate::api::{Candidates, Count, Counted, Filter, Listed, Listing, Page, Paging, Reply, operations};
use crate::error::{Error, Result};
use crate::memory::usage::{self, Spawner};
use crate::posting::{Kind, Posting, Stamp, Transaction};
use crate::store::search::{AccessPath, IdSource};
use crate::store::tables::operation;
use crate::store::tables::posting::{Column, Entity, Model as Row};
use crate::store::tags::{self, TagScope};
use crate::store::{self, postings, sql};
use crate::tenancy::InLedger;
use crate::values::{Amount, Metadata};

/// Of a hold (kind 1) that was committed (2), the commit's.
const SHOWN_AMOUNT: &str = "coalesce(CASE postings.kind WHEN 1 THEN (SELECT amount FROM postings later \
    WHERE later.ledger = postings.ledger AND later.subject = postings.id AND later.kind = 2) END, postings.amount)";
/// A page whose postings weigh more is read and sent in parts of about this weight.
const PART_KILOBYTES: usize = 1 << 10;

impl Listed for TransactionView {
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

pub async fn list(ledger: InLedger, listing: &Listing<TransactionView>) -> Result<Reply<Page<TransactionView>>> {
    let mut candidates = matching(&ledger, &listing.filters).await?;
    // Not for a count, to which a lead that yields most rows is slower than a scan.
    candidates.access_paths.extend(
        listing.filters.dates.map(|dates| AccessPath::of_dates(rows_of(&ledger), "effective_at <> recorded_at", dates)),
    );
    let mut rows = listing.rows(ledger.reader(), candidates).await?;
    // The page is cut from the ids, so that the row beyond its end is not completed.
    let page = listing.wrap(rows.iter().map(|row| row.id).collect(), |&id| id);
    rows.truncate(page.items.len());
    if page.items.first() != rows.first().map(|row| &row.id) {
        rows.reverse();
    }
    if kilobytes(&rows) <= PART_KILOBYTES {
        return Ok(Reply::serialized(&page.with_items(views(&ledger, rows).await?)));
    }

    let (parts, spawner) = (in_parts(rows), Spawner::current());
    let metadata = parts.iter().flatten().flat_map(|row| &row.metadata).map(Metadata::estimated_bytes).sum::<usize>();
    let largest_part = parts.iter().map(|part| postings::bytes_to_show(part)).max().unwrap_or_default();
    usage::reserve(metadata + largest_part).await?;
    let chunks = stream::iter(parts).enumerate().then(move |(index, rows)| {
        // Spawned, so that a client that stops reading keeps no connection and no turn.
        let chunk = spawner.spawn(part_as_json(ledger.clone(), rows, index == 0));
        async { chunk.await.map_err(Error::internal)? }
    });
    let [start, end] = page.frame().map(|text| stream::iter([Ok(text)]));
    Ok(Reply::streamed(start.chain(chunks).chain(end)))
}

fn kilobytes(rows: &[Row]) -> usize {
    rows.iter().map(|row| row.kilobytes as usize).sum()
}

fn in_parts(rows: Vec<Row>) -> Vec<Vec<Row>> {
    let mut parts = Vec::<Vec<Row>>::new();
    for row in rows {
        match parts.last_mut().filter(|part| kilobytes(part) + row.kilobytes as usize <= PART_KILOBYTES) {
            Some(part) => part.push(row),
            None => parts.push(vec![row]),
        }
    }
    parts
}

/// Some items of a JSON array, without its brackets.
async fn part_as_json(ledger: InLedger, rows: Vec<Row>, is_first: bool) -> Result<Vec<u8>> {
    let _slot = ledger.tenant.slow_query_slot().await;
    let mut json = store::json(&views(&ledger, rows).await?).into_bytes();
    json.pop();
    json.splice(..1, (!is_first).then_some(b','));
    Ok(json)
}

async fn views(ledger: &InLedger, mut rows: Vec<Row>) -> Result<Vec<TransactionView>> {
    let db = ledger.point_reads();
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
    let mut views: Vec<_> =
        transactions.map(|transaction| TransactionView::of(ledger.ids(), &transaction, true)).collect();
    view::amend(db, ledger, &mut views).await.map(|()| views)
}

pub async fn count(ledger: &InLedger, listing: Listing<Counted<TransactionView>>) -> Result<Count> {
    listing.count(ledger.reader(), matching(ledger, &listing.filters).await?).await
}

async fn matching(ledger: &InLedger, filters: &Filters) -> Result<Candidates<Entity>> {
    let (tag_scope, mut access_paths) = (TagScope::of_postings(ledger.number), Vec::new());

    let has_status = |status| tags::has(tag_scope.tag("status", status), (Entity, Column::Id));
    let mut select =
        Entity::find().filter(Column::Ledger.eq(ledger.number)).filter(Column::Kind.is_not_in(Kind::UNLISTED));
    match filters.get::<String>("status").map(|status| status.to_uppercase()).as_deref() {
        Some("APPROVED") => {
            let is_paid = Column::Kind.ne(Kind::Hold).or(has_status("PENDING").or(has_status("CANCELED")).not());
            select = select.filter(Column::Kind.ne(Kind::Note)).filter(is_paid);
        }
        // Nothing is tagged `CREATED`: what is recorded is no longer merely that.
        Some(status) => select = tagged(select, &[tag_scope.tag("status", status)], &mut access_paths),
        None => {}
    }
    if let Some(route) = filters.get::<String>("route") {
        select = tagged(select, &[tag_scope.tag("route", &route)], &mut access_paths);
    }
    if let Some(parent) = filters.get::<Uuid>("parent_transaction_id") {
        select = select.filter(Column::Subject.eq(parent));
        access_paths
            .push(AccessPath(vec![IdSource::unordered(rows_of(ledger).and_where(Column::Subject.eq(parent)).take())]));
    }
    if let Some(account_id) = filters.get("account_id") {
        let (mut sources, mut has_leg) = (Vec::new(), Expr::value(false));
        for number in operations::balances_of(ledger, account_id).await?.iter().map(|balance| balance.number) {
            let of_balance =
                Query::select().from(operation::Entity).and_where(operation::Column::Balance.eq(number)).take();
            sources
                .extend([IdSource::Operations(of_balance), IdSource::tag(tag_scope.tag("payee", &number.to_string()))]);
            has_leg = has_leg.or(postings::has_leg_on(number));
        }
        select = select.filter(has_leg);
        access_paths.push(AccessPath(sources));
    }
    let magnitude = |amount: Expr| sql::magnitude(ledger.reader().get_database_backend(), amount);
    let bound = |name| filters.get::<Amount>(name).map(|amount| magnitude(Ord::max(amount, Amount::ZERO).into()));
    let amount = || magnitude(Expr::cust(SHOWN_AMOUNT));
    let bounds = [bound("min_amount").map(|min| amount().gte(min)), bound("max_amount").map(|max| amount().lte(max))];
    select = bounds.into_iter().flatten().fold(select, Select::filter);

    Ok(Candidates { select, tag_scope: Some(tag_scope), access_paths })
}

fn rows_of(ledger: &InLedger) -> SelectStatement {
    Query::select().from(Entity).and_where(Column::Ledger.eq(ledger.number)).take()
}
