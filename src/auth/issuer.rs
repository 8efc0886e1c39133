//! The built-in issuer, which exchanges a client's id and secret for a token.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use jsonwebtoken::Header;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Grant, Keys, TokenClient, decode, invalid};
use crate::error::{Code, Result};
use crate::registry::{Directory, Scopes, Standing};

/// A token has this name as both its issuer and its audience.
const NAME: &str = "partida";
/// Limits the tokens that one client gets from one replica. It allows a fleet that starts all at once, but not a client
/// that logs in before each request.
const TOKEN_QUOTA: Quota = Quota::per_second(NonZeroU32::new(10).unwrap()).allow_burst(NonZeroU32::new(50).unwrap());
/// Limits the failed logins of all clients together. It is a separate limit, so that wrong guesses lock nobody out.
const FAILURE_QUOTA: Quota = Quota::per_second(NonZeroU32::new(20).unwrap());

pub struct Issuer {
    pub keys: Keys,
    directory: Arc<Directory>,
    token_limiter: DefaultKeyedRateLimiter<Uuid>,
    failure_limiter: DefaultDirectRateLimiter,
}

pub struct Login {
    pub client_id: String,
    pub client_secret: String,
    /// Asks for only some of the client's scopes, with spaces between them.
    pub scope: Option<String>,
}

pub struct Token {
    pub text: String,
    pub scope: String,
    pub lifetime: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claims {
    iss: String,
    aud: String,
    sub: Uuid,
    iat: u64,
    exp: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant_id: Option<String>,
    scope: String,
    generation: i32,
}

impl Issuer {
    pub fn new(keys: Keys, directory: Arc<Directory>) -> Self {
        Self {
            keys,
            directory,
            token_limiter: RateLimiter::keyed(TOKEN_QUOTA),
            failure_limiter: RateLimiter::direct(FAILURE_QUOTA),
        }
    }

    pub async fn issue(&self, login: Login) -> Result<Token> {
        let too_many = || Code::OverQuota.because("Too many requests for a token. Keep a token until it expires.");
        // A malformed id becomes the nil id, and so fails as any unknown client does.
        let id = login.client_id.parse().unwrap_or_default();
        let find_client =
            |directory: &Directory| directory.client(id).filter(|client| client.has_secret(&login.client_secret));
        let Some(client) = self.directory.find(find_client).await? else {
            self.failure_limiter.check().map_err(|_| too_many())?;
            return Err(Code::InvalidClient
                .because("The client's id or secret is wrong, or the client is suspended or revoked."));
        };
        self.token_limiter.check_key(&id).map_err(|_| too_many())?;
        let tenant = client.tenant_id.as_ref().and_then(|id| self.directory.tenant(id));
        if tenant.is_some_and(|tenant| tenant.row.status != Standing::Active) {
            return Err(Code::TenantSuspended.because("This client's tenant is suspended or deleted."));
        }
        let granted = Scopes::from_words(client.scope.split(' '));
        let scopes = match login.scope {
            Some(asked) if !asked.is_empty() => {
                granted.narrowed_to(&asked).map_err(|problem| Code::InvalidScope.field("scope", problem))?
            }
            _ => granted,
        };
        let now = jsonwebtoken::get_current_timestamp();
        let lifetime = self.keys.token_lifetime;
        let claims = Claims {
            iss: NAME.into(),
            aud: NAME.into(),
            sub: id,
            iat: now,
            // The extra second makes up for `now` being rounded down.
            exp: now + lifetime.as_secs() + 1,
            tenant_id: client.tenant_id.clone(),
            scope: scopes.to_string(),
            generation: client.generation,
        };
        let text = self.keys.sign(&claims, claims.exp).await?;
        Ok(Token { text, scope: claims.scope, lifetime })
    }

    pub(super) async fn verify(&self, token: &str, header: &Header) -> Result<Grant> {
        let verifier = self.keys.verifier(header).await?;
        let Claims { sub, exp, tenant_id, scope, generation, .. } =
            decode(token, &verifier.key, verifier.algorithm, NAME)?;
        Ok(Grant {
            tenant_id,
            scopes: Scopes::from_words(scope.split(' ')),
            expires_at: exp.min(verifier.expires_at.0.timestamp() as u64),
            client: Some(TokenClient { id: sub, generation }),
            subject: None,
        })
    }

    /// Fails if the client may no longer use a token that it was given.
    pub(super) async fn check_client(&self, TokenClient { id, generation }: TokenClient) -> Result<()> {
        let find_client = |directory: &Directory| directory.client(id).filter(|client| client.generation == generation);
        match self.directory.find(find_client).await? {
            Some(_) => Ok(()),
            None => Err(invalid("its client is suspended or revoked, or has a new secret")),
        }
    }
}
