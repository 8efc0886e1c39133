//! Every type of event, with the same content and order in the feed, on RabbitMQ and at a webhook.

use harness::client::{Book, Feed, Request, transfer};
use harness::server::Shape;
use harness::tap::Tap;
use serde_json::{Value, json};

use super::exchanges::{assert_routed, body};
use super::{Hook, announcing, calling, each, feed_from_now, pay};
use crate::bank::{Bank, assert_includes, text, with};

on_shapes!(all: every_change_is_announced_alike_everywhere);

async fn every_change_is_announced_alike_everywhere(shape: Shape) {
    let installation = calling(shape).await.with_broker();
    let tap = Tap::on(&installation).await;
    let server = installation.start().await;
    let hook = Hook::register(&server.client(), &[]).await;
    let book = Book::open(&server).await;
    let (mut tenant, mut ledger) = (Story::of(Feed::of(&hook.api)), Story::of(Feed::of(&book)));
    tenant.expect(&["organization.created", "ledger.created"]).await;
    ledger.expect(&["asset.created", "account.created", "balance.created"]).await;
    entities(&mut ledger, &book).await;
    postings(&mut ledger, &book).await;
    organizations(&mut tenant, &book).await;

    let count = tenant.events.len() + ledger.events.len();
    let (called, published) = tokio::join!(hook.events(count), tap.take_until(|all| all.len() >= count));
    published.iter().for_each(|delivery| assert_routed(&installation, delivery));
    for delivered in [called, published.iter().map(body).collect()] {
        let is_of_ledger = |event: &Value| ledger.events.iter().any(|own| own["id"] == event["id"]);
        let (of_ledger, of_tenant): (Vec<_>, Vec<_>) = delivered.into_iter().partition(is_of_ledger);
        assert_eq!((&of_ledger, &of_tenant), (&ledger.events, &tenant.events));
    }
    for event in &ledger.events {
        assert_includes(event, &json!({"organizationId": book.organization, "ledgerId": book.ledger}));
    }
    assert_eq!(Feed::of(&book).read().await, ledger.events, "an event stays as it was, whatever is patched later");
}

/// A stream, followed one request at a time.
struct Story {
    feed: Feed,
    events: Vec<Value>,
}

impl Story {
    fn of(feed: Feed) -> Self {
        Self { feed, events: Vec::new() }
    }

    async fn expect(&mut self, types: &[&str]) -> Vec<Value> {
        let events = self.feed.next(types.len()).await;
        assert_eq!(each(&events, "/type"), types);
        self.events.extend(events.clone());
        events
    }

    /// Asserts that a request makes these events, and returns the payload of the one that has what was answered.
    async fn step(&mut self, request: Request, types: &[&str]) -> Value {
        let mut reply = request.await;
        assert!(reply.status < 300, "{reply}");
        let events = self.expect(types).await;
        if reply.body["status"]["code"] == "CREATED" {
            reply.body["status"] = json!({"code": "APPROVED", "description": "APPROVED"});
        }
        let answered = events.iter().find(|event| reply.status == 204 || event["payload"] == reply.body);
        answered.unwrap_or_else(|| panic!("{reply}\nwas announced as {}", json!(events)))["payload"].clone()
    }

    /// Creates, patches and deletes an entity.
    async fn life(&mut self, book: &Book, entity: &str, path: &str, body: Value, patch: Value) {
        let [created, updated, deleted] = ["created", "updated", "deleted"].map(|verb| format!("{entity}.{verb}"));
        let id = self.step(book.post(path, body), &[&created]).await["id"].take();
        let path = format!("{path}/{}", text(&id));
        self.step(book.patch(&path, patch), &[&updated]).await;
        assert_eq!(self.step(book.delete(&path), &[&deleted]).await["id"], id);
    }
}

async fn entities(story: &mut Story, book: &Book) {
    let (named, renamed, retitled) = (json!({"name": "One"}), json!({"name": "Two"}), json!({"title": "Two"}));
    let route = json!({"title": "One", "operationType": "bidirectional"});
    let linked = story.step(book.post("/operation-routes", &route), &["operation_route.created"]).await;
    for (entity, path, body, patch) in [
        ("portfolio", "/portfolios", named.clone(), &renamed),
        ("segment", "/segments", named.clone(), &renamed),
        ("account_type", "/account-types", with(&named, json!({"keyValue": "one"})), &renamed),
        ("operation_route", "/operation-routes", route, &retitled),
        (
            "transaction_route",
            "/transaction-routes",
            json!({"title": "One", "operationRoutes": [linked["id"]]}),
            &retitled,
        ),
    ] {
        story.life(book, entity, path, body, patch.clone()).await;
    }

    let euro = book.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR"}));
    let asset =
        format!("/assets/{}", id(&story.step(euro, &["asset.created", "account.created", "balance.created"]).await));
    for (rate, event) in [(2, "asset_rate.created"), (3, "asset_rate.updated")] {
        story.step(book.put("/asset-rates", json!({"from": "USD", "to": "EUR", "rate": rate})), &[event]).await;
    }
    let opening = book.post("/accounts", json!({"assetCode": "EUR", "type": "deposit"}));
    let account = format!("/accounts/{}", id(&story.step(opening, &["account.created", "balance.created"]).await));
    let savings = book.post(&format!("{account}/balances"), json!({"key": "savings"}));
    let balance = format!("/balances/{}", id(&story.step(savings, &["balance.created"]).await));
    for (request, types) in [
        (book.patch(&balance, json!({"allowSending": false})), &["balance.updated"][..]),
        (book.delete(&balance), &["balance.deleted"]),
        (book.patch(&account, json!({"blocked": true})), &["account.updated"]),
        (book.delete(&account), &["balance.deleted", "account.deleted"]),
        (book.patch(&asset, &renamed), &["asset.updated"]),
        (book.delete(&asset), &["balance.deleted", "account.deleted", "asset.deleted"]),
        (book.post("/periods", json!({"closedThrough": "2020-12-31"})), &["period.created"]),
    ] {
        story.step(request, types).await;
    }
}

async fn postings(story: &mut Story, book: &Book) {
    for alias in ["wallet", "shop"] {
        book.account(alias).await;
        story.expect(&["account.created", "balance.created"]).await;
    }
    let funding = story.step(book.fund("wallet", 10), &["transaction.created"]).await;
    for (amount, action, event) in [(1, "commit", "transaction.committed"), (2, "cancel", "transaction.cancelled")] {
        let hold = story.step(book.hold("wallet", "shop", amount), &["transaction.held"]).await;
        story.step(book.act(id(&hold), action), &[event]).await;
    }
    let payment = story.step(book.pay("wallet", "shop", 3), &["transaction.created"]).await;
    let (path, words) = (format!("/transactions/{}", id(&funding)), json!({"description": "Later words"}));
    let operation = format!("{path}/operations/{}", id(&funding["operations"][0]));
    let overdraft = book.patch(&book.balance_path("wallet").await, json!({"settings": {"allowOverdraft": true}}));
    for (request, types) in [
        (book.act(id(&payment), "revert"), &["transaction.reverted"][..]),
        (book.post("/transactions/annotation", transfer("wallet", "shop", 4)), &["transaction.noted"]),
        (book.patch(&path, &words), &["transaction.updated"]),
        (book.patch(&operation, &words), &["operation.updated"]),
        (overdraft, &["balance.created", "balance.updated"]),
    ] {
        story.step(request, types).await;
    }

    for (request, step, amount, debt) in [
        (book.pay("wallet", "shop", 14), "drawn", "5", "5"),
        (book.fund("wallet", 2), "repaid", "2", "3"),
        (book.fund("wallet", 50), "cleared", "3", "0"),
    ] {
        let posted = story.step(request, &["transaction.created", &format!("balance.overdraft.{step}")]).await;
        let wallet = book.get("/accounts/alias/wallet").await.expect(200);
        let payload = json!({"accountId": wallet["id"], "transactionId": posted["id"], "amount": amount, "overdraftBalance": debt});
        assert_includes(story.events.last().expect("an event"), &json!({"payload": payload}));
    }
}

async fn organizations(story: &mut Story, book: &Book) {
    let (api, indexes) = (book.under("/v1"), "/settings/metadata-indexes/entities/account");
    let opening = api.post("/organizations", json!({"legalName": "Brief", "legalDocument": "2"}));
    let organization = format!("/organizations/{}", id(&story.step(opening, &["organization.created"]).await));
    let opening = api.post(&format!("{organization}/ledgers"), json!({"name": "Brief"}));
    let ledger = format!("{organization}/ledgers/{}", id(&story.step(opening, &["ledger.created"]).await));
    for (request, event) in [
        (api.patch(&ledger, json!({"name": "Briefer"})), "ledger.updated"),
        (api.delete(&ledger), "ledger.deleted"),
        (api.patch(&organization, json!({"legalName": "Briefer"})), "organization.updated"),
        (api.delete(&organization), "organization.deleted"),
        (api.post(indexes, json!({"metadataKey": "tier"})), "metadata_index.created"),
        (api.delete(&format!("{indexes}/key/tier")), "metadata_index.deleted"),
    ] {
        story.step(request, &[event]).await;
    }
}

on_shapes!([Embedded, Async]: what_changes_nothing_announces_nothing);

async fn what_changes_nothing_announces_nothing(shape: Shape) {
    let bank = Bank::open(shape).await;
    let mut feed = feed_from_now(&bank).await;
    let [payment, excess] = [1, 1000].map(|amount| announcing(amount, json!([{"topic": "paid", "payload": amount}])));
    let first = bank.send(&payment).key("once").await.created();
    let batch = |body| bank.post("/transactions/batch", body);
    for (request, status) in [
        (bank.send(&payment).key("once"), 201),
        (bank.send(&excess), 422),
        (bank.send(with(&payment, json!({"dryRun": true}))), 200),
        (bank.post(&format!("/transactions/{first}/revert"), json!({"dryRun": true})), 200),
        (bank.act(&first, "commit"), 422),
        (batch(json!({"atomic": true, "transactions": [payment, excess]})), 422),
        (batch(json!({"atomic": false, "transactions": [payment], "dryRun": true})), 200),
        (bank.post("/accounts", json!({"assetCode": "USD", "type": "deposit", "alias": "wallet"})), 409),
        (bank.delete(&bank.balance_path("wallet").await), 400),
    ] {
        request.await.expect(status);
    }
    let last = pay(&bank).await;

    let events = feed.next(3).await;
    assert_eq!(each(&events, "/type"), ["transaction.created", "message", "transaction.created"]);
    assert_eq!([id(&events[0]["payload"]), id(&events[2]["payload"])], [first, last]);
}

fn id(entity: &Value) -> &str {
    text(&entity["id"])
}
