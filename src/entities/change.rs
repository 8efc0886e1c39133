//! One database transaction that changes entities, and announces what it did as it commits.

use std::collections::HashMap;
use std::sync::Arc;

use sea_orm::DatabaseTransaction;
use serde::Serialize;
use tokio::sync::Mutex;

use super::scope::Scope;
use crate::error::Result;
use crate::ids::{AccountId, LedgerId, LedgerIds, StreamId};
use crate::outbox::{self, Event};
use crate::posting::Stamp;
use crate::registry::Permit;
pub use crate::store::change_lock::LockMode;
use crate::store::change_lock::lock;
use crate::store::{self, with_timeout};
use crate::tenancy::Tenant;

pub struct Change {
    pub db: DatabaseTransaction,
    pub tenant: Arc<Tenant>,
    ledger: Option<LedgerIds>,
    stream: StreamId,
    events: Vec<Event>,
    /// The barriers that it has taken, by what they cover.
    barriers: Mutex<HashMap<(LedgerId, Option<AccountId>), Stamp>>,
    /// A slot among the tenant's slow queries and one among the stream's changes, both kept until the change ends.
    _slots: [Permit; 2],
}

impl Change {
    pub async fn begin(scope: &impl Scope, mode: LockMode) -> Result<Self> {
        let tenant = scope.tenant().clone();
        let ledger = scope.ledger();
        let mode = if ledger.is_some() { mode } else { LockMode::Exclusive };
        let slow_query_slot = if mode == LockMode::Exclusive { tenant.slow_query_slot().await } else { None };
        if mode == LockMode::Exclusive
            && let Some(ledger) = ledger
        {
            // Recording the tail now leaves little to record behind a barrier, while postings wait.
            tenant.journals.record_all(ledger.ledger_id).await?;
        }
        let stream = match ledger {
            Some(ledger) => ledger.ledger_id.into(),
            None => outbox::stream::of_tenant(&tenant.id),
        };
        let slots = [slow_query_slot, tenant.db().change_slots.wait(stream).await];
        let db = with_timeout(store::begin(&tenant.db().writer)).await?;
        lock(&db, stream, mode).await?;
        scope.check_exists(&db).await?;
        if ledger.is_none() {
            outbox::stream::open(&db, stream, &tenant.id, None).await?;
        }
        Ok(Self { db, tenant, ledger, stream, events: Vec::new(), barriers: Mutex::default(), _slots: slots })
    }

    /// Takes a barrier, as a change to anything that can forbid a posting must. From here on this change sees all of
    /// the ledger's postings, and later postings are decided by what it commits.
    pub async fn barrier(&self, ledger_id: LedgerId) -> Result<Stamp> {
        self.barrier_for(ledger_id, None).await
    }

    /// A barrier that names an account covers only that account and its balances, and costs the other postings less.
    pub async fn barrier_for(&self, ledger_id: LedgerId, only_account: Option<AccountId>) -> Result<Stamp> {
        let mut barriers = self.barriers.lock().await;
        if let Some(&stamp) = barriers.get(&(ledger_id, None)).or(barriers.get(&(ledger_id, only_account))) {
            return Ok(stamp);
        }
        lock(&self.db, ledger_id.into(), LockMode::Exclusive).await?;
        let stamp = self.tenant.journals.barrier(&self.db, ledger_id, only_account).await?;
        barriers.insert((ledger_id, only_account), stamp);
        Ok(stamp)
    }

    /// Adds an event, which is written at the commit. Spaces in `noun` become underscores in the event's type.
    pub fn announce(&mut self, noun: &str, action: &str, payload: &impl Serialize) {
        self.events.push(Event::of_change(self.ledger, &noun.replace(' ', "_"), action, payload));
    }

    pub async fn commit(self) -> Result<()> {
        outbox::stream::append(&self.db, self.stream, &self.events).await?;
        self.db.commit().await?;
        self.tenant.db().commits.notify(self.stream);
        Ok(())
    }
}
