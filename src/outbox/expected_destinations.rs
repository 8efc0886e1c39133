//! The database remembers that its events go to RabbitMQ, so that a process without `RABBITMQ_URL` keeps them too.

use sea_orm::Set;
use sea_orm::entity::prelude::*;
use sea_orm::sea_query::Query;

use crate::error::Result;
use crate::store::{Database, with_timeout};

const BROKER: &str = "rabbitmq";

#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "expected_destinations")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub name: String,
}

crate::store::tables::no_relations!();

pub async fn remember_broker(db: &Database) -> Result<()> {
    let insert = Entity::insert(ActiveModel { name: Set(BROKER.into()) }).on_conflict_do_nothing();
    with_timeout(insert.exec_without_returning(&db.writer)).await.map(drop)
}

/// Stops keeping events for RabbitMQ, until a process that has a broker starts again.
pub async fn forget_broker(db: &Database) -> Result<()> {
    with_timeout(Entity::delete_by_id(BROKER).exec(&db.writer)).await.map(drop)
}

/// An SQL condition that is true while the database remembers a broker.
pub(super) fn has_broker() -> Expr {
    Expr::exists(Query::select().column(Column::Name).from(Entity).and_where(Column::Name.eq(BROKER)).take())
}
