//! A caller's trace goes on through Partida.

use harness::client::{eventually, until};
use harness::receiver::{self, Answer};
use harness::server::{Installation, Shape};

use super::broker_is_up;
use super::otlp::Receiver;
use crate::bank::Bank;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CALLER: &str = "00f067aa0ba902b7";

fn traced(installation: &Installation, receiver: &Receiver) -> Installation {
    installation.with("OTEL_EXPORTER_OTLP_ENDPOINT", &receiver.url).with("OTEL_BSP_SCHEDULE_DELAY", 50)
}

#[tokio::test]
async fn a_trace_follows_a_posting_through_the_queue_to_another_replica() {
    let installation = Installation::new(Shape::Async).await;
    let (of_consumer, of_publisher) = (Receiver::start().await, Receiver::start().await);
    // The first replica to consume stays the queue's one active consumer.
    let bank = Bank::at(&traced(&installation, &of_consumer)).await;
    broker_is_up(&bank.server).await;
    bank.pay("wallet", "fees", 1).await.created();
    bank.audit(2).await;
    let publisher = traced(&installation, &of_publisher).start().await;
    broker_is_up(&publisher).await;

    bank.on(&publisher)
        .pay("wallet", "shop", 1)
        .header("traceparent", format!("00-{TRACE}-{CALLER}-01"))
        .await
        .created();

    let mut parent = CALLER.to_owned();
    for (receiver, name) in [
        (&of_publisher, "createTransaction"),
        (&of_publisher, "make durable"),
        (&of_publisher, "publish"),
        (&of_consumer, "record"),
    ] {
        let span = eventually(&format!("the span `{name}` arrives"), async || receiver.find(TRACE, name)).await;
        assert_eq!((&*span.service, &span.parent), ("partida", &parent), "{span:?}");
        parent = span.id;
    }
}

#[tokio::test]
async fn a_stopping_server_sends_its_last_spans() {
    let receiver = Receiver::start().await;
    let installation = traced(&Installation::embedded(), &receiver).with("OTEL_BSP_SCHEDULE_DELAY", 600_000);
    let mut bank = Bank::at(&installation).await;
    bank.pay("wallet", "shop", 1).header("traceparent", format!("00-{TRACE}-{CALLER}-01")).await.created();
    bank.server.terminate().await.success();
    assert!(receiver.find(TRACE, "createTransaction").is_some());
}

#[tokio::test]
async fn a_collector_that_refuses_is_logged_and_the_sdk_can_be_disabled() {
    let collector = receiver::Receiver::start().await;
    collector.answer(Answer::Status(401));
    let installation = Installation::embedded().with("OTEL_BSP_SCHEDULE_DELAY", 50);
    let installation = installation.with("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}hunter2", collector.url()));
    let mut server = installation.with("OTEL_SDK_DISABLED", true).start().await;
    server.client().get("/v1/organizations").await.expect(200);
    server.terminate().await.success();
    assert!(collector.calls().is_empty());

    server.restart_as(&installation).await;
    server.client().get("/v1/organizations").await.expect(200);
    let is_refusal = |line: &str| line.contains("ExportError") && line.contains("401");
    until("the refusal is logged", async || server.log().lines().any(is_refusal)).await;
    assert!(!server.log().contains("hunter2"), "{}", server.log());
}

#[tokio::test]
async fn the_endpoint_for_traces_alone_is_enough() {
    let receiver = Receiver::start().await;
    let endpoint = format!("{}/v1/traces", receiver.url);
    let mut server = Installation::embedded().with("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint).start().await;
    server.client().get("/v1/organizations").header("traceparent", format!("00-{TRACE}-{CALLER}-01")).await.expect(200);
    server.terminate().await.success();
    assert!(receiver.find(TRACE, "listOrganizations").is_some());
}
