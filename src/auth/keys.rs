//! The keys of the built-in issuer. Each server signs with one of its own, whose private half stays in its memory.

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header};
use ring::rand::SystemRandom;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde::Serialize;
use tokio::sync::Mutex;
use uuid::Uuid;

use super::invalid;
use crate::error::{Error, Result};
use crate::registry::Directory;
use crate::registry::token_key::{self, RetiredSecret};
use crate::store::Database;
use crate::values::Time;

const ALGORITHM: Algorithm = Algorithm::EdDSA;
/// Release 0.1.0 signed its tokens with this algorithm and a shared secret.
const RETIRED_ALGORITHM: Algorithm = Algorithm::HS256;
/// Our key ids start with this, which tells them from an identity provider's.
const ID_PREFIX: &str = "partida-";

pub struct Keys {
    db: Database,
    directory: Arc<Directory>,
    pub(super) token_lifetime: Duration,
    own: Mutex<Option<OwnKey>>,
    retired: Option<RetiredSecret>,
}

#[derive(Clone)]
struct OwnKey {
    id: Uuid,
    private: EncodingKey,
}

/// A key that checks a token's signature.
pub(super) struct Verifier {
    pub key: DecodingKey,
    pub algorithm: Algorithm,
    pub expires_at: Time,
}

pub struct PublicKey {
    /// This is the `kid` in the header of the tokens that the key verifies.
    pub id: String,
    pub bytes: Vec<u8>,
}

impl Keys {
    pub async fn open(db: Database, directory: Arc<Directory>, token_lifetime: Duration) -> Result<Self> {
        let retired = token_key::retire_secret(&db, token_lifetime).await?;
        Ok(Self { db, directory, token_lifetime, own: Mutex::default(), retired })
    }

    /// Whether a token claims to be the built-in issuer's.
    pub(super) fn is_built_in(header: &Header) -> bool {
        header.alg == RETIRED_ALGORITHM || header.kid.as_ref().is_some_and(|id| id.starts_with(ID_PREFIX))
    }

    /// Makes a token of the claims. `expires_at` is when it expires, in seconds since 1970.
    pub(super) async fn sign(&self, claims: &impl Serialize, expires_at: u64) -> Result<String> {
        let OwnKey { id, private } = self.own_key_until(expires_at).await?;
        let mut header = Header::new(ALGORITHM);
        header.kid = Some(format!("{ID_PREFIX}{id}"));
        jsonwebtoken::encode(&header, claims, &private).map_err(Error::internal)
    }

    /// Makes a new key if the present one would expire first, or if a restore has taken it from the database.
    async fn own_key_until(&self, expires_at: u64) -> Result<OwnKey> {
        let mut own = self.own.lock().await;
        if let Some(key) = &*own
            && let Some(published) = self.directory.find(|directory| directory.token_key(key.id)).await?
            && published.expires_at.0.timestamp() as u64 >= expires_at
        {
            return Ok(key.clone());
        }
        let document = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).map_err(Error::internal)?;
        let pair = Ed25519KeyPair::from_pkcs8(document.as_ref()).map_err(Error::internal)?;
        let id = token_key::publish(&self.db, pair.public_key().as_ref(), self.token_lifetime).await?;
        Ok(own.insert(OwnKey { id, private: EncodingKey::from_ed_der(document.as_ref()) }).clone())
    }

    pub(super) async fn verifier(&self, header: &Header) -> Result<Verifier> {
        let unknown = || invalid("it has expired, or its signature is not this installation's");
        if header.alg == RETIRED_ALGORITHM {
            let RetiredSecret { secret, expires_at } = self.retired.as_ref().ok_or_else(unknown)?;
            let key = DecodingKey::from_secret(secret).map_err(Error::internal)?;
            return Ok(Verifier { key, algorithm: RETIRED_ALGORITHM, expires_at: *expires_at });
        }
        let id = header.kid.as_ref().and_then(|kid| kid.strip_prefix(ID_PREFIX)).ok_or_else(unknown)?;
        let id = id.parse().map_err(|_| unknown())?;
        let row = self.directory.find(|directory| directory.token_key(id)).await?.ok_or_else(unknown)?;
        Ok(Verifier {
            key: DecodingKey::from_ed_der(&row.public_key),
            algorithm: ALGORITHM,
            expires_at: row.expires_at,
        })
    }

    /// Returns the public keys of all servers, including a key that was made a moment ago.
    pub async fn published(&self) -> Result<Vec<PublicKey>> {
        self.directory.refresh().await?;
        let rows = self.directory.token_keys().into_iter();
        Ok(rows.map(|row| PublicKey { id: format!("{ID_PREFIX}{}", row.id), bytes: row.public_key }).collect())
    }
}
