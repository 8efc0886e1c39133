//! The rules that a sequencer has read from the database. They hold until the next barrier. Absence is never cached.

use std::collections::BTreeSet;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;

use super::Journals;
use crate::error::Result;
use crate::ids::{LedgerId, RouteId};
use crate::memory::Reservation;
use crate::posting::{Address, Balance, Labels, LedgerRules, LegRoute, Posting, Precision, route_id};
use crate::store::balance_finder::BalanceFilter;
use crate::store::rules;

/// Of one ledger, so that it leaves some of its tenant's share to the others.
const BALANCES_MAX: usize = 50_000;
/// Roughly what each takes in memory.
const BALANCE_BYTES: usize = 500;
const LEG_ROUTE_BYTES: usize = 2000;
const ASSET_BYTES: usize = 100;

pub struct RuleCache {
    pub ledger: Option<LedgerRules>,
    pub routes: HashMap<RouteId, Vec<LegRoute>>,
    /// By the asset's code.
    pub precisions: HashMap<String, Precision>,
    /// Their positions are right as of the view's base, or later.
    balances: LruCache<Address, Balance, RandomState>,
}

impl Default for RuleCache {
    fn default() -> Self {
        Self {
            ledger: None,
            routes: HashMap::default(),
            precisions: HashMap::default(),
            balances: LruCache::unbounded_with_hasher(RandomState::default()),
        }
    }
}

impl RuleCache {
    pub fn balance(&self, address: &Address) -> Option<&Balance> {
        self.balances.peek(address)
    }

    /// Makes sure of what it takes to decide on these balances, and on transactions with these labels, each with
    /// whether it is a hold to be settled. It all stays until the next [`RuleCache::shrink`].
    pub async fn load(
        &mut self,
        journals: &Journals,
        ledger_id: LedgerId,
        addresses: &[&Address],
        labels: &[(&Labels, bool)],
    ) -> Result<()> {
        let db = &journals.db.reader;
        let rules = match self.ledger {
            Some(rules) => rules,
            None => *self.ledger.insert(rules::of_ledger(db, ledger_id).await?),
        };
        let routed = labels.iter().filter(|(_, is_hold)| rules.validates_routes || *is_hold);
        let routes: BTreeSet<_> =
            routed.filter_map(|(labels, _)| route_id(labels).ok()).filter(|id| !self.routes.contains_key(id)).collect();
        if !routes.is_empty() {
            self.routes.extend(rules::routes(db, ledger_id, &Vec::from_iter(routes)).await?);
        }
        let mirrors = self.load_balances(journals, ledger_id, addresses).await?;
        self.load_balances(journals, ledger_id, &Vec::from_iter(&mirrors)).await?;

        let assets = addresses.iter().filter_map(|address| self.balance(address)).map(|balance| &balance.asset);
        let new_assets: BTreeSet<_> = assets.filter(|code| !self.precisions.contains_key(*code)).cloned().collect();
        if !new_assets.is_empty() {
            self.precisions.extend(rules::precisions(db, ledger_id, &Vec::from_iter(new_assets)).await?);
        }
        Ok(())
    }

    /// Returns the addresses of their mirrors.
    async fn load_balances(
        &mut self,
        journals: &Journals,
        ledger_id: LedgerId,
        addresses: &[&Address],
    ) -> Result<Vec<Address>> {
        let mirror = |balance: &Balance| balance.is_mirrored.then(|| balance.identity.address.mirror());
        let (mut cold, mut mirrors) = (BTreeSet::new(), Vec::new());
        for &address in addresses {
            match self.balances.get(address) {
                Some(balance) => mirrors.extend(mirror(balance)),
                None => _ = cold.insert(address),
            }
        }
        let cold = cold.into_iter().map(|address| BalanceFilter::Address(address.clone()));
        for balance in journals.balances_for_rules(ledger_id, cold.collect()).await? {
            mirrors.extend(mirror(&balance));
            self.balances.put(balance.identity.address.clone(), balance);
        }
        Ok(mirrors)
    }

    /// Takes in a posting that leaves the tail.
    pub fn absorb(&mut self, posting: &Posting) {
        for (_, leg, operation) in posting.operations_with_legs() {
            let cached = self.balances.peek_mut(&leg.balance.address);
            if let Some(cached) = cached.filter(|cached| cached.identity.number == leg.balance.number) {
                cached.position = cached.position.latest(operation.after);
            }
        }
    }

    /// Forgets as much as it must for `memory` to cover the rest.
    pub fn shrink(&mut self, memory: &mut Reservation) {
        self.keep_balances(BALANCES_MAX);
        while memory.resize(self.bytes()).is_err() {
            self.keep_balances(self.balances.len() / 2);
            (self.routes, self.precisions) = Default::default();
        }
    }

    /// Those that were used last.
    fn keep_balances(&mut self, count: usize) {
        while self.balances.len() > count {
            self.balances.pop_lru();
        }
    }

    fn bytes(&self) -> usize {
        let leg_routes: usize = self.routes.values().map(|legs| legs.len().max(1)).sum();
        BALANCE_BYTES * self.balances.len() + LEG_ROUTE_BYTES * leg_routes + ASSET_BYTES * self.precisions.len()
    }
}
