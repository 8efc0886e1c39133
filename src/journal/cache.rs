//! The rules that a sequencer has read from the database. They hold until the next barrier. Absence is never cached.

use std::collections::BTreeSet;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;
use uuid::Uuid;

use super::Journals;
use crate::entities::{asset, ledger, transaction_route};
use crate::error::Result;
use crate::posting::{Address, Balance, Labels, LedgerRules, LegRoute, Posting, Precision, route_id};
use crate::store::balances::Wanted;

/// Of one ledger. At about 500 bytes each, a busy ledger's cache stays near 25 MB.
const BALANCES_MAX: usize = 50_000;
const ROUTES_MAX: usize = 1000;
const ASSETS_MAX: usize = 10_000;

pub struct Rules {
    pub ledger: Option<LedgerRules>,
    pub routes: HashMap<Uuid, Vec<LegRoute>>,
    /// By the asset's code.
    pub precisions: HashMap<String, Precision>,
    /// Their positions are right as of the view's base, or later.
    balances: LruCache<Address, Balance, RandomState>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            ledger: None,
            routes: HashMap::default(),
            precisions: HashMap::default(),
            balances: LruCache::unbounded_with_hasher(RandomState::default()),
        }
    }
}

impl Rules {
    pub fn balance(&self, address: &Address) -> Option<&Balance> {
        self.balances.peek(address)
    }

    /// Makes sure of what it takes to decide on these balances, and on transactions with these labels, each with
    /// whether it is a hold to be settled. It all stays until the next [`Rules::shrink`].
    pub async fn load(
        &mut self,
        journals: &Journals,
        ledger_id: Uuid,
        addresses: &[&Address],
        labels: &[(&Labels, bool)],
    ) -> Result<()> {
        let db = &journals.db.reader;
        let rules = match self.ledger {
            Some(rules) => rules,
            None => *self.ledger.insert(ledger::rules(db, ledger_id).await?),
        };
        let routed = labels.iter().filter(|(_, is_hold)| rules.validates_routes || *is_hold);
        let routes: BTreeSet<_> =
            routed.filter_map(|(labels, _)| route_id(labels).ok()).filter(|id| !self.routes.contains_key(id)).collect();
        if !routes.is_empty() {
            self.routes.extend(transaction_route::rules(db, ledger_id, routes).await?);
        }
        let mirrors = self.load_balances(journals, ledger_id, addresses).await?;
        self.load_balances(journals, ledger_id, &Vec::from_iter(&mirrors)).await?;

        let assets = addresses.iter().filter_map(|address| self.balance(address)).map(|balance| &balance.asset);
        let new_assets: BTreeSet<_> = assets.filter(|code| !self.precisions.contains_key(*code)).cloned().collect();
        if !new_assets.is_empty() {
            self.precisions.extend(asset::precisions(db, ledger_id, &Vec::from_iter(new_assets)).await?);
        }
        Ok(())
    }

    /// Returns the addresses of their mirrors.
    async fn load_balances(
        &mut self,
        journals: &Journals,
        ledger_id: Uuid,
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
        let cold = cold.into_iter().map(|address| Wanted::Address(address.clone()));
        for (_, balance) in journals.recorded_balances(ledger_id, cold.collect()).await? {
            mirrors.extend(mirror(&balance));
            self.balances.put(balance.identity.address.clone(), balance);
        }
        Ok(mirrors)
    }

    /// Takes in a posting that leaves the tail.
    pub fn absorb(&mut self, posting: &Posting) {
        for (_, leg, operation) in posting.moves() {
            let cached = self.balances.peek_mut(&leg.balance.address);
            if let Some(cached) = cached.filter(|cached| cached.identity.number == leg.balance.number) {
                cached.position = cached.position.latest(operation.after);
            }
        }
    }

    pub fn shrink(&mut self) {
        while self.balances.len() > BALANCES_MAX {
            self.balances.pop_lru();
        }
        if self.routes.len() > ROUTES_MAX {
            self.routes.clear();
        }
        if self.precisions.len() > ASSETS_MAX {
            self.precisions.clear();
        }
    }
}
