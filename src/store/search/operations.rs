//! Searches among the operations of a balance.

use sea_orm::sea_query::{Expr, ExprTrait, Func, Query, SelectStatement};
use sea_orm::{ActiveEnum, ColumnTrait, EntityTrait, Order, QueryFilter};
use uuid::Uuid;

use super::{AccessPath, Candidates, IdSource};
use crate::posting::{BalanceNumber, Direction, OperationType};
use crate::store::tables::operation::{Column, Entity};
use crate::store::tags::TagScope;
use crate::values::Time;

/// Only a balance's later operations are indexed by direction. This is spelled as in that partial index.
const IS_LATE: &str = "version > 1000";

pub struct OperationSearch {
    pub kind: Option<OperationType>,
    pub direction: Option<Direction>,
    /// The caller filters by these. They are here only to choose the access paths.
    pub dates: Option<[Time; 2]>,
    pub names_a_route: bool,
}

impl OperationSearch {
    pub fn candidates(&self, balance: BalanceNumber) -> Candidates<Entity> {
        let select = Entity::find().filter(Column::Balance.eq(balance));
        let mut candidates = Candidates::new(select, Some(TagScope::of_operations(balance)));
        if let Some(kind) = self.kind {
            candidates = candidates.filter(has_kind(kind));
        }
        if let Some(direction) = self.direction {
            candidates = candidates.filter(Column::Direction.eq(direction));
        }
        if let Some(dates) = self.dates {
            candidates.access_paths.push(AccessPath::of_dates(operations_of(balance), "backdated", dates));
        }
        if let Some(direction) = self.direction_to_follow() {
            candidates.access_paths.push(by_direction(balance, direction));
        }
        candidates
    }

    /// Routes and the rarer types have indexes of their own, which are better.
    fn direction_to_follow(&self) -> Option<Direction> {
        match self.kind {
            _ if self.names_a_route => None,
            None => self.direction,
            Some(OperationType::Debit) => Some(Direction::Debit),
            Some(OperationType::Credit) => Some(Direction::Credit),
            Some(_) => None,
        }
    }
}

fn has_kind(kind: OperationType) -> Expr {
    // The partial index of the types beyond debit and credit is used only if its condition is spelled out.
    let is_indexed = if kind.to_value() > 1 { "kind > 1" } else { "true" };
    Column::Kind.eq(kind).and(Expr::cust(is_indexed))
}

/// The late operations come from their index. The early ones are few enough to be read.
fn by_direction(balance: BalanceNumber, direction: Direction) -> AccessPath {
    let first_late = operations_of(balance)
        .column(Column::Id)
        .and_where(Expr::cust(IS_LATE))
        .order_by(Column::Id, Order::Asc)
        .limit(1)
        .take();
    let is_early = Expr::col(Column::Id).lt(Func::coalesce([first_late.into(), Expr::value(Uuid::max())]));
    let source = |age: Expr| {
        IdSource::Rows(operations_of(balance).and_where(Column::Direction.eq(direction)).and_where(age).take())
    };
    AccessPath(vec![source(is_early), source(Expr::cust(IS_LATE))])
}

pub(super) fn operations_of(balance: BalanceNumber) -> SelectStatement {
    Query::select().from(Entity).and_where(Column::Balance.eq(balance)).take()
}
