use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use confique::Config;
use url::{Host, Url};

use super::{Text, seconds};
use crate::auth::ProviderSettings;
use crate::tenancy::Allowance;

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
    #[config(env = "AUTH_AUDIENCE")]
    audience: Option<Text>,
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

    pub fn provider(&self) -> anyhow::Result<Option<ProviderSettings>> {
        let asks_authorizer = self.is_enabled_as_in_midaz && self.authorizer.is_some();
        ensure!(!asks_authorizer, "PLUGIN_AUTH_HOST: Partida asks no authorizer. Unset it, and see AUTH_JWKS_URL");
        let (url, issuer, audience) = match (&self.jwks_url, &self.issuer, &self.audience) {
            (None, None, None) => return Ok(None),
            (Some(url), Some(issuer), Some(audience)) => (url, issuer.to_string(), audience.to_string()),
            _ => bail!("AUTH_JWKS_URL, AUTH_ISSUER and AUTH_AUDIENCE must be set together"),
        };
        ensure!(self.is_on(), "AUTH_JWKS_URL has no effect without AUTH_ENABLED or MULTI_TENANT_ENABLED");
        let jwks_url = Url::parse(url).map_err(|error| anyhow!("AUTH_JWKS_URL: {error}"))?;
        let is_loopback = match jwks_url.host() {
            Some(Host::Ipv4(ip)) => ip.is_loopback(),
            Some(Host::Ipv6(ip)) => ip.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        ensure!(
            jwks_url.scheme() == "https" || jwks_url.scheme() == "http" && is_loopback,
            "AUTH_JWKS_URL must be https, or on loopback"
        );
        Ok(Some(ProviderSettings { jwks_url, issuer, audience }))
    }
}
