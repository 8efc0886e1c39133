//! Whose data a request may reach. Queries start from one of these scopes, and only a [`Tenant`] leads to the others.

use std::sync::Arc;

use super::Platform;
use crate::erased::Erased;
use crate::error::{Code, Result};
use crate::ids::{LedgerId, LedgerIds, OrganizationId};
use crate::journal::Journals;
use crate::outbox::Targets;
use crate::registry::{Meter, Permit};
use crate::store::tables::LedgerNumber;
use crate::store::{Database, Reads, owners, rules};
use crate::values::Calendar;

/// Only [`Platform`] makes one, for a request that it has admitted.
pub struct Tenant {
    pub id: String,
    pub journals: Erased<Arc<Journals>>,
    pub(super) meter: Arc<Meter>,
    pub(super) platform: Erased<Arc<Platform>>,
}

/// An organization that is known to be the tenant's.
pub struct InOrganization {
    pub tenant: Arc<Tenant>,
    pub id: OrganizationId,
}

/// A ledger that is known to be the tenant's.
#[derive(Clone)]
pub struct InLedger {
    pub tenant: Arc<Tenant>,
    pub organization_id: OrganizationId,
    pub id: LedgerId,
    pub number: LedgerNumber,
}

impl Tenant {
    pub fn db(&self) -> &Database {
        &self.journals.db
    }

    /// See [`Database::shared_reads`] for the statements that it may run.
    pub fn shared_reads(&self) -> Reads {
        self.db().shared_reads().of_tenant(&self.id)
    }

    /// Waits for permission to do work that may keep a connection of the pool for long.
    pub async fn slow_query_slot(&self) -> Permit {
        self.meter.slow_query_slot().await
    }

    pub fn targets(&self) -> &Targets {
        &self.platform.services.outbox.targets
    }

    /// Whether events go to RabbitMQ.
    pub fn has_broker(&self) -> bool {
        self.platform.services.broker.is_some()
    }

    /// Other replicas may show a deleted ledger for some seconds more, but none lets it change.
    pub fn forget_ledger(&self, organization_id: OrganizationId, id: LedgerId) {
        self.platform.ledgers.invalidate(&(self.id.clone(), organization_id, id));
    }

    pub fn policy(&self) -> &super::Policy {
        &self.platform.policy
    }

    pub async fn organization(self: &Arc<Self>, id: OrganizationId, missing: Code) -> Result<InOrganization> {
        if !owners::has_organization(&self.db().reader, &self.id, id).await? {
            return Err(missing.because(format!("There is no organization {id}.")));
        }
        Ok(InOrganization { tenant: self.clone(), id })
    }

    pub async fn ledger(
        self: &Arc<Self>,
        organization_id: OrganizationId,
        id: LedgerId,
        missing: Code,
    ) -> Result<InLedger> {
        let key = (self.id.clone(), organization_id, id);
        if let Some(number) = self.platform.ledgers.get(&key) {
            return Ok(InLedger { tenant: self.clone(), organization_id, id, number });
        }
        let ids = LedgerIds { organization_id, ledger_id: id };
        let Some(number) = Box::pin(owners::find_ledger(&self.db().reader, &self.id, ids)).await? else {
            return Err(missing.because(format!("Organization {organization_id} has no ledger {id}.")));
        };
        self.platform.ledgers.insert(key, number);
        Ok(InLedger { tenant: self.clone(), organization_id, id, number })
    }
}

impl InLedger {
    pub fn ids(&self) -> LedgerIds {
        LedgerIds { organization_id: self.organization_id, ledger_id: self.id }
    }

    /// It is read each time, since another replica may have just changed it.
    pub async fn calendar(&self) -> Result<Calendar> {
        rules::calendar(&self.shared_reads(), self.id).await
    }

    pub fn reader(&self) -> &sea_orm::DatabaseConnection {
        &self.tenant.db().reader
    }

    pub fn shared_reads(&self) -> Reads {
        self.tenant.shared_reads()
    }

    /// For a query that only probes indexes in some cases, and may scan in others.
    pub fn shared_reads_if(&self, only_probes: bool) -> Reads {
        if only_probes { self.shared_reads() } else { self.tenant.db().unshared_reads() }
    }
}
