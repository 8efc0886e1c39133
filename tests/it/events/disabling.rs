//! When a webhook is no longer called, and how it comes back.

use harness::client::{Book, Credentials, until};
use harness::receiver::Answer;
use harness::server::Shape;
use serde_json::json;

use super::{Hook, calling, each, feed_from_now, pay};
use crate::bank::{Bank, assert_includes, text};

#[tokio::test]
async fn a_webhook_that_is_gone_is_disabled_and_keeps_its_place() {
    let bank = Bank::at(&calling(Shape::Postgres).await).await;
    let (hook, witness) = (Hook::register(&bank, &[]).await, Hook::register(&bank, &[]).await);
    hook.receiver.answer(Answer::Status(410));
    let first = pay(&bank).await;
    assert!(hook.disabled().await.contains("410"));
    let second = pay(&bank).await;
    witness.events(2).await;
    hook.delivery(&bank, "disabled").await;
    hook.api.post(&format!("{}/replay", hook.path()), json!({})).await.refused(400, "P400");
    assert_eq!(hook.receiver.calls().len(), 1);

    hook.receiver.answer(Answer::Status(204));
    let enabled = hook.api.patch(&hook.path(), json!({"disabled": false})).await.expect(200);
    assert_includes(&enabled, &json!({"disabledAt": null, "disabledReason": null}));
    assert_eq!(each(&hook.events(2).await, "/payload/id"), [first, second]);
}

#[tokio::test]
async fn a_dead_webhook_does_not_hold_events_for_ever() {
    let settings = [("EVENT_RETENTION_SECONDS", 1), ("WEBHOOK_DISABLE_AFTER_SECONDS", 1)];
    let installation = calling(Shape::Embedded).await;
    let mut bank = Bank::at(&installation).await;
    let (hook, feed) = (Hook::register(&bank, &[]).await, feed_from_now(&bank).await);
    hook.receiver.answer(Answer::Status(500));
    pay(&bank).await;
    bank.server.restart_as(&installation.with_all(settings)).await;
    until("its event is removed", async || feed.request().await.status == 410).await;
    let reason = hook.disabled().await;
    assert!(reason.contains("failed since") && reason.contains("500"), "{reason}");
    assert!(bank.server.log().lines().any(|line| line.contains("is disabled") && line.contains(&hook.id)));
}

#[tokio::test]
async fn a_webhook_follows_the_client_that_chose_its_url() {
    let installation = calling(Shape::Embedded).await.with("MULTI_TENANT_ENABLED", true);
    let server = installation.start().await;
    let staying = Credentials::of_new_tenant(&installation, "acme").await;
    let leaving = Credentials::of_new_client(&installation, "acme").await;
    let admin = Credentials::of_new_client(&installation, "--admin").await.login(&server).await;
    let admin = admin.under(&format!("/v1/admin/tenants/acme/clients/{}", leaving.client));
    let (owner, leaver) = (staying.login(&server).await, leaving.login(&server).await.under("/v1"));
    let book = Book::open_as(&owner).await;
    let types = ["account.created"];
    let made = Hook { api: owner.under("/v1"), ..Hook::register(&leaver, &types).await };
    let (redirected, other) = (Hook::register(&owner, &types).await, Hook::register(&owner, &types).await);
    leaver.patch(&redirected.path(), json!({"url": redirected.receiver.url()})).await.expect(200);
    leaver.patch(&other.path(), json!({"description": "Still the owner's"})).await.expect(200);
    for (hook, client) in [(&made, &leaving), (&redirected, &leaving), (&other, &staying)] {
        assert_eq!(hook.api.get(&hook.path()).await.expect(200)["clientId"], client.client);
    }

    admin.post("/suspend", json!({})).await.expect(200);
    let first = book.account("first").await;
    assert!(text(&made.delivery(&book, "failing").await["lastError"]).contains("suspended"));
    assert!(made.receiver.calls().is_empty());
    admin.post("/resume", json!({})).await.expect(200);
    for hook in [&made, &redirected] {
        hook.events(1).await;
        hook.delivery(&book, "idle").await;
    }

    admin.delete("").await.expect(204);
    for hook in [&made, &redirected] {
        assert!(hook.disabled().await.contains("revoked"));
    }
    let second = book.account("second").await;
    other.events(2).await;
    assert_eq!([made.receiver.calls().len(), redirected.receiver.calls().len()], [1, 1]);
    assert_eq!(made.api.patch(&made.path(), json!({"disabled": false})).await.expect(200)["clientId"], staying.client);
    assert_eq!(each(&made.events(2).await, "/payload/id"), [first, second]);
}
