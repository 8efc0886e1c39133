//! Checks a PostgreSQL URL, so that no part of it is passed over in silence.

use anyhow::{anyhow, bail, ensure};
use sea_orm::sqlx::ConnectOptions;
use sea_orm::sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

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
