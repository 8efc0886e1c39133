//! Databases as people run them: with other defaults, behind a pooler, with fewer rights, and read-only or full.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use harness::client::{eventually, until, within};
use harness::server::{Installation, Shape};
use harness::services::{Kind, Service};
use reqwest::Url;
use serde_json::json;

use crate::bank::{Bank, at_once, tally};
use crate::settings::assert_stops;

on_shapes!([Embedded, Postgres]: a_statement_that_is_given_up_on_is_cancelled);

fn url(installation: &Installation) -> Url {
    Url::parse(installation.setting("DATABASE_URL")).expect("a URL")
}

fn database_name(installation: &Installation) -> String {
    url(installation).path()[1..].into()
}

async fn set_default(installation: &Installation, setting: &str) {
    let name = database_name(installation);
    installation.sql(&format!("BEGIN READ WRITE; ALTER DATABASE {name} SET {setting}; COMMIT")).await;
}

/// Gives the database defaults that would break Partida, and asserts that `served` works and writes without them.
async fn assert_defaults_are_overruled(direct: &Installation, served: &Installation) {
    for setting in ["default_transaction_isolation = 'repeatable read'", "synchronous_commit = off", "lock_timeout = 1"]
    {
        set_default(direct, setting).await;
    }
    let migrations = tokio::join!(served.run(&["migrate"]), served.run(&["migrate"]));
    migrations.0.success();
    migrations.1.success();
    let seen = ["transaction_isolation", "synchronous_commit", "lock_timeout", "statement_timeout"];
    direct.watch_settings(&seen).await;

    let bank = Bank::at(served).await;
    let account = |number| json!({"assetCode": "USD", "type": "deposit", "alias": format!("account{number}")});
    assert_eq!(tally(&at_once((0..20).map(|number| bank.post("/accounts", account(number)))).await), ["20 x 201"]);
    assert_eq!(direct.settings_seen().await, "read committed,on,0,5s");
    bank.audit(1).await;
}

#[tokio::test]
async fn the_defaults_of_the_database_do_not_matter() {
    let installation = Installation::new(Shape::Postgres).await;
    assert_defaults_are_overruled(&installation, &installation).await;
}

#[tokio::test]
async fn pgbouncer_works_in_session_mode_and_stops_the_start_in_transaction_mode() {
    let installation = Installation::new(Shape::Postgres).await;
    let (port, name) = (url(&installation).port().expect("a port"), database_name(&installation));
    let pool = |mode| format!("{mode} = host=127.0.0.1 port={port} user=postgres dbname={name} pool_mode={mode}");
    let pooler = Service::start(Kind::PgBouncer, &["[databases]", &pool("session"), &pool("transaction")]).await;
    let pooled = |mode| format!("{}/{mode}", pooler.url());

    assert_defaults_are_overruled(&installation, &installation.with("DATABASE_URL", pooled("session"))).await;
    assert_stops(&installation, "DATABASE_URL", &pooled("transaction"), "pool_mode = session").await;
}

#[tokio::test]
async fn a_parameter_of_the_url_is_honoured_or_stops_the_start() {
    let installation = Installation::new(Shape::Postgres).await;
    let with = |parameters| format!("{}?{parameters}", url(&installation));
    for (parameters, reason) in [
        ("sslMode=require", "`sslMode`"),
        ("search_path=ledger", "`search_path`"),
        ("target_session_attrs=standby", "`target_session_attrs`"),
        ("password=first&hunter2-do-not-print", "%26"),
    ] {
        assert_stops(&installation, "DATABASE_URL", &with(parameters), reason).await;
    }

    installation.sql("CREATE SCHEMA ledger").await;
    let honoured = with("target_session_attrs=read-write&application_name=books&options=-csearch_path%3Dledger");
    let _bank = Bank::at(&installation.with("DATABASE_URL", honoured)).await;
    assert_eq!(installation.sql("SELECT count(*) FROM ledger.postings").await, "1");
    let names = "SELECT DISTINCT application_name FROM pg_stat_activity \
        WHERE datname = current_database() AND application_name IN ('books', 'partida')";
    assert_eq!(installation.sql(names).await, "books");
}

#[tokio::test]
async fn a_role_with_only_data_rights_serves() {
    let owner = Installation::new(Shape::Postgres).await;
    let (role, mut url) = (database_name(&owner), url(&owner));
    owner.sql(&format!("CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")).await;
    url.set_username(&role).expect("a URL with a host");
    owner.prepare().await;
    owner.sql(&format!("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")).await;

    let bank = Bank::at(&owner.with("DATABASE_URL", url)).await;
    bank.pay("wallet", "shop", 1).await.created();
    bank.server.client().get("/readyz").await.expect(200);
    bank.audit(2).await;
}

#[tokio::test]
async fn a_later_schema_is_served_unless_it_says_that_it_cannot_be() {
    let installation = Installation::embedded();
    let mut bank = Bank::at(&installation).await;
    let applied = |name| format!("INSERT INTO seaql_migrations VALUES ('{name}', 0)");
    installation.sql(&format!("ALTER TABLE accounts ADD COLUMN colour text; {}", applied("9998_colours"))).await;
    bank.server.restart().await;
    bank.account("new").await;
    bank.pay("wallet", "new", 1).await.created();

    installation.sql(&applied("9999_shapes_breaking")).await;
    let refusal = bank.server.try_restart_as(&installation).await.expect_err("the start is refused");
    for outcome in [refusal, installation.run(&["verify"]).await] {
        assert!(outcome.stderr.contains("`9999_shapes_breaking` of a later release"), "{outcome}");
    }
}

async fn a_statement_that_is_given_up_on_is_cancelled(shape: Shape) {
    let bank = Bank::open(shape).await;
    let (slow, running) = match shape {
        // A checkpoint cannot finish while anything reads.
        Shape::Embedded => (
            "WITH RECURSIVE up (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM up WHERE n < 1e9) SELECT max(n) FROM up",
            "PRAGMA wal_checkpoint(TRUNCATE)",
        ),
        _ => (
            "SELECT 1 FROM pg_sleep(25)",
            "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'",
        ),
    };
    bank.post("/segments", json!({"name": "Retail"})).await.created();
    let view = format!("CREATE VIEW segments AS SELECT * FROM stored WHERE ({slow}) > 0");
    bank.installation().sql(&format!("ALTER TABLE segments RENAME TO stored; {view}")).await;

    bank.get("/segments").await.refused(503, "P503");
    let has_ended = async || bank.installation().sql(running).await.starts_with('0').then_some(());
    within(Duration::from_secs(5), "the statement has ended", has_ended).await;
    bank.get("/accounts").await.expect(200);
}

#[tokio::test]
async fn a_server_is_not_ready_while_its_database_takes_no_postings() {
    let installation = Installation::new(Shape::Postgres).await;
    let bank = Bank::at(&installation).await;
    let probe = bank.server.client();
    let becomes = async |status| until("/readyz changes", async || probe.get("/readyz").await.status == status).await;

    // On a full disk, a row can still be changed in place but a table cannot grow.
    let no_room = "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$; \
        CREATE TRIGGER no_room BEFORE INSERT ON postings EXECUTE FUNCTION no_room()";
    installation.sql(no_room).await;
    let payment = bank.pay("wallet", "shop", 1).key("once");
    payment.clone().await.refused(503, "0095");
    let check = probe.get("/readyz").await.expect(503)["checks"]["database"].take();
    assert_eq!(check, json!({"status": "down", "reason": "The database has no room to write. Try again."}));
    installation.sql("DROP FUNCTION no_room CASCADE").await;
    becomes(200).await;

    set_default(&installation, "default_transaction_read_only = on").await;
    let others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    installation.sql(&format!("SELECT pg_terminate_backend(pid) {others}")).await;
    until("the log says why", async || bank.server.log().contains("default_transaction_read_only")).await;
    becomes(503).await;
    set_default(&installation, "default_transaction_read_only = off").await;
    becomes(200).await;
    payment.await.created();
    assert_eq!(bank.funds().await, ["99", "1", "0"]);
}

#[tokio::test]
async fn other_users_cannot_read_the_embedded_database() {
    let mut bank = Bank::open(Shape::Embedded).await;
    let folder = bank.installation().folder().join("data");
    let files = ["partida.db", "partida.db-wal", "partida.db-shm", "partida.lock"].map(|name| folder.join(name));
    let modes = || files.each_ref().map(|file| fs::metadata(file).expect("a file").permissions().mode() & 0o777);
    assert_eq!(modes(), [0o600; 4]);

    // As release 0.1.0 left them.
    files.iter().for_each(|file| fs::set_permissions(file, Permissions::from_mode(0o644)).expect("a file"));
    bank.server.restart().await;
    assert_eq!(modes(), [0o600; 4]);
}

/// In a container with a read-only root there is no other place.
#[tokio::test]
async fn the_embedded_database_keeps_temporary_files_in_its_own_folder() {
    let bank = Bank::open(Shape::Embedded).await;
    // Such a file has no name, so it must stay open for long enough to be seen.
    let spill = "CREATE VIEW large AS \
        WITH RECURSIVE up (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM up WHERE n < 20000) \
        SELECT count(DISTINCT randomblob(900)) AS count FROM up; \
        CREATE TRIGGER spill AFTER INSERT ON postings BEGIN SELECT count FROM large; END";
    bank.installation().sql(spill).await;
    let temporary_file = eventually("SQLite has a temporary file", async || {
        let open = fs::read_dir(format!("/proc/{}/fd", bank.server.pid())).expect("the server runs");
        let mut files = open.flatten().flat_map(|entry| fs::read_link(entry.path()));
        files.find(|file| file.to_string_lossy().ends_with("(deleted)"))
    });
    let (file, payment) = tokio::join!(temporary_file, bank.pay("wallet", "shop", 1));
    payment.created();
    assert_eq!(file.parent(), bank.installation().folder().join("data").canonicalize().ok().as_deref());
}
