//! Settings for the database: SQLite in a folder, or PostgreSQL.

use std::num::{NonZeroU16, NonZeroU32};

use anyhow::Context;
use confique::Config;
use url::Url;

use super::Text;
use crate::store::{Location, postgres_url};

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

    /// Returns PostgreSQL's URL and whether it allows plaintext, or `None` if the database is embedded.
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
