//! Finds the databases that a command works on: the main one, and those of tenants that have their own.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use sea_orm::EntityTrait;
use uuid::Uuid;

use crate::error::Code;
use crate::settings::Settings;
use crate::store::tables::journal;
use crate::store::{Database, Location, SQLITE_FILE};
use crate::tenancy::registry::tenant;

/// The main database. A mistyped folder must not look like an empty, healthy installation.
pub async fn existing(settings: &Settings) -> anyhow::Result<Database> {
    let location = settings.database.location()?;
    if let Location::Embedded { folder } = &location {
        ensure!(folder.join(SQLITE_FILE).exists(), "DATA_DIR: there is no database in {}", folder.display());
    }
    Database::connect(location).await
}

/// The main database, created if need be.
pub async fn migrated(settings: &Settings) -> anyhow::Result<Database> {
    let db = Database::connect(settings.database.location()?).await?;
    db.migrate().await.map(|()| db)
}

/// One database that fails does not keep the others from being migrated.
pub async fn migrate_all(settings: &Settings) -> anyhow::Result<()> {
    let names = own_names(settings, &migrated(settings).await?).await?;
    let mut failed = 0;
    for name in &names {
        if let Err(error) = async { own(settings, name).await?.migrate().await }.await {
            eprintln!("{name}: {error:#}");
            failed += 1;
        }
    }
    ensure!(failed == 0, "{failed} of the tenants' own databases could not be migrated");
    println!("{}", if names.is_empty() { "The database is up to date." } else { "The databases are up to date." });
    Ok(())
}

pub async fn all(settings: &Settings) -> anyhow::Result<Vec<Database>> {
    let mut databases = vec![existing(settings).await?];
    for name in own_names(settings, &databases[0]).await? {
        databases.push(own(settings, &name).await?);
    }
    Ok(databases)
}

/// Does not need the other tenants' databases to be up.
pub async fn of_ledger(settings: &Settings, ledger_id: Uuid) -> anyhow::Result<Database> {
    let having = async |db: Database| match journal::Model::of(&db.reader, ledger_id).await {
        Err(error) if error.code == Code::NotFound => Ok(None),
        result => anyhow::Ok(result.map(|_| Some(db))?),
    };
    let main = existing(settings).await?;
    let names = own_names(settings, &main).await?;
    if let Some(db) = having(main).await? {
        return Ok(db);
    }
    for name in names {
        match async { having(own(settings, &name).await?).await }.await {
            Ok(Some(db)) => return Ok(db),
            Ok(None) => {}
            Err(error) => eprintln!("{name}: {error:#}"),
        }
    }
    bail!("there is no ledger {ledger_id}")
}

/// Where a tenant's books are, created and migrated if need be.
pub async fn of_tenant(settings: &Settings, id: &str) -> anyhow::Result<Database> {
    let main = migrated(settings).await?;
    let Some(name) = tenant::get(&main.reader, id).await?.database_secret else { return Ok(main) };
    let db = own(settings, &name).await?;
    db.migrate().await.map(|()| db)
}

async fn own_names(settings: &Settings, main: &Database) -> anyhow::Result<BTreeSet<String>> {
    Ok(settings.secrets()?.databases(tenant::Entity::find().all(&main.reader).await?))
}

async fn own(settings: &Settings, name: &str) -> anyhow::Result<Database> {
    let connect = async { Database::connect(settings.secrets()?.database(name)?).await };
    connect.await.with_context(|| format!("cannot open the tenant database {name}"))
}
