//! The built-in issuer: client credentials in, a token out.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use jsonwebtoken::Header;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Grant, Keys, decode, invalid};
use crate::error::{Code, Result};
use crate::registry::{Directory, Scopes, Standing};

/// Both the issuer and the audience.
const NAME: &str = "partida";
/// For one client on one replica. A fleet that starts at once fits; a client that asks before each request does not.
const TOKEN_QUOTA: Quota = Quota::per_second(NonZeroU32::new(10).unwrap()).allow_burst(NonZeroU32::new(50).unwrap());
/// For all clients together, and apart from their own limits, so that wrong guesses lock nobody out.
const FAILURE_QUOTA: Quota = Quota::per_second(NonZeroU32::new(20).unwrap());

pub struct Issuer {
    pub keys: Keys,
    directory: Arc<Directory>,
    tokens: DefaultKeyedRateLimiter<Uuid>,
    failures: DefaultDirectRateLimiter,
}

pub struct Login {
    pub client_id: String,
    pub client_secret: String,
    /// Less than the client has.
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
        Self { keys, directory, tokens: RateLimiter::keyed(TOKEN_QUOTA), failures: RateLimiter::direct(FAILURE_QUOTA) }
    }

    pub async fn issue(&self, login: Login) -> Result<Token> {
        let too_many = || Code::OverQuota.because("Too many requests for a token. Keep a token until it expires.");
        let id = login.client_id.parse().unwrap_or_default();
        let client =
            |directory: &Directory| directory.client(id).filter(|client| client.has_secret(&login.client_secret));
        let Some(client) = self.directory.find(client).await? else {
            self.failures.check().map_err(|_| too_many())?;
            return Err(Code::InvalidClient
                .because("The client's id or secret is wrong, or the client is suspended or revoked."));
        };
        self.tokens.check_key(&id).map_err(|_| too_many())?;
        let tenant = client.tenant_id.as_ref().and_then(|id| self.directory.tenant(id));
        if tenant.is_some_and(|tenant| tenant.row.status != Standing::Active) {
            return Err(Code::TenantSuspended.because("This client's tenant is suspended or deleted."));
        }
        let granted = Scopes::among(client.scope.split(' '));
        let asked =
            login.scope.filter(|words| !words.is_empty()).map_or(Ok(granted), |words| granted.narrowed_to(&words));
        let (now, lifetime) = (jsonwebtoken::get_current_timestamp(), self.keys.token_lifetime);
        let claims = Claims {
            iss: NAME.into(),
            aud: NAME.into(),
            sub: id,
            iat: now,
            // `now` was rounded down.
            exp: now + lifetime.as_secs() + 1,
            tenant_id: client.tenant_id.clone(),
            scope: asked.map_err(|problem| Code::InvalidScope.field("scope", problem))?.to_string(),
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
            scopes: Scopes::among(scope.split(' ')),
            expires_at: exp.min(verifier.expires_at.0.timestamp() as u64),
            client: Some((sub, generation)),
            subject: None,
        })
    }

    pub(super) async fn check_client(&self, id: Uuid, generation: i32) -> Result<()> {
        let current = self
            .directory
            .find(|directory| directory.client(id).filter(|client| client.generation == generation))
            .await?;
        current.map(drop).ok_or_else(|| invalid("its client is suspended or revoked, or has a new secret"))
    }
}
