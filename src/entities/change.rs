//! One database transaction that changes entities, and announces what it did as it commits.

use std::sync::Arc;

use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement};
use serde::Serialize;
use uuid::Uuid;

use super::scope::Scope;
use crate::error::Result;
use crate::outbox::{self, Event};
use crate::posting::Stamp;
use crate::store::{self, in_time};
use crate::tenancy::{InFlight, LedgerIds, Tenant};

/// The first half of the key of a stream's advisory lock.
const STREAM_LOCKS: i32 = i32::from_be_bytes(*b"part");
/// A create only inserts and probes indexes, so its statements need not be planned each time.
const LOCK_SHARED: &str = "SELECT pg_advisory_xact_lock_shared($1, $2), \
    set_config('plan_cache_mode', 'force_generic_plan', true), set_config('enable_seqscan', 'off', true)";

pub struct Change {
    pub db: DatabaseTransaction,
    pub tenant: Arc<Tenant>,
    ledger: Option<LedgerIds>,
    stream: Uuid,
    events: Vec<Event>,
    /// Among the tenant's work, and among the stream's.
    _turns: [InFlight; 2],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Company {
    /// For a create: other creates in the ledger go on meanwhile, and unique indexes keep them apart.
    Shared,
    /// Nothing else changes in the ledger, or among the tenant's organizations and ledgers. So any check holds.
    Alone,
}

impl Change {
    pub async fn begin(scope: &impl Scope, company: Company) -> Result<Self> {
        let (tenant, ledger) = (scope.tenant().clone(), scope.ledger());
        let company = if ledger.is_some() { company } else { Company::Alone };
        let turn = if company == Company::Alone { tenant.await_turn().await } else { None };
        if let Some(ledger) = ledger.filter(|_| company == Company::Alone) {
            // What is left to record under a hold is then little.
            tenant.journals.record_all(ledger.ledger_id).await?;
        }
        let stream = ledger.map_or_else(|| outbox::stream::of_tenant(&tenant.id), |ledger| ledger.ledger_id);
        let turns = [turn, tenant.db().turns.wait(stream).await];
        let db = in_time(store::begin(&tenant.db().writer)).await?;
        lock(&db, stream, company).await?;
        scope.confirm(&db).await?;
        if ledger.is_none() {
            outbox::stream::open(&db, stream, &tenant.id, None).await?;
        }
        Ok(Self { db, tenant, ledger, stream, events: Vec::new(), _turns: turns })
    }

    /// For a change to anything that can forbid a posting. From here on this change sees all of the ledger's
    /// postings, and the next are decided by what it commits.
    pub async fn hold(&self, ledger_id: Uuid) -> Result<Stamp> {
        lock(&self.db, ledger_id, Company::Alone).await?;
        self.tenant.journals.hold(&self.db, ledger_id).await
    }

    /// `noun` may have spaces.
    pub fn announce(&mut self, noun: &str, action: &str, payload: &impl Serialize) {
        self.events.push(Event::of_change(self.ledger, &noun.replace(' ', "_"), action, payload));
    }

    pub async fn commit(self) -> Result<()> {
        outbox::stream::append(&self.db, self.stream, &self.events).await?;
        self.db.commit().await?;
        self.tenant.db().bell.ring(self.stream);
        Ok(())
    }
}

/// Unlike a row's lock, an advisory one is granted in order, so creates cannot starve an edit. SQLite has one writer.
async fn lock(db: &DatabaseTransaction, stream: Uuid, company: Company) -> Result<()> {
    if db.get_database_backend() == DbBackend::Postgres {
        let sql = match company {
            Company::Shared => LOCK_SHARED,
            Company::Alone => "SELECT pg_advisory_xact_lock($1, $2)",
        };
        let key = [STREAM_LOCKS.into(), (stream.as_u128() as i32).into()];
        in_time(db.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, sql, key))).await?;
    }
    Ok(())
}
