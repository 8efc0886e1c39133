//! A replica's calls to the database in memory.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use tokio::time::sleep;

use super::transaction::{Session, Transaction};
use super::{ACCOUNTS, Database, Ledger, balance_row, ledger_number};
use crate::error::Result;
use crate::ids::{LedgerId, PostingId, RouteId};
use crate::posting::tests::address;
use crate::posting::{Address, Balance, Hash, LedgerRules, LegRoute, Posting, Precision};
use crate::simulator::lock;
use crate::simulator::network::{Process, Service, up_to};
use crate::store::JournalRow;
use crate::store::balance_finder::BalanceFilter;
use crate::store::balances::BalanceWithPosition;
use crate::store::heads::{HeadAndClaims, HeadRequest, OpenJournal};
use crate::store::recording::{EntryRun, IfLocked, NewHead, RunWriter};
use crate::store::records::{JournalUpdate, Records, RecordsTransaction};
use crate::store::tables::journal::State;
use crate::store::tables::{LedgerNumber, parked, quarantine};

#[derive(Clone)]
pub struct Connection {
    pub process: Arc<Process>,
    pub database: Arc<Mutex<Database>>,
}

impl Connection {
    pub fn transaction(&self) -> Box<Transaction> {
        Box::new(Transaction::begin(self.clone()))
    }

    pub(super) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database) -> T + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        self.process.call(Service::Database, async move { Ok(work(&mut lock(&database))) }).await
    }

    async fn read<T: Send + 'static>(
        &self,
        ledger: usize,
        read: impl FnOnce(&Ledger) -> T + Send + 'static,
    ) -> Result<T> {
        self.call(move |database| read(&database.ledgers[ledger])).await
    }

    async fn rows(&self, is_wanted: impl Fn(&JournalRow) -> bool + Send + 'static) -> Result<Vec<JournalRow>> {
        self.call(move |database| database.ledgers.iter().map(|it| it.journal.clone()).filter(is_wanted).collect())
            .await
    }

    async fn postings(
        &self,
        ledger: LedgerNumber,
        ids: &[PostingId],
        names: fn(&Posting, PostingId) -> bool,
    ) -> Result<Vec<Arc<Posting>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let ids = ids.to_vec();
        let is_wanted = move |posting: &&Arc<Posting>| ids.iter().any(|&id| names(posting, id));
        self.read(ledger as usize, |ledger| ledger.postings().filter(is_wanted).cloned().collect()).await
    }
}

#[async_trait]
impl RunWriter for Connection {
    async fn write(&self, runs: &[&EntryRun], if_locked: IfLocked) -> Result<Vec<NewHead>> {
        let database = self.database.clone();
        let mut runs = Vec::from_iter(runs.iter().copied().cloned());
        let work = async move {
            let session = Session::new();
            for run in runs.iter().filter(|_| if_locked == IfLocked::Wait) {
                session.lock(&database, run.ledger as usize).await?;
            }
            runs.retain(|run| session.try_lock(&mut lock(&database), run.ledger as usize));
            sleep(up_to(4)).await;
            runs.retain(|run| lock(&database).ledgers[run.ledger as usize].write(run));
            Ok(runs.iter().map(EntryRun::head_afterwards).collect())
        };
        self.process.call(Service::Database, work).await
    }

    async fn journals(&self, ledgers: Vec<LedgerNumber>) -> Result<Vec<JournalRow>> {
        self.rows(move |row| ledgers.contains(&row.number)).await
    }
}

#[async_trait]
impl Records for Connection {
    fn writer(&self, _: usize) -> Box<dyn RunWriter> {
        Box::new(self.clone())
    }

    fn writers_max(&self) -> usize {
        usize::MAX
    }

    async fn begin(&self) -> Result<Box<dyn RecordsTransaction>> {
        Ok(self.transaction())
    }

    async fn journal(&self, ledger_id: LedgerId) -> Result<JournalRow> {
        self.read(ledger_number(ledger_id), |ledger| ledger.journal.clone()).await
    }

    async fn journals_of_tenant(&self, _: &str, ledger_ids: Vec<LedgerId>) -> Result<Vec<JournalRow>> {
        self.rows(move |row| ledger_ids.contains(&row.ledger_id)).await
    }

    async fn journals_in_use(&self) -> Result<Vec<JournalRow>> {
        self.rows(|row| row.state != State::Idle).await
    }

    async fn update_journal(&self, update: JournalUpdate) -> Result<Option<JournalRow>> {
        let database = self.database.clone();
        let work = async move {
            let ledger = update.seen.number as usize;
            Session::new().lock(&database, ledger).await?;
            Ok(lock(&database).ledgers[ledger].update(update))
        };
        self.process.call(Service::Database, work).await
    }

    async fn head_and_claims(&self, HeadRequest { ledger, keys }: HeadRequest) -> Result<HeadAndClaims> {
        self.read(ledger as usize, move |ledger| {
            let JournalRow { state, epoch, head, .. } = ledger.journal;
            let claims = ledger.postings().filter_map(|posting| Some((posting.claim?.key, posting.id)));
            HeadAndClaims {
                open: (state == State::Open).then_some(OpenJournal { epoch, recorded: head }),
                claimants: claims.filter(|(key, _)| keys.contains(key)).collect(),
            }
        })
        .await
    }

    async fn has_entry(&self, ledger: LedgerNumber, number: i64, hash: Hash) -> Result<bool> {
        self.read(ledger as usize, move |ledger| ledger.entries.iter().any(|it| (it.number, it.hash) == (number, hash)))
            .await
    }

    async fn postings_by_id(&self, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
        self.postings(ledger, ids, |posting, id| posting.id == id).await
    }

    async fn postings_about(&self, ledger: LedgerNumber, ids: &[PostingId]) -> Result<Vec<Arc<Posting>>> {
        self.postings(ledger, ids, |posting, id| posting.id == id || posting.subject == Some(id)).await
    }

    async fn ledger_rules(&self, _: LedgerId) -> Result<LedgerRules> {
        Ok(LedgerRules::default())
    }

    async fn routes(&self, _: LedgerId, _: &[RouteId]) -> Result<Vec<(RouteId, Vec<LegRoute>)>> {
        Ok(Vec::new())
    }

    async fn precisions(&self, _: LedgerId, assets: &[String]) -> Result<Vec<(String, Precision)>> {
        Ok(assets.iter().map(|asset| (asset.clone(), Precision::Scale(2))).collect())
    }

    async fn balances_for_rules(&self, ledger_id: LedgerId, addresses: Vec<Address>) -> Result<Vec<Balance>> {
        let accounts = (0..ACCOUNTS).filter(move |&account| addresses.contains(&address(account)));
        self.read(ledger_number(ledger_id), |ledger| accounts.map(|account| ledger.balance(account)).collect()).await
    }

    async fn find_balances(&self, ledger_id: LedgerId, filter: BalanceFilter) -> Result<Vec<BalanceWithPosition>> {
        let BalanceFilter::Id(id) = filter else { unreachable!("the clients ask by id") };
        let account = id.0.as_u128() as usize;
        let position = self.read(ledger_number(ledger_id), move |ledger| ledger.balance(account).position).await?;
        Ok(vec![BalanceWithPosition { row: balance_row(account), position }])
    }

    async fn park(&self, rows: Vec<parked::Model>) -> Result<()> {
        self.call(|database| {
            for parked::Model { ledger, epoch, number, body } in rows {
                database.parked.entry((ledger, epoch, number)).or_insert(body);
            }
        })
        .await
    }

    async fn having_parked(&self, mut ledgers: Vec<LedgerNumber>) -> Result<Vec<LedgerNumber>> {
        self.call(move |database| {
            ledgers.retain(|&ledger| database.parked.keys().any(|&(parked_in, ..)| parked_in == ledger));
            ledgers
        })
        .await
    }

    async fn parked(&self, journal: &JournalRow, count: usize) -> Result<Vec<parked::Model>> {
        let JournalRow { number: ledger, epoch, .. } = *journal;
        self.call(move |database| {
            let rows = database.parked.range((ledger, epoch, 0)..(ledger, epoch, i64::MAX)).take(count);
            rows.map(|(&(.., number), body)| parked::Model { ledger, epoch, number, body: body.clone() }).collect()
        })
        .await
    }

    async fn unpark(&self, journal: &JournalRow, numbers: RangeInclusive<i64>) -> Result<()> {
        let JournalRow { number: ledger, epoch, .. } = *journal;
        self.call(move |database| numbers.for_each(|number| _ = database.parked.remove(&(ledger, epoch, number)))).await
    }

    async fn quarantine(&self, row: quarantine::Model) -> Result<()> {
        self.call(|database| database.quarantined.push(row)).await
    }

    async fn last_quarantined(&self, journal: &JournalRow) -> Result<Option<i64>> {
        let epoch = Some(journal.epoch);
        self.call(move |database| {
            database.quarantined.iter().filter(|row| row.epoch == epoch).filter_map(|row| row.last_entry).max()
        })
        .await
    }
}
