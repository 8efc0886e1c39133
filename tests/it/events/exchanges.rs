//! Where on RabbitMQ an event goes, and in what form.

use futures_util::future::join_all;
use harness::client::{Credentials, until};
use harness::server::{EVENT_EXCHANGES, Installation};
use harness::tap::{Tap, header, message_id};
use lapin::message::Delivery;
use lapin::options::ExchangeDeclareOptions;
use lapin::{Connection, ExchangeKind};
use serde_json::{Value, json};

use super::announcing;
use crate::bank::{Bank, assert_includes, text};

#[tokio::test]
async fn the_exchanges_have_midazs_names_and_are_there_from_the_start() {
    let installation = Installation::embedded().with_broker();
    let _server = EVENT_EXCHANGES.iter().fold(installation.clone(), |it, name| it.without(name)).start().await;
    for name in
        ["transaction.transaction_events", "transaction.overdraft_events", "partida.entity_events", "partida.messages"]
    {
        until(&format!("{name} is declared"), async || exists(&installation, &format!("{name}.exchange")).await).await;
    }
}

#[tokio::test]
async fn a_new_tenants_exchanges_are_there_before_its_first_event() {
    let installation = Installation::embedded().with_broker().with("MULTI_TENANT_ENABLED", true);
    let has_all = async |tenant: &str| {
        let names = EVENT_EXCHANGES.map(|setting| format!("{}.{tenant}", installation.setting(setting)));
        join_all(names.iter().map(|name| exists(&installation, name))).await == [true; 4]
    };
    installation.registry("create first --id first").await;
    assert!(has_all("first").await, "the command declares them");

    installation.without("RABBITMQ_URL").registry("create second --id second").await;
    let server = installation.with("FORWARDER_ENABLED", false).start().await;
    until("a server declares what is missing", async || has_all("second").await).await;

    let admin = Credentials::of_new_client(&installation, "--admin").await.login(&server).await;
    admin.post("/v1/admin/tenants", json!({"name": "third", "id": "third"})).await.expect(201);
    assert!(has_all("third").await, "the admin API declares them");
}

async fn exists(installation: &Installation, exchange: &str) -> bool {
    let broker = Connection::connect(installation.setting("RABBITMQ_URL"), Default::default()).await.expect("a broker");
    let channel = broker.create_channel().await.expect("a channel");
    let passive = ExchangeDeclareOptions { passive: true, ..Default::default() };
    channel.exchange_declare(exchange.into(), ExchangeKind::Topic, passive, Default::default()).await.is_ok()
}

#[tokio::test]
async fn each_kind_of_event_can_be_kept_from_rabbitmq() {
    let kinds = [("TRANSACTION", "midaz.transaction."), ("OVERDRAFT", "midaz.balance."), ("ENTITY", "partida.")];
    for (disabled, _) in kinds {
        let installation = Installation::embedded().with_broker();
        let tap = Tap::on(&installation).await;
        let bank = Bank::at(&installation.with(&format!("RABBITMQ_{disabled}_EVENTS_ENABLED"), false)).await;
        bank.patch(&bank.balance_path("wallet").await, json!({"settings": {"allowOverdraft": true}})).await.expect(200);
        bank.pay("wallet", "shop", 101).await.created();
        bank.send(announcing(1, json!([{"topic": "last", "payload": 1}]))).await.created();

        let published = tap.take_until(|all| all.iter().any(|it| it.routing_key.as_str() == "last")).await;
        for (kind, keys) in kinds {
            let is_published = published.iter().any(|it| it.routing_key.as_str().starts_with(keys));
            assert_eq!(is_published, kind != disabled, "{kind} events, without {disabled} events");
        }
    }
}

pub fn body(delivery: &Delivery) -> Value {
    serde_json::from_slice(&delivery.data).expect("the body is JSON")
}

/// Asserts the exchange, the key, the properties and the envelope that a consumer of Midaz or Watermill expects.
pub fn assert_routed(installation: &Installation, delivery: &Delivery) {
    let (event, [transactions, overdrafts, entities, _]) = (body(delivery), EVENT_EXCHANGES);
    let (entity, verb) = text(&event["type"]).split_once('.').expect("a type has parts");
    let (exchange, source, action) = match entity {
        "transaction" if verb != "updated" => (transactions, "midaz", text(&event["payload"]["status"]["code"])),
        "balance" if verb.starts_with("overdraft.") => (overdrafts, "midaz", verb),
        _ => (entities, "partida", verb),
    };
    assert_eq!(delivery.exchange.as_str(), installation.setting(exchange), "{event}");
    assert_eq!(delivery.routing_key.as_str(), format!("{source}.{entity}.{action}"));
    assert_includes(&event, &json!({"source": "midaz", "eventType": entity, "action": action}));
    assert!(event["version"].is_string() && text(&event["timestamp"]).parse::<chrono::DateTime<chrono::Utc>>().is_ok());

    assert_eq!([message_id(delivery), header(delivery, "_watermill_message_uuid")], [text(&event["id"]); 2]);
    assert_eq!(header(delivery, "X-Tenant-ID"), "default");
    assert_eq!(delivery.properties.delivery_mode(), &Some(2));
    assert_eq!(delivery.properties.content_type(), &Some("application/json".into()));
}
