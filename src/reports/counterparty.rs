//! Who was on the other side of an operation.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::error::Result;
use crate::posting::BalanceNumber;
use crate::store::postings::{self, StoredLeg};
use crate::store::probe::Probe;
use crate::store::tables::operation;
use crate::tenancy::InLedger;

/// The legs of this many operations are read at a time, since each posting may have a thousand.
const OPERATIONS_AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Counterparty {
    /// That of the largest leg on the other side. An operation that only mirrors a debt has none.
    pub alias: Option<String>,
    pub legs: usize,
}

/// Returns one for each operation, in their order.
pub async fn of_operations(ledger: &InLedger, operations: &[operation::Model]) -> Result<Vec<Counterparty>> {
    let db = ledger.shared_reads();
    let mut largest_legs = Vec::with_capacity(operations.len());
    for operations in operations.chunks(OPERATIONS_AT_ONCE) {
        let ids = BTreeSet::from_iter(operations.iter().map(|operation| operation.id.posting()));
        let legs = postings::legs_by_id(&db, ledger.number, &Vec::from_iter(ids)).await?;
        let other_side = |operation: &operation::Model| largest_opposite(legs.get(&operation.id.posting())?, operation);
        largest_legs.extend(operations.iter().map(other_side));
    }

    let numbers = BTreeSet::from_iter(largest_legs.iter().flatten().map(|&(balance, _)| balance));
    let probe = Probe { table: "balances", columns: "number, alias".into(), conditions: &["number = key1"] };
    let rows = probe.find_raw(&db, Vec::from_iter(numbers)).await?;
    let aliases = rows.iter().map(|row| row.try_get_many_by_index::<(BalanceNumber, String)>());
    let aliases = aliases.collect::<Result<HashMap<_, _>, _>>()?;
    let named = |(balance, legs)| Counterparty { alias: aliases.get(&balance).cloned(), legs };
    Ok(largest_legs.into_iter().map(|largest| largest.map(named).unwrap_or_default()).collect())
}

/// The balance of the largest leg on the other side, and how many legs that side has.
fn largest_opposite(legs: &[StoredLeg], operation: &operation::Model) -> Option<(BalanceNumber, usize)> {
    let own_side = legs.get(operation.leg as usize)?.side;
    let opposite = legs.iter().filter(|leg| leg.side != own_side);
    Some((opposite.clone().min_by_key(|leg| Reverse(leg.amount))?.balance, opposite.count()))
}
