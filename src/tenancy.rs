//! Whose data a request may reach. Queries start from one of these scopes, and only a [`Tenant`] leads to the others.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use sea_orm::{ColumnTrait, EntityTrait, PaginatorTrait, QueryFilter};
use uuid::Uuid;

use crate::entities::{ledger, organization};
use crate::error::{Code, Result};
use crate::journal::Journals;
use crate::store::tables::{LedgerNumber, journal};
use crate::store::{Database, in_time};

/// The tenant that the first migration creates.
const DEFAULT_TENANT: &str = "default";
const LEDGERS_CACHED_MAX: u64 = 100_000;
const LEDGERS_CACHED_FOR: Duration = Duration::from_secs(5);

pub struct Tenant {
    pub id: String,
    pub journals: Arc<Journals>,
    pub policy: Policy,
    /// By organization and ledger. That a ledger does not exist is never cached.
    ledgers: Cache<(Uuid, Uuid), LedgerNumber>,
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub page_size_max: u64,
    /// How long a request without a key keeps an equal one from posting. Zero turns that off.
    pub duplicate_window: Duration,
}

/// An organization that is known to be the tenant's.
pub struct InOrganization {
    pub id: Uuid,
}

/// A ledger that is known to be the tenant's.
#[derive(Clone)]
pub struct InLedger {
    pub tenant: Arc<Tenant>,
    pub organization_id: Uuid,
    pub id: Uuid,
    pub number: LedgerNumber,
}

impl Tenant {
    pub fn only(journals: Arc<Journals>, policy: Policy) -> Arc<Self> {
        let ledgers = Cache::builder().max_capacity(LEDGERS_CACHED_MAX).time_to_live(LEDGERS_CACHED_FOR).build();
        Arc::new(Self { id: DEFAULT_TENANT.into(), journals, policy, ledgers })
    }

    pub fn db(&self) -> &Database {
        &self.journals.db
    }

    pub async fn organization(&self, id: Uuid, missing: Code) -> Result<InOrganization> {
        let mine = organization::Entity::find_by_id(id).filter(organization::Column::TenantId.eq(&self.id));
        match in_time(mine.filter(organization::Column::DeletedAt.is_null()).count(&self.db().reader)).await? {
            0 => Err(missing.because(format!("There is no organization {id}."))),
            _ => Ok(InOrganization { id }),
        }
    }

    pub async fn ledger(self: &Arc<Self>, organization_id: Uuid, id: Uuid, missing: Code) -> Result<InLedger> {
        let number = match self.ledgers.get(&(organization_id, id)) {
            Some(number) => number,
            None => {
                let number = Box::pin(self.find_ledger(organization_id, id, missing)).await?;
                self.ledgers.insert((organization_id, id), number);
                number
            }
        };
        Ok(InLedger { tenant: self.clone(), organization_id, id, number })
    }

    async fn find_ledger(&self, organization_id: Uuid, id: Uuid, missing: Code) -> Result<LedgerNumber> {
        let (db, organization) = (&self.db().reader, self.organization(organization_id, missing).await?);
        let mine = ledger::Entity::find_by_id(id).filter(ledger::Column::OrganizationId.eq(organization.id));
        match in_time(mine.filter(ledger::Column::DeletedAt.is_null()).count(db)).await? {
            0 => Err(missing.because(format!("Organization {organization_id} has no ledger {id}."))),
            _ => Ok(journal::Model::of(db, id).await?.number),
        }
    }
}

impl InLedger {
    pub fn reader(&self) -> &sea_orm::DatabaseConnection {
        &self.tenant.db().reader
    }
}
