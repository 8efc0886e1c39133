//! One test for each rule of the write path, arranged so that a server without the rule loses money or lies.
//!
//! Most stall recording, because a replica soon records any tail that it finds in Redis, which would hide the loss.

use harness::proxy::Proxy;
use harness::services::{Kind, Service};

use crate::rig::{Interceptor, Mode, Rig, TAG, answer, available, early_answer, unknown_outcome};

#[tokio::test]
async fn prefix_makes_a_dead_replicas_entry_durable_with_the_next() {
    let mut rig = Rig::start(Mode::Async).await;
    rig.recording.stall().await;
    rig.a.to_broker.cut();
    unknown_outcome(rig.a.pay("alice", "bob", 30).key("first").await);
    rig.a.server.kill();
    rig.a.to_broker.mend();

    // This payment spends what the first one brought, and the first is in Redis alone.
    rig.b.pay("bob", "alice", 10).await.created();
    rig.while_down(async |rig| rig.flush_redis().await).await;
    rig.recording.resume().await;
    rig.assert_paid(20).await;
}

#[tokio::test]
async fn replay_waits_until_the_entry_is_durable() {
    for mode in [Mode::Sync, Mode::Async] {
        let mut rig = Rig::start(mode).await;
        strand_payment(&rig).await;
        let retries = [&rig.a, &rig.b].map(|replica| early_answer(replica.pay("alice", "bob", 100).key("stranded")));
        if let Some(reply) = futures_util::future::join_all(retries).await.into_iter().flatten().next() {
            panic!("a retry was answered from an entry that is in Redis alone: {reply}");
        }

        lose_stranded_payment(&mut rig).await;
        answer(rig.b.pay("alice", "bob", 100).key("stranded")).await.created();
        rig.assert_paid(100).await;
    }
}

#[tokio::test]
async fn reads_and_refusals_do_not_rest_on_an_entry_that_can_vanish() {
    for mode in [Mode::Sync, Mode::Async] {
        let mut rig = Rig::start(mode).await;
        let id = strand_payment(&rig).await;
        let (balance, transaction, overdraft) = tokio::join!(
            early_answer(rig.b.balances("alice")),
            early_answer(rig.b.transaction(&id)),
            early_answer(rig.b.pay("alice", "bob", 1).key("overdraft")),
        );
        assert!(balance.is_none_or(|reply| available(reply) == "100"), "the balance showed the payment");
        assert!(transaction.is_none_or(|reply| reply.status == 404), "the payment could be read");
        assert!(overdraft.is_none(), "another payment was refused because of it");

        lose_stranded_payment(&mut rig).await;
        rig.assert_paid(0).await;
    }
}

#[tokio::test]
async fn reads_are_not_behind_a_payment_that_is_still_in_the_queue() {
    let rig = Rig::start(Mode::Async).await;
    assert_eq!(rig.b.available("alice").await, "100");
    let id = rig.recording.pay_through_queue(&rig.a, 30).await;
    assert_eq!(rig.b.available("alice").await, "70");
    assert_eq!(rig.b.transaction(&id).await.expect(200)["amount"], "30");
    rig.b.act(&id, "revert").await.created();
    rig.recording.resume().await;
    rig.assert_paid(0).await;
}

#[tokio::test]
async fn reads_pass_the_fence_on_a_deposed_redis() {
    for mode in [Mode::Sync, Mode::Async] {
        let rig = Rig::start(mode).await;
        assert_eq!(rig.a.available("alice").await, "100");
        let successor = Service::start(Kind::Redis, &[]).await;
        // A standby would have the installation's claim. Without it, a replica soon stops for using another Redis.
        let claim = rig.redis.control("KEYS *:claim").await;
        let copy = format!("MIGRATE 127.0.0.1 {} {claim} 0 5000 COPY", successor.port());
        assert_eq!(rig.redis.control(&copy).await, "OK");
        rig.b.to_redis.redirect(successor.url());
        answer(rig.b.pay("alice", "bob", 30).key("after the failover")).await.created();

        // The old primary still answers, and nothing in it says that it has been replaced.
        assert_not_stale(&rig, "70").await;
        rig.a.to_redis.redirect(successor.url());
        rig.assert_paid(30).await;
    }
}

#[tokio::test]
async fn fence_stops_a_publish_that_is_confirmed_after_its_epoch_closed() {
    let rig = Rig::start_with(Mode::Async, &[("RABBITMQ_OPERATION_TIMEOUT", "30s")]).await;
    deliver_late(&rig, &rig.a.to_broker).await;
}

#[tokio::test]
async fn fence_stops_a_direct_write_that_arrives_after_its_epoch_closed() {
    let rig = Rig::start(Mode::Sync).await;
    deliver_late(&rig, &rig.a.to_database).await;
}

#[tokio::test]
async fn incarnation_exposes_a_redis_restarted_from_an_old_snapshot() {
    for mode in [Mode::Sync, Mode::Async] {
        let mut rig = Rig::start(mode).await;
        rig.redis.snapshot().await;
        match mode {
            Mode::Sync => rig.a.pay("alice", "bob", 30).await.created(),
            // The snapshot and the database then agree, and only the queue knows better.
            Mode::Async => rig.recording.pay_through_queue(&rig.a, 30).await,
        };
        rig.while_down(async |rig| rig.redis.restore().await).await;

        assert_not_stale(&rig, "70").await;
        rig.recording.resume().await;
        rig.assert_paid(30).await;
    }
}

#[tokio::test]
async fn drain_waits_for_the_backlog_before_a_new_epoch() {
    let mut rig = Rig::start(Mode::Async).await;
    for _ in 0..3 {
        rig.recording.pay_through_queue(&rig.a, 10).await;
    }
    rig.while_down(async |rig| rig.flush_redis().await).await;

    assert_not_stale(&rig, "70").await;
    rig.recording.resume().await;
    rig.assert_paid(30).await;
}

#[tokio::test]
async fn unacked_messages_keep_the_queue_from_counting_as_empty() {
    let mut rig = Rig::start(Mode::Async).await;
    let mut slow_consumer = Interceptor::install(&mut rig).await;
    rig.recording.stall().await;
    rig.tagged_payment(30).await.created();
    slow_consumer.take(TAG).await;
    rig.while_down(async |rig| {
        rig.flush_redis().await;
        rig.recording.resume().await;
    })
    .await;

    // The broker counts no message now: the only copy of the payment is in the consumer's hands.
    assert_not_stale(&rig, "70").await;
    slow_consumer.leave().await;
    rig.assert_paid(30).await;
}

/// Has `alice` pay all she has while nothing can be made durable, and returns the transaction's id.
async fn strand_payment(rig: &Rig) -> String {
    rig.recording.stall().await;
    rig.a.to_broker.cut();
    rig.b.to_broker.cut();
    unknown_outcome(rig.a.pay("alice", "bob", 100).key("stranded").await)
}

async fn lose_stranded_payment(rig: &mut Rig) {
    rig.while_down(async |rig| {
        rig.flush_redis().await;
        rig.a.to_broker.mend();
        rig.b.to_broker.mend();
    })
    .await;
    // Only now, when no statement of a killed replica can still be on its way.
    rig.recording.resume().await;
}

/// Holds a payment back on its way to durability until Redis is lost and the other replica has begun a new epoch.
async fn deliver_late(rig: &Rig, path: &Proxy) {
    rig.recording.stall().await;
    path.hold_at(TAG);
    let (late, ()) = tokio::join!(rig.tagged_payment(30).into_future(), async {
        path.holding().await;
        rig.flush_redis().await;
        answer(rig.b.balances("alice")).await.expect(200);
        rig.recording.resume().await;
        path.mend();
    });
    assert_eq!(late.status, 503, "a closed epoch acknowledged a payment: {late}");
    answer(rig.tagged_payment(30)).await.created();
    rig.assert_paid(30).await;
}

/// The first replica may wait or say 503, but if it tells `alice`'s balance, that must be `expected`.
async fn assert_not_stale(rig: &Rig, expected: &str) {
    if let Some(reply) = early_answer(rig.a.balances("alice")).await {
        assert_eq!(available(reply), expected, "an acknowledged payment is missing");
    }
}
