//! Balances at a past moment: the last operation recorded by then, and those recorded later but dated back across it.

use foldhash::HashMap;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ColumnTrait, DatabaseConnection, EntityTrait, QueryFilter, QueryOrder, QuerySelect};
use uuid::Uuid;

use super::tables::{journal, operation, posting};
use super::{balances, in_time, sql};
use crate::entities::balance;
use crate::error::{Error, Result};
use crate::posting::{BalanceNumber, Position, ids_at, last_operation_id};
use crate::values::Time;

/// Backdated operations in one statement.
const PAGE: u64 = 5000;
/// The first of [`operation::Model::positions`], as text.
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

/// A moment as the journal knew it at one head. Whatever is read at it agrees, however long the reading takes.
#[derive(Clone, Copy)]
pub struct Moment {
    pub time: Time,
    /// The highest id of an operation recorded by `time`.
    pub cut: Uuid,
    /// The same for the head.
    pub head: Uuid,
}

impl Moment {
    pub async fn of(db: &DatabaseConnection, journal: &journal::Model, time: Time) -> Result<Self> {
        use posting::Column::{Id, Ledger, RecordedAt};
        let before = posting::Entity::find().select_only().column(Id).filter(Ledger.eq(journal.number));
        let before = before.filter(Id.lte(Ord::min(ids_at(time)[1], journal.last_id))).filter(RecordedAt.lte(time));
        let last = in_time(before.order_by_desc(Id).into_tuple().one(db)).await?;
        Ok(Self { time, cut: last_operation_id(last.unwrap_or_default()), head: last_operation_id(journal.last_id) })
    }

    /// One for each balance, in their order.
    pub async fn positions(&self, db: &DatabaseConnection, numbers: &[BalanceNumber]) -> Result<Vec<Position>> {
        use operation::Column::{Balance, EffectiveAt, Id};
        let backend = db.get_database_backend();
        let select = balance::Entity::find().select_only().column(balance::Column::Number);
        let select = select.expr(balances::last_position(Some(self.cut)));
        let select = select.filter(sql::any_of(backend, balance::Column::Number, numbers.iter().copied()));
        let mut positions = HashMap::default();
        for (number, last) in in_time(select.into_tuple::<(BalanceNumber, Option<String>)>().all(db)).await? {
            positions.insert(number, last.map_or(Ok(Position::default()), |text| text.parse())?);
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
        while let Some(select) = next {
            let rows: Vec<(BalanceNumber, Time, Uuid, String, String)> = in_time(select.into_tuple().all(db)).await?;
            next = rows.get(PAGE as usize - 1).map(|&(balance, time, id, ..)| {
                let place = Expr::tuple([balance.into(), time.into(), id.into()]);
                later.clone().filter(Expr::tuple([Balance, EffectiveAt, Id].map(Expr::col)).gt(place))
            });
            for (balance, _, _, before, after) in rows {
                let position = positions.entry(balance).or_default();
                *position = position
                    .moved(before.parse()?, after.parse()?)
                    .ok_or_else(|| Error::internal("a past balance is out of range"))?;
            }
        }
        Ok(numbers.iter().map(|number| positions.get(number).copied().unwrap_or_default()).collect())
    }
}
