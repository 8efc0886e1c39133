//! Finds the database of the ledger that a command names.
//!
//! An import keeps a ledger's id, so tenants with databases of their own can each have a copy of one ledger.

use anyhow::{Context, bail};
use clap::Args;

use super::databases;
use crate::error::Code;
use crate::ids::LedgerId;
use crate::registry::{Standing, tenant};
use crate::settings::Settings;
use crate::store::{Database, JournalRow, owners};

#[derive(Args)]
pub struct Selector {
    pub ledger_id: LedgerId,
    /// The id or name of the ledger's tenant. Needed only if several have a copy, or a tenant's database is down
    #[arg(long)]
    pub tenant: Option<String>,
}

struct LedgerCopy {
    db: Database,
    tenant_id: String,
    /// Neither the ledger nor its tenant is deleted, and this is the database in which that tenant is served.
    is_live: bool,
}

impl Selector {
    pub async fn database(&self, settings: &Settings) -> anyhow::Result<Database> {
        let main = databases::existing(settings).await?;
        match &self.tenant {
            Some(tenant) => self.in_database_of(settings, main, tenant).await,
            None => self.in_any_database(settings, main).await,
        }
    }

    /// Does not need the other tenants' databases to be up.
    async fn in_database_of(&self, settings: &Settings, main: Database, id_or_name: &str) -> anyhow::Result<Database> {
        let tenant = tenant::get_even_if_deleted(&main.reader, id_or_name).await?;
        let db = databases::of_tenant(settings, main, &tenant).await?;
        match self.owner_in(&db).await? {
            Some(owner) if owner == tenant.id => Ok(db),
            _ => bail!("the tenant `{id_or_name}` has no ledger {}", self.ledger_id),
        }
    }

    /// Finds the database of the live copy or, if none is live, of the only copy.
    async fn in_any_database(&self, settings: &Settings, main: Database) -> anyhow::Result<Database> {
        let ledger_id = self.ledger_id;
        let tenants = tenant::read_every(&main.reader).await?;
        let mut copies = Vec::from_iter(self.copy_in(main.clone(), None, &tenants).await?);
        for name in databases::own_database_secrets(settings, &main).await? {
            let copy = async { self.copy_in(databases::open_own(settings, &name).await?, Some(&name), &tenants).await };
            let unknown = || format!("cannot look for ledger {ledger_id} everywhere, so name its tenant with --tenant");
            copies.extend(copy.await.with_context(unknown)?);
        }
        if copies.iter().any(|copy| copy.is_live) {
            copies.retain(|copy| copy.is_live);
        }
        match copies.as_slice() {
            [] => bail!("there is no ledger {ledger_id}"),
            [only] => Ok(only.db.clone()),
            several => {
                let options = Vec::from_iter(several.iter().map(|copy| option_for(&copy.tenant_id, &tenants)));
                bail!("several tenants have a copy of ledger {ledger_id}. Choose {}", options.join(" or "))
            }
        }
    }

    /// `secret` names the database, unless it is the main one.
    async fn copy_in(
        &self,
        db: Database,
        secret: Option<&str>,
        tenants: &[tenant::Model],
    ) -> anyhow::Result<Option<LedgerCopy>> {
        let Some(tenant_id) = self.owner_in(&db).await? else { return Ok(None) };
        let is_served_here = tenants.iter().any(|tenant| {
            tenant.id == tenant_id && tenant.status != Standing::Deleted && tenant.database_secret.as_deref() == secret
        });
        let is_live = is_served_here && owners::has_ledger(&db.reader, self.ledger_id).await?;
        Ok(Some(LedgerCopy { db, tenant_id, is_live }))
    }

    /// The id of the tenant that has the ledger in this database.
    async fn owner_in(&self, db: &Database) -> anyhow::Result<Option<String>> {
        // A new tenant's database is empty until a server opens it.
        if !db.has_tables().await? {
            return Ok(None);
        }
        match JournalRow::of(&db.reader, self.ledger_id).await {
            Ok(journal) => Ok(Some(journal.tenant_id)),
            Err(error) if error.code == Code::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

fn option_for(tenant_id: &str, tenants: &[tenant::Model]) -> String {
    match tenants.iter().find(|tenant| tenant.id == tenant_id && tenant.name != tenant_id) {
        Some(tenant) => format!("--tenant {tenant_id} ({})", tenant.name),
        None => format!("--tenant {tenant_id}"),
    }
}
