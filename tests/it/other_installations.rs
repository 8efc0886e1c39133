//! Other installations, copies of this one and Midaz, on the same Redis and broker.

use anyhow::Result;
use harness::client::{eventually, until};
use harness::receiver::Receiver;
use harness::server::{Installation, Shape};
use harness::services::{Kind, Service};
use serde_json::json;

use crate::bank::Bank;
use crate::broker::{Broker, connected};
use crate::export::export;

const QUEUE: &str = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_QUEUE";
const KEY: &str = "RABBITMQ_TRANSACTION_BALANCE_OPERATION_KEY";
const UNDECIDED: &str = "waiting for an operator";

#[tokio::test]
async fn a_dump_on_the_same_services_waits_and_then_keeps_books_of_its_own() {
    let production = Bank::at(&Installation::new(Shape::Async).await.with_loopback_webhooks()).await;
    let receiver = Receiver::start().await;
    production.server.client().post("/v1/webhooks", json!({"url": receiver.url()})).await.created();
    production.audit(1).await;
    let staging = production.installation().copy().await;
    let refusal = staging.run(&["verify"]).await;
    assert!(!refusal.status.success() && refusal.stderr.contains("partida copy separate"), "{refusal}");
    drop(staging.without("REDIS_URL").start_waiting("a queue on the same broker").await);

    let mut server = staging.start_waiting(UNDECIDED).await;
    staging.run(&["copy", "separate"]).await.success();
    server.listening().await.expect("the copy starts");
    connected(&server).await;
    assert!(server.client().get("/v1/webhooks").await.expect(200)["items"][0]["disabledAt"].is_string());
    let copy = production.on(&server);
    copy.pay("wallet", "shop", 70).await.created();
    production.pay("wallet", "fees", 80).await.created();

    assert_eq!(production.funds().await, ["20", "0", "80"]);
    assert_eq!(copy.available("wallet").await, "30");
    production.audit(2).await;
    crate::bank::recorded(&copy, 2).await;
    staging.verify().await;
    for installation in [&staging, production.installation()] {
        assert_eq!(installation.run(&["quarantine", "list"]).await.success(), "");
        assert!(!installation.run(&["copy", "separate"]).await.status.success(), "nothing is left to decide");
    }
}

#[tokio::test]
async fn a_dump_that_shares_no_service_just_starts() {
    let (production, redis) = tokio::join!(Bank::open(Shape::Redis), Service::start(Kind::Redis, &[]));
    let server = production.installation().copy().await.with("REDIS_URL", redis.url()).start().await;
    production.on(&server).pay("wallet", "shop", 70).await.created();
    assert_eq!(production.available("wallet").await, "100");
}

#[tokio::test]
async fn a_dump_that_takes_the_originals_place_learns_of_its_loss_and_stops_the_original() {
    let mut original = Bank::open(Shape::Redis).await;
    let restored = original.installation().copy().await;
    original.pay("wallet", "shop", 10).await.created();
    original.available("wallet").await;

    restored.run(&["copy", "resume"]).await.success();
    let server = restored.start().await;
    let book = original.on(&server);
    let answer = async || Some(book.balances("wallet").await).filter(|reply| reply.code() != "P503");
    eventually("the ledger answers", answer).await.refused(503, "P001");
    until("the original stops", async || !original.server.is_running()).await;
    drop(original.installation().start_waiting("has taken its place").await);
}

#[tokio::test]
async fn an_imported_ledger_on_the_same_redis_leaves_the_original_alone() {
    let original = Bank::open(Shape::Redis).await;
    let file = export(original.installation(), &original).await.display().to_string();
    let other = original.installation().neighbour().await.with_redis();
    other.run(&["import", "ledger", &file]).await.success();
    let server = other.start().await;
    for amount in [1, 2, 3] {
        original.on(&server).pay("wallet", "shop", amount).await.created();
    }
    original.pay("wallet", "fees", 80).await.created();
    assert_eq!(original.funds().await, ["20", "0", "80"]);
    assert_eq!(original.on(&server).available("wallet").await, "94");
}

#[tokio::test]
async fn with_default_names_each_installation_has_a_queue_of_its_own_and_midazs_is_left_alone() -> Result<()> {
    let first = Installation::new(Shape::Async).await.without(QUEUE).without(KEY);
    let second = first.neighbour().await.with_redis().with_queue().without(QUEUE).without(KEY);
    let names = [(QUEUE, "queue"), (KEY, "key")];
    let names = names.map(|(setting, last)| (setting, format!("transaction.transaction_balance_operation.{last}")));
    let midaz = Broker::of(&first.with_all(names)).await?;
    midaz.declare("quorum", &[]).await?;
    midaz.publish(b"a transaction of Midaz's").await?;

    let banks = [Bank::at(&first).await, Bank::at(&second).await];
    for bank in &banks {
        connected(&bank.server).await;
        bank.pay("wallet", "shop", 10).await.created();
        bank.audit(2).await;
    }
    assert_eq!(midaz.state().await.consumer_count(), 0);
    assert_eq!(midaz.leftovers().await?, [b"a transaction of Midaz's"]);
    assert!(midaz.published().await?.is_empty());
    for installation in [first, second] {
        assert_eq!(installation.run(&["quarantine", "list"]).await.success(), "");
    }
    Ok(())
}

#[tokio::test]
async fn a_replica_with_another_redis_does_not_start() {
    let (bank, redis) = tokio::join!(Bank::open(Shape::Redis), Service::start(Kind::Redis, &[]));
    let refusal = bank.installation().with("REDIS_URL", redis.url()).try_start().await.err().expect("a refusal");
    assert!(refusal.stderr.contains("use another Redis"), "{refusal}");
    bank.pay("wallet", "shop", 10).await.created();
}
