//! An outside identity provider, known by the public keys that it publishes.

use std::time::Duration;

use anyhow::ensure;
use jsonwebtoken::jwk::{Jwk, JwkSet, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Header};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;
use url::Url;

use super::{ClaimRules, Grant, decode, invalid};
use crate::error::{Error, Result};

/// Keys older than this are fetched again, which is how a removed key stops working.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// While the provider is away, the last keys serve for this long.
const USABLE_FOR: Duration = Duration::from_secs(6 * 3600);
/// Tokens with made-up key ids cannot make us fetch more often.
const FETCH_INTERVAL_MIN: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(3);
const KEYS_BYTES_MAX: usize = 1 << 20;

pub struct ProviderSettings {
    pub jwks_url: Url,
    pub issuer: String,
    pub claims: ClaimRules,
}

pub struct Provider {
    settings: ProviderSettings,
    http: reqwest::Client,
    keys: watch::Sender<Option<FetchedKeys>>,
    /// This is when the last fetch ended, even if it failed. It stays locked during a fetch.
    last_fetch: Mutex<Option<Instant>>,
}

struct FetchedKeys {
    set: JwkSet,
    fetched_at: Instant,
}

impl Provider {
    pub fn new(settings: ProviderSettings) -> anyhow::Result<Self> {
        let http =
            reqwest::Client::builder().timeout(FETCH_TIMEOUT).redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { settings, http, keys: watch::Sender::default(), last_fetch: Mutex::default() })
    }

    pub(super) async fn verify(&self, token: &str, header: &Header) -> Result<Grant> {
        // Anyone can read the published keys, so none of them may serve as a shared secret.
        if header.alg.family() == AlgorithmFamily::Hmac {
            return Err(invalid("its algorithm is not accepted"));
        }
        let key = self.key(header).await?;
        self.settings.claims.grant(&decode(token, &key, header.alg, &self.settings.issuer)?)
    }

    async fn key(&self, header: &Header) -> Result<DecodingKey> {
        if let Some(key) = self.cached_key(header, FRESH_FOR) {
            return Ok(key);
        }
        // While another request is fetching, a stale key that is still usable saves this one from waiting.
        let mut last_fetch = match (self.last_fetch.try_lock(), self.cached_key(header, USABLE_FOR)) {
            (Ok(last_fetch), _) => last_fetch,
            (Err(_), Some(key)) => return Ok(key),
            (Err(_), None) => self.last_fetch.lock().await,
        };
        if last_fetch.is_none_or(|last| last.elapsed() >= FETCH_INTERVAL_MIN) {
            // The time is also set beforehand, in case the request is dropped during the fetch.
            *last_fetch = Some(Instant::now());
            match self.fetch().await {
                Ok(set) => {
                    self.keys.send_replace(Some(FetchedKeys { set, fetched_at: Instant::now() }));
                }
                Err(error) => tracing::warn!("cannot fetch the keys at AUTH_JWKS_URL: {error:#}"),
            }
            *last_fetch = Some(Instant::now());
        }
        self.cached_key(header, USABLE_FOR).ok_or_else(|| self.missing_key_error())
    }

    /// Blames the token only if the keys are fresh. Otherwise its key may just be newer than the last fetch.
    fn missing_key_error(&self) -> Error {
        let are_keys_fresh = self.keys.borrow().as_ref().is_some_and(|keys| keys.fetched_at.elapsed() < FRESH_FOR);
        if are_keys_fresh {
            invalid("its key is not among the identity provider's")
        } else {
            Error::unavailable("The identity provider", "its keys cannot be fetched")
        }
    }

    fn cached_key(&self, header: &Header, age_max: Duration) -> Option<DecodingKey> {
        let fetched = self.keys.borrow();
        let fetched = fetched.as_ref().filter(|keys| keys.fetched_at.elapsed() < age_max)?;
        for jwk in &fetched.set.keys {
            if may_have_signed(jwk, header)
                && let Ok(key) = DecodingKey::from_jwk(jwk)
                && key.family() == header.alg.family()
            {
                return Some(key);
            }
        }
        None
    }

    async fn fetch(&self) -> anyhow::Result<JwkSet> {
        let mut response =
            self.http.get(self.settings.jwks_url.clone()).send().await.map_err(reqwest::Error::without_url)?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= KEYS_BYTES_MAX, "its answer is over {KEYS_BYTES_MAX} bytes");
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

/// Whether a key's id, algorithm and purpose agree with a token's header, as far as they are stated.
fn may_have_signed(key: &Jwk, header: &Header) -> bool {
    (header.kid.is_none() || key.common.key_id == header.kid)
        && key.common.key_algorithm.is_none_or(|algorithm| algorithm == header.alg.into())
        && key.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
}
