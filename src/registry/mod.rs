//! Tenants, their clients and the public keys of tokens, in the main database. Every change to them goes through here.
//!
//! Every change takes the next revision under one row's lock, so revisions commit in order and a replica that has
//! seen one has missed none before it.

pub mod client;
mod directory;
mod quota;
mod scopes;
mod secrets;
pub mod tenant;
pub mod token_key;

use poem_openapi::Enum;
use sea_orm::sea_query::{Expr, ExprTrait};
use sea_orm::{ConnectionTrait, DatabaseTransaction, DeriveActiveEnum, EntityTrait, EnumIter};

pub use self::directory::Directory;
pub use self::quota::{Allowance, Meter, Permit};
pub use self::scopes::Scopes;
pub use self::secrets::Secrets;
use crate::error::{Error, Result};
use crate::store::{self, Database, with_timeout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enum, EnumIter, DeriveActiveEnum)]
#[oai(rename_all = "lowercase")]
#[sea_orm(rs_type = "String", db_type = "Text", rename_all = "lowercase")]
pub enum Standing {
    Active,
    Suspended,
    /// For good. The id is never used again.
    Deleted,
}

mod registry_row {
    use sea_orm::entity::prelude::*;

    use crate::values::Time;

    /// The table has one row.
    #[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
    #[sea_orm(table_name = "registry")]
    pub struct Model {
        #[sea_orm(primary_key, auto_increment = false)]
        pub revision: i64,
        /// What release 0.1.0 signed tokens with. Nothing is signed with it now.
        pub signing_key: Option<Vec<u8>>,
        pub signing_key_expires_at: Option<Time>,
    }

    crate::store::tables::no_relations!();
}

pub(super) async fn revision(db: &impl ConnectionTrait) -> Result<i64> {
    Ok(read_registry_row(db).await?.revision)
}

async fn read_registry_row(db: &impl ConnectionTrait) -> Result<registry_row::Model> {
    with_timeout(registry_row::Entity::find().one(db)).await?.ok_or_else(|| Error::internal("the registry has no row"))
}

/// Starts a change. Returns its revision, which each row that it writes must carry.
async fn begin_change(db: &Database) -> Result<(DatabaseTransaction, i64)> {
    let transaction = with_timeout(store::begin(&db.writer)).await?;
    let next = registry_row::Entity::update_many()
        .col_expr(registry_row::Column::Revision, Expr::col(registry_row::Column::Revision).add(1));
    let row = with_timeout(next.exec_with_returning(&transaction)).await?.pop();
    let row = row.ok_or_else(|| Error::internal("the registry has no row"))?;
    Ok((transaction, row.revision))
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::internal)?;
    Ok(bytes)
}
