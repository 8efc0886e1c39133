//! What reports showed of an account before it was renamed or moved. Closed periods go on showing that.

use crate::entities::prelude::*;
use crate::store::{insert, rules};

/// It holds for the periods up to `closed_through`, unless a row with an earlier such time covers them.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "former_accounts")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub ledger_id: LedgerId,
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub account_id: AccountId,
    pub closed_through: Time,
    pub name: String,
    pub portfolio_id: Option<PortfolioId>,
    pub segment_id: Option<SegmentId>,
}

crate::store::tables::no_relations!();

/// Only the first change after a closing leaves a row, since a unique index skips the later ones.
pub(super) async fn keep_for_closed_periods(change: &Change, old: &super::Model, new: &super::Model) -> Result<()> {
    if (&old.name, old.portfolio_id, old.segment_id) == (&new.name, new.portfolio_id, new.segment_id) {
        return Ok(());
    }
    let super::Model { ledger_id, id: account_id, portfolio_id, segment_id, .. } = *old;
    let Some(closed_through) = rules::closed_through(&change.db, ledger_id).await? else { return Ok(()) };
    let name = old.name.clone();
    let row = Model { ledger_id, id: Uuid::now_v7(), account_id, closed_through, name, portfolio_id, segment_id };
    insert::missing(&change.db, &[row]).await
}
