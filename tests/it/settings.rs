//! Settings: where they are read from, and what a bad one does.

use std::fs;

use harness::server::{Installation, Shape};
use reqwest::Url;

use crate::bank::Bank;
use crate::broker::connected;

const PASSWORD: &str = "hunter2-do-not-print";

async fn assert_stops(installation: &Installation, name: &str, value: &str, reason: &str) {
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
async fn a_bare_port_means_loopback() {
    let server = Installation::embedded().with("SERVER_ADDRESS", ":0").start().await;
    assert!(server.url().starts_with("http://127.0.0.1:"), "{}", server.url());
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
