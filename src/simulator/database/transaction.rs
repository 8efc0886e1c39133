//! A transaction locks one journal and changes a copy of its ledger, which replaces the original at the commit.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::{Connection, Database, Ledger, RuleChange, ledger_number};
use crate::error::Result;
use crate::ids::LedgerId;
use crate::simulator::lock;
use crate::simulator::network::{Service, failure, up_to};
use crate::store::recording::EntryRun;
use crate::store::records::{JournalUpdate, RecordsTransaction};
use crate::store::tables::LedgerNumber;
use crate::store::{JournalRow, STATEMENT_TIMEOUT};

/// As `idle_in_transaction_session_timeout` is set on PostgreSQL.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// It has its locks until it is dropped, or has been idle for too long.
pub struct Session {
    used_at: Mutex<Instant>,
}

impl Session {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { used_at: Mutex::new(Instant::now()) })
    }

    pub fn try_lock(self: &Arc<Self>, database: &mut Database, ledger: usize) -> bool {
        let is_free =
            database.locks[ledger].upgrade().is_none_or(|other| Arc::ptr_eq(&other, self) || other.has_ended());
        if is_free {
            database.locks[ledger] = Arc::downgrade(self);
        }
        is_free
    }

    pub async fn lock(self: &Arc<Self>, database: &Mutex<Database>, ledger: usize) -> Result<()> {
        let began = Instant::now();
        while self.touch().map(|()| !self.try_lock(&mut lock(database), ledger))? {
            if began.elapsed() > STATEMENT_TIMEOUT {
                return Err(failure(Service::Database, "the statement timed out"));
            }
            sleep(Duration::from_millis(1) + began.elapsed() / 8 + up_to(1)).await;
        }
        Ok(())
    }

    fn touch(&self) -> Result<()> {
        if self.has_ended() {
            return Err(failure(Service::Database, "the session was idle for too long"));
        }
        *lock(&self.used_at) = Instant::now();
        Ok(())
    }

    fn has_ended(&self) -> bool {
        lock(&self.used_at).elapsed() > IDLE_TIMEOUT
    }
}

pub struct Transaction {
    connection: Connection,
    session: Arc<Session>,
    draft: Arc<Mutex<Option<Draft>>>,
}

struct Draft {
    ledger: Ledger,
    clears_parked: bool,
}

impl Transaction {
    pub fn begin(connection: Connection) -> Self {
        Self { connection, session: Session::new(), draft: Arc::default() }
    }

    pub async fn change_rule(&self, call: usize, account: usize, allows_sending: bool) -> Result<()> {
        self.edit(move |Draft { ledger, .. }, _| {
            ledger.changes.push(RuleChange { call, after_entry: ledger.journal.head, account, allows_sending });
        })
        .await
    }

    async fn edit<T: Send + 'static>(
        &self,
        edit: impl FnOnce(&mut Draft, &mut Database) -> T + Send + 'static,
    ) -> Result<T> {
        let (session, draft) = (self.session.clone(), self.draft.clone());
        let work = move |database: &mut Database| {
            let mut draft = lock(&draft);
            let draft = draft.as_mut().expect("a journal is locked");
            if !database.locks[draft.ledger.journal.number as usize].ptr_eq(&Arc::downgrade(&session)) {
                return Err(failure(Service::Database, "the session has ended"));
            }
            session.touch().map(|()| edit(draft, database))
        };
        self.connection.call(work).await?
    }
}

#[async_trait]
impl RecordsTransaction for Transaction {
    async fn lock_journal(&self, ledger_id: LedgerId) -> Result<JournalRow> {
        let (session, draft, database) = (self.session.clone(), self.draft.clone(), self.connection.database.clone());
        let work = async move {
            session.lock(&database, ledger_number(ledger_id)).await?;
            let ledger = lock(&database).ledgers[ledger_number(ledger_id)].clone();
            Ok(lock(&draft).get_or_insert(Draft { ledger, clears_parked: false }).ledger.journal.clone())
        };
        self.connection.process.call(Service::Database, work).await
    }

    async fn update_journal(&self, update: JournalUpdate) -> Result<Option<JournalRow>> {
        self.edit(|draft, _| draft.ledger.update(update)).await
    }

    async fn record(&self, run: EntryRun) -> Result<()> {
        self.edit(move |draft, _| assert!(run.entries.is_empty() || draft.ledger.write(&run))).await
    }

    async fn clear_parked(&self, _: LedgerNumber) -> Result<()> {
        self.edit(|draft, _| draft.clears_parked = true).await
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        self.edit(|Draft { ledger, clears_parked }, database| {
            let number = ledger.journal.number;
            database.parked.retain(|&(parked_in, ..), _| !*clears_parked || parked_in != number);
            database.ledgers[number as usize] = ledger.clone();
            database.locks[number as usize] = Default::default();
        })
        .await
    }
}
