//! Which installation a database is, and whether it is only a copy of that installation's database.

use std::time::Duration;

use anyhow::Context;
use sea_orm::entity::prelude::*;
use sea_orm::sea_query::Expr;
use sea_orm::{DbBackend, ExprTrait, IntoActiveModel, Set, Statement};

use super::tables::journal;
use super::{Database, Location, SQLITE_FILE};
use crate::values::Time;

const ONLY_ROW: i32 = 1;
const NAME_LENGTH: usize = 16;
/// A standby has the same three as its primary. Another cluster, database or schema does not.
const POSTGRES_HOME: &str =
    "SELECT concat_ws(' ', system_identifier, oid, current_schema()) FROM pg_control_system(), pg_database
     WHERE datname = current_database()";

pub type Installation = Model;

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "installation")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i32,
    /// It is part of the name of every Redis key and of the queue.
    pub name: String,
    /// Where the database was when it got this name. A dump takes the row along, but not the place.
    pub home: String,
    /// Of two databases with one name, the one that was settled later has replaced the other.
    pub settled_at: Time,
    /// It began as a copy of another installation, so it may have that one's settings too.
    pub is_separated: bool,
    /// What the servers last found in their Redis, and when. Another Redis has another mark.
    pub redis_mark: Option<String>,
    pub redis_seen_at: Option<Time>,
    /// How often they have said so. They tell Redis too, which is thus never ahead of the database that they serve.
    pub renewals: i64,
}

super::tables::no_relations!();

impl Installation {
    /// Gives the database one if it has none.
    pub async fn of(db: &Database) -> anyhow::Result<Self> {
        loop {
            if let Some(installation) = Entity::find().one(&db.reader).await? {
                return Ok(installation);
            }
            let first = Self::new(db).await?.into_active_model();
            Entity::insert(first).on_conflict_do_nothing().exec_without_returning(&db.writer).await?;
        }
    }

    async fn new(db: &Database) -> anyhow::Result<Self> {
        let name = Uuid::new_v4().simple().to_string()[..NAME_LENGTH].into();
        Ok(Self {
            id: ONLY_ROW,
            name,
            home: home(db).await?,
            settled_at: Time::now(),
            is_separated: false,
            redis_mark: None,
            redis_seen_at: None,
            renewals: 0,
        })
    }

    pub async fn is_copy(&self, db: &Database) -> anyhow::Result<bool> {
        Ok(self.home != home(db).await?)
    }

    /// Makes this database the installation, in place of any other of its name.
    pub async fn resume(&self, db: &Database) -> anyhow::Result<()> {
        let resumed = Self { home: home(db).await?, settled_at: Time::now(), ..self.clone() };
        self.replace(&db.writer, resumed).await.map(drop)
    }

    /// Makes this database an installation of its own, which has no claim on the original's queue or Redis keys.
    pub async fn separate(&self, db: &Database) -> anyhow::Result<()> {
        let separated = Self { is_separated: true, ..Self::new(db).await? };
        let transaction = super::begin(&db.writer).await?;
        if self.replace(&transaction, separated).await? {
            journal::Entity::update_many()
                .col_expr(journal::Column::Queue, Expr::null())
                .col_expr(journal::Column::UnnamedEpoch, Expr::null())
                .exec(&transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn current_renewals(db: &Database) -> crate::error::Result<i64> {
        Ok(super::with_timeout(Entity::find_by_id(ONLY_ROW).one(&db.point_reads)).await?.map_or(0, |row| row.renewals))
    }

    /// Notes which Redis is in use. Returns `false`, and does not, if a server has named another within `recent`.
    pub async fn name_redis(db: &Database, mark: &str, recent: Duration) -> crate::error::Result<bool> {
        let now = Time::now();
        let is_stale = Column::RedisSeenAt.is_null().or(Column::RedisSeenAt.lt(Time(now.0 - recent)));
        let named =
            ActiveModel { redis_mark: Set(Some(mark.into())), redis_seen_at: Set(Some(now)), ..Default::default() };
        let update = Entity::update_many().set(named).col_expr(Column::Renewals, Expr::col(Column::Renewals).add(1));
        let update = update.filter(is_stale.or(Column::RedisMark.eq(mark)));
        Ok(super::with_timeout(update.exec(&db.point_reads)).await?.rows_affected == 1)
    }

    /// Returns `false` if another process has replaced it first.
    async fn replace(&self, db: &impl ConnectionTrait, new: Self) -> anyhow::Result<bool> {
        let unchanged = Entity::update_many().filter(Column::Name.eq(&self.name)).filter(Column::Home.eq(&self.home));
        Ok(unchanged.set(new.into_active_model().reset_all()).exec(db).await?.rows_affected == 1)
    }
}

/// What a failover keeps and a copy does not.
async fn home(db: &Database) -> anyhow::Result<String> {
    match &db.location {
        Location::Postgres { .. } => {
            let row = db.reader.query_one_raw(Statement::from_string(DbBackend::Postgres, POSTGRES_HOME)).await;
            let row = row.context("cannot ask PostgreSQL for its system identifier")?;
            Ok(row.context("PostgreSQL does not list this database")?.try_get_by_index(0)?)
        }
        Location::Embedded { folder } => {
            let file = std::fs::metadata(folder.join(SQLITE_FILE))?;
            // Not every file system knows when a file was made.
            let born = file.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            Ok(format!("{} {}", std::os::unix::fs::MetadataExt::ino(&file), born.unwrap_or_default().as_nanos()))
        }
    }
}
