//! Compares the database's schema with this release's, and brings it up to date.

use anyhow::{Context, bail};
use partida_migration::{BREAKING, Migrator, MigratorTrait};
use sea_orm::{ConnectionTrait, DbBackend, Statement};

use super::{Database, begin};

const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"partidaM");

impl Database {
    /// Any number of processes may do this at once. If nothing is missing, it needs no right to change the schema.
    pub async fn migrate(&self) -> anyhow::Result<()> {
        let transaction = begin(&self.writer).await?;
        if self.is_postgres() {
            transaction.execute_unprepared("SET LOCAL statement_timeout = 0").await?;
            transaction.execute_unprepared(&format!("SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")).await?;
        }
        if lacks_migrations(&transaction).await? {
            let migrated = Migrator::up(&transaction, None).await;
            migrated.context("cannot migrate the database, which `partida migrate` does as the tables' owner")?;
        }
        Ok(transaction.commit().await?)
    }

    /// Whether Partida's tables are there, of this release or of another that it can work with.
    pub async fn has_tables(&self) -> anyhow::Result<bool> {
        lacks_migrations(&self.reader).await?;
        has_table(&self.reader, "journals").await
    }
}

/// Fails if a later release has applied a migration that this one cannot work with.
async fn lacks_migrations(db: &impl ConnectionTrait) -> anyhow::Result<bool> {
    if !has_table(db, "seaql_migrations").await? {
        return Ok(true);
    }
    let select = Statement::from_string(db.get_database_backend(), "SELECT version FROM seaql_migrations");
    let rows = db.query_all_raw(select).await?;
    let applied = rows.iter().map(|row| row.try_get_by_index(0)).collect::<Result<Vec<String>, _>>()?;
    let known = Vec::from_iter(Migrator::migrations().iter().map(|migration| migration.name().to_owned()));
    if let Some(name) = applied.iter().find(|name| name.ends_with(BREAKING) && !known.contains(name)) {
        bail!("the database has the migration `{name}` of a later release, which this release cannot work with");
    }
    Ok(known.iter().any(|name| !applied.contains(name)))
}

async fn has_table(db: &impl ConnectionTrait, name: &str) -> anyhow::Result<bool> {
    let backend = db.get_database_backend();
    let query = match backend {
        DbBackend::Postgres => "SELECT 1 WHERE to_regclass($1) IS NOT NULL",
        _ => "SELECT 1 FROM sqlite_schema WHERE name = ?",
    };
    Ok(db.query_one_raw(Statement::from_sql_and_values(backend, query, [name.into()])).await?.is_some())
}

#[cfg(test)]
#[tokio::test]
async fn sqlite_uses_an_index_instead_of_reading_a_whole_ledger_or_balance() {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::connect(super::Location::Embedded { folder: folder.path().into() }).await.unwrap();
    db.migrate().await.unwrap();
    for (rows, index) in [
        ("postings WHERE ledger = 1 AND subject = x'01'", "postings_by_subject"),
        ("operations WHERE balance = 1 AND direction = 0 AND version > 1000 ORDER BY id", "operations_by_direction"),
        ("operations WHERE balance = 1 AND kind = 2 AND kind > 1 ORDER BY id", "operations_by_kind"),
        ("operations WHERE balance = 1 AND route_id = x'01' ORDER BY id", "operations_by_route"),
        ("operations WHERE balance = 1 AND route_code = 'a' ORDER BY id", "operations_by_rubric"),
    ] {
        let explain = Statement::from_string(DbBackend::Sqlite, format!("EXPLAIN QUERY PLAN SELECT * FROM {rows}"));
        let step = db.writer.query_one_raw(explain).await.unwrap().unwrap();
        let plan: String = step.try_get("", "detail").unwrap();
        assert!(plan.contains(index), "{rows}: {plan}");
    }
}
