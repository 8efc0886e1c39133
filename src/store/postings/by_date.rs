//! Finds the postings that paid money, in the order of their dates.

use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};

use crate::error::Result;
use crate::ids::PostingId;
use crate::posting::{Kind, ids_at};
use crate::store::sql::unindexed;
use crate::store::tables::LedgerNumber;
use crate::store::tables::posting::Column::{EffectiveAt, Id, Kilobytes, Ledger};
use crate::store::tables::posting::{self, Entity};
use crate::store::{fitting, with_timeout};
use crate::values::Time;

/// Where a posting stands in the order of dates.
pub type Place = (Time, PostingId);

pub struct PaidPage {
    pub ids: Vec<PostingId>,
    pub has_more: bool,
}

/// The postings that follow a place, are dated by `end` and have ids up to `head`: at most `limit`, and fewer if they
/// are large.
pub async fn paid_after(
    db: &impl ConnectionTrait,
    ledger: LedgerNumber,
    (time, id): Place,
    (end, head): Place,
    limit: u64,
) -> Result<PaidPage> {
    let follows = Expr::tuple([EffectiveAt, Id].map(Expr::col)).gt(Expr::tuple([time.into(), id.into()]));
    let is_within = follows.and(EffectiveAt.lte(end));
    let is_wanted = unindexed(posting::Column::Kind.is_in(Kind::PAYING).and(Id.lte(head)));
    let select = Entity::find().select_only().columns([EffectiveAt, Id, Kilobytes]).filter(Ledger.eq(ledger));
    let select = select.filter(is_wanted).limit(limit + 1);

    let backdated = select.clone().filter(Expr::cust("effective_at <> recorded_at")).filter(is_within.clone());
    let backdated = backdated.order_by_asc(EffectiveAt).order_by_asc(Id);
    let mut rows: Vec<(Time, PostingId, i16)> = with_timeout(backdated.into_tuple().all(db)).await?;

    // Any other posting has its date in its id. Those after a full page of backdated ones are not needed yet.
    let last_date = rows.get(limit as usize).map_or(end, |&(date, ..)| date);
    let ids = Id.between(ids_at(time)[0], ids_at(last_date)[1]);
    let on_time = select.filter(ids).filter(unindexed(is_within.and(Expr::cust("effective_at = recorded_at"))));
    rows.extend(with_timeout(on_time.order_by_asc(Id).into_tuple::<(Time, PostingId, i16)>().all(db)).await?);

    rows.sort_unstable();
    let count = Ord::min(limit, fitting(rows.iter().map(|&(.., kilobytes)| kilobytes.into()))) as usize;
    Ok(PaidPage { has_more: rows.len() > count, ids: rows.into_iter().take(count).map(|(_, id, _)| id).collect() })
}
