//! Settings for tenants, authentication, quotas and CORS.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use confique::Config;
use url::{Host, Position, Url};

use super::{Text, seconds};
use crate::auth::{ClaimRules, ProviderSettings};
use crate::http::AllowedOrigins;
use crate::ids::DEFAULT_TENANT;
use crate::registry::Allowance;

#[derive(Config)]
pub struct Access {
    /// Serve many tenants. This turns authentication on.
    #[config(env = "MULTI_TENANT_ENABLED", default = false)]
    pub has_many_tenants: bool,
    /// Demand a token also with one tenant, whose id is `default`.
    #[config(env = "AUTH_ENABLED", default = false)]
    is_enabled: bool,
    /// Midaz's name for the same.
    #[config(env = "PLUGIN_AUTH_ENABLED", default = false)]
    is_enabled_as_in_midaz: bool,
    /// Not supported: tokens are verified here. With PLUGIN_AUTH_ENABLED, it stops the start.
    #[config(env = "PLUGIN_AUTH_HOST")]
    authorizer: Option<Text>,
    /// How long a token from the built-in issuer lasts.
    #[config(env = "AUTH_TOKEN_SECONDS", default = 3600)]
    token_lifetime: NonZeroU32,
    /// Also accept the tokens of an identity provider. All three are needed, and the URL must be https or loopback.
    #[config(env = "AUTH_JWKS_URL")]
    jwks_url: Option<Text>,
    #[config(env = "AUTH_ISSUER")]
    issuer: Option<Text>,
    /// One, or several with commas.
    #[config(env = "AUTH_AUDIENCE")]
    audience: Option<Text>,
    /// The provider's names for its claims. One that starts with `/` is a JSON pointer, such as /realm_access/roles.
    #[config(env = "AUTH_AUDIENCE_CLAIM", default = "aud")]
    audience_claim: Text,
    /// With one tenant, a token needs no such claim.
    #[config(env = "AUTH_TENANT_CLAIM", default = "tenantId")]
    tenant_claim: Text,
    #[config(env = "AUTH_SCOPE_CLAIMS", default = "scope,scp")]
    scope_claims: Text,
    /// What the provider puts before each of Partida's scopes, such as `ledger/`. Scopes without it then count for nothing.
    #[config(env = "AUTH_SCOPE_PREFIX")]
    scope_prefix: Option<Text>,
    /// The provider's tokens can have the scope tenants:admin only if their `sub` is one of these, with commas.
    #[config(env = "AUTH_ADMIN_SUBJECTS")]
    admin_subjects: Option<Text>,
    /// Origins whose pages may call the API from a browser, such as https://app.example.com, with commas, or `*` for all.
    #[config(env = "CORS_ALLOWED_ORIGINS")]
    allowed_origins: Option<Text>,
    /// With many tenants, what each may ask of each replica unless it has a quota of its own.
    #[config(env = "TENANT_REQUESTS_PER_SECOND", default = 30000)]
    requests_per_second: NonZeroU32,
    #[config(env = "TENANT_REQUESTS_IN_FLIGHT", default = 256)]
    requests_in_flight: NonZeroU32,
    /// Tenants with connections to RabbitMQ at a time, two each, on each replica. Others are written directly.
    #[config(env = "TENANT_BROKERS_MAX", default = 100)]
    pub brokers_max: NonZeroU16,
    /// The URL of a tenant's own service is in the variable TENANT_SECRET_<name>, or in the file <name> in this folder.
    #[config(env = "TENANT_SECRETS_DIR")]
    secrets_folder: Option<Text>,
}

impl Access {
    pub fn is_on(&self) -> bool {
        self.has_many_tenants || self.is_enabled || self.is_enabled_as_in_midaz
    }

    pub fn token_lifetime(&self) -> Duration {
        seconds(self.token_lifetime)
    }

    pub fn allowance(&self) -> Allowance {
        let limit = |count| self.has_many_tenants.then_some(count);
        Allowance { per_second: limit(self.requests_per_second), in_flight: limit(self.requests_in_flight) }
    }

    pub(super) fn secrets_folder(&self) -> Option<PathBuf> {
        self.secrets_folder.as_deref().map(PathBuf::from)
    }

    pub fn allowed_origins(&self) -> anyhow::Result<AllowedOrigins> {
        let Some(list) = &self.allowed_origins else { return Ok(AllowedOrigins::None) };
        // Without authentication, an allowed page could move any money through its visitor's browser.
        let needs_authentication =
            |entry| anyhow!("CORS_ALLOWED_ORIGINS: `{entry}` is not a loopback origin, which needs AUTH_ENABLED=true");
        if list.trim() == "*" {
            return if self.is_on() { Ok(AllowedOrigins::Any) } else { Err(needs_authentication("*")) };
        }
        let mut origins = Vec::new();
        for entry in list.split(',').map(str::trim) {
            let url = parse_origin(entry).with_context(|| {
                format!("CORS_ALLOWED_ORIGINS: `{entry}` is not an origin like https://app.example.com:8443")
            })?;
            ensure!(self.is_on() || is_loopback(&url), needs_authentication(entry));
            origins.push(url[..Position::AfterPort].to_owned());
        }
        Ok(AllowedOrigins::Listed(origins))
    }

    pub fn provider(&self) -> anyhow::Result<Option<ProviderSettings>> {
        let asks_authorizer = self.is_enabled_as_in_midaz && self.authorizer.is_some();
        ensure!(!asks_authorizer, "PLUGIN_AUTH_HOST: Partida asks no authorizer. Unset it, and see AUTH_JWKS_URL");
        let (url, issuer, audience) = match (&self.jwks_url, &self.issuer, &self.audience) {
            (None, None, None) => return Ok(None),
            (Some(url), Some(issuer), Some(audience)) => (url, issuer.to_string(), audience),
            _ => bail!("AUTH_JWKS_URL, AUTH_ISSUER and AUTH_AUDIENCE must be set together"),
        };
        ensure!(self.is_on(), "AUTH_JWKS_URL has no effect without AUTH_ENABLED or MULTI_TENANT_ENABLED");
        let jwks_url = Url::parse(url).map_err(|error| anyhow!("AUTH_JWKS_URL: {error}"))?;
        ensure!(
            jwks_url.scheme() == "https" || jwks_url.scheme() == "http" && is_loopback(&jwks_url),
            "AUTH_JWKS_URL must be https, or on loopback"
        );
        let claims = ClaimRules {
            audience_claim: self.audience_claim.to_string(),
            audiences: comma_separated(audience),
            tenant_claim: self.tenant_claim.to_string(),
            default_tenant: (!self.has_many_tenants).then_some(DEFAULT_TENANT),
            scope_claims: comma_separated(&self.scope_claims),
            scope_prefix: self.scope_prefix.as_deref().unwrap_or_default().into(),
            admin_subjects: comma_separated(self.admin_subjects.as_deref().unwrap_or_default()),
        };
        Ok(Some(ProviderSettings { jwks_url, issuer, claims }))
    }
}

fn comma_separated(text: &str) -> Vec<String> {
    text.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(String::from).collect()
}

/// Parses a scheme, a host and an optional port. A browser sends no more, so a path or a wildcard would never match.
fn parse_origin(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let has_only_host = url[Position::BeforeUsername..Position::BeforeHost].is_empty()
        && matches!(&url[Position::AfterPort..], "" | "/");
    (has_only_host && url.host_str().is_some_and(|host| !host.contains('*'))).then_some(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}
