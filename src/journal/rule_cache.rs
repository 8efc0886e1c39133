//! The rules that a sequencer has read from the database. They hold until a barrier says otherwise.
//! Absence is never cached.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use lru::LruCache;

use crate::error::Result;
use crate::ids::{AccountId, LedgerId, RouteId};
use crate::memory::Reservation;
use crate::posting::{Address, Balance, Kind, LedgerRules, LegRoute, Posting, Precision, Transfer, route_id};
use crate::store::records::Records;

/// One ledger's balances take no more than this, so that it leaves some of its tenant's share to the others.
const BALANCES_BYTES_MAX: usize = 24 << 20;
/// Roughly what each takes in memory, apart from a balance's texts.
const BALANCE_BYTES: usize = 440;
const LEG_ROUTE_BYTES: usize = 2000;
const ASSET_BYTES: usize = 100;

pub struct RuleCache {
    pub ledger: Option<LedgerRules>,
    pub routes: HashMap<RouteId, Vec<LegRoute>>,
    /// The key is the asset's code.
    pub precisions: HashMap<String, Precision>,
    /// Their positions are right as of the working set's base, or later.
    balances: LruCache<Address, Balance, RandomState>,
    balances_bytes: usize,
}

/// What a batch is going to ask the rules about.
pub struct Needs<'a> {
    pub transfers: &'a [&'a Transfer],
    /// The postings that opened the transactions that are to be committed, cancelled or reverted.
    pub subjects: &'a [Arc<Posting>],
}

impl Needs<'_> {
    fn addresses(&self) -> Vec<&Address> {
        let new = self.transfers.iter().flat_map(|transfer| &transfer.legs).map(|leg| &leg.balance.address);
        let old = self.subjects.iter().flat_map(|subject| subject.client_legs()).map(|leg| &leg.balance.address);
        new.chain(old).collect()
    }

    /// A hold ends under its route even if the ledger has stopped validating routes since.
    fn route_ids(&self, validates_routes: bool) -> BTreeSet<RouteId> {
        let new = self.transfers.iter().filter(|_| validates_routes).map(|transfer| &transfer.labels);
        let old = self.subjects.iter().filter(|subject| validates_routes || subject.kind == Kind::Hold);
        new.chain(old.map(|subject| &subject.labels)).filter_map(|labels| route_id(labels).ok()).collect()
    }
}

impl Default for RuleCache {
    fn default() -> Self {
        Self {
            ledger: None,
            routes: HashMap::default(),
            precisions: HashMap::default(),
            balances: LruCache::unbounded_with_hasher(RandomState::default()),
            balances_bytes: 0,
        }
    }
}

impl RuleCache {
    pub fn balance(&self, address: &Address) -> Option<&Balance> {
        self.balances.peek(address)
    }

    /// Reads whatever of the needs is missing. All of it stays until the next [`RuleCache::shrink`].
    pub async fn load(&mut self, records: &dyn Records, ledger_id: LedgerId, needs: Needs<'_>) -> Result<()> {
        let ledger = match &mut self.ledger {
            Some(ledger) => ledger,
            missing => missing.insert(records.ledger_rules(ledger_id).await?),
        };

        let mut route_ids = needs.route_ids(ledger.validates_routes);
        route_ids.retain(|id| !self.routes.contains_key(id));
        if !route_ids.is_empty() {
            self.routes.extend(records.routes(ledger_id, &Vec::from_iter(route_ids)).await?);
        }

        let addresses = needs.addresses();
        let mirrors = self.load_balances(records, ledger_id, &addresses).await?;
        self.load_balances(records, ledger_id, &Vec::from_iter(&mirrors)).await?;

        let assets = addresses.iter().filter_map(|address| self.balance(address)).map(|balance| &balance.asset);
        let new_assets: BTreeSet<_> = assets.filter(|code| !self.precisions.contains_key(*code)).cloned().collect();
        if !new_assets.is_empty() {
            self.precisions.extend(records.precisions(ledger_id, &Vec::from_iter(new_assets)).await?);
        }
        Ok(())
    }

    /// Returns the addresses of the mirrors that these balances have.
    async fn load_balances(
        &mut self,
        records: &dyn Records,
        ledger_id: LedgerId,
        addresses: &[&Address],
    ) -> Result<Vec<Address>> {
        let mirror_of = |balance: &Balance| balance.is_mirrored.then(|| balance.identity.address.mirror());
        let mut mirrors = Vec::new();
        let mut missing = BTreeSet::new();
        for &address in addresses {
            match self.balances.get(address) {
                Some(balance) => mirrors.extend(mirror_of(balance)),
                None => _ = missing.insert(address),
            }
        }
        if missing.is_empty() {
            return Ok(mirrors);
        }
        for balance in records.balances_for_rules(ledger_id, missing.into_iter().cloned().collect()).await? {
            mirrors.extend(mirror_of(&balance));
            self.balances_bytes += estimated_bytes(&balance);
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

    /// Forgets what a barrier's change may have touched: one account's balances, or everything.
    pub fn forget(&mut self, account: Option<AccountId>) {
        let Some(account) = account else { return *self = Self::default() };
        let of_account = self.balances.iter().filter(|(_, balance)| balance.identity.account_id == account);
        for address in Vec::from_iter(of_account.map(|(address, _)| address.clone())) {
            self.balances_bytes -= self.balances.pop(&address).as_ref().map_or(0, estimated_bytes);
        }
    }

    /// Forgets as much as it must for `memory` to cover the rest.
    pub fn shrink(&mut self, memory: &mut Reservation) {
        self.keep_balances(BALANCES_BYTES_MAX);
        while memory.resize(self.bytes()).is_err() {
            self.keep_balances(self.balances_bytes / 2);
            self.routes = HashMap::default();
            self.precisions = HashMap::default();
        }
    }

    /// Forgets all but the balances that were used last.
    fn keep_balances(&mut self, bytes: usize) {
        while self.balances_bytes > bytes
            && let Some((_, balance)) = self.balances.pop_lru()
        {
            self.balances_bytes -= estimated_bytes(&balance);
        }
    }

    fn bytes(&self) -> usize {
        let leg_routes: usize = self.routes.values().map(|legs| legs.len().max(1)).sum();
        self.balances_bytes + LEG_ROUTE_BYTES * leg_routes + ASSET_BYTES * self.precisions.len()
    }
}

/// The address is kept twice: in the balance, and as its key.
fn estimated_bytes(balance: &Balance) -> usize {
    let Address { alias, key } = &balance.identity.address;
    BALANCE_BYTES + 2 * (alias.len() + key.len()) + balance.asset.len() + balance.account_type.len()
}
