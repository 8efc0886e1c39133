//! Many transactions in one request, all or nothing or each for itself.

use harness::client::{Book, EXTERNAL, Request, split, tagged_transfer, transfer, until};
use harness::server::Shape;
use serde_json::{Value, json};

use crate::bank::{Bank, at_once, tally, with};
use crate::lookup::{id, in_asset, lines};

on_shapes!([Embedded, Async]: an_atomic_batch_is_all_or_nothing, each_item_has_its_own_result_and_key);
on_shapes!([Embedded]: a_batch_is_bounded);

const RESULT: &str = "status replayed error/code";

fn batch(bank: &Bank, atomic: bool, transactions: &[Value]) -> Request {
    bank.post("/transactions/batch", json!({"atomic": atomic, "transactions": transactions}))
}

async fn an_atomic_batch_is_all_or_nothing(shape: Shape) {
    let mut bank = Bank::open(shape).await;
    bank.post("/assets", json!({"name": "Euro", "type": "currency", "code": "EUR"})).await.created();
    bank.post("/accounts", json!({"assetCode": "EUR", "type": "deposit", "alias": "euros"})).await.created();
    // The second item spends what the first one brings.
    let chain = |last| [transfer("wallet", "shop", 30), transfer("shop", "fees", 30), last];
    for (last, status, code) in [
        (transfer("fees", "wallet", 31), 422, "0018"),
        (transfer("fees", "stranger", 1), 422, "0019"),
        (split("2", &[("fees", "2")], &[("shop", "1")]), 400, "0073"),
    ] {
        let error = bank.refuses(batch(&bank, true, &chain(last)).key("exchange"), status, code).await;
        assert_eq!(error["position"], 2);
    }

    let items = chain(in_asset(&transfer("@external/EUR", "euros", 27), "EUR"));
    let before = bank.snapshot().await;
    let dry = bank.post("/transactions/batch", json!({"atomic": true, "transactions": items, "dryRun": true})).await;
    assert_eq!(lines(&dry.expect(200)["results"], "transaction/amount"), ["30", "30", "27"]);
    assert_eq!(bank.snapshot().await, before);

    let exchange = batch(&bank, true, &items).key("exchange");
    let replies = at_once(vec![exchange.clone(); 4]).await;
    assert_eq!(tally(&replies), ["4 x 201"]);
    assert_eq!(replies.iter().filter(|reply| !reply.replayed()).count(), 1);
    bank.server.restart().await;
    let ids = |answer: &Value| lines(&answer["results"], "transaction/id");
    assert_eq!(ids(&exchange.await.expect(201)), ids(&replies[0].body));
    bank.refuses(batch(&bank, true, &items[..2]).key("exchange"), 409, "0084").await;
    assert_eq!(bank.funds().await, ["70", "0", "30"]);
    assert_eq!(bank.available("euros").await, "27");

    let pair = [transfer("wallet", "shop", 10), transfer("wallet", "fees", 10)];
    let rivals = at_once((0..8).map(|key| batch(&bank, true, &pair).key(key))).await;
    assert_eq!(tally(&rivals), ["3 x 201", "5 x 422 0018"]);
    assert_eq!(bank.funds().await, ["10", "30", "60"]);
    bank.audit(10).await;
}

async fn each_item_has_its_own_result_and_key(shape: Shape) {
    let bank = Bank::open(shape).await;
    let keyed = |key: &str, value| with(&transfer("wallet", "shop", value), json!({"idempotencyKey": key}));
    let hold = with(&transfer("wallet", "fees", 5), json!({"pending": true}));
    let items = [keyed("a", 60), keyed("b", 60), keyed("a", 60), keyed("a", 1), transfer("wallet", "wallet", 1), hold];
    let request = batch(&bank, false, &items).key("payout");
    let first = request.clone().await.expect(201);
    let expected = ["201 false -", "422 false 0018", "201 true -", "409 false 0084", "400 false 0090", "201 false -"];
    assert_eq!(lines(&first["results"], RESULT), expected);
    bank.act(&id(&first["results"][5]["transaction"]), "commit").await.created();

    // With these funds the second item would pass, but the batch has had its answer.
    bank.fund("wallet", 50).await.created();
    let again = request.await;
    assert!(again.replayed(), "{again}");
    let outcomes = |answer: &Value| lines(&answer["results"], "status transaction/id error/code");
    assert_eq!(outcomes(&again.body), outcomes(&first));
    assert_eq!(bank.funds().await, ["85", "60", "5"]);

    let rerun = batch(&bank, false, &items[..2]).await.expect(201);
    assert_eq!(lines(&rerun["results"], RESULT), ["201 true -", "201 false -"]);
    assert_eq!(rerun["results"][0]["transaction"], first["results"][0]["transaction"]);
    let fruitless = batch(&bank, false, &[keyed("c", 26)]).await.expect(200);
    assert_eq!(lines(&fruitless["results"], RESULT), ["422 false 0018"]);
    assert_eq!(bank.funds().await, ["25", "120", "5"]);
    bank.audit(5).await;
}

async fn a_batch_is_bounded(shape: Shape) {
    let bank = Bank::open(shape).await;
    let items: Vec<_> = (1..=1001).map(|value| transfer(EXTERNAL, "shop", value)).collect();
    let wide = split("999", &[(EXTERNAL, "999")], &[("shop", "1"); 999]);
    for items in [&[][..], &items, &vec![wide; 11], &vec![tagged_transfer("shop"); 334]] {
        bank.refuses(batch(&bank, true, items), 400, "0047").await;
    }
    let misspelt = [items[0].clone(), with(&items[1], json!({"memo": "x"}))];
    bank.refuses(batch(&bank, true, &misspelt), 400, "0053").await;
    bank.refuses(bank.post("/transactions/batch", " ".repeat((4 << 20) + 1)), 413, "P413").await;

    batch(&bank, true, &items[..1000]).await.expect(201);
    assert_eq!(bank.available("shop").await, "500500");
    bank.audit(1001).await;
}

/// Each tag is made slow to write, as on a cold disk, so that all of them take longer than a statement may.
#[tokio::test]
async fn a_batch_that_is_slow_to_write_is_written_and_holds_up_no_other_ledger() {
    let bank = Bank::open(Shape::Postgres).await;
    let (other, database) = (Book::open(&bank.server).await, bank.installation());
    other.account("alice").await;
    database
        .sql(
            "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 PERFORM pg_sleep(count(*) / 7000.0) FROM added; RETURN NULL;
             END $$;
             CREATE TRIGGER linger AFTER INSERT ON tags REFERENCING NEW TABLE AS added EXECUTE FUNCTION linger()",
        )
        .await;
    let slow = tokio::spawn(batch(&bank, true, &vec![tagged_transfer("shop"); 125]).into_future());
    let lingering =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    until("the batch is being written", async || database.sql(lingering).await != "0").await;
    other.fund("alice", 1).await.created();
    assert!(!slow.is_finished());

    slow.await.expect("an answer").expect(201);
    assert_eq!(database.sql("SELECT count(*) FROM tags").await, "37500");
    bank.audit(126).await;
}

#[tokio::test]
async fn a_refusal_quotes_only_a_part_of_a_long_text() {
    let bank = Bank::open(Shape::Embedded).await;
    let mut long = split("1", &[("wallet", "100%")], &[("shop", "100%")]);
    long["send"]["asset"] = "é".repeat(500_000).into();
    let unknown = with(&transfer("wallet", "shop", 1), json!({"é".repeat(500_000): 1}));
    let answer = batch(&bank, false, &[transfer("wallet", "shop", 1), long, unknown]).key("kept").await.expect(201);
    assert_eq!(lines(&answer["results"], "status"), ["201", "404", "400"]);
    assert!(answer.to_string().len() < 20_000);
    let stored = bank.installation().sql("SELECT max(length(extra)) FROM postings").await;
    assert!(stored.parse::<usize>().expect("a length") < 20_000, "{stored}");
}
