//! Live state in Redis, shared by several replicas.

use harness::client::until;
use harness::server::{Installation, Shape};

use crate::bank::{Bank, at_once, tally};

on_shapes!([Redis, Async]:
    two_replicas_spend_a_balance_exactly,
    the_other_replica_knows_at_once,
    an_idle_ledger_leaves_redis_and_comes_back,
);
on_shapes!(all: balance_sync_brings_the_rows_up);

async fn two_replicas_spend_a_balance_exactly(shape: Shape) {
    let bank = Bank::open(shape).await;
    let replica = bank.installation().start().await;
    let books = [bank.clone(), bank.on(&replica)];
    let replies = at_once((0..200).map(|key| books[key % 2].pay("wallet", "shop", 1).key(key))).await;
    assert_eq!(tally(&replies), ["100 x 201", "100 x 422 0018"]);

    let repeats = at_once((0..20).map(|n| books[n % 2].pay("shop", "fees", 1).key("same"))).await;
    assert_eq!(tally(&repeats), ["20 x 201"]);
    for book in &books {
        assert_eq!([book.available("wallet").await, book.available("shop").await], ["0", "99"]);
    }
    bank.audit(102).await;
}

async fn the_other_replica_knows_at_once(shape: Shape) {
    // Slow flushes keep async postings out of the database while the other replica is asked about them.
    let installation = Installation::new(shape).await.with("BULK_RECORDER_FLUSH_TIMEOUT_MS", 1000);
    let bank = Bank::at(&installation).await;
    let replica = installation.start().await;
    let books = [bank.clone(), bank.on(&replica)];
    for round in 0..6 {
        let (here, there) = (&books[round % 2], &books[1 - round % 2]);
        let till = format!("till{round}");
        there.pay("wallet", &till, 7).await.refused(422, "0019");
        here.account(&till).await;

        let payment = there.pay("wallet", &till, 7).key(&till).await.created();
        assert_eq!(here.available(&till).await, "7");
        assert_eq!(here.transaction(&payment).await.expect(200)["amount"], "7");
        assert_eq!(here.pay("wallet", &till, 7).key(&till).await.created(), payment);
        here.act(&payment, "revert").await.created();
        there.act(&payment, "revert").await.refused(400, "0087");

        for (action, status, value) in [("commit", "APPROVED", 2), ("cancel", "CANCELED", 3)] {
            let hold = here.hold("wallet", &till, value).await.created();
            there.act(&hold, action).await.created();
            assert_eq!(here.transaction(&hold).await.expect(200)["status"]["code"], status);
            here.act(&hold, action).await.refused(422, "0099");
        }
        assert_eq!(here.balance(&till).await, ["2", "0"]);
    }
    assert_eq!(bank.balance("wallet").await, ["88", "0"]);
    bank.audit(25).await;
}

async fn balance_sync_brings_the_rows_up(shape: Shape) {
    let bank = Bank::open(shape).await;
    at_once((0..20).map(|key| bank.pay("wallet", "shop", "0.5").key(key))).await;
    bank.hold("wallet", "fees", 30).await.created();
    let rows = "SELECT alias, available, on_hold, version FROM balances WHERE alias NOT LIKE '@%' ORDER BY alias";
    let expected = "fees|0|0|0\nshop|10|0|20\nwallet|60|30|22";
    until("the rows show the last postings", async || bank.installation().sql(rows).await == expected).await;
}

async fn an_idle_ledger_leaves_redis_and_comes_back(shape: Shape) {
    let installation = Installation::new(shape).await.with("LEDGER_IDLE_SECONDS", 2);
    let bank = Bank::at(&installation).await;
    let pattern = installation.redis_key(&bank.ledger, "*").await;
    let keys = async || installation.redis(&["KEYS", &pattern]).await;
    let hold = bank.hold("wallet", "shop", 10).key("hold").await.created();
    assert!(keys().await.lines().count() > 1);
    until("only a mark is left", async || installation.redis(&["HKEYS", &keys().await]).await == "recorded").await;

    assert_eq!(bank.balance("wallet").await, ["90", "10"]);
    assert_eq!(bank.hold("wallet", "shop", 10).key("hold").await.created(), hold);
    bank.act(&hold, "commit").await.created();
    assert_eq!(bank.funds().await, ["90", "10", "0"]);
    bank.audit(2).await;
}

/// Coming back to Redis finds keys that are stale, since postings were made without it.
#[tokio::test]
async fn changing_shape_is_a_restart() {
    let alone = Installation::new(Shape::Postgres).await;
    let shared = alone.with_redis();
    let queued = shared.with_queue();
    // The broker can go only after a server has emptied its queue.
    let emptying = queued.without("REDIS_URL").with("RABBITMQ_TRANSACTION_ASYNC", false);
    let mut bank = Bank::at(&alone).await;
    let mut hold = bank.hold("wallet", "shop", 10).key(0).await.created();
    for (step, next) in (1..).zip([&shared, &alone, &shared, &queued, &emptying, &alone]) {
        bank.server.terminate().await.success();
        bank.server.restart_as(next).await;
        assert_eq!(bank.hold("wallet", "shop", 10).key(step - 1).await.created(), hold);
        bank.act(&hold, "commit").await.created();
        hold = bank.hold("wallet", "shop", 10).key(step).await.created();
        assert_eq!(bank.balance("wallet").await, [(90 - 10 * step).to_string(), "10".into()]);
        bank.audit(2 + step).await;
    }
}
