//! Balances at a past moment: the last operation recorded by then, and those recorded later but dated back across it.

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, ConnectionTrait, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use serde::{Deserialize, Serialize};

use super::tables::{journal, operation, posting};
use super::{balances, sql, with_timeout};
use crate::error::Result;
use crate::ids::{OperationId, PostingId};
use crate::memory::usage;
use crate::posting::{BalanceNumber, Direction, Position, ids_at};
use crate::store::tables::balance;
use crate::values::{Amount, Time, Total};

/// The number of backdated operations that one statement reads.
const PAGE: u64 = 5000;
/// The memory that one of them takes while it is read.
const ROW_BYTES: usize = 512;
/// The SQL for the text of the [`Position`] before an operation.
const BEFORE: &str = "CASE WHEN noted THEN version ELSE version - 1 END \
    || ' ' || available_before || ' ' || on_hold_before || ' ' || overdraft_used_before";

impl operation::Model {
    /// Its balance before and after it. An annotation keeps the version.
    pub fn positions(&self) -> [Position; 2] {
        let Self { version, available, on_hold, overdraft_used, .. } = *self;
        let before = Position {
            version: version.saturating_sub((!self.noted).into()),
            available: self.available_before,
            on_hold: self.on_hold_before,
            overdraft_used: self.overdraft_used_before,
        };
        [before, Position { version, available, on_hold, overdraft_used }]
    }
}

/// A [`Position`] that counts operations by their dates. The rules bound a balance only in the order of posting, so
/// backdated operations can take these figures past the largest amount.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DatedPosition {
    pub version: i64,
    pub available: Total,
    pub on_hold: Total,
    pub overdraft_used: Total,
}

impl DatedPosition {
    /// What is available, or below zero what is owed.
    pub fn net(&self) -> Total {
        self.available.clone() - self.overdraft_used.clone()
    }

    /// What the balance adds to its asset's books. These sum to zero over a ledger.
    pub fn worth(&self, direction: Direction) -> Total {
        match direction {
            Direction::Credit => self.net() + self.on_hold.clone(),
            Direction::Debit => -self.available.clone(),
        }
    }

    /// Adds what an operation did to its balance when it was posted. Funds and debt are netted, as they always are.
    pub fn apply(&mut self, before: Position, after: Position) {
        let net = self.net() - before.net() + after.net();
        let can_owe =
            self.overdraft_used > Total::ZERO || Ord::max(before.overdraft_used, after.overdraft_used) > Amount::ZERO;
        let overdraft_used = if can_owe { Ord::max(-net.clone(), Total::ZERO) } else { Total::ZERO };
        *self = Self {
            version: self.version.saturating_add(after.version - before.version),
            available: net + overdraft_used.clone(),
            on_hold: self.on_hold.clone() - before.on_hold + after.on_hold,
            overdraft_used,
        };
    }
}

impl From<Position> for DatedPosition {
    fn from(Position { version, available, on_hold, overdraft_used }: Position) -> Self {
        Self { version, available: available.into(), on_hold: on_hold.into(), overdraft_used: overdraft_used.into() }
    }
}

/// A moment as the journal knew it at one head. Whatever is read at it agrees, however long the reading takes.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    /// The highest id of an operation recorded by `time`.
    pub cut: OperationId,
    /// The highest id of an operation recorded by the head.
    pub head: OperationId,
}

impl Moment {
    pub async fn of(db: &impl ConnectionTrait, journal: &journal::Model, time: Time) -> Result<Self> {
        use posting::Column::{Id, Ledger, RecordedAt};
        let before = posting::Entity::find().select_only().column(Id).filter(Ledger.eq(journal.number));
        let before = before.filter(Id.lte(Ord::min(ids_at(time)[1], journal.last_id.0))).filter(RecordedAt.lte(time));
        let last: Option<PostingId> = with_timeout(before.order_by_desc(Id).into_tuple().one(db)).await?;
        Ok(Self { time, cut: last.unwrap_or_default().last_operation(), head: journal.last_id.last_operation() })
    }

    /// Returns one position for each balance, in their order.
    pub async fn positions(&self, db: &impl ConnectionTrait, numbers: &[BalanceNumber]) -> Result<Vec<DatedPosition>> {
        use operation::Column::{Balance, EffectiveAt, Id};
        let backend = db.get_database_backend();
        let select = balance::Entity::find().select_only().column(balance::Column::Number);
        let select = select.expr(balances::last_position(Some(self.cut)));
        let select = select.filter(sql::any_of(backend, balance::Column::Number, numbers.iter().copied()));
        let mut positions = HashMap::<_, DatedPosition>::default();
        for (number, last) in with_timeout(select.into_tuple::<(BalanceNumber, Option<String>)>().all(db)).await? {
            positions.insert(number, balances::parse_position(last)?.into());
        }
        let later = operation::Entity::find()
            .select_only()
            .columns([Balance, EffectiveAt, Id])
            .exprs([BEFORE, balances::POSITION].map(Expr::cust))
            .filter(Id.gt(self.cut))
            .filter(Id.lte(self.head))
            .filter(EffectiveAt.lte(self.time))
            .filter(Expr::cust("backdated"))
            .filter(sql::any_of(backend, Balance, numbers.iter().copied()));
        let later = later.order_by_asc(Balance).order_by_asc(EffectiveAt).order_by_asc(Id).limit(PAGE);
        let mut next = (self.cut < self.head).then(|| later.clone());
        let mut is_first_page = true;
        while let Some(select) = next {
            let rows: Vec<(BalanceNumber, Time, OperationId, String, String)> =
                with_timeout(select.into_tuple().all(db)).await?;
            // No later page is larger.
            if std::mem::take(&mut is_first_page) {
                usage::reserve(ROW_BYTES * rows.len()).await?;
            }
            next = rows.get(PAGE as usize - 1).map(|&(balance, time, id, ..)| {
                let place = Expr::tuple([balance.into(), time.into(), id.into()]);
                later.clone().filter(Expr::tuple([Balance, EffectiveAt, Id].map(Expr::col)).gt(place))
            });
            for (balance, _, _, before, after) in rows {
                positions.entry(balance).or_default().apply(before.parse()?, after.parse()?);
            }
        }
        Ok(numbers.iter().map(|number| positions.get(number).cloned().unwrap_or_default()).collect())
    }
}
