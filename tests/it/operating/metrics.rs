//! Metrics are for the operator alone, stay few, and tell the truth.

use std::net::TcpListener;

use harness::client::{Address, Book, Client, Credentials, until};
use harness::proxy::Proxy;
use harness::server::{Installation, Server, Shape};
use harness::tap::Tap;
use reqwest::Method;

use super::broker_is_up;
use super::scrape::{Scrape, reaches, rises};
use crate::bank::{Bank, at_once, tally};

const ALERTS: &str = include_str!("../../../helm/partida/files/alerts.yaml");
const DASHBOARD: &str = include_str!("../../../helm/partida/files/dashboard.json");

/// A server for many tenants, and a client of its port for metrics.
async fn start_with_metrics_port() -> (Server, Client) {
    let free = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).expect("a free port");
    let address = Address::default();
    address.set(Some(format!("http://{free}")));
    let installation = Installation::embedded().with("MULTI_TENANT_ENABLED", true).with("METRICS_ADDRESS", free);
    (installation.start().await, Client::new(address))
}

#[tokio::test]
async fn metrics_are_kept_from_tenants() {
    let (server, own_port) = start_with_metrics_port().await;
    let tenant = Credentials::of_new_tenant(server.installation(), "acme").await.login(&server).await;
    let admin = Credentials::of_new_client(server.installation(), "--admin").await.login(&server).await;

    server.client().get("/metrics").await.refused(401, "MISSING_TOKEN");
    tenant.get("/metrics").await.refused(403, "P003");
    for operator in [&admin, &own_port] {
        rises(operator, r#"partida_http_requests_total status="403""#).await;
    }
    assert_eq!([own_port.get("/health").await.status, own_port.get("/v1/organizations").await.status], [200, 404]);
}

#[tokio::test]
async fn no_caller_can_add_a_series() {
    let (server, own_port) = start_with_metrics_port().await;
    let series_after_a_visit_by = async |name: &str| {
        let client = Credentials::of_new_tenant(server.installation(), name).await.login(&server).await;
        let book = Book::open_as(&client).await;
        book.account(name).await;
        book.fund(name, 1).key(name).await.created();
        book.balances(name).await.expect(200);
        book.get(&format!("/{name}?{name}=1")).await.refused(404, "P404");
        book.request(Method::from_bytes(name.as_bytes()).expect("a method"), "/accounts").await.refused(405, "P405");
        Vec::from_iter(Scrape::of(&own_port).await.0.into_keys())
    };
    // The first scrape may count itself.
    Scrape::of(&own_port).await;
    assert_eq!(series_after_a_visit_by("first").await, series_after_a_visit_by("second").await);
}

#[tokio::test]
async fn what_the_alerts_and_the_dashboard_name_is_served() {
    let bank = Bank::open(Shape::Embedded).await;
    let scrape = Scrape::of(&bank.server.client()).await;
    for file in [ALERTS, DASHBOARD] {
        let words = file.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
        let names = Vec::from_iter(words.filter(|word| word.starts_with("partida_")));
        assert!(names.len() > 10, "{names:?}");
        names.into_iter().for_each(|name| assert!(scrape.sum(name) >= 0.0, "{name}"));
    }
    let contract = bank.server.client().get("/openapi.json").await.text;
    let (operations, _) =
        ALERTS.split_once("operation=~\"").and_then(|(_, rest)| rest.split_once('"')).expect("a list");
    operations.split('|').for_each(|name| assert!(contract.contains(&format!("\"{name}\"")), "{name}"));
}

#[tokio::test]
async fn metrics_follow_the_load() {
    let bank = Bank::open(Shape::Async).await;
    let client = bank.server.client();
    let replies = at_once((0..60).map(|key| bank.pay("wallet", "shop", 2).key(key))).await;
    assert_eq!(tally(&replies), ["50 x 201", "10 x 422 0018"]);
    bank.audit(51).await;

    for (selector, value) in [
        (r#"partida_http_requests_total operation="createTransaction" status="201""#, 51.0),
        (r#"partida_http_requests_total operation="createTransaction" status="422""#, 10.0),
        (r#"partida_http_request_duration_seconds_count operation="createTransaction""#, 61.0),
        ("partida_batch_postings_sum", 51.0),
        ("partida_outbox_age_seconds", 0.0),
        ("partida_recoveries_total", 0.0),
    ] {
        reaches(&client, selector, value).await;
    }
    rises(&client, "partida_recording_lag_seconds_sum").await;
    rises(&client, "partida_events_unrouted_total").await;
    Tap::on(bank.installation()).await;
    bank.fund("wallet", 1).await.created();
    rises(&client, r#"partida_events_delivered_total destination="rabbitmq""#).await;
}

/// Keeps everyone from writing to a table while `meanwhile` runs.
async fn with_locked(table: &str, installation: &Installation, meanwhile: impl Future<Output = ()>) {
    let lock = format!(
        "DO $$ BEGIN LOCK {table} IN EXCLUSIVE MODE;
        WHILE NOT EXISTS (SELECT FROM pg_class WHERE relname = 'done') LOOP PERFORM pg_sleep(0.05); END LOOP; END $$"
    );
    let holders = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    tokio::join!(installation.sql(&lock), async {
        until("the table is locked", async || installation.sql(holders).await == "1").await;
        meanwhile.await;
        installation.sql("CREATE TABLE done ()").await;
    });
}

#[tokio::test]
async fn metrics_show_stalled_recording_and_its_end() {
    let one_at_a_time = [("RABBITMQ_NUMBERS_OF_WORKERS", 1), ("RABBITMQ_NUMBERS_OF_PREFETCH", 1)];
    let bank = Bank::at(&Installation::new(Shape::Async).await.with_all(one_at_a_time)).await;
    let client = bank.server.client();
    broker_is_up(&bank.server).await;
    // The first posting through the queue has to write that down.
    bank.pay("wallet", "fees", 1).await.created();
    bank.audit(2).await;
    with_locked("entries", bank.installation(), async {
        for key in 0..5 {
            bank.pay("wallet", "shop", 1).key(key).await.created();
        }
        rises(&client, "partida_unrecorded_entries").await;
        rises(&client, "partida_queue_backlog_messages").await;
    })
    .await;
    reaches(&client, "partida_unrecorded_entries", 0.0).await;
    reaches(&client, "partida_queue_backlog_messages", 0.0).await;
}

#[tokio::test]
async fn metrics_show_stalled_balance_sync_and_its_end() {
    let bank = Bank::open(Shape::Redis).await;
    let client = bank.server.client();
    let lag = async || Scrape::of(&client).await.sum("partida_balance_sync_lag_seconds");
    with_locked("balances", bank.installation(), async {
        bank.pay("wallet", "shop", 1).await.created();
        until("the lag grows", async || lag().await > 2.0).await;
    })
    .await;
    until("the lag shrinks", async || lag().await < 2.0).await;
}

#[tokio::test]
async fn metrics_show_a_broker_outage_and_its_end() {
    let installation = Installation::new(Shape::Async).await;
    let broker = Proxy::to(installation.setting("RABBITMQ_URL")).await;
    let bank = Bank::at(&installation.with_all([
        ("RABBITMQ_URL", broker.url()),
        ("RABBITMQ_CIRCUIT_BREAKER_CONSECUTIVE_FAILURES", "1"),
        ("RABBITMQ_CIRCUIT_BREAKER_HEALTH_CHECK_INTERVAL", "1"),
    ]))
    .await;
    let client = bank.server.client();
    let outbox_age = r#"partida_outbox_age_seconds destination="rabbitmq""#;

    broker.cut();
    bank.pay("wallet", "shop", 1).await.created();
    reaches(&client, "partida_breaker_state", 2.0).await;
    for selector in ["partida_fallbacks_total", r#"partida_delivery_failures_total destination="rabbitmq""#, outbox_age]
    {
        rises(&client, selector).await;
    }

    broker.mend();
    reaches(&client, "partida_breaker_state", 0.0).await;
    reaches(&client, outbox_age, 0.0).await;
}

#[tokio::test]
async fn metrics_show_a_recovery() {
    let bank = Bank::open(Shape::Redis).await;
    bank.installation().redis(&["DEL", &bank.installation().redis_key(&bank.ledger, "state").await]).await;
    reaches(&bank.server.client(), "partida_recoveries_total", 1.0).await;
    assert_eq!(bank.available("wallet").await, "100");
}
