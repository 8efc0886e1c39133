//! Managing webhooks, and which targets they may have. Every address here is a receiver of the test's own.

use harness::receiver::{Answer, Receiver};
use harness::server::Shape;
use serde_json::json;

use super::{Hook, calling, each, feed_from_now, pay};
use crate::bank::{Bank, assert_includes, at_once, column, text};

on_shapes!([Embedded, Postgres]: a_webhook_gets_the_events_it_asks_for_while_it_exists);

async fn a_webhook_gets_the_events_it_asks_for_while_it_exists(shape: Shape) {
    let bank = Bank::at(&calling(shape).await).await;
    feed_from_now(&bank).await;
    let hook = Hook::register(&bank, &["transaction.created", "account.*"]).await;
    let (api, path, witness) = (&hook.api, hook.path(), Hook::register(&bank, &["transaction.held"]).await);
    assert!(hook.secret.starts_with("whsec_") && hook.secret != witness.secret);
    bank.hold("wallet", "shop", 1).await.created();
    let (payment, account) = (pay(&bank).await, bank.account("late").await);
    assert_eq!(each(&hook.events(2).await, "/payload/id"), [payment, account]);

    let moved = Receiver::start().await;
    let patch =
        json!({"url": moved.url(), "eventTypes": ["transaction.held"], "description": "Holds", "metadata": {"a": 1}});
    let replies = [api.patch(&path, &patch).await, api.get(&path).await, api.get("/webhooks").await];
    assert!(replies.iter().all(|reply| !reply.text.contains("whsec_")), "the secret is shown once");
    let [patched, read, list] = replies.map(|reply| reply.expect(200));
    assert_includes(&patched, &patch);
    assert_eq!((read, column(&list, "id")), (patched, vec![&*hook.id, &*witness.id]));
    pay(&bank).await;
    let hold = bank.hold("wallet", "shop", 2).await.created();
    assert_eq!(hook.verified(&moved.called(1).await[0])["payload"]["id"], hold);

    api.delete(&path).await.expect(204);
    api.get(&path).await.refused(404, "0007");
    for (amount, count) in [(3, 3), (4, 4)] {
        bank.hold("wallet", "shop", amount).await.created();
        witness.events(count).await;
    }
    assert_eq!((hook.receiver.calls().len(), moved.calls().len()), (2, 1));
    let deliveries = api.get("/deliveries").await.expect(200);
    assert!(column(&deliveries, "webhookId").iter().all(|id| *id == witness.id), "{deliveries}");
}

#[tokio::test]
async fn webhooks_are_checked_and_bounded() {
    let (server, receiver) = (calling(Shape::Embedded).await.start().await, Receiver::start().await);
    let (api, url) = (server.client().under("/v1"), receiver.url());
    for body in [
        json!({}),
        json!({"url": "no address at all"}),
        json!({"url": url.replace("http", "ftp")}),
        json!({"url": url, "eventTypes": ["transaction.creatd"]}),
        json!({"url": url, "secret": "whsec_mine"}),
    ] {
        let reply = api.post("/webhooks", body).await;
        assert!(reply.status == 400 && reply.is_error(), "{reply}");
    }
    let replies = at_once((0..24).map(|_| api.post("/webhooks", json!({"url": url})))).await;
    let (created, refused): (Vec<_>, Vec<_>) = replies.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(created.len(), 20);
    assert!(refused.iter().all(|reply| reply.status < 500 && reply.is_error()), "{refused:?}");
    api.delete(&format!("/webhooks/{}", text(&created[0].body["id"]))).await.expect(204);
    api.post("/webhooks", json!({"url": url})).await.created();
}

#[tokio::test]
async fn a_loopback_target_is_called_only_while_the_operator_allows_it() {
    let allowing = calling(Shape::Embedded).await;
    let mut bank = Bank::at(&allowing).await;
    let (by_address, by_name) = (Hook::register(&bank, &[]).await, Hook::register(&bank, &[]).await);
    let (api, named) = (by_name.api.clone(), by_name.receiver.url().replace("127.0.0.1", "localhost"));
    api.patch(&by_name.path(), json!({"url": named})).await.expect(200);

    bank.server.restart_as(&allowing.without("WEBHOOK_ALLOWED_NETWORKS")).await;
    let payment = pay(&bank).await;
    for (hook, url) in [(&by_address, named.as_str()), (&by_name, by_address.receiver.url())] {
        api.post("/webhooks", json!({"url": url})).await.refused(400, "P007");
        api.patch(&hook.path(), json!({"url": url})).await.refused(400, "P007");
        hook.delivery(&bank, "failing").await;
        assert!(hook.receiver.calls().is_empty());
    }

    bank.server.restart_as(&allowing).await;
    for hook in [by_address, by_name] {
        assert_eq!(each(&hook.events(1).await, "/payload/id"), [&payment]);
    }
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let (bank, elsewhere) = (Bank::at(&calling(Shape::Embedded).await).await, Receiver::start().await);
    let mut hooks = Vec::new();
    for status in [301, 302, 303, 307, 308] {
        let hook = Hook::register(&bank, &[]).await;
        hook.receiver.answer(Answer::Redirect(status, elsewhere.url().into()));
        hooks.push((hook, status));
    }
    pay(&bank).await;
    for (hook, status) in hooks {
        let delivery = hook.delivery(&bank, "failing").await;
        assert!(text(&delivery["lastError"]).contains(&status.to_string()), "{delivery}");
    }
    assert!(elsewhere.calls().is_empty());
}

#[tokio::test]
async fn an_installation_that_demands_tls_calls_no_webhook_without_it() {
    let lax = calling(Shape::Embedded).await;
    let mut bank = Bank::at(&lax).await;
    let hook = Hook::register(&bank, &[]).await;
    bank.server.restart_as(&lax.with("DEPLOYMENT_MODE", "saas")).await;
    hook.api.post("/webhooks", json!({"url": hook.receiver.url()})).await.refused(400, "P007");
    pay(&bank).await;
    assert!(text(&hook.delivery(&bank, "failing").await["lastError"]).contains("https"));
    assert!(hook.receiver.calls().is_empty());
    hook.api.post("/webhooks", json!({"url": hook.receiver.url().replace("http", "https")})).await.created();
}
