//! Opens the databases that a command works on: the main one, and those of tenants that have their own.
//!
//! Only serving and `partida migrate` create the embedded database. For any other command, a mistyped folder would
//! look like an empty, healthy installation.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};

use crate::registry::tenant;
use crate::settings::Settings;
use crate::store::{Database, Location, SQLITE_FILE};
use crate::terminal::printable;

/// How long a command that was started together with the first server waits for it to create the database.
const CREATION_TIMEOUT: Duration = Duration::from_secs(5);
const CREATION_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Opens the main database, which must exist.
pub async fn existing(settings: &Settings) -> anyhow::Result<Database> {
    let location = settings.database.location()?;
    open_if_created(&location).await?.ok_or_else(|| not_created(&location))
}

/// Waits briefly for the main database to exist, and migrates it. A first-run script may not wait for the server.
pub async fn once_created(settings: &Settings) -> anyhow::Result<Database> {
    let location = settings.database.location()?;
    let began = Instant::now();
    while began.elapsed() < CREATION_TIMEOUT {
        if let Some(db) = open_if_created(&location).await? {
            return migrated(db).await;
        }
        tokio::time::sleep(CREATION_POLL_INTERVAL).await;
    }
    Err(not_created(&location))
}

/// Like [`once_created`], but an empty PostgreSQL database gets its tables: somebody has created it on purpose.
pub async fn existing_or_empty(settings: &Settings) -> anyhow::Result<Database> {
    match settings.database.location()? {
        location @ Location::Postgres { .. } => migrated(Database::connect(location).await?).await,
        Location::Embedded { .. } => once_created(settings).await,
    }
}

async fn open_if_created(location: &Location) -> anyhow::Result<Option<Database>> {
    if let Location::Embedded { folder } = location
        && !folder.join(SQLITE_FILE).try_exists().with_context(|| format!("DATA_DIR: cannot read {location}"))?
    {
        return Ok(None);
    }
    let db = Database::connect(location.clone()).await?;
    Ok(db.has_tables().await?.then_some(db))
}

fn not_created(location: &Location) -> anyhow::Error {
    let setting = match location {
        Location::Embedded { .. } => "DATA_DIR",
        Location::Postgres { .. } => "DATABASE_URL",
    };
    anyhow!("{setting}: there is no installation in {location}. To create one there, run `partida migrate`")
}

/// Creates the main database if need be. One tenant's database that fails does not keep the others from being migrated.
pub async fn migrate_all(settings: &Settings) -> anyhow::Result<()> {
    let location = settings.database.location()?;
    let main = migrated(Database::connect(location.clone()).await?).await?;
    println!("{}", printable(&format!("The main database is up to date: {location}")));

    let mut failed = 0;
    for name in own_database_secrets(settings, &main).await? {
        match async { migrated(open_own(settings, &name).await?).await }.await {
            Ok(_) => println!("The tenant database {name} is up to date."),
            Err(error) => {
                eprintln!("{}", printable(&format!("{name}: {error:#}")));
                failed += 1;
            }
        }
    }
    ensure!(failed == 0, "{failed} of the tenants' own databases could not be migrated");
    Ok(())
}

pub async fn migrated(db: Database) -> anyhow::Result<Database> {
    db.migrate().await?;
    Ok(db)
}

/// Opens the main database and every tenant's own.
pub async fn all(settings: &Settings) -> anyhow::Result<Vec<Database>> {
    let mut databases = vec![existing(settings).await?];
    for name in own_database_secrets(settings, &databases[0]).await? {
        databases.push(open_own(settings, &name).await?);
    }
    Ok(databases)
}

/// Opens the database that has a tenant's books.
pub async fn of_tenant(settings: &Settings, main: Database, tenant: &tenant::Model) -> anyhow::Result<Database> {
    match &tenant.database_secret {
        Some(name) => open_own(settings, name).await,
        None => Ok(main),
    }
}

/// The names of the secrets of the tenants' own databases.
pub async fn own_database_secrets(settings: &Settings, main: &Database) -> anyhow::Result<BTreeSet<String>> {
    Ok(settings.secrets()?.databases(tenant::read_every(&main.reader).await?))
}

/// Opens a tenant's own database by the name of its secret.
pub async fn open_own(settings: &Settings, name: &str) -> anyhow::Result<Database> {
    let connect = async { Database::connect(settings.secrets()?.database(name)?).await };
    connect.await.with_context(|| format!("cannot open the tenant database {name}"))
}
