use std::num::{NonZeroU16, NonZeroU32};

use anyhow::{Context, anyhow, bail, ensure};
use confique::Config;
use sea_orm::sqlx::ConnectOptions;
use sea_orm::sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use super::Text;
use crate::store::Location;

/// The parameters of a URL that sqlx honours. It would pass over any other.
const PARAMETERS: [&str; 18] = [
    "application_name",
    "dbname",
    "host",
    "hostaddr",
    "options",
    "password",
    "port",
    "ssl-ca",
    "ssl-cert",
    "ssl-key",
    "ssl-mode",
    "ssl-root-cert",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "statement-cache-capacity",
    "user",
];
const ROOT_PARAMETERS: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];

#[derive(Config)]
pub struct Database {
    /// The folder of the embedded database.
    #[config(env = "DATA_DIR", default = "data")]
    folder: Text,
    /// postgres://user:password@host:5432/name. For TLS add ?sslmode=verify-full and perhaps &sslrootcert=FILE.
    #[config(env = "DATABASE_URL")]
    url: Option<Text>,
    /// Midaz's way to say the same. DATABASE_URL wins.
    #[config(env = "DB_TRANSACTION_HOST")]
    host: Option<Text>,
    #[config(env = "DB_TRANSACTION_PORT", default = 5432)]
    port: NonZeroU16,
    #[config(env = "DB_TRANSACTION_USER")]
    user: Option<Text>,
    #[config(env = "DB_TRANSACTION_PASSWORD")]
    password: Option<Text>,
    #[config(env = "DB_TRANSACTION_NAME", default = "transaction")]
    name: Text,
    #[config(env = "DB_TRANSACTION_SSLMODE", default = "prefer")]
    ssl_mode: Text,
    /// The pool for reads and entities. Postings, reads by key and the registry have up to 16 connections more.
    #[config(env = "DB_TRANSACTION_MAX_OPEN_CONNS", default = 10)]
    connections_max: NonZeroU32,
}

impl Database {
    pub fn is_postgres(&self) -> bool {
        self.url.is_some() || self.host.is_some()
    }

    pub fn location(&self) -> anyhow::Result<Location> {
        Ok(match self.postgres()? {
            Some((url, _)) => Location::Postgres { url, connections_max: self.connections_max.get() },
            None => Location::Embedded { folder: self.folder.to_string().into() },
        })
    }

    pub(super) fn is_plaintext(&self) -> anyhow::Result<bool> {
        Ok(self.postgres()?.is_some_and(|(_, is_plaintext)| is_plaintext))
    }

    fn postgres(&self) -> anyhow::Result<Option<(Url, bool)>> {
        match (&self.url, &self.host) {
            (Some(url), _) => postgres_url("DATABASE_URL", url).map(Some),
            (None, Some(host)) => {
                let url = self.url_of_parts(host).context("DB_TRANSACTION_HOST")?;
                postgres_url("DB_TRANSACTION_SSLMODE", url.as_str()).map(Some)
            }
            (None, None) => Ok(None),
        }
    }

    fn url_of_parts(&self, host: &str) -> Result<Url, url::ParseError> {
        let parts = [
            ("user", self.user.as_ref()),
            ("password", self.password.as_ref()),
            ("dbname", Some(&self.name)),
            ("sslmode", Some(&self.ssl_mode)),
        ];
        let given = parts.into_iter().filter_map(|(name, value)| Some((name, &**value?)));
        Url::parse_with_params(&format!("postgres://{host}:{}", self.port), given)
    }
}

/// The URL as sqlx needs it, and whether it would do without TLS. `name` says where it is from.
pub fn postgres_url(name: &str, text: &str) -> anyhow::Result<(Url, bool)> {
    let mut url = Url::parse(text).map_err(|error| anyhow!("{name}: {error}"))?;
    ensure!(matches!(url.scheme(), "postgres" | "postgresql"), "{name} must start with postgres://");
    let mode = check_parameters(&url).and_then(|()| settle_tls(&mut url));
    let mode = mode.map_err(|error| anyhow!("{name}: {error}"))?;
    Ok((url, !matches!(mode, PgSslMode::Require | PgSslMode::VerifyCa | PgSslMode::VerifyFull)))
}

fn check_parameters(url: &Url) -> anyhow::Result<()> {
    for (key, value) in url.query_pairs() {
        let is_word = key.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte));
        match &*key {
            // A server accepts only a writable primary anyway.
            "target_session_attrs" => ensure!(
                matches!(&*value, "any" | "primary" | "read-write"),
                "`target_session_attrs` must be read-write, primary or any"
            ),
            "search_path" => bail!("`search_path` is not supported. Set it with ALTER ROLE"),
            key if PARAMETERS.contains(&key) || key.starts_with("options[") && key.ends_with(']') => {}
            key if is_word && !value.is_empty() => bail!("the parameter `{key}` is not supported"),
            // This may be the rest of a password.
            _ => bail!("a parameter is not supported. In a value, write & as %26"),
        }
    }
    Ok(())
}

/// A root certificate that is given is used, as by psql. sqlx reads it only in the modes `verify-ca` and `verify-full`.
fn settle_tls(url: &mut Url) -> anyhow::Result<PgSslMode> {
    let has_root = url.query_pairs().any(|(key, _)| ROOT_PARAMETERS.contains(&&*key))
        || std::env::var_os("PGSSLROOTCERT").is_some_and(|file| !file.is_empty());
    Ok(match PgConnectOptions::from_url(url)?.get_ssl_mode() {
        PgSslMode::Allow | PgSslMode::Prefer | PgSslMode::Require if has_root => {
            // The last one counts.
            url.query_pairs_mut().append_pair("sslmode", "verify-ca");
            PgSslMode::VerifyCa
        }
        mode => mode,
    })
}
