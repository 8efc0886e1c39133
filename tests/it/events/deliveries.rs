//! A destination that fails: retries, what its state shows, replay, and how little others notice.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use harness::client::{Book, eventually, first_deliveries};
use harness::proxy::Proxy;
use harness::receiver::{Answer, Call};
use harness::server::Shape;
use harness::tap::{Tap, message_id};
use serde_json::{Value, json};

use super::{Hook, calling, each, feed_from_now, pay};
use crate::bank::{Bank, UNKNOWN_ID, assert_includes, text};

on_shapes!([Embedded, Postgres]: a_failing_webhook_is_retried_ever_later, a_replay_delivers_the_same_events_again);

async fn a_failing_webhook_is_retried_ever_later(shape: Shape) {
    let bank = Bank::at(&calling(shape).await.without("WEBHOOK_BACKOFF_MAX_SECONDS")).await;
    let hook = Hook::register(&bank, &[]).await;
    hook.receiver.answer(Answer::Status(500));
    let payments = [pay(&bank).await, pay(&bank).await];

    let calls = hook.receiver.called(3).await;
    assert!(calls.iter().all(|call| hook.verified(call)["payload"]["id"] == payments[0]), "nothing overtakes it");
    for (pair, least_ms) in calls.windows(2).zip([700, 1400]) {
        assert!(pair[1].at - pair[0].at >= Duration::from_millis(least_ms), "{pair:?}");
    }
    let third = async || Some(hook.delivery(&bank, "failing").await).filter(|it| it["failures"] == 3);
    let failing = eventually("the third failure is counted", third).await;
    assert_includes(&failing, &json!({"destination": "webhook", "webhookId": hook.id, "ledgerId": bank.ledger}));
    assert!(text(&failing["lastError"]).contains("500") && failing["nextAttemptAt"].is_string(), "{failing}");

    // However far off the next attempt is, an operator can have it now.
    bank.installation().sql("UPDATE deliveries SET due_at = '2200-01-01T00:00:00+00:00' WHERE failures > 0").await;
    hook.receiver.answer(Answer::Status(299));
    hook.api.post(&replay(&failing), json!({})).await.expect(200);
    assert_eq!(each(&hook.events(2).await, "/payload/id"), payments);
    let idle = hook.delivery(&bank, "idle").await;
    assert_includes(&idle, &json!({"failures": 0, "lastError": null}));
    assert!(idle["deliveredAt"].is_string(), "{idle}");
}

async fn a_replay_delivers_the_same_events_again(shape: Shape) {
    let bank = Bank::at(&calling(shape).await).await;
    let (hook, mut feed) = (Hook::register(&bank, &["transaction.*"]).await, feed_from_now(&bank).await);
    pay(&bank).await;
    feed.next(1).await;
    let cursor = feed.cursor.clone();
    pay(&bank).await;
    pay(&bank).await;
    let since = feed.next(2).await[1]["timestamp"].take();
    let first = hook.receiver.called(3).await;
    let delivery = replay(&hook.delivery(&bank, "idle").await);

    let bodies = |calls: &[Call]| calls.iter().map(|call| hook.verified(call)).collect::<Vec<_>>();
    for (path, body, status, from) in [
        (&delivery, json!({"cursor": cursor}), 200, 1),
        (&delivery, json!({"since": since}), 200, 2),
        (&format!("{}/replay", hook.path()), json!({"since": since}), 204, 2),
    ] {
        let before = hook.receiver.calls().len();
        hook.api.post(path, &body).await.expect(status);
        hook.receiver.called(before + 3 - from).await;
        hook.delivery(&bank, "idle").await;
        assert_eq!(bodies(&hook.receiver.calls()[before..]), bodies(&first[from..]), "{body}");
    }
    for body in [json!({"cursor": "nonsense"}), json!({"since": "then"}), json!({"cursor": cursor, "since": since})] {
        let reply = hook.api.post(&delivery, body).await;
        assert!(reply.status == 400 && reply.is_error(), "{reply}");
    }
    hook.api.post(&replay(&json!({"id": UNKNOWN_ID})), json!({})).await.refused(404, "0007");
}

#[tokio::test]
async fn a_call_that_is_not_answered_times_out() {
    let bank = Bank::at(&calling(Shape::Embedded).await.with("WEBHOOK_TIMEOUT_SECONDS", 1)).await;
    let hook = Hook::register(&bank, &[]).await;
    hook.receiver.answer(Answer::Silence);
    pay(&bank).await;
    let delivery = hook.delivery(&bank, "failing").await;
    assert!(text(&delivery["lastError"]).contains("time"), "{delivery}");

    hook.receiver.answer(Answer::Status(200));
    hook.delivery(&bank, "idle").await;
    assert_eq!((hook.receiver.calls().len() > 1, hook.events(1).await.len()), (true, 1));
}

#[tokio::test]
async fn retry_after_is_heeded_for_all_of_a_webhooks_streams() {
    let bank = Bank::at(&calling(Shape::Embedded).await).await;
    let (other, began) = (Book::open(&bank.server).await, Utc::now());
    let date = (began + TimeDelta::hours(2)).format("%a, %d %b %Y %T GMT").to_string();
    let mut hooks = Vec::new();
    for (status, value, minutes) in [(429, "3600", 60), (503, &date, 120), (429, "99999999999", 24 * 60)] {
        let hook = Hook::register(&bank, &["transaction.*", "account.*"]).await;
        hook.receiver.answer(Answer::RetryAfter(status, value.into()));
        hooks.push((hook, minutes));
    }
    pay(&bank).await;
    for (hook, minutes) in &hooks {
        let pause = next_attempt(&hook.delivery(&bank, "failing").await) - began;
        assert!((minutes - 1..=minutes + 1).contains(&pause.num_minutes()), "{pause} in place of {minutes} minutes");
    }

    let witness = Hook::register(&bank, &[]).await;
    other.account("late").await;
    witness.events(2).await;
    for (hook, _) in &hooks {
        hook.delivery(&other, "pending").await;
        assert_eq!(hook.receiver.calls().len(), 1);
    }
}

#[tokio::test]
async fn deliveries_that_fail_together_are_not_retried_together() {
    let bank = Bank::at(&calling(Shape::Embedded).await.with("WEBHOOK_BACKOFF_MAX_SECONDS", 4000)).await;
    let mut hooks = Vec::new();
    for _ in 0..8 {
        let hook = Hook::register(&bank, &[]).await;
        hook.receiver.answer(Answer::Status(500));
        hooks.push(hook);
    }
    bank.installation().sql("UPDATE deliveries SET failures = 20").await;
    let began = Utc::now();
    pay(&bank).await;
    let mut pauses = Vec::new();
    for hook in &hooks {
        let next = async || Some(hook.delivery(&bank, "failing").await).filter(|it| it["failures"] == 21);
        pauses.push((next_attempt(&eventually("the failure is counted", next).await) - began).num_seconds());
    }
    pauses.sort();
    assert!(pauses[0] >= 3000 && pauses[7] <= 4060 && pauses[7] - pauses[0] > 60, "{pauses:?}");
}

fn next_attempt(delivery: &Value) -> DateTime<Utc> {
    text(&delivery["nextAttemptAt"]).parse().expect("a time")
}

/// The silent targets would outwait the test.
#[tokio::test]
async fn a_stuck_destination_delays_only_itself() {
    let installation = calling(Shape::Postgres).await.with("WEBHOOK_TIMEOUT_SECONDS", 120).with_broker();
    let (tap, to_broker) = (Tap::on(&installation).await, Proxy::to(installation.setting("RABBITMQ_URL")).await);
    let bank = Bank::at(&installation.with("RABBITMQ_URL", to_broker.url())).await;
    let mut feed = feed_from_now(&bank).await;
    let mut silent = Vec::new();
    for _ in 0..19 {
        let hook = Hook::register(&bank, &[]).await;
        hook.receiver.answer(Answer::Silence);
        silent.push(hook);
    }
    let sound = Hook::register(&bank, &["transaction.*"]).await;
    to_broker.cut();
    for _ in 0..4 {
        Book::open(&bank.server).await;
    }
    let payments = [pay(&bank).await, pay(&bank).await];
    assert_eq!(each(&sound.events(2).await, "/payload/id"), payments);
    silent[0].delivery(&bank, "pending").await;
    eventually("RabbitMQ's delivery is failing", async || {
        let list = sound.api.get(&format!("/deliveries?limit=100&ledger_id={}", bank.ledger)).await.expect(200);
        let is_broker = |it: &&Value| it["destination"] == "rabbitmq";
        (list["items"].as_array()?.iter().find(is_broker)?["state"] == "failing").then_some(())
    })
    .await;

    to_broker.mend();
    let events = feed.next(2).await;
    let ids = each(&events, "/id");
    let published = tap.take_until(|all| all.iter().any(|it| message_id(it) == ids[1])).await;
    assert_eq!(first_deliveries(published.iter().map(message_id).filter(|id| ids.contains(&id.as_str()))), ids);
}

fn replay(delivery: &Value) -> String {
    format!("/deliveries/{}/replay", text(&delivery["id"]))
}
