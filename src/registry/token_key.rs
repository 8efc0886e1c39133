//! What the database knows of the keys that sign tokens.

use std::time::Duration;

use sea_orm::entity::prelude::*;
use sea_orm::{IntoActiveModel, Set};

use super::{begin_change, read_registry_row, registry_row};
use crate::error::Result;
use crate::store::{Database, with_timeout};
use crate::values::Time;

const SWEEP_INTERVAL_MAX: Duration = Duration::from_secs(60);

/// The public half of one server's Ed25519 key.
#[derive(Clone, Debug, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "token_keys")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub public_key: Vec<u8>,
    /// By then every token that it has signed has expired.
    pub expires_at: Time,
    pub revision: i64,
}

crate::store::tables::no_relations!();

/// The signing secret that release 0.1.0 stored. Its tokens cannot be verified without it, so it stays until they
/// have expired.
pub struct RetiredSecret {
    pub secret: Vec<u8>,
    pub expires_at: Time,
}

/// A key signs for the lifetime of one token, and then waits for the last of its tokens to expire.
fn expiry(token_lifetime: Duration) -> Time {
    Time::now().checked_add(2 * token_lifetime + Duration::from_secs(1)).unwrap_or(Time::LAST)
}

/// Stores a public key for every replica to verify tokens with. Returns the key's id.
pub async fn publish(db: &Database, public_key: &[u8], token_lifetime: Duration) -> Result<Uuid> {
    let (transaction, revision) = begin_change(db).await?;
    let id = Uuid::now_v7();
    let row = Model { id, public_key: public_key.into(), expires_at: expiry(token_lifetime), revision };
    with_timeout(Entity::insert(row.into_active_model()).exec_without_returning(&transaction)).await?;
    with_timeout(transaction.commit()).await?;
    Ok(id)
}

/// The first server to start after the upgrade sets when the secret expires.
pub async fn retire_secret(db: &Database, token_lifetime: Duration) -> Result<Option<RetiredSecret>> {
    let retire = registry_row::Entity::update_many()
        .set(registry_row::ActiveModel {
            signing_key_expires_at: Set(Some(expiry(token_lifetime))),
            ..Default::default()
        })
        .filter(registry_row::Column::SigningKey.is_not_null())
        .filter(registry_row::Column::SigningKeyExpiresAt.is_null());
    with_timeout(retire.exec(&db.writer)).await?;
    let row = read_registry_row(&db.reader).await?;
    match (row.signing_key, row.signing_key_expires_at) {
        (Some(secret), Some(expires_at)) => Ok(Some(RetiredSecret { secret, expires_at })),
        _ => Ok(None),
    }
}

/// Removes expired keys at intervals, and never returns.
pub async fn remove_expired(db: Database, token_lifetime: Duration) {
    loop {
        tokio::time::sleep(token_lifetime.min(SWEEP_INTERVAL_MAX)).await;
        if let Err(error) = sweep(&db).await {
            tracing::warn!(%error, "cannot remove expired keys just now");
        }
    }
}

async fn sweep(db: &Database) -> Result<()> {
    with_timeout(Entity::delete_many().filter(Column::ExpiresAt.lt(Time::now())).exec(&db.writer)).await?;
    let erase = registry_row::Entity::update_many()
        .set(registry_row::ActiveModel { signing_key: Set(None), ..Default::default() })
        .filter(registry_row::Column::SigningKey.is_not_null())
        .filter(registry_row::Column::SigningKeyExpiresAt.lt(Time::now()));
    with_timeout(erase.exec(&db.writer)).await.map(drop)
}
