//! Replays a journal from its start and notes whatever does not add up. It does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::sum::Sum;
use super::{Report, terms};
use crate::entities::{asset, period};
use crate::ids::PostingId;
use crate::posting::{BalanceIdentity, BalanceNumber, Direction, Entry, Hash, Head, Kind, Position, Posting, audit};
use crate::store::tables::balance;
use crate::values::Amount;

#[derive(Default)]
pub struct Replay {
    pub report: Report,
    pub head: Head,
    /// The closed periods, in the order in which they were closed.
    pub periods: Vec<period::Model>,
    /// The assets that have a scale.
    pub assets: Vec<asset::Model>,
    balances: HashMap<BalanceNumber, ReplayedBalance>,
    open_holds: HashMap<PostingId, Arc<Posting>>,
    /// The live balances were read when this entry was recorded, so none may be behind it.
    live_since: i64,
}

struct ReplayedBalance {
    identity: Arc<BalanceIdentity>,
    asset: String,
    position: Position,
    /// What the balance's row says. It is cleared once the replay reaches that position, so what remains is wrong.
    row: Option<Box<Position>>,
    /// What the live state says, which is cleared in the same way.
    live: Option<Box<Position>>,
    /// The version of the live copy, or 0 if there is none or it has been reported as behind.
    live_version: i64,
}

impl Replay {
    pub fn expect_row(&mut self, row: &balance::Model) {
        let balance::Model { version, available, on_hold, overdraft_used, .. } = *row;
        let copy = Position { version, available, on_hold, overdraft_used };
        self.balance(&row.identity(), &row.asset_code).row = (copy != Position::default()).then(|| Box::new(copy));
    }

    pub fn expect_live(&mut self, live: Vec<(BalanceNumber, Position)>, since: i64) {
        self.live_since = since;
        self.report.live_balances = live.len();
        for (number, position) in live {
            match self.balances.get_mut(&number) {
                Some(replayed) => {
                    replayed.live = Some(Box::new(position));
                    replayed.live_version = position.version;
                }
                None => self.report.add(format!("Redis has a live balance number {number}, which the database lacks")),
            }
        }
    }

    /// Goes on from the stored hash, so that each damaged entry is named and not all that follow it.
    pub fn recorded_entry(&mut self, number: i64, postings: Vec<Arc<Posting>>, stored_hash: Option<&[u8]>) {
        let entry = Entry::after(self.head, postings);
        self.report.postings += entry.postings.len() as u64;
        self.report.operations += entry.postings.iter().map(|posting| posting.operations.len() as u64).sum::<u64>();
        if number != entry.number {
            self.report.add(format!("entry {} has no postings: the next are of entry {number}", entry.number));
        } else if stored_hash != Some(&entry.hash[..]) {
            self.report.add(format!(
                "entry {number}, which starts with posting {}, does not match its hash",
                entry.postings[0].id
            ));
        }
        self.entry(&entry);
        self.head.number = number;
        self.head.hash = stored_hash.and_then(|hash| hash.try_into().ok()).map_or(entry.hash, Hash::new);
    }

    pub fn entry(&mut self, entry: &Entry) {
        if !entry.follows(self.head) {
            self.report.add(format!("entry {} in Redis does not continue the recorded chain", entry.number));
        }
        for posting in &entry.postings {
            let faults = [
                audit(posting).err(),
                self.track_holds(posting).err(),
                self.check_period_and_scale(posting).err(),
                self.apply(entry.number, posting).err(),
            ];
            for fault in faults.into_iter().flatten() {
                self.report.add(format!("posting {}: {fault}", posting.id));
            }
        }
        self.head = entry.head();
    }

    /// Checks that each hold is settled at most once, and on its own terms.
    fn track_holds(&mut self, posting: &Arc<Posting>) -> Result<(), &'static str> {
        if posting.kind == Kind::Hold {
            self.open_holds.insert(posting.id, posting.clone());
        }
        let Some(subject) = posting.subject.filter(|_| posting.kind.settles()) else { return Ok(()) };
        let hold = self.open_holds.remove(&subject).ok_or("it settles a hold that is not open")?;
        terms::check_settlement(&hold, posting)
    }

    fn check_period_and_scale(&self, posting: &Posting) -> Result<(), &'static str> {
        let closed = self.periods.iter().rev().find(|period| period.barrier < posting.id);
        if !posting.legs.is_empty() && closed.is_some_and(|period| posting.effective_at <= period.closed_through) {
            return Err("it is dated into a period that was closed");
        }
        // A code can be used again after its asset is deleted.
        let is_its_asset = |asset: &&asset::Model| {
            asset.code == posting.asset && asset.created_at <= posting.recorded_at && asset.deleted_at.is_none()
        };
        let had_its_scale = |asset: &&asset::Model| asset.scaled_after.is_none_or(|barrier| barrier < posting.id);
        match self.assets.iter().find(is_its_asset).filter(had_its_scale).and_then(|asset| asset.scale) {
            Some(scale) if posting.legs.iter().any(|leg| i16::from(leg.amount.decimals()) > scale) => {
                Err("it is finer than its asset's scale")
            }
            _ => Ok(()),
        }
    }

    fn apply(&mut self, entry: i64, posting: &Posting) -> Result<(), &'static str> {
        let mut fault = None;
        let must_be_live = entry <= self.live_since;
        for (_, leg, operation) in posting.operations_with_legs() {
            let replayed = self.balance(&leg.balance, &posting.asset);
            let after = operation.after;
            if operation.before != replayed.position {
                fault = Some("an operation does not start where the one before it on that balance ended");
            } else if replayed.asset != posting.asset {
                fault = Some("it moves a balance of another asset");
            } else if after.on_hold < Amount::ZERO || (after.available < Amount::ZERO && !leg.balance.is_external) {
                fault = Some("it takes a balance below zero");
            } else if must_be_live && (1..after.version).contains(&replayed.live_version) {
                replayed.live_version = 0;
                fault = Some("the live balance in Redis lacks it");
            }
            replayed.position = after;
            replayed.row.take_if(|copy| **copy == after);
            replayed.live.take_if(|copy| **copy == after);
        }
        fault.map_or(Ok(()), Err)
    }

    pub fn finish(&mut self) {
        self.check_balances();
        self.check_mirrors();
        self.check_totals();
        self.report.balances = self.balances.len();
    }

    /// Each copy of a balance was true at some moment, and what is on hold is what its open holds took.
    fn check_balances(&mut self) {
        let mut held = HashMap::<_, Sum>::default();
        let open_legs = self.open_holds.values().flat_map(|hold| hold.client_legs());
        for leg in open_legs.filter(|leg| leg.side == Direction::Debit) {
            held.entry(leg.balance.number).or_default().add(leg.amount);
        }
        for ReplayedBalance { identity, position, row, live, .. } in self.balances.values() {
            let mut add =
                |problem| self.report.add(format!("balance {} of {}: {problem}", identity.id, identity.address));
            for (place, copy) in [("row", row), ("live copy in Redis", live)] {
                if let Some(copy) = copy {
                    add(format!(
                        "its {place} says `{copy}`, which its operations never give; they end at `{position}`"
                    ));
                }
            }
            if held.remove(&identity.number).unwrap_or_default().0 != Some(position.on_hold) {
                add(format!("it has {} on hold, which is not the sum of its open holds", position.on_hold));
            }
        }
    }

    /// Checks that each account's `overdraft` balance equals the sum of its debts.
    fn check_mirrors(&mut self) {
        let mut unmirrored = BTreeMap::<_, Sum>::new();
        for ReplayedBalance { identity, position, .. } in self.balances.values() {
            let debt = if identity.address.is_mirror() { -position.available } else { position.overdraft_used };
            if debt != Amount::ZERO {
                unmirrored.entry(identity.account_id).or_default().add(debt);
            }
        }
        for (account_id, _) in unmirrored.into_iter().filter(|(_, sum)| sum.0 != Some(Amount::ZERO)) {
            self.report.add(format!("account {account_id}: its balance `overdraft` is not the sum of its debts"));
        }
    }

    /// Checks that debits equal credits in each asset.
    fn check_totals(&mut self) {
        let mut totals = BTreeMap::<_, Sum>::new();
        for replayed in self.balances.values().filter(|replayed| !replayed.identity.address.is_mirror()) {
            totals.entry(&replayed.asset).or_default().add(replayed.position.worth(replayed.identity.direction));
        }
        for (asset, Sum(total)) in totals {
            // A sum too large for an amount says nothing. Each posting was found to balance on its own.
            if let Some(total) = total.filter(|&total| total != Amount::ZERO) {
                self.report.add(format!("in {asset}, credits exceed debits by {total}"));
            }
        }
    }

    /// Finds a balance or starts it at zero, since it may be newer than the rows that were read.
    fn balance(&mut self, identity: &Arc<BalanceIdentity>, asset: &str) -> &mut ReplayedBalance {
        self.balances.entry(identity.number).or_insert_with(|| ReplayedBalance {
            identity: identity.clone(),
            asset: asset.into(),
            position: Position::default(),
            row: None,
            live: None,
            live_version: 0,
        })
    }
}
