//! Finds transactions by a range of amounts.

use sea_orm::sea_query::{Expr, ExprTrait, SelectStatement};
use sea_orm::{Condition, ConnectionTrait, DatabaseConnection, DbBackend, Order};

use super::{AccessPath, IdSource};
use crate::error::Result;
use crate::store::with_timeout;
use crate::values::Amount;

/// With more matches than these, a range is common enough to be found by reading the list in order.
const MATCHES_MAX: usize = 2000;
/// This is spelled as in the index `postings_by_amount`.
const HAS_AMOUNT: &str = "kind < 8";
/// A commit (kind 2) has the amount that its hold shows.
const TRANSACTION_ID: &str = "CASE kind WHEN 2 THEN subject ELSE id END";

/// Its bounds are inclusive.
pub struct AmountRange {
    pub min: Option<Amount>,
    pub max: Option<Amount>,
}

impl AmountRange {
    pub(super) fn is_bounded(&self) -> bool {
        self.min.is_some() || self.max.is_some()
    }

    /// The condition that an amount, given as SQL, is within the range.
    pub(super) fn has(&self, backend: DbBackend, amount: &str) -> Condition {
        Condition::all()
            .add_option(self.min.map(|min| sortable(backend, amount).gte(sortable_bound(min))))
            .add_option(self.max.map(|max| sortable(backend, amount).lte(sortable_bound(max))))
    }

    /// The transactions that have one of `postings` within the range, or `None` if they are many. The index is not in
    /// the order of ids, so all matches must be read before the first can be shown.
    pub(super) async fn path_if_rare(
        &self,
        db: &DatabaseConnection,
        mut postings: SelectStatement,
    ) -> Result<Option<AccessPath>> {
        let backend = db.get_database_backend();
        postings.expr(Expr::cust(TRANSACTION_ID)).and_where(Expr::cust(HAS_AMOUNT));
        postings.cond_where(self.has(backend, "amount"));
        // The order makes the database use the index, whatever it believes about the data.
        postings.order_by_expr(sortable(backend, "amount"), Order::Asc).limit(MATCHES_MAX as u64 + 1);
        let rows = with_timeout(db.query_all(&postings)).await?;
        if rows.len() > MATCHES_MAX {
            return Ok(None);
        }
        let ids = rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<_, _>>()?;
        Ok(Some(AccessPath(vec![IdSource::Known(ids)])))
    }
}

/// Text that is in the order of the amounts: the count of integer digits, plus ten so that it always has two digits
/// itself, and then the amount. It is spelled as in the index.
fn sortable(backend: DbBackend, amount: &str) -> Expr {
    let bytewise = if backend == DbBackend::Postgres { r#" COLLATE "C""# } else { "" };
    Expr::cust(format!(
        "(CAST(10 + length({amount}) - length(ltrim({amount}, '0123456789')) AS text) || {amount}){bytewise}"
    ))
}

/// The same text for a bound. No stored amount is below zero.
fn sortable_bound(bound: Amount) -> String {
    let text = Ord::max(bound, Amount::ZERO).to_string();
    format!("{}{text}", 10 + text.find('.').unwrap_or(text.len()))
}
