//! A change of rules takes its place in the journal as an empty entry, whatever happens to the replica that makes it.

use std::time::Duration;

use harness::client::{until, within};
use serde_json::json;
use tokio::task::JoinHandle;

use crate::RESUME_MAX;
use crate::rig::{Mode, Rig, TAG, answer, early_answer, open_book};

#[tokio::test]
async fn a_replica_killed_in_a_change_of_rules_stalls_postings_only_briefly() {
    interrupt_a_change(Mode::Async, |rig| {
        rig.a.server.kill();
        rig.a.to_database.cut();
    })
    .await;
}

/// Its transaction stays open, and keeps the journal's row locked.
#[tokio::test]
async fn a_replica_frozen_in_a_change_of_rules_stalls_postings_only_briefly() {
    interrupt_a_change(Mode::Sync, |rig| rig.a.server.pause()).await;
}

#[tokio::test]
async fn a_payment_decided_before_a_delete_does_not_reach_the_deleted_balance() {
    for mode in [Mode::Sync, Mode::Async] {
        let rig = Rig::start(mode).await;
        let balance = rig.b.balance_path("bob").await;
        rig.a.to_redis.hold_at(TAG);
        let (payment, ()) = tokio::join!(answer(rig.tagged_payment(30)), async {
            rig.a.to_redis.holding().await;
            answer(rig.b.delete(&balance)).await.expect(204);
            rig.a.to_redis.mend();
        });
        payment.refused(422, "0019");
        assert_eq!(rig.a.available("alice").await, "100");
        rig.installation.verify().await;
    }
}

#[tokio::test]
async fn a_delete_sees_a_payment_that_only_the_queue_has() {
    let mut rig = Rig::start(Mode::Async).await;
    let deletion = rig.b.delete(&rig.b.balance_path("bob").await);
    rig.recording.pay_through_queue(&rig.a, 30).await;
    rig.while_down(async |rig| rig.flush_redis().await).await;

    // Neither the database nor Redis knows that `bob` has money.
    if let Some(reply) = early_answer(deletion.clone()).await {
        reply.refused(400, "0093");
    }
    rig.recording.resume().await;
    answer(deletion).await.refused(400, "0093");
    rig.assert_paid(30).await;
}

/// Two ledgers are locked, since a server has two connections for its shared writes.
#[tokio::test]
async fn slow_changes_of_rules_hold_up_no_other_ledger() {
    let rig = Rig::start(Mode::Sync).await;
    let (second, bystander) = (open_book(&rig.a.server).await, open_book(&rig.a.server).await);
    second.fund("alice", 100).await.created();
    let linger = "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                      PERFORM pg_sleep(2.5); RETURN NEW;
                  END $$;
                  CREATE TRIGGER linger BEFORE INSERT ON periods FOR EACH ROW EXECUTE FUNCTION linger()";
    rig.installation.sql(linger).await;
    let books = [&*rig.a, &second];
    let close = json!({"closedThrough": "2020-01-01T00:00:00Z"});
    let changes = books.map(|book| tokio::spawn(book.post("/periods", &close).into_future()));
    let lingering =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    until("both changes are under way", async || rig.installation.sql(lingering).await == "2").await;

    // These are more than the pool has connections.
    let create = |name| tokio::spawn(second.post("/portfolios", json!({"name": format!("No. {name}")})).into_future());
    let mut waiting = Vec::from_iter((0..12).map(create));
    for (key, book) in books.into_iter().enumerate() {
        waiting.push(tokio::spawn(book.pay("alice", "bob", 30).key(key).into_future()));
        tokio::time::sleep(Duration::from_millis(150)).await;
        bystander.fund("alice", 1).key(key).await.created();
    }
    bystander.account("carol").await;
    assert!(!changes.iter().chain(&waiting).any(JoinHandle::is_finished));
    for request in changes.into_iter().chain(waiting) {
        request.await.expect("an answer").created();
    }
    rig.assert_paid(30).await;
}

/// The fault strikes while the first replica forbids `bob` to receive: after the barrier, and before the commit.
async fn interrupt_a_change(mode: Mode, fault: impl FnOnce(&mut Rig)) {
    let mut rig = Rig::start(mode).await;
    let balance = rig.a.balance_path("bob").await;
    let state = rig.installation.redis_key(&rig.a.ledger, "state").await;
    let head = async || rig.redis.control(&format!("HGET {state} head")).await;
    let before = head().await;
    rig.a.to_database.hold_at("COMMIT");
    let change = tokio::spawn(rig.a.patch(&balance, json!({"allowReceiving": false})).attempt());
    until("the barrier is appended", async || head().await != before).await;
    rig.a.to_database.holding().await;
    fault(&mut rig);

    let payment = rig.b.pay("alice", "bob", 30).key("meanwhile");
    let paid = async || Some(payment.clone().await).filter(|reply| reply.status != 503);
    within(RESUME_MAX, "the other replica posts", paid).await.created();
    rig.a.to_database.mend();
    if rig.a.server.is_running() {
        rig.a.server.resume()
    } else {
        rig.a.server.restart().await
    }

    // Whatever became of the change, the answer to it, the balance and both replicas' postings must agree.
    let is_acknowledged = change.await.expect("the request ends").is_ok_and(|reply| reply.status == 200);
    let is_allowed = answer(rig.b.get(&balance)).await.expect(200)["allowReceiving"] == true;
    assert!(!(is_acknowledged && is_allowed), "an acknowledged change was lost");
    for replica in [&rig.a, &rig.b] {
        let reply = answer(replica.pay("alice", "bob", 1).key(replica.server.url())).await;
        assert_eq!(reply.code(), if is_allowed { "" } else { "0024" }, "{reply}");
    }
    rig.assert_paid(if is_allowed { 32 } else { 30 }).await;
}
