//! Sets up each PostgreSQL session, so that nothing depends on the defaults of the server, the database or the role.
//!
//! Settings are made by a statement, since PgBouncer refuses or drops those that come with the login.

use std::collections::BTreeMap;

use sea_orm::sqlx::postgres::PgConnectOptions;
use sea_orm::sqlx::{self, ConnectOptions, PgConnection};
use url::Url;

use super::Purpose;
use super::connect::Tuning;

const EVERY_SESSION: Tuning = &[
    // A statement that has waited for a lock must see what the holder committed.
    ("default_transaction_isolation", "read committed"),
    ("standard_conforming_strings", "on"),
    ("jit", "off"),
    // A server that froze inside a transaction keeps its row locks for three seconds at most.
    ("idle_in_transaction_session_timeout", "3s"),
    ("idle_session_timeout", "0"),
    ("lock_timeout", "0"),
    ("transaction_timeout", "0"),
];

/// A setting that this version of PostgreSQL lacks cannot be in the way.
const SET: &str = "SELECT set_config(name, value, false) FROM unnest($1::text[], $2::text[]) AS wanted (name, value) \
    WHERE current_setting(name, true) IS NOT NULL";

/// A value that the session has set outlasts a reload of the configuration. Setting it to NULL shows the default, of
/// which only `remote_apply` is stronger than `on`.
const COMMIT_DURABLY: &str = "SELECT set_config('synchronous_commit', \
    CASE set_config('synchronous_commit', NULL, false) WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)";

#[derive(Clone, Copy)]
pub struct Setup {
    pub purpose: Purpose,
    pub tuning: Tuning,
}

impl Setup {
    pub async fn connect(self, url: &Url) -> sqlx::Result<PgConnection> {
        let mut connection = connect_bare(url).await?;
        self.apply(&mut connection).await.map(|()| connection)
    }

    pub async fn apply(self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let statement_timeout = match self.purpose {
            Purpose::Serving => format!("{}ms", super::STATEMENT_TIMEOUT.as_millis()),
            Purpose::Command => "0".into(),
        };
        let mut settings = BTreeMap::from([("statement_timeout", statement_timeout.as_str())]);
        settings.extend(EVERY_SESSION.iter().chain(self.tuning).copied());
        let (names, values): (Vec<_>, Vec<_>) = settings.into_iter().unzip();
        sqlx::query(SET).bind(names).bind(values).execute(&mut *connection).await?;
        commit_durably(connection).await?;
        if self.purpose == Purpose::Serving { require_writable(connection).await } else { Ok(()) }
    }
}

/// Repeated now and then, it follows a default that has become stronger. It also shows that the session is alive.
pub async fn commit_durably(connection: &mut PgConnection) -> sqlx::Result<()> {
    sqlx::query(COMMIT_DURABLY).execute(connection).await.map(drop)
}

/// A session that was kept would stay read-only after the database's name had moved on to the primary.
async fn require_writable(connection: &mut PgConnection) -> sqlx::Result<()> {
    let query = "SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::boolean";
    let problem = match sqlx::query_as(query).fetch_one(connection).await? {
        (true, _) => "the server is a standby, and Partida needs the primary",
        (_, true) => "the database is read-only, because default_transaction_read_only is on",
        _ => return Ok(()),
    };
    Err(sqlx::Error::Configuration(problem.into()))
}

/// A session that is not set up yet.
pub async fn connect_bare(url: &Url) -> sqlx::Result<PgConnection> {
    login(PgConnectOptions::from_url(url)?).disable_statement_logging().connect().await
}

/// Has only parameters that PgBouncer passes on, unless the URL asks for more.
pub fn login(options: PgConnectOptions) -> PgConnectOptions {
    let name = options.get_application_name().unwrap_or("partida").to_owned();
    options.application_name(&name).extra_float_digits(None)
}
