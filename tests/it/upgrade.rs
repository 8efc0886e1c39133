//! What release 0.1.0 stored is opened whole, and goes on.
//!
//! `upgrade/record.py` made the files in `upgrade/0.1.0`, and `upgrade/books.py` says what they hold.

mod backlog;
mod carrying_on;
mod fixture;
mod reading;

use harness::client::{Credentials, Feed, until};
use harness::receiver::Receiver;
use harness::server::{Installation, Server, Shape};
use serde_json::json;

use self::fixture::Kept;
use crate::bank::assert_includes;
use crate::export::import;
use crate::lookup::{all, figures, lines};

on_shapes!([Embedded, Postgres]: the_database_of_an_earlier_release_is_opened_whole);

async fn the_database_of_an_earlier_release_is_opened_whole(shape: Shape) {
    let installation = fixture::quiet(Installation::new(shape).await);
    let (dump, kept) = match shape {
        Shape::Embedded => (fixture::read("sqlite.sql"), Kept::read("sqlite.json")),
        _ => (fixture::read("postgres.sql"), Kept::read("postgres.json")),
    };
    installation.restore(&dump).await;
    let mut server = installation.start().await;
    installation.verify().await;

    let ledger = server.client().under(kept.text("ledger"));
    assert_eq!(Feed::filtered(&ledger, "type=transaction.*").read().await.len(), 32, "the old events are kept");
    assert_whole_and_carry_on(&server, &kept).await;
    let mut feed = Feed::of(&ledger);
    feed.cursor = Some(kept.text("cursor").into());
    assert_eq!(lines(&feed.read().await.into(), "type"), carrying_on::EVENTS, "an old cursor keeps its place");

    let api = server.client().under("/v1");
    let indexes = api.get("/settings/metadata-indexes").await.expect(200);
    assert_eq!(lines(&indexes, "entityName metadataKey"), ["transaction order"]);
    let (receiver, webhook) = (Receiver::start().await, format!("/webhooks/{}", kept.text("webhook/id")));
    reading::assert_found_by_metadata(&api, "/webhooks").await;
    api.patch(&webhook, json!({"url": receiver.url()})).await.expect(200);

    let platform = installation.with("MULTI_TENANT_ENABLED", true).with("FORWARDER_ENABLED", true);
    server.restart_as(&platform.with_loopback_webhooks()).await;
    assert_webhook_catches_up(&receiver, &kept).await;
    assert_tenant_is_served(&server, &kept).await;
}

#[tokio::test]
async fn the_export_of_an_earlier_release_is_imported_whole() {
    let installation = fixture::quiet(Installation::embedded());
    let server = installation.start().await;
    import(&installation, &fixture::path("export.jsonl")).await.success();
    installation.verify().await;

    let kept = Kept::read("sqlite.json");
    assert_whole_and_carry_on(&server, &kept).await;
    let events = Feed::of(&server.client().under(kept.text("ledger"))).read().await;
    assert_eq!(lines(&events.into(), "type"), carrying_on::EVENTS, "what happened before the import is no news");
}

/// That its tokens work until then is part of the test of the whole database.
#[tokio::test]
async fn the_secret_of_an_earlier_release_goes_when_its_time_is_up_as_every_key_does() {
    let installation = fixture::quiet(Installation::embedded()).with("MULTI_TENANT_ENABLED", true);
    installation.restore(&fixture::read("sqlite.sql")).await;
    let (server, kept) = (installation.with("AUTH_TOKEN_SECONDS", 1).start().await, Kept::read("sqlite.json"));
    let (credentials, with_old_token) =
        (Credentials::read(kept.value("tenant")), server.client().with_token(kept.text("token")));
    credentials.token(&server).await;

    let count = async |what: &str| installation.sql(&format!("SELECT count{what}")).await;
    until("the secret is erased", async || count("(signing_key) FROM registry").await == "0").await;
    with_old_token.get("/v1/organizations").await.refused(401, "INVALID_TOKEN");
    until("the server's own key is removed", async || count("(*) FROM token_keys").await == "0").await;
    until("a new key's token works", async || {
        credentials.login(&server).await.get("/v1/organizations").await.status == 200
    })
    .await;
}

async fn assert_whole_and_carry_on(server: &Server, kept: &Kept) {
    let ledger = server.client().under(kept.text("ledger"));
    reading::assert_entities(&ledger).await;
    reading::assert_transactions(&ledger, kept).await;
    reading::assert_searches(&ledger, kept).await;
    kept.assert_replayed(server, "requests").await;
    carrying_on::assert_rules_hold(&ledger, kept).await;
    carrying_on::assert_imports_are_known(server, kept).await;
    reading::assert_figures(&ledger).await;

    carrying_on::settle_and_refund(&ledger, kept).await;
    server.installation().verify().await;
}

/// The first message was waiting at the upgrade, and the second was held until its hold was committed after it.
async fn assert_webhook_catches_up(receiver: &Receiver, kept: &Kept) {
    let verifier = standardwebhooks::Webhook::new(kept.text("webhook/secret")).expect("a secret");
    let calls = receiver.called(2).await;
    for call in &calls {
        verifier.verify(&call.body, &call.headers).expect("the call is signed with the old secret");
    }
    assert_includes(&calls[0].json(), &json!({"topic": "order.paid", "payload": "Olá", "metadata": {"try": "1"}}));
    assert_includes(&calls[1].json(), &json!({"topic": "order.shipped", "payload": {"order": 1042}}));
}

async fn assert_tenant_is_served(server: &Server, kept: &Kept) {
    let tenants = server.installation().registry("list").await;
    assert_eq!(lines(&tenants, "id name requestsInFlight"), ["acme Acme 9", "default default -"]);

    let with_old_secret = Credentials::read(kept.value("tenant")).login(server).await;
    let with_old_token = server.client().with_token(kept.text("token"));
    for client in [with_old_secret, with_old_token] {
        assert_eq!(figures(&client.under(kept.text("tenantLedger")), "wallet").await, "50 0 0");
        let organizations = all(&client, "/v1/organizations?metadata.era=old").await;
        assert_eq!(lines(&organizations.into(), "legalName"), ["Acme"]);
    }
}
