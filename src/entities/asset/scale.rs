//! Gives a scale to an asset that is already in use.

use super::Model;
use crate::entities::prelude::*;
use crate::posting::Position;
use crate::store::tables::{balance, journal, posting};
use crate::store::tags::{self, TagScope};
use crate::store::{balances, postings};
use crate::values::Amount;

/// The number of rows that are read at a time.
const PAGE: u64 = 2000;

/// Refuses unless all of the asset's money fits the scale.
///
/// Reading every balance takes long, so it is done while postings go on. They are stopped only to check those that came
/// in the meantime: if these fit, they have changed no balance's finer decimals.
pub async fn set(asset: &mut Model, scale: i16, change: &Change, ledger: &InLedger) -> Result<()> {
    match asset.scale {
        Some(present) if present == scale => return Ok(()),
        Some(present) => return Err(Code::UnknownField.field("scale", format!("is {present}, and cannot be changed"))),
        None => {}
    }
    let check = Check { change, ledger, asset: &asset.code, scale };
    let last_id_before = journal::Model::of(&change.db, ledger.id).await?.last_id;
    check.balances().await?;
    check.open_holds().await?;
    let barrier = change.barrier(ledger.id).await?;
    check.postings_after(last_id_before).await?;

    asset.scale = Some(scale);
    asset.scaled_after = Some(barrier.id);
    Ok(())
}

/// Checks that no amount of one asset has more decimals than `scale`.
struct Check<'a> {
    change: &'a Change,
    ledger: &'a InLedger,
    asset: &'a str,
    scale: i16,
}

impl Check<'_> {
    async fn balances(&self) -> Result<()> {
        let of_asset = balance::of_ledger(self.ledger.id).filter(balance::Column::AssetCode.eq(self.asset));
        let mut pages = balances::Pages::of(of_asset);
        while let Some(page) = pages.next(&self.change.db).await? {
            for balance in &page {
                let Position { available, on_hold, overdraft_used, .. } = balance.position;
                self.require_fit([available, on_hold, overdraft_used], balance.row.address())?;
            }
        }
        Ok(())
    }

    async fn open_holds(&self) -> Result<()> {
        let is_pending = TagScope::of_postings(self.ledger.number).status(crate::posting::Status::Pending);
        let mut after = PostingId::default();
        loop {
            let ids = tags::transactions_after(&self.change.db, is_pending, after, PAGE).await?;
            let Some(&last) = ids.last() else { return Ok(()) };
            after = last;
            let holds = postings::rows_by_id(&self.change.db, self.ledger.number, &ids).await?;
            self.require_legs_fit(&holds, "the open hold")?;
        }
    }

    async fn postings_after(&self, mut after: PostingId) -> Result<()> {
        loop {
            let page =
                postings::page(&self.change.db, self.ledger.number, [after, PostingId(Uuid::max())], PAGE).await?;
            let Some(last) = page.last() else { return Ok(()) };
            after = last.id;
            self.require_legs_fit(&page, "the new posting")?;
        }
    }

    fn require_legs_fit(&self, rows: &[posting::Model], noun: &str) -> Result<()> {
        for row in rows.iter().filter(|row| row.asset == self.asset) {
            self.require_fit(postings::leg_amounts(row)?, format_args!("{noun} {}", row.id))?;
        }
        Ok(())
    }

    fn require_fit(&self, amounts: impl IntoIterator<Item = Amount>, owner: impl std::fmt::Display) -> Result<()> {
        match amounts.into_iter().find(|amount| i16::from(amount.decimals()) > self.scale) {
            Some(finer) => Err(Code::TooFine.field("scale", format!("is too small for the {finer} of {owner}"))),
            None => Ok(()),
        }
    }
}
