//! Issues and verifies access tokens. A token is verified in this process, with keys that are cached here.

mod claims;
mod issuer;
mod keys;
mod provider;

use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use moka::sync::Cache;
use serde::de::DeserializeOwned;
use uuid::Uuid;

pub use claims::ClaimRules;
pub use issuer::{Issuer, Login};
pub use keys::Keys;
pub use provider::{Provider, ProviderSettings};

use crate::error::{Code, Error, Result};
use crate::registry::Scopes;

const TOKEN_BYTES_MAX: usize = 16 << 10;
const CACHE_BYTES_MAX: u64 = 32 << 20;
/// This is roughly the memory that a cached token takes in addition to its text.
const GRANT_BYTES: u32 = 256;
/// Bounds how long a token outlives the removal of its key from the identity provider.
const CACHE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Auth {
    pub issuer: Issuer,
    provider: Option<Provider>,
    /// Caches the tokens whose signature and claims were good. Expiry, client and tenant are still checked each time.
    verified: Cache<String, Arc<Grant>>,
}

/// Who a verified token belongs to, and what it allows.
pub struct Grant {
    pub tenant_id: Option<String>,
    pub scopes: Scopes,
    /// This is in seconds since 1970.
    expires_at: u64,
    /// This is set if the built-in issuer made the token.
    client: Option<TokenClient>,
    /// This is the `sub` claim, if an identity provider made the token.
    pub subject: Option<String>,
}

/// The client that a token was issued to.
#[derive(Clone, Copy)]
struct TokenClient {
    id: Uuid,
    /// A new secret starts a new generation, which ends the tokens of the earlier ones.
    generation: i32,
}

impl Grant {
    pub fn client_id(&self) -> Option<Uuid> {
        self.client.map(|client| client.id)
    }
}

impl Auth {
    pub fn new(issuer: Issuer, provider: Option<Provider>) -> Self {
        let verified = Cache::builder()
            .weigher(|token: &String, _| GRANT_BYTES + token.len() as u32)
            .max_capacity(CACHE_BYTES_MAX)
            .time_to_live(CACHE_LIFETIME)
            .build();
        Self { issuer, provider, verified }
    }

    /// Takes the `Authorization` header, which is `Bearer <token>` or the bare token.
    pub async fn authenticate(&self, header: Option<&str>) -> Result<Arc<Grant>> {
        let header = header.filter(|header| !header.is_empty());
        let header = header.ok_or_else(|| Code::MissingToken.because("Send a token in the Authorization header."))?;
        let token = match header.split_once(' ') {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
            _ => header,
        };
        let grant = match self.verified.get(token) {
            Some(grant) => grant,
            None => Box::pin(self.verify(token)).await?,
        };
        if jsonwebtoken::get_current_timestamp() >= grant.expires_at {
            return Err(invalid("it has expired"));
        }
        if let Some(client) = grant.client {
            self.issuer.check_client(client).await?;
        }
        Ok(grant)
    }

    async fn verify(&self, token: &str) -> Result<Arc<Grant>> {
        if token.len() > TOKEN_BYTES_MAX {
            return Err(invalid("it is too long"));
        }
        let header = jsonwebtoken::decode_header(token).map_err(|_| invalid("it is not a signed JWT"))?;
        let grant = if Keys::is_built_in(&header) {
            self.issuer.verify(token, &header).await?
        } else if let Some(provider) = &self.provider {
            provider.verify(token, &header).await?
        } else {
            return Err(invalid("its issuer is not accepted"));
        };
        let grant = Arc::new(grant);
        self.verified.insert(token.into(), grant.clone());
        Ok(grant)
    }
}

/// Checks the signature, `iss`, `exp` and, if it is there, `nbf`.
fn decode<T: DeserializeOwned>(token: &str, key: &DecodingKey, algorithm: Algorithm, issuer: &str) -> Result<T> {
    use jsonwebtoken::errors::ErrorKind;
    let mut validation = Validation::new(algorithm);
    validation.set_issuer(&[issuer]);
    // Providers name the audience in different claims, and our own keys sign for no other.
    validation.validate_aud = false;
    validation.set_required_spec_claims(&["exp", "iss"]);
    validation.validate_nbf = true;
    jsonwebtoken::decode(token, key, &validation).map(|data| data.claims).map_err(|error| match error.kind() {
        ErrorKind::ExpiredSignature => invalid("it has expired"),
        ErrorKind::ImmatureSignature => invalid("it is not valid yet"),
        ErrorKind::InvalidIssuer => invalid("its issuer is not accepted"),
        ErrorKind::MissingRequiredClaim(claim) => invalid(&format!("it has no `{claim}`")),
        ErrorKind::Json(_) => invalid("a claim is missing or of the wrong type"),
        _ => invalid("its signature or its algorithm is wrong"),
    })
}

fn invalid(reason: &str) -> Error {
    Code::InvalidToken.because(format!("The token is refused: {reason}."))
}
