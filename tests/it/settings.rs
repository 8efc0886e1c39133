//! Settings: where they are read from, and what a bad one does.

use std::fs;

use harness::client::{Address, Client};
use harness::server::{Installation, Shape};
use reqwest::Url;

use crate::bank::Bank;
use crate::broker::connected;

const PASSWORD: &str = "hunter2-do-not-print";

pub async fn assert_stops(installation: &Installation, name: &str, value: &str, reason: &str) {
    let Err(outcome) = installation.with(name, value).try_start().await else { panic!("{name}={value} was accepted") };
    assert!(!outcome.status.success() && outcome.stderr.contains(reason), "{name}={value}: {outcome}");
    assert!(!outcome.to_string().contains(PASSWORD) && !outcome.stderr.contains("panicked"), "{name}: {outcome}");
}

#[tokio::test]
async fn a_bad_value_stops_the_start_and_is_named() {
    let broken_url = |scheme| format!("{scheme}://user:{PASSWORD}@127.0.0.1:port/0");
    for (name, value) in [
        ("SERVER_ADDRESS", "127.0.0.1:port"),
        ("LOG_LEVEL", "chatty"),
        ("MAX_PAGINATION_LIMIT", "plenty"),
        ("DUPLICATE_WINDOW_SECONDS", "-1"),
        ("RABBITMQ_TRANSACTION_ASYNC", "perhaps"),
        ("RABBITMQ_OPERATION_TIMEOUT", "soon"),
        ("CORS_ALLOWED_ORIGINS", "localhost:3000"),
        ("CORS_ALLOWED_ORIGINS", "http://localhost:3000/app"),
        ("CORS_ALLOWED_ORIGINS", "http://localhost:3000,null"),
        ("DATABASE_URL", &broken_url("postgres")),
        ("REDIS_URL", &broken_url("redis")),
        ("RABBITMQ_URL", &broken_url("amqp")),
    ] {
        assert_stops(&Installation::embedded().with_queue(), name, value, name).await;
    }
}

#[tokio::test]
async fn a_setting_that_cannot_be_honoured_stops_the_start() {
    let installation = Installation::new(Shape::Postgres).await;
    for (name, value) in [
        ("SERVER_ADDRESS", "0.0.0.0:0"),
        ("CORS_ALLOWED_ORIGINS", "*"),
        ("CORS_ALLOWED_ORIGINS", "http://localhost:3000,https://app.example"),
        ("REDIS_USE_GCP_IAM", "true"),
        ("DEPLOYMENT_MODE", "saas"),
        ("ALLOW_INSECURE_TLS", "false"),
    ] {
        assert_stops(&installation, name, value, name).await;
    }
    assert_stops(&installation.with_redis(), "DATABASE_URL", "", "Redis needs DATABASE_URL").await;

    let mut missing = Url::parse(installation.setting("DATABASE_URL")).expect("a URL");
    missing.set_path("no_such_database");
    missing.set_password(Some(PASSWORD)).expect("a URL with a host");
    assert_stops(&installation, "DATABASE_URL", missing.as_str(), "database").await;
}

#[tokio::test]
async fn authentication_that_is_half_set_up_stops_the_start() {
    let open = Installation::embedded();
    assert_stops(&open.with("PLUGIN_AUTH_ENABLED", true), "PLUGIN_AUTH_HOST", "127.0.0.1", "PLUGIN_AUTH_HOST").await;
    assert_stops(&open.with("AUTH_ENABLED", true), "CORS_ALLOWED_ORIGINS", "https://*.example", "not an origin").await;
    let provider =
        open.with_all([("AUTH_JWKS_URL", "http://127.0.0.1/keys"), ("AUTH_ISSUER", "a"), ("AUTH_AUDIENCE", "b")]);
    assert_stops(&provider, "AUTH_ENABLED", "false", "AUTH_JWKS_URL has no effect").await;
    for (name, value) in [("AUTH_ISSUER", ""), ("AUTH_AUDIENCE", ""), ("AUTH_JWKS_URL", "http://provider.invalid/keys")]
    {
        assert_stops(&provider.with("AUTH_ENABLED", true), name, value, name).await;
    }
}

#[tokio::test]
async fn a_database_that_is_not_utf8_stops_the_start() {
    let installation = Installation::new(Shape::Postgres).await;
    let mut url = Url::parse(installation.setting("DATABASE_URL")).expect("a URL");
    let name = format!("{}_latin1", &url.path()[1..]);
    installation.sql(&format!("CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")).await;
    url.set_path(&name);
    assert_stops(&installation, "DATABASE_URL", url.as_str(), "must be UTF8").await;
}

#[tokio::test]
async fn the_env_file_fills_in_what_the_environment_leaves_out() {
    let installation = Installation::embedded().without("DATA_DIR").with("MAX_PAGINATION_LIMIT", 20);
    fs::write(installation.folder().join(".env"), "DATA_DIR=books/main\nMAX_PAGINATION_LIMIT=50\nREDIS_URL=\n")
        .expect("a file");
    let bank = Bank::at(&installation).await;
    assert!(installation.folder().join("books/main/partida.db").is_file());
    bank.get("/accounts?limit=20").await.expect(200);
    bank.get("/accounts?limit=21").await.refused(400, "0080");
}

#[tokio::test]
async fn a_value_in_the_env_file_is_whole_or_refused() {
    let installation = Installation::embedded().without("DATA_DIR");
    let migrate_with = async |text: &str| {
        fs::write(installation.folder().join(".env"), text).expect("a file");
        installation.run(&["migrate"]).await
    };
    for value in ["pa$word9", "\"pa$word9\"", "pa${word9}", "#word9", "pa word9", "pa'word9'", "pa\nDATA_DIR=word9"] {
        let outcome = migrate_with(&format!("LOG_LEVEL=info\nDATA_DIR={value}\n")).await;
        let names_the_line = outcome.stderr.contains("line 2 of .env") || outcome.stderr.contains("lines 2 and 3 of");
        assert!(outcome.status.code() == Some(1) && names_the_line && !outcome.stderr.contains("word9"), "{outcome}");
    }
    assert_eq!(fs::read_dir(installation.folder()).expect("a folder").count(), 1, "no database is created");

    for (text, folder) in [
        (r"DATA_DIR='pa$word9 #\'", r"pa$word9 #\"),
        ("\u{feff}LOG_LEVEL=info  # It's the default.\r\nDATA_DIR=after#comment\r\n", "after#comment"),
        ("DATA_DIR=\nNAME=main\nDATA_DIR=books/${NAME}\n", "books/main"),
    ] {
        migrate_with(text).await.success();
        assert!(installation.folder().join(folder).join("partida.db").is_file(), "{text}");
    }
}

#[tokio::test]
async fn the_start_names_the_database_without_its_password() {
    let embedded = Installation::embedded();
    let file = embedded.folder().canonicalize().expect("a folder").join("data/partida.db");
    let postgres = Installation::new(Shape::Postgres).await;
    let mut url = Url::parse(postgres.setting("DATABASE_URL")).expect("a URL");
    let place = format!("`{}` on PostgreSQL at 127.0.0.1:{}", &url.path()[1..], url.port().expect("a port"));
    url.set_password(Some(PASSWORD)).expect("a URL with a host");
    url.query_pairs_mut().append_pair("password", PASSWORD);

    for (installation, place) in [(embedded, file.display().to_string()), (postgres.with("DATABASE_URL", url), place)] {
        let outcome = installation.start().await.terminate().await;
        assert!(outcome.stdout.contains(&format!("The books are in {place}\n")), "{outcome}");
        assert!(!outcome.to_string().contains(PASSWORD), "{outcome}");
    }
}

#[tokio::test]
async fn a_bare_port_means_loopback() {
    let server = Installation::embedded().with("SERVER_ADDRESS", ":0").start().await;
    assert!(server.url().starts_with("http://127.0.0.1:"), "{}", server.url());
}

#[tokio::test]
async fn with_authentication_a_bare_port_means_ipv4_and_ipv6() {
    let server = Installation::embedded().with("AUTH_ENABLED", true).with("SERVER_ADDRESS", ":0").start().await;
    let port = Url::parse(&server.url()).expect("a URL").port().expect("a port");
    for host in ["127.0.0.1", "[::1]"] {
        let address = Address::default();
        address.set(Some(format!("http://{host}:{port}")));
        Client::new(address).get("/health").await.expect(200);
    }
}

/// No span is made, so nothing is sent to these addresses.
#[tokio::test]
async fn settings_with_which_no_trace_could_arrive_stop_the_start() {
    let traced = Installation::embedded().with("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4318");
    for (name, value, reason) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:4317", "the port of gRPC"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "localhost:4318", "TRACES_ENDPOINT must be an http or https URL"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "OTLP_PROTOCOL must be http/protobuf"),
        ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json", "TRACES_PROTOCOL must be http/protobuf"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "must be otlp or none"),
    ] {
        assert_stops(&traced, name, value, reason).await;
    }
}

#[tokio::test]
async fn the_names_of_midaz_reach_the_same_services() {
    let installation = Installation::new(Shape::Async).await;
    let mut bank = Bank::at(&installation).await;
    let names = ["DATABASE_URL", "REDIS_URL", "RABBITMQ_URL"];
    let [postgres, redis, broker] = names.map(|name| Url::parse(installation.setting(name)).expect("a URL"));
    let port = |url: &Url| url.port().expect("a port").to_string();
    let renamed = installation.with_all(names.map(|name| (name, ""))).with_all([
        ("DB_TRANSACTION_HOST", postgres.host_str().expect("a host")),
        ("DB_TRANSACTION_PORT", &port(&postgres)),
        ("DB_TRANSACTION_USER", postgres.username()),
        ("DB_TRANSACTION_PASSWORD", postgres.password().unwrap_or_default()),
        ("DB_TRANSACTION_NAME", &postgres.path()[1..]),
        ("DB_TRANSACTION_SSLMODE", "disable"),
        ("REDIS_HOST", &format!("{}:{}", redis.host_str().expect("a host"), port(&redis))),
        ("REDIS_PASSWORD", redis.password().unwrap_or_default()),
        ("RABBITMQ_URI", "amqp"),
        ("RABBITMQ_HOST", broker.host_str().expect("a host")),
        ("RABBITMQ_PORT_HOST", &port(&broker)),
        ("RABBITMQ_DEFAULT_USER", broker.username()),
        ("RABBITMQ_DEFAULT_PASS", broker.password().unwrap_or_default()),
    ]);

    bank.server.restart_as(&renamed).await;
    assert_eq!(connected(&bank.server).await["checks"]["redis"]["status"], "up");
    bank.pay("wallet", "shop", 1).await.created();
    assert_eq!(bank.funds().await, ["99", "1", "0"]);
}
