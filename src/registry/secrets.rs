//! The URLs of tenants' own services. The registry has only their names, so no password is ever in the database.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use lapin::uri::AMQPUri;
use url::Url;

use super::{Standing, tenant};
use crate::broker::amqp_uri;
use crate::store::{Location, postgres_url};

const VARIABLE_PREFIX: &str = "TENANT_SECRET_";
/// The size of the connection pool of a tenant's own database.
const CONNECTIONS_MAX: u32 = 5;

#[derive(Clone)]
pub struct Secrets {
    pub folder: Option<PathBuf>,
    pub demands_tls: bool,
    pub main_database: Location,
}

impl Secrets {
    /// The secrets of the databases to serve. A deleted tenant's may have postings still to be recorded, so it is
    /// served until the operator takes the secret away.
    pub fn databases(&self, tenants: Vec<tenant::Model>) -> BTreeSet<String> {
        let served = |tenant: tenant::Model| {
            tenant.database_secret.filter(|name| tenant.status != Standing::Deleted || self.read(name).is_ok())
        };
        tenants.into_iter().filter_map(served).collect()
    }

    pub fn database(&self, name: &str) -> anyhow::Result<Location> {
        let (url, is_plaintext) = postgres_url(&format!("the secret {name}"), &self.read(name)?)?;
        self.check_tls(name, is_plaintext)?;
        if let Location::Postgres { url: main, .. } = &self.main_database {
            let place =
                |url: &Url| (url.host_str().map(String::from), url.port().unwrap_or(5432), url.path().to_owned());
            ensure!(place(main) != place(&url), "the secret {name} names the main database");
        }
        Ok(Location::Postgres { url, connections_max: CONNECTIONS_MAX })
    }

    pub fn broker(&self, name: &str) -> anyhow::Result<AMQPUri> {
        let uri = amqp_uri(&format!("the secret {name}"), &self.read(name)?)?;
        self.check_tls(name, uri.scheme == lapin::uri::AMQPScheme::AMQP)?;
        Ok(uri)
    }

    fn check_tls(&self, name: &str, is_plaintext: bool) -> anyhow::Result<()> {
        ensure!(!(self.demands_tls && is_plaintext), "this installation demands TLS, but the secret {name} does not");
        Ok(())
    }

    /// Reads a secret. Its name is checked, so that it cannot reach any other variable or file.
    fn read(&self, name: &str) -> anyhow::Result<String> {
        let is_name =
            (1..=100).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        ensure!(is_name, "a secret's name has only letters, digits and `_`; it is not the URL itself");
        let missing =
            || anyhow!("there is no variable {VARIABLE_PREFIX}{name}, and no file {name} in TENANT_SECRETS_DIR");
        if let Ok(text) = std::env::var(format!("{VARIABLE_PREFIX}{name}")) {
            return Ok(text);
        }
        let folder = self.folder.as_ref().ok_or_else(missing)?;
        let text = std::fs::read_to_string(folder.join(name)).with_context(missing)?;
        Ok(text.trim().into())
    }
}
