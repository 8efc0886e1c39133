//! The chart of accounts as a report shows it: as it is now, or for a closed period as it was at the closing.

use foldhash::{HashMap, HashMapExt};
use sea_orm::{ColumnTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};

use crate::entities::account::{self, former};
use crate::entities::account_type::Classes;
use crate::entities::period;
use crate::error::Result;
use crate::ids::{AccountId, PortfolioId, SegmentId};
use crate::memory::usage;
use crate::store::probe::Probe;
use crate::store::with_timeout;
use crate::tenancy::InLedger;
use crate::values::Time;

/// The memory that a report takes for each account that it keeps.
pub const ACCOUNT_BYTES: usize = 512;

pub struct Chart {
    ledger: InLedger,
    pub classes: Classes,
    /// The end of the closed period that the report ends in.
    closed_through: Option<Time>,
}

pub struct ChartAccount {
    pub id: AccountId,
    pub alias: String,
    pub name: String,
    pub account_type: String,
    pub parent_account_id: Option<AccountId>,
    pub portfolio_id: Option<PortfolioId>,
    pub segment_id: Option<SegmentId>,
}

pub type Accounts = HashMap<AccountId, ChartAccount>;

impl Chart {
    pub async fn at(ledger: InLedger, end: Time) -> Result<Self> {
        let (classes, closed_through) = match period::Model::covering(&ledger, end).await? {
            Some(period) => (period.classes.unwrap_or_default(), Some(period.closed_through)),
            None => (Classes::read(ledger.reader(), &ledger).await?, None),
        };
        Ok(Self { ledger, classes, closed_through })
    }

    /// Deleted accounts are found too, since they may have had funds at the report's date.
    pub async fn accounts(&self, ids: Vec<AccountId>) -> Result<Accounts> {
        let (Some(&first), Some(&last)) = (ids.iter().min(), ids.iter().max()) else { return Ok(Accounts::default()) };
        let columns = "id, alias, name, type, parent_account_id, portfolio_id, segment_id".into();
        let probe = Probe { table: "accounts", columns, conditions: &["id = key1"] };
        let mut accounts = Accounts::with_capacity(ids.len());
        for row in probe.find_raw(self.ledger.reader(), ids).await? {
            let (id, alias, name, account_type, parent_account_id, portfolio_id, segment_id) =
                row.try_get_many_by_index()?;
            accounts.insert(
                id,
                ChartAccount { id, alias, name, account_type, parent_account_id, portfolio_id, segment_id },
            );
        }

        // These are read second, so that they undo any change that the first read has seen.
        for former::Model { account_id, name, portfolio_id, segment_id, .. } in self.former(first, last).await? {
            if let Some(account) = accounts.get_mut(&account_id) {
                (account.name, account.portfolio_id, account.segment_id) = (name, portfolio_id, segment_id);
            }
        }
        Ok(accounts)
    }

    /// An account may have several rows, of which the one that counts comes last.
    async fn former(&self, first: AccountId, last: AccountId) -> Result<Vec<former::Model>> {
        use former::Column::{AccountId, ClosedThrough, LedgerId};
        let Some(closed_through) = self.closed_through else { return Ok(Vec::new()) };
        let rows = former::Entity::find().filter(LedgerId.eq(self.ledger.id)).filter(AccountId.between(first, last));
        let rows = rows.filter(ClosedThrough.gte(closed_through)).order_by_desc(ClosedThrough);
        with_timeout(rows.all(self.ledger.reader())).await
    }

    /// All accounts that are the parent of another.
    pub async fn parents(&self) -> Result<Accounts> {
        use account::Column::{LedgerId, ParentAccountId};
        let ids = account::Entity::find().select_only().column(ParentAccountId).distinct();
        let ids = ids.filter(LedgerId.eq(self.ledger.id)).filter(ParentAccountId.is_not_null());
        let ids: Vec<AccountId> = with_timeout(ids.into_tuple().all(self.ledger.reader())).await?;
        usage::reserve(ACCOUNT_BYTES * ids.len()).await?;
        self.accounts(ids).await
    }
}
