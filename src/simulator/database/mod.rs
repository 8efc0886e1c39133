//! A database in memory: what it has committed, and the locks of its journals.

mod connection;
mod transaction;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use sea_orm::{ActiveModelTrait, Iterable, ModelTrait, Set, TryIntoModel};
use uuid::Uuid;

pub use self::connection::Connection;
use self::transaction::Session;
use crate::ids::{DEFAULT_TENANT, EpochId, LedgerId};
use crate::posting::tests::address;
use crate::posting::{AccountState, Balance, Direction, EXTERNAL, Entry, Position, Posting};
use crate::store::JournalRow;
use crate::store::recording::EntryRun;
use crate::store::records::JournalUpdate;
use crate::store::tables::{LedgerNumber, balance, journal, quarantine};
use crate::values::{Amount, Time};

/// Each has one balance, whose number is its place here. The first is external.
pub const ACCOUNTS: usize = 4;

pub struct Database {
    /// A ledger's number is its place here.
    pub ledgers: Vec<Ledger>,
    pub quarantined: Vec<quarantine::Model>,
    parked: BTreeMap<(LedgerNumber, EpochId, i64), Vec<u8>>,
    locks: Vec<Weak<Session>>,
    backup: Vec<Ledger>,
}

#[derive(Clone)]
pub struct Ledger {
    pub journal: JournalRow,
    pub entries: Vec<Arc<Entry>>,
    pub changes: Vec<RuleChange>,
}

/// A change that lets an account send, or stops it.
#[derive(Clone, Copy)]
pub struct RuleChange {
    /// The call that made it.
    pub call: usize,
    /// The recorded head at its commit.
    pub after_entry: i64,
    pub account: usize,
    pub allows_sending: bool,
}

impl Database {
    pub fn new(ledgers: usize) -> Self {
        let ledger = |number| {
            let row = JournalRow::empty(DEFAULT_TENANT.into(), ledger_id(number));
            let row = journal::ActiveModel { number: Set(number as LedgerNumber), ..row };
            Ledger { journal: row.try_into_model().expect("it is whole"), entries: Vec::new(), changes: Vec::new() }
        };
        let ledgers = Vec::from_iter((0..ledgers).map(ledger));
        Self {
            quarantined: Vec::new(),
            parked: BTreeMap::new(),
            locks: ledgers.iter().map(|_| Weak::new()).collect(),
            backup: ledgers.clone(),
            ledgers,
        }
    }

    pub fn save(&mut self) {
        self.backup = self.ledgers.clone();
    }

    /// It goes back to its backup, which also ends every transaction.
    pub fn restore(&mut self) {
        self.ledgers = self.backup.clone();
        self.parked.clear();
        self.locks.fill(Weak::new());
    }
}

pub fn ledger_id(number: usize) -> LedgerId {
    LedgerId(Uuid::from_u128(number as u128 + 1))
}

fn ledger_number(id: LedgerId) -> usize {
    id.0.as_u128() as usize - 1
}

impl Ledger {
    pub fn postings(&self) -> impl DoubleEndedIterator<Item = &Arc<Posting>> {
        self.entries.iter().flat_map(|entry| &entry.postings)
    }

    pub fn balance(&self, account: usize) -> Balance {
        let operations = self.postings().flat_map(|posting| posting.operations_with_legs());
        let last = operations.filter(|(_, leg, _)| leg.balance.number == account as i64).last();
        let change = self.changes.iter().rfind(|change| change.account == account);
        Balance {
            position: last.map_or_else(Position::default, |(.., operation)| operation.after),
            allows_sending: change.is_none_or(|change| change.allows_sending),
            ..new_balance(account)
        }
    }

    /// Like the real statement, it checks only the epoch and the first entry's link.
    fn write(&mut self, run: &EntryRun) -> bool {
        let follows = run.epoch == self.journal.epoch && run.entries[0].previous[..] == self.journal.hash;
        if follows {
            let head = run.entries[run.entries.len() - 1].head();
            self.entries.extend(run.entries.iter().cloned());
            self.journal.head = head.number;
            self.journal.hash = head.hash.to_vec();
            self.journal.last_id = head.stamp.id;
            self.journal.recorded_at = head.stamp.time;
        }
        follows
    }

    fn update(&mut self, update: JournalUpdate) -> Option<JournalRow> {
        let row = &mut self.journal;
        let applies = (row.epoch, row.state) == (update.seen.epoch, update.seen.state)
            && update.head_below.is_none_or(|number| row.head < number)
            && update.no_queue_but.is_none_or(|queue| row.queue.as_ref().is_none_or(|named| *named == queue));
        applies.then(|| {
            for column in journal::Column::iter() {
                if let Some(value) = update.changes.get(column).into_value() {
                    row.set(column, value);
                }
            }
            row.clone()
        })
    }
}

/// An account's balance before any posting or change.
pub fn new_balance(account: usize) -> Balance {
    let row = balance_row(account);
    Balance {
        identity: row.identity(),
        overdraft: row.overdraft(),
        asset: row.asset_code,
        account_type: row.account_type,
        account_state: AccountState::Active,
        is_mirrored: false,
        allows_sending: true,
        allows_receiving: true,
        position: Position::default(),
    }
}

fn balance_row(account: usize) -> balance::Model {
    let id = Uuid::from_u128(account as u128);
    balance::Model {
        number: account as i64,
        id: id.into(),
        ledger_id: LedgerId::default(),
        account_id: id.into(),
        alias: address(account).alias,
        key: address(account).key,
        asset_code: "USD".into(),
        account_type: if account == 0 { EXTERNAL } else { "deposit" }.into(),
        direction: Direction::Credit,
        allow_sending: true,
        allow_receiving: true,
        settings: None,
        is_mirrored: false,
        version: 0,
        available: Amount::ZERO,
        on_hold: Amount::ZERO,
        overdraft_used: Amount::ZERO,
        created_at: Time::default(),
        updated_at: Time::default(),
        deleted_at: None,
    }
}
